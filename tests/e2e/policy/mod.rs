//! The commands that work on a policy offline.

mod explain;
pub(crate) mod references;
mod test;
mod validate;

use serde_json::Value;

use crate::support::{Ran, Rig};

const TOOLS: &str = "\
tool_policies:
  files:
    rules:
      - allow: { tool: read, arguments: { path: { under: /srv } } }
    ask_rules:
      - { tool: write }";

impl Ran {
    fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Runs `reeve` with the words of `line`, and then each of `more` as one argument.
pub(crate) fn run(rig: &Rig, line: &str, more: &[&str]) -> Ran {
    rig.reeve(&Vec::from_iter(line.split(' '))).args(more).output().unwrap().into()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}
