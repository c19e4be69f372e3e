//! The operator's terminal. The workload never gets it: it has one of its own, and bytes are copied between the two.

use std::io::{self, IsTerminal};

use reeve_init::message::Size;
use rustix::termios::{self, OptionalActions, Termios};

/// Dropping it restores the terminal.
pub(super) struct Raw(Termios);

impl Raw {
    pub(super) fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Drain, &raw)?;
        Ok(Raw(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        // It fails only once the terminal has hung up.
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}

pub(super) fn size() -> Option<Size> {
    termios::tcgetwinsize(io::stdout()).ok().map(|size| Size { rows: size.ws_row, columns: size.ws_col })
}

/// Whether reading standard input would suspend this process.
pub(super) fn is_in_background() -> bool {
    io::stdin().is_terminal()
        && termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group != rustix::process::getpgrp())
}

/// Whether standard output and error are the same terminal, pipe or file.
pub(super) fn has_one_output() -> bool {
    let id = |file: rustix::fs::Stat| (file.st_dev, file.st_ino);
    matches!((rustix::fs::fstat(io::stdout()).map(id), rustix::fs::fstat(io::stderr()).map(id)), (Ok(a), Ok(b)) if a == b)
}
