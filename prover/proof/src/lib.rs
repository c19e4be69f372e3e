//! Asking the prover. It runs as a process of its own, which can be killed and which holds no secret. This crate
//! links no solver: it has the [`Question`]s and their answers, the [`Prover`] that carries them, and the reports.

mod answer;
mod child;
pub mod command;
mod question;
mod report;

pub use answer::{Changes, Diff, Domain, Example, IdleRule, Outcome, Place, Reason, Undecided};
pub use child::{PROGRAM, Prover, program};
pub use question::{Asked, Input, Machine, Question, VERSION};
