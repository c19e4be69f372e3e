//! Proves that a policy stays inside a boundary, or finds a request that leaves it.
//!
//! [`encode`] restates the evaluator as formulas, [`logic`] solves them, and [`compare`] asks the questions and has
//! the real evaluator confirm each answer. docs/prover.md says what a proof means.

mod check;
mod compare;
mod encode;
mod idle;
mod logic;
mod request;
mod rootfs;
mod serve;

use reeve_proof::{Reason, Undecided};

pub use check::{check, diff};
pub use idle::idle_rules;
pub use serve::answer;

/// Why a search ended with no answer.
#[derive(Debug)]
enum Stop {
    Timeout,
    TooLarge,
    Unknown(String),
}

impl From<Stop> for Undecided {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Timeout => Undecided::timeout(),
            Stop::TooLarge => Undecided::new(
                Reason::ResourceLimit,
                format_args!("the proof needs more than {} terms", logic::MAX_TERMS),
            ),
            Stop::Unknown(why) => Undecided::new(Reason::SolverUnknown, format_args!("Z3 gave up: {why}")),
        }
    }
}
