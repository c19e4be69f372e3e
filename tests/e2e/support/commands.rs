//! The commands that many tests run in a rig.

use std::path::PathBuf;

use serde_json::Value;

use super::{Ran, Rig, programs};

impl Rig {
    /// The output of a command that must succeed.
    pub(crate) async fn says(&self, args: &[&str]) -> String {
        let (succeeded, stdout, stderr) = programs::run(self.reeve(args)).await;
        assert!(succeeded, "{args:?}: {stderr}");
        stdout
    }

    pub(crate) async fn reports(&self, args: &[&str]) -> Value {
        self.says(&[args, &["--output", "json"]].concat()).await.parse().unwrap()
    }

    /// Checks that a command fails, and says why.
    pub(crate) async fn fails(&self, args: &[&str], why: &str) {
        let (succeeded, stdout, stderr) = programs::run(self.reeve(args)).await;
        assert!(!succeeded && stderr.contains(why), "{args:?}: expected {why:?}: {stdout}{stderr}");
    }

    /// The running instances.
    pub(crate) fn ps(&self) -> Vec<Value> {
        let listed = Ran::from(self.reeve(&["ps", "--output", "json"]).output().unwrap());
        serde_json::from_value(listed.json()).unwrap()
    }

    /// The control socket of the first of them.
    pub(crate) fn socket(&self) -> PathBuf {
        self.ps()[0]["socket"].as_str().unwrap().into()
    }
}
