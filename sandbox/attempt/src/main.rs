//! `reeve-attempt NAME ARGUMENT…` exits 0 if the attempt worked, 1 if it was refused, and 2 if there is no such one.
//!
//! It needs no shell and no other file, so it can be the workload of any backend. An attempt that works leaves things
//! as they were.

#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
mod hosts;
#[cfg(target_os = "linux")]
mod kernel;
#[cfg(target_os = "linux")]
mod sockets;

use std::process::ExitCode;

/// `None` if the words name no attempt of this kind.
type Outcome = Option<std::io::Result<()>>;

#[cfg(target_os = "linux")]
const KINDS: &[fn(&[&str]) -> Outcome] = &[files::attempt, sockets::attempt, kernel::attempt, hosts::imitate];
#[cfg(not(target_os = "linux"))]
const KINDS: &[fn(&[&str]) -> Outcome] = &[];

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    match KINDS.iter().find_map(|attempt| attempt(&words)) {
        Some(Ok(())) => ExitCode::SUCCESS,
        Some(Err(error)) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
        None => {
            eprintln!("there is no such attempt");
            ExitCode::from(2)
        }
    }
}
