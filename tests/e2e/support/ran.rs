//! Running a command to its end, or until it listens.

use std::process::{Command, Output};
use std::time::Duration;

use serde_json::Value;

use super::Process;

/// How a command ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Ran { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Its output, if it succeeded.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub(crate) fn assert(&self, code: i32, said: &str) {
        assert!(self.code == code && self.stderr.contains(said), "expected {code} and {said:?}: {self:?}");
    }
}

pub(crate) async fn ran(command: Command) -> Ran {
    let output = tokio::process::Command::from(command).kill_on_drop(true).output();
    tokio::time::timeout(Duration::from_secs(180), output).await.expect("it ends").unwrap().into()
}

/// Waits for a command to say that it listens.
pub(crate) async fn started(command: &mut Command) -> Process {
    let process = Process::spawn(command);
    process.listening().await;
    process
}
