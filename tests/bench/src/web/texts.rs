//! What large bodies repeat. How fast a text is searched for secrets depends on what it is made of.

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::http::BUFFER;

pub(super) type Texts = HashMap<&'static str, Vec<u8>>;

#[derive(Clone, Copy)]
pub(super) enum Text {
    Words,
    Log,
    Manual,
    Base64,
    Chinese,
    /// Its lines are too short for a sample of four bytes, so it takes the search's slow way.
    Numbers,
}

impl Text {
    pub(super) const USUAL: [Text; 5] = [Text::Words, Text::Log, Text::Manual, Text::Base64, Text::Chinese];

    pub(super) fn name(self) -> &'static str {
        match self {
            Text::Words => "words",
            Text::Log => "JSON lines",
            Text::Manual => "Markdown",
            Text::Base64 => "wrapped base64",
            Text::Chinese => "escaped Chinese",
            Text::Numbers => "very short lines",
        }
    }

    pub(super) fn extension(self) -> &'static str {
        match self {
            Text::Words => "txt",
            Text::Log => "log",
            Text::Manual => "md",
            Text::Base64 => "pem",
            Text::Chinese => "json",
            Text::Numbers => "csv",
        }
    }

    /// Each by its extension.
    pub(super) fn all() -> io::Result<Texts> {
        Text::USUAL.iter().chain(&[Text::Numbers]).map(|text| Ok((text.extension(), text.bytes()?))).collect()
    }

    fn bytes(self) -> io::Result<Vec<u8>> {
        match self {
            Text::Words => Ok(words().into()),
            Text::Log => Ok(log().into()),
            Text::Manual => manual(),
            Text::Base64 => Ok(wrapped_base64().into()),
            Text::Chinese => Ok(chinese().into()),
            Text::Numbers => Ok(numbers().into()),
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

/// As Python's `json.dumps` writes it.
fn chinese() -> String {
    scattered().map(|id| format!(r"\u{:04x}", 0x4e00 + (id >> 18))).take(BUFFER / 6).collect()
}

fn numbers() -> String {
    scattered().map(|id| format!("{}\n", id % 1000)).take(BUFFER / 4).collect()
}
