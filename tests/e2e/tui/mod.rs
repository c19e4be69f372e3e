//! `reeve tui` and `reeve demo` in a pseudo-terminal. Its waits block, so these tests have runtimes with threads.

mod answers;
mod demo;
mod limits;
mod watching;

use std::process::Command;

use reeve_terminal::Terminal;

use crate::support::Rig;

/// Someone at a terminal of 80 by 24.
struct Operator(Terminal);

impl Operator {
    fn of(command: &Command) -> Self {
        Operator(Terminal::run(command, 80, 24).unwrap())
    }

    fn at(rig: &Rig) -> Self {
        let operator = Operator::of(&rig.reeve(&["tui"]));
        operator.sees("q quit");
        operator
    }

    #[track_caller]
    fn sees(&self, words: &str) -> &Self {
        self.0.wait_for(words).unwrap();
        self
    }

    fn presses(&self, keys: &str) -> &Self {
        self.0.press(keys).unwrap();
        self
    }

    /// Presses a key of the selected row's, such as `a once`, when the footer shows that it works.
    #[track_caller]
    fn answers(&self, offer: &str) -> &Self {
        self.0.wait_for_bold(offer).unwrap();
        self.presses(&offer[..1])
    }
}
