//! What large bodies repeat. How fast a text is searched for secrets depends on what it is made of.

use std::path::Path;
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::http::BUFFER;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Text {
    Words,
    Log,
    Manual,
    Base64,
}

impl Text {
    pub(super) const ALL: [Text; 4] = [Text::Words, Text::Log, Text::Manual, Text::Base64];

    pub(super) fn name(self) -> &'static str {
        match self {
            Text::Words => "words",
            Text::Log => "JSON lines",
            Text::Manual => "Markdown",
            Text::Base64 => "wrapped base64",
        }
    }

    pub(super) fn extension(self) -> &'static str {
        match self {
            Text::Words => "txt",
            Text::Log => "log",
            Text::Manual => "md",
            Text::Base64 => "pem",
        }
    }

    pub(super) fn bytes(self) -> io::Result<Vec<u8>> {
        match self {
            Text::Words => Ok(words().into()),
            Text::Log => Ok(log().into()),
            Text::Manual => manual(),
            Text::Base64 => Ok(wrapped_base64().into()),
        }
    }
}

fn scattered() -> impl Iterator<Item = u32> {
    (0_u32..).map(|n| n.wrapping_mul(0x9e37_79b9))
}

/// On one line. None starts as the secret does.
pub(super) fn words() -> String {
    scattered().map(|id| format!("entry-{id:08x} ")).take(BUFFER / 15).collect()
}

/// Each escape and line break in it could be within a secret.
fn log() -> String {
    let line = |id| {
        format!(
            r#"{{"id":"{id:08x}","path":"/notes/a%20b.md","text":"It said \"done\", and went on.\nNext"}}"#
        )
    };
    scattered().map(|id| line(id) + "\n").take(BUFFER / 90).collect()
}

/// Reeve's own: prose, tables and code, with no pattern for a processor to learn.
fn manual() -> io::Result<Vec<u8>> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs"))?;
    let mut pages = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    pages.retain(|page| page.extension().is_some_and(|it| it == "md"));
    pages.sort();
    Ok(pages.iter().map(fs::read).collect::<io::Result<Vec<_>>>()?.concat())
}

/// In lines of 76, as mail has it.
fn wrapped_base64() -> String {
    let bytes = Vec::from_iter(scattered().flat_map(u32::to_le_bytes).take(BUFFER / 77 * 57));
    bytes.chunks(57).map(|line| BASE64_STANDARD.encode(line) + "\n").collect()
}
