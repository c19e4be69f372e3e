//! `reeve run --detach`. The command starts itself again, and returns once that second process has its sandbox.
//!
//! Until then the second is in the foreground too, so its errors are seen and Ctrl-C reaches it. From then on it has a
//! session of its own, and all that it prints goes to its [`Log`].

use std::env;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, Stdio};
use std::thread::{self, JoinHandle};

use anyhow::Context;
use reeve_control::StateDir;
use rustix::stdio::{dup2_stderr, dup2_stdout};

use super::summary;
use crate::failure::{Failure, Outcome};
use crate::output;
use crate::sandboxes::log::Log;

/// The second process is told from the first by this, in place of the program's name.
const SECOND: &str = "reeve-detached";

/// In the second process, the thread that keeps its log.
#[derive(Default)]
pub(super) struct Detached(Option<JoinHandle<Log>>);

pub(super) fn is_second() -> bool {
    env::args_os().next().is_some_and(|name| name == SECOND)
}

/// In the first process. Prints the sandbox's name.
pub(super) fn start_second() -> Outcome {
    let spawn = || {
        let mut second = Command::new(env::current_exe()?);
        second.arg0(SECOND).args(env::args_os().skip(1)).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()
    };
    let mut second = spawn().context("cannot detach").map_err(|error| Failure::from(error).unconfined())?;
    let mut name = String::new();
    let _ = second.stdout.take().map(|mut said| said.read_to_string(&mut name));
    if !name.is_empty() {
        output::line(name)?;
        return Ok(ExitCode::SUCCESS);
    }
    let status = second.wait().context("lost the supervisor")?;
    Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(125) as u8))
}

impl Detached {
    /// Lets the first process go.
    pub(super) fn begin(&mut self, state: &StateDir, name: &str) -> io::Result<()> {
        let (mut log, (mut printed, printing)) = (Log::create(state, name)?, io::pipe()?);
        self.0 = Some(thread::Builder::new().name("log".into()).spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(count @ 1..) = printed.read(&mut buffer) {
                // A full disk must not stall the workload.
                let _ = log.append(&buffer[..count]);
            }
            log
        })?);
        rustix::process::setsid()?;
        write!(io::stdout(), "{name}").and_then(|()| io::stdout().flush())?;
        dup2_stderr(&printing)?;
        Ok(dup2_stdout(&printing)?)
    }

    /// Ends the log with the outcome, since nobody waits for this process.
    pub(super) fn finish(self, outcome: Outcome) -> Outcome {
        let Some(keeper) = self.0 else { return outcome };
        let code = outcome.unwrap_or_else(Failure::report);
        let number = (0..=u8::MAX).find(|number| ExitCode::from(*number) == code).unwrap_or(u8::MAX);
        summary::say(format_args!("ended with status {number}"));
        let null = std::fs::File::options().write(true).open("/dev/null").context("cannot end the log")?;
        dup2_stdout(&null).and_then(|()| dup2_stderr(&null)).context("cannot end the log")?;
        drop(keeper.join());
        Ok(code)
    }
}
