//! Why a config does not load.

use std::fmt;

use reeve_policies::Diagnostic;

/// One error or more. Displays each with its source line.
#[derive(Debug)]
pub(crate) struct Errors(pub(super) Vec<Diagnostic>);

impl Errors {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }

    /// For a log, or a status.
    pub(crate) fn one_line(&self) -> String {
        self.0.iter().map(Diagnostic::one_line).collect::<Vec<_>>().join("; ")
    }
}

impl From<Diagnostic> for Errors {
    fn from(error: Diagnostic) -> Self {
        Errors(vec![error])
    }
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n\n"))
    }
}
