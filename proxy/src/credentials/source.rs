//! Fetches a secret from the environment, a file or a command. No error holds any part of one.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use reeve_policies::saved;
use rustix::process::{Pid, Signal, kill_process_group};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use subtle::ConstantTimeEq;

const MAX_SECRET_BYTES: u64 = 64 << 10;

/// Long enough to unlock a password manager.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_BOUNDS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(50));

/// Text that `Debug` does not show, and that is wiped when dropped.
#[derive(Debug, Clone)]
pub struct Secret(SecretString);

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Secret(text.into())
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose().as_bytes().ct_eq(other.expose().as_bytes()).into()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Source {
    Env(String),
    File(PathBuf),
    /// A string in a file of JSON.
    JsonFile {
        path: PathBuf,
        pointer: String,
    },
    Command {
        program: PathBuf,
        arguments: Vec<String>,
        cwd: PathBuf,
    },
}

/// Completes "the variable …", "the file …" or "the command …".
#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("is not set")]
    Unset,
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("cannot be run: {0}")]
    Unrunnable(io::Error),
    #[error("failed ({0}); its output is withheld, so run it yourself to see why")]
    Failed(ExitStatus),
    #[error("did not finish within {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("gives an empty value")]
    Empty,
    #[error("gives more than {} KiB", MAX_SECRET_BYTES >> 10)]
    TooLong,
    #[error("gives a value that is not UTF-8 or UTF-16 text")]
    NotText,
    #[error("is not JSON")]
    NotJson,
    #[error("has no string where `json` points")]
    NoMember,
    #[error("gives a placeholder, not a secret: start Reeve outside the agent's environment")]
    Placeholder,
}

impl Source {
    /// Blocks. A byte order mark and white space around the value are dropped.
    pub fn fetch(&self) -> Result<Secret, SourceError> {
        let bytes = match self {
            Source::Env(name) => env::var_os(name).ok_or(SourceError::Unset)?.into_encoded_bytes(),
            Source::File(path) | Source::JsonFile { path, .. } => {
                saved::read(path, MAX_SECRET_BYTES as usize).map_err(SourceError::Unreadable)?
            }
            Source::Command { program, arguments, cwd } => {
                run(Command::new(program).args(arguments).current_dir(cwd), COMMAND_TIMEOUT)?
            }
        };
        if bytes.len() as u64 > MAX_SECRET_BYTES {
            return Err(SourceError::TooLong);
        }
        let text = saved::decode(&bytes).map_err(|_| SourceError::NotText)?;
        let mut text = text.as_str();
        let document: Value;
        if let Source::JsonFile { pointer, .. } = self {
            document = serde_json::from_str(text).map_err(|_| SourceError::NotJson)?;
            let member = document.pointer(pointer).and_then(Value::as_str);
            text = member.filter(|text| !text.contains('\0')).ok_or(SourceError::NoMember)?;
        }
        match saved::trim(text) {
            "" => Err(SourceError::Empty),
            value if super::mentions_placeholder(value) => Err(SourceError::Placeholder),
            value => Ok(value.into()),
        }
    }
}

fn run(command: &mut Command, timeout: Duration) -> Result<Vec<u8>, SourceError> {
    // Reeve's stdin may be an MCP client's, and the command's stderr may hold the secret.
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    // In a group of its own, it could not ask for a passphrase on the terminal.
    let has_own_group = std::fs::File::open("/dev/tty").is_err();
    if has_own_group {
        command.process_group(0);
    }
    let mut child = command.spawn().map_err(SourceError::Unrunnable)?;
    let output = collect(&mut child, timeout);
    // One that has ended by itself may have started a key agent, which is meant to stay.
    if has_own_group && matches!(output, Err(SourceError::TimedOut(_) | SourceError::TooLong)) {
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    }
    // Both do nothing to a child that has been waited for.
    let _ = child.kill().and_then(|()| child.wait());
    output
}

/// No read blocks, since whatever the command has started may keep the pipe open for ever.
fn collect(child: &mut Child, timeout: Duration) -> Result<Vec<u8>, SourceError> {
    let (started, mut output) = (Instant::now(), Vec::new());
    let stdout = child.stdout.take().ok_or(SourceError::Empty)?;
    rustix::io::ioctl_fionbio(&stdout, true).map_err(|errno| SourceError::Unreadable(errno.into()))?;
    let mut stdout = stdout.take(MAX_SECRET_BYTES + 1);
    while started.elapsed() < timeout {
        match stdout.read_to_end(&mut output) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(SourceError::Unreadable(error)),
            Ok(_) if stdout.limit() == 0 => return Err(SourceError::TooLong),
            Ok(_) => match child.try_wait().map_err(SourceError::Unrunnable)? {
                Some(status) if status.success() => return Ok(output),
                Some(status) => return Err(SourceError::Failed(status)),
                None => {}
            },
        }
        thread::sleep((started.elapsed() / 16).clamp(POLL_BOUNDS.0, POLL_BOUNDS.1));
    }
    Err(SourceError::TimedOut(timeout))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Result<Secret, SourceError> {
        Source::Command { program: "sh".into(), arguments: vec!["-c".into(), script.into()], cwd: "/".into() }
            .fetch()
    }

    #[test]
    fn a_file_is_read_as_people_save_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let wide = [&b"\xff\xfet\0o\0k\0\r\0\n\0"[..], b"\xfe\xff\0t\0o\0k", b"t\0o\0k\0"];
        let narrow = ["tok", "tok\n", "\u{feff}tok \r\n", "\u{a0}tok\u{200b}\r"].map(str::as_bytes);
        for saved in narrow.into_iter().chain(wide) {
            std::fs::write(&file, saved).unwrap();
            assert_eq!(Source::File(file.path().into()).fetch().unwrap().expose(), "tok");
        }
    }

    #[test]
    fn a_failed_command_shows_none_of_its_output() {
        assert_eq!(shell("echo hunter22").unwrap().expose(), "hunter22");
        let error = shell("echo hunter22; echo hunter22 >&2; exit 3").unwrap_err();
        assert!(
            error.to_string().contains("exit status: 3") && !format!("{error} {error:?}").contains("hunter")
        );
        assert!(matches!(shell("echo reeve:resolve:env:KEY"), Err(SourceError::Placeholder)));
        assert!(matches!(shell("true"), Err(SourceError::Empty)));
        assert!(matches!(shell(r"printf 'a\0b'"), Err(SourceError::NotText)));
    }

    #[test]
    fn a_command_is_bounded_in_output_and_time() {
        assert!(matches!(shell("exec yes"), Err(SourceError::TooLong)));
        for script in ["exec sleep 60", "echo tok; exec sleep 60 >&-"] {
            let slow = run(Command::new("sh").args(["-c", script]), Duration::from_millis(50));
            assert!(matches!(slow, Err(SourceError::TimedOut(_))));
        }
    }
}
