//! The demo's `reeve serve`. Only the demo holds the other end of its input, so it stops however the demo ends.

use std::{io, thread};

use anyhow::Context;
use reeve_control::StateDir;
use rustix::process::{Signal, getpid, kill_process};

use crate::commands::serve;
use crate::failure::Outcome;

pub(in crate::commands) fn run(serve: serve::Args, state: &StateDir) -> Outcome {
    let stop_with_input = || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        kill_process(getpid(), Signal::TERM)
    };
    thread::Builder::new().name("input".into()).spawn(stop_with_input).context("cannot start")?;
    serve.run(state)
}
