//! Why a command cannot be confined, and what to do about it.

use std::fmt::{self, Display};

#[derive(Debug)]
pub struct Refusal {
    pub(crate) cause: String,
    pub(crate) fix: Option<String>,
}

impl Refusal {
    pub(crate) fn new(cause: impl Display, fix: impl Display) -> Self {
        Refusal { cause: cause.to_string(), fix: Some(fix.to_string()) }
    }

    /// With no fix to offer.
    pub(crate) fn bare(cause: impl Into<String>) -> Self {
        Refusal { cause: cause.into(), fix: None }
    }

    /// For `map_err`. `what` completes "cannot …".
    pub(crate) fn cannot<E: Display>(what: impl Display) -> impl FnOnce(E) -> Self {
        move |error| Refusal::bare(format!("cannot {what}: {error}"))
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.fix.iter().try_for_each(|fix| write!(f, "\n  help: {fix}"))
    }
}

impl std::error::Error for Refusal {}
