//! Questions and notes for whoever is at the terminal, on stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use reeve_policies::text::printable;

use crate::failure::Failure;

/// `None` if there is no terminal to ask in. Only a yes is a yes.
pub(crate) fn confirm(question: &str) -> Result<Option<bool>, Failure> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).map_err(Failure::runtime)?;
    Ok(Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
}

/// For a command that has `--yes`. `act` completes "pass --yes to …".
pub(crate) fn agreed(question: &str, act: &str) -> Result<bool, Failure> {
    let answer = confirm(question)?;
    if answer.is_none() {
        note(format_args!("There is no terminal to ask in: pass --yes to {act}."));
    }
    Ok(answer == Some(true))
}

/// One line, with what a terminal would act on escaped.
pub(crate) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}
