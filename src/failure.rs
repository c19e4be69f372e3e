//! How a command ends badly, and the exit code that says so.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

/// What a command returns. A negative answer (a failed test, a broken chain) is `Ok(ExitCode::FAILURE)`.
pub(crate) type Outcome = Result<ExitCode, Failure>;

#[derive(Debug)]
pub(crate) enum Failure {
    /// Bad usage or bad input: exit 2.
    Input(String),
    /// The input was fine and the work could not be done: exit 1.
    Runtime(String),
    /// The command of `run` or `exec` could not be confined: exit 125.
    Unconfined(String),
    /// Whoever read stdout has gone, as `head` does: exit 0, in silence.
    StdoutClosed,
}

impl Failure {
    pub(crate) fn input(cause: impl Display) -> Self {
        Failure::Input(cause.to_string())
    }

    pub(crate) fn runtime(cause: impl Display) -> Self {
        Failure::Runtime(cause.to_string())
    }

    /// A failure to run a command, told apart from the command's own status 1.
    pub(crate) fn unconfined(self) -> Self {
        if let Failure::Runtime(message) = self { Failure::Unconfined(message) } else { self }
    }

    /// For a command that shows it in its own way.
    pub(crate) fn into_message(self) -> String {
        match self {
            Failure::Input(message) | Failure::Runtime(message) | Failure::Unconfined(message) => message,
            Failure::StdoutClosed => "stdout is closed".into(),
        }
    }

    pub(crate) fn report(self) -> ExitCode {
        let (message, code) = match self {
            Failure::Input(message) => (message, 2),
            Failure::Runtime(message) => (message, 1),
            Failure::Unconfined(message) => (message, 125),
            Failure::StdoutClosed => return ExitCode::SUCCESS,
        };
        // A rendered diagnostic brings its own label.
        let label = if message.starts_with("error") { "" } else { "error: " };
        let message = message.trim_end();
        let line = crate::logs::if_json("error", message).unwrap_or_else(|| format!("{label}{message}"));
        // With stderr closed too, the exit code is all that is left to say it.
        let _ = writeln!(io::stderr(), "{line}");
        ExitCode::from(code)
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Failure::runtime(format_args!("{error:#}"))
    }
}
