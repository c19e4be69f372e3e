//! The prover's process: one question on its standard input, one answer on its standard output.

use std::io::{self, Read, Write};
use std::thread;
use std::time::Instant;

use jiff::Timestamp;
use reeve_policies::Policy;
use reeve_proof::{Asked, Input, Question, Reason, Undecided, VERSION};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Serialize;

/// Two policies of the largest size, with every byte escaped.
const MAX_QUESTION_BYTES: u64 = 256 << 20;
const MAX_MEMORY_BYTES: u64 = 4 << 30;
/// The stack gets an eighth of that, or of a lower limit that is inherited: formulas nest as deep as a policy has
/// endpoints. Only what is used is ever resident.
const STACK_SHARE: u64 = 8;

pub fn answer() -> io::Result<()> {
    let started = Instant::now();
    let limit = getrlimit(Resource::Data).current.unwrap_or(u64::MAX).min(MAX_MEMORY_BYTES);
    setrlimit(Resource::Data, Rlimit { current: Some(limit), maximum: Some(limit) })?;
    let mut asked = Vec::new();
    io::stdin().take(MAX_QUESTION_BYTES).read_to_end(&mut asked)?;
    let worker = thread::Builder::new()
        .stack_size((limit / STACK_SHARE) as usize)
        .spawn(move || work_out(&asked, started));
    let answer = match worker {
        Ok(worker) => worker.join().map_err(|_| io::Error::other("the proof failed"))?,
        Err(error) => Err(Undecided::no_thread(&error)),
    };
    io::stdout().write_all(&answer.or_else(|why| reply(&Err::<(), _>(why)))?)
}

fn work_out(asked: &[u8], started: Instant) -> Result<Vec<u8>, Undecided> {
    let mismatch =
        || Undecided::new(Reason::SolverUnknown, "`reeve` and `reeve-prover` are of different releases");
    let asked = serde_json::from_slice::<Asked>(asked).ok().filter(|asked| asked.version == VERSION);
    let Asked { timeout, question, .. } = asked.ok_or_else(mismatch)?;
    // Early enough that what has been found still reaches the process that waits.
    let deadline = started + timeout.mul_f64(0.9);
    let answer = match question {
        Question::Check { candidate, boundary, machine } => {
            let (candidate, boundary) = load_both(&candidate, &boundary)?;
            reply(&Ok(crate::check(candidate, boundary, &machine, deadline)))
        }
        Question::Diff { old, new } => {
            let (old, new) = load_both(&old, &new)?;
            reply(&Ok(crate::diff(old, new, deadline)))
        }
        Question::IdleRules { policy } => reply(&crate::idle_rules(&load(&policy)?, deadline)),
    };
    answer.map_err(|error| Undecided::new(Reason::SolverUnknown, error))
}

fn reply<T: Serialize>(answer: &Result<T, Undecided>) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(answer)
}

fn load_both(first: &Input, second: &Input) -> Result<(Policy, Policy), Undecided> {
    thread::scope(|scope| {
        let second = thread::Builder::new().spawn_scoped(scope, || load(second));
        let second = second.map_err(|error| Undecided::no_thread(&error))?;
        Ok((load(first)?, second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?))
    })
}

fn load(input: &Input) -> Result<Policy, Undecided> {
    let loaded = match input {
        Input::File(path) => Policy::load(path, Timestamp::now()),
        Input::Composed(recipe) => recipe.compose(recipe.now),
    };
    loaded.map(|loaded| loaded.policy).map_err(|error| {
        let each: Vec<_> = error.errors.iter().map(|error| error.one_line()).collect();
        Undecided::new(Reason::InvalidInput, each.join("; "))
    })
}
