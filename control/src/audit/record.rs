//! One line of the log, and the hash that seals it.
//!
//! The hash covers the line's own bytes up to `,"hash":`, so checking it needs no canonical form of JSON.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::{Answer, Event};

pub(super) const VERSION: u32 = 1;
pub(super) const DECISION: &str = "decision";
pub(super) const ANSWER: &str = "answer";
pub(super) const RECOVERY: &str = "recovery";
/// The most that a line has besides its own members.
pub(super) const FRAME_BYTES: usize = 288;
const HASH_KEY: &str = r#","hash":""#;

/// What every record has, whatever its kind.
#[derive(Debug, Clone, Deserialize)]
pub struct Record {
    pub time: Timestamp,
    pub instance: String,
    pub seq: u64,
    pub kind: String,
    pub(super) prev: String,
    pub(super) hash: String,
    /// The record as it is in the file.
    #[serde(skip)]
    pub line: String,
}

/// The end of a chain: the number and hash of its last record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Head {
    pub version: u32,
    pub seq: u64,
    pub hash: String,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Record {
    pub(super) fn parse(line: &[u8]) -> Result<Self, String> {
        let record: Record = parse_versioned(line)?;
        Ok(Record { line: String::from_utf8(line.to_vec()).map_err(|_| "it is not UTF-8")?, ..record })
    }

    /// `None` for a record of another kind.
    pub fn decision(&self) -> Option<Event> {
        (self.kind == DECISION).then(|| serde_json::from_str(&self.line).ok())?
    }

    /// `None` for a record of another kind.
    pub fn answer(&self) -> Option<Answer> {
        (self.kind == ANSWER).then(|| serde_json::from_str(&self.line).ok())?
    }

    pub(super) fn is_sealed(&self) -> bool {
        let parts = self.line.strip_suffix("\"}").and_then(|line| line.rsplit_once(HASH_KEY));
        parts.is_some_and(|(sealed, hash)| hash == self.hash && hash == sha256(sealed))
    }
}

impl Head {
    pub(super) fn empty() -> Self {
        Head { version: VERSION, seq: 0, hash: "0".repeat(64) }
    }

    /// That of the last whole line.
    pub(super) fn after(lines: &[u8]) -> Option<Self> {
        let Record { seq, hash, .. } = Record::parse(lines.rsplit(|byte| *byte == b'\n').nth(1)?).ok()?;
        Some(Head { version: VERSION, seq, hash })
    }

    /// Adds the line that follows this head, newline included, and moves on to it.
    pub(super) fn extend(&mut self, lines: &mut String, instance: &str, kind: &str, members: &str) {
        self.seq += 1;
        let (start, mut digits) = (lines.len(), itoa::Buffer::new());
        lines.extend([r#"{"version":"#, digits.format(VERSION), r#","time":""#]);
        put_time(lines, Timestamp::now());
        lines.extend([
            r#"","instance":""#,
            instance,
            r#"","seq":"#,
            digits.format(self.seq),
            r#","kind":""#,
            kind,
        ]);
        lines.extend([r#"","#, members, r#","prev":""#, &self.hash, "\""]);
        self.hash = sha256(&lines[start..]);
        lines.extend([HASH_KEY, &self.hash, "\"}\n"]);
    }
}

fn put_time(line: &mut String, time: Timestamp) {
    const TO_THE_MICROSECOND: DateTimePrinter = DateTimePrinter::new().precision(Some(6));
    // Writing to a string cannot fail.
    let _ = TO_THE_MICROSECOND.print_timestamp(&time, line);
}

/// A record's own members without the braces, in printable ASCII, so that `cat` of the log is safe in a terminal.
pub(super) fn members(content: &impl Serialize) -> serde_json::Result<String> {
    let mut json = Vec::with_capacity(512);
    serde_json::to_writer(&mut json, content)?;
    let json = String::from_utf8(json).map_err(serde::ser::Error::custom)?;
    Ok(ascii(&json[1..json.len() - 1]).into_owned())
}

/// The same JSON, with all that is not printable ASCII escaped.
pub fn ascii(json: &str) -> Cow<'_, str> {
    if json.is_ascii() && !json.contains('\x7f') {
        return json.into();
    }
    let mut escaped = String::with_capacity(json.len() * 2);
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => escaped.push(byte.into()),
            _ => escaped.push_str(&format!("\\u{unit:04x}")),
        }
    }
    escaped.into()
}

/// The error quotes nothing of the text, which anyone may have written.
pub(super) fn parse_versioned<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, String> {
    let unreadable = |_| "it is not in the audit log's format".to_owned();
    match serde_json::from_slice::<Versioned>(json).map_err(unreadable)?.version {
        VERSION => serde_json::from_slice(json).map_err(unreadable),
        other => {
            Err(format!("it has format version {other}, and this release of Reeve reads only {VERSION}"))
        }
    }
}

fn sha256(text: &str) -> String {
    hex(digest(&SHA256, text.as_bytes()).as_ref())
}

pub(super) fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
    let pairs: Vec<_> = bytes.iter().map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect();
    String::from_utf8(pairs.into_flattened()).expect("digits are ASCII")
}
