//! The first process of a sandbox. It builds the [`fence`], does the [`work`] of starting and ending processes
//! inside it, and keeps [`watch`] over their system calls.
//!
//! It is static and holds no secret, so a backend can put it in any image or guest.

#[cfg(target_os = "linux")]
mod boot;
#[cfg(target_os = "linux")]
mod copy;
#[cfg(target_os = "linux")]
mod fence;
#[cfg(target_os = "linux")]
mod handover;
#[cfg(target_os = "linux")]
mod probe;
#[cfg(target_os = "linux")]
mod sys;
#[cfg(target_os = "linux")]
mod watch;
#[cfg(target_os = "linux")]
mod work;

use std::fmt::Display;
use std::io;
use std::process::ExitCode;
#[cfg(target_os = "linux")]
use std::sync::{Mutex, MutexGuard, PoisonError};

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::from(125)
}

#[cfg(target_os = "linux")]
fn run() -> io::Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    match &arguments[..] {
        [] => work::run(None),
        [mode, user] if mode == "ahead" => work::run(Some(serde_json::from_slice(user.as_encoded_bytes())?)),
        [mode] if mode == "boot" => boot::run(),
        [mode, feature] if mode == "probe" => probe::run(&feature.to_string_lossy()),
        [mode, list, command @ ..] if mode == "shield" => fence::shield::run(list.as_ref(), command),
        [mode] if mode == "join" => handover::give(),
        [mode, seconds] if mode == "await" => handover::receive(seconds).and_then(|()| work::run(None)),
        [mode, seconds, task, root, own] if mode == "await" && task == "fill" => {
            handover::receive(seconds).and_then(|()| copy::fill::run(root.as_ref(), own.as_ref()))
        }
        _ => Err(io::Error::other("this program is started by `reeve`")),
    }
}

#[cfg(not(target_os = "linux"))]
fn run() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported).doing("confine anything but on Linux")
}

/// Says what an error got in the way of.
trait Doing<T> {
    /// `what` completes "cannot …".
    fn doing(self, what: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, what: impl Display) -> io::Result<T> {
        self.map_err(Into::into)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot {what}: {error}")))
    }
}

/// A panic ends the init, so no lock is ever found poisoned.
#[cfg(target_os = "linux")]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
