//! Running the prover's process, for one question and no longer than the timeout.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

use reeve_policies::text::printable;
use serde::de::DeserializeOwned;

use crate::{Asked, Diff, IdleRule, Input, Machine, Outcome, Question, Reason, Undecided, VERSION};

pub const PROGRAM: &str = "reeve-prover";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 64 << 20;
/// How often a wait looks for a cancellation.
const POLL: Duration = Duration::from_millis(50);

/// Each call starts a process and blocks until it has answered.
#[derive(Debug, Clone)]
pub struct Prover {
    /// Left out, it is [`PROGRAM`] beside the running program.
    pub program: Option<PathBuf>,
    pub timeout: Duration,
    pub cancelled: Arc<AtomicBool>,
}

impl Default for Prover {
    fn default() -> Self {
        Prover { program: None, timeout: DEFAULT_TIMEOUT, cancelled: Arc::default() }
    }
}

impl Prover {
    /// Whether `candidate` is within `boundary`.
    pub fn check(
        &self,
        candidate: impl Into<Input>,
        boundary: impl Into<Input>,
        machine: &Machine,
    ) -> Outcome {
        let (candidate, boundary, machine) = (candidate.into(), boundary.into(), machine.clone());
        self.ask(Question::Check { candidate, boundary, machine }).unwrap_or_else(Outcome::Undecided)
    }

    pub fn diff(&self, old: impl Into<Input>, new: impl Into<Input>) -> Result<Diff, Undecided> {
        self.ask(Question::Diff { old: old.into(), new: new.into() })
    }

    pub fn idle_rules(&self, policy: impl Into<Input>) -> Result<Vec<IdleRule>, Undecided> {
        self.ask(Question::IdleRules { policy: policy.into() })
    }

    fn ask<T: DeserializeOwned>(&self, question: Question) -> Result<T, Undecided> {
        let asked = Asked { version: VERSION.into(), timeout: self.timeout, question };
        let asked =
            serde_json::to_vec(&asked).map_err(|error| Undecided::new(Reason::InvalidInput, error))?;
        let mut child = self.start().map_err(|error| {
            Undecided::not_started(&error, "install it beside `reeve`, as `cargo install --path .` does")
        })?;
        let answer = self.converse(&mut child, asked);
        // It has said all that it will. Freeing its memory by itself would only take longer.
        let _ = child.kill();
        let ended = child.wait_with_output();
        serde_json::from_slice(&answer?).unwrap_or_else(|_| {
            let said =
                ended.map(|ended| String::from_utf8_lossy(&ended.stderr).into_owned()).unwrap_or_default();
            let code = if said.contains("memory") { Reason::ResourceLimit } else { Reason::SolverUnknown };
            Err(Undecided::new(code, format_args!("`{PROGRAM}` gave no answer: {}", printable(said.trim()))))
        })
    }

    fn start(&self) -> io::Result<Child> {
        let program = self.program.clone().map_or_else(beside_this_program, Ok)?;
        // The environment may hold secrets, and only the loader has a use for any of it.
        let libraries = env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path));
        let mut command = Command::new(program);
        command.arg("answer").env_clear().envs(libraries);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
    }

    fn converse(&self, child: &mut Child, asked: Vec<u8>) -> Result<Vec<u8>, Undecided> {
        let (started, (sender, answer)) = (Instant::now(), mpsc::channel());
        let pipes = child.stdin.take().zip(child.stdout.take());
        let exchange = move || {
            let mut answer = Vec::new();
            // A broken pipe leaves an answer that does not parse, which is reported with the process's last words.
            if let Some((mut stdin, stdout)) = pipes {
                let _ = stdin.write_all(&asked);
                drop(stdin);
                let _ = stdout.take(MAX_ANSWER_BYTES).read_to_end(&mut answer);
            }
            sender.send(answer)
        };
        thread::Builder::new().spawn(exchange).map_err(|error| Undecided::no_thread(&error))?;
        loop {
            let left = self.timeout.saturating_sub(started.elapsed());
            match answer.recv_timeout(left.min(POLL)) {
                _ if self.cancelled.load(Ordering::Relaxed) => {
                    return Err(Undecided::new(Reason::Cancelled, "the proof was cancelled"));
                }
                Err(RecvTimeoutError::Timeout) if left > POLL => {}
                Err(RecvTimeoutError::Timeout) => return Err(Undecided::timeout()),
                answer => return Ok(answer.unwrap_or_default()),
            }
        }
    }
}

/// Never from `PATH`, where an agent may have put a program that proves anything.
pub fn program() -> io::Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(PROGRAM))
}

fn beside_this_program() -> io::Result<PathBuf> {
    let program = program()?;
    if !program.exists() {
        build_for_cargo_run(&program)?;
    }
    Ok(program)
}

/// `cargo run` builds only the program that it runs. It names itself in the environment, so it can be asked for the other.
fn build_for_cargo_run(program: &Path) -> io::Result<()> {
    let manifest = env::var_os("CARGO_MANIFEST_PATH")
        .filter(|_| env::var("CARGO_PKG_NAME").is_ok_and(|name| name == "reeve"));
    let Some((cargo, manifest)) = env::var_os("CARGO").zip(manifest) else { return Ok(()) };
    let mut build = Command::new(cargo);
    build.args(["build", "--quiet", "--bin", PROGRAM, "--manifest-path"]).arg(manifest);
    build.args(program.parent().is_some_and(|folder| folder.ends_with("release")).then_some("--release"));
    build.stdin(Stdio::null()).stdout(Stdio::null()).status().map(drop)
}
