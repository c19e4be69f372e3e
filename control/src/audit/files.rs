//! How a chain lies on disk: `STARTED-INSTANCE-PART.jsonl` for its records, `STARTED-INSTANCE.head` for its end.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::AuditError;
use crate::state::names_in;

const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";

/// Several times the longest record that can be written.
const MAX_LINE_BYTES: u64 = 1 << 20;

/// Names a chain. Chains sort by when they began.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Chain {
    pub started: Timestamp,
    pub instance: String,
}

impl Chain {
    pub(super) fn part_name(&self, part: u64) -> String {
        format!("{}-{}-{part:06}.jsonl", self.started.strftime(TIME_FORMAT), self.instance)
    }

    pub(super) fn head_name(&self) -> String {
        format!("{}-{}.head", self.started.strftime(TIME_FORMAT), self.instance)
    }

    fn parse(stem: &str) -> Option<Self> {
        let (started, instance) = stem.split_once('-')?;
        let started = Offset::UTC.to_timestamp(DateTime::strptime(TIME_FORMAT, started).ok()?).ok()?;
        instance
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit())
            .then(|| Chain { started, instance: instance.into() })
    }

    fn parse_part(name: &str) -> Option<(Self, u64)> {
        let (stem, part) = name.strip_suffix(".jsonl")?.rsplit_once('-')?;
        let (chain, part) = (Chain::parse(stem)?, part.parse().ok()?);
        (chain.part_name(part) == name).then_some((chain, part))
    }
}

/// What the audit folder holds.
#[derive(Default)]
pub(super) struct Listing {
    /// Each chain's parts, in order. A chain of which only the head is left has none.
    pub chains: BTreeMap<Chain, Vec<u64>>,
    /// `.jsonl` files that no instance would have named so.
    pub strays: Vec<String>,
}

impl Listing {
    pub(super) fn of(folder: &Path) -> Result<Self, AuditError> {
        let mut listing = Listing::default();
        for name in names_in(folder).map_err(AuditError::reading(folder))? {
            if let Some((chain, part)) = Chain::parse_part(&name) {
                listing.chains.entry(chain).or_default().push(part);
            } else if let Some(chain) = name.strip_suffix(".head").and_then(Chain::parse) {
                listing.chains.entry(chain).or_default();
            } else if name.ends_with(".jsonl") {
                listing.strays.push(name);
            }
        }
        listing.chains.values_mut().for_each(|parts| parts.sort_unstable());
        Ok(listing)
    }
}

pub(super) enum Line<'a> {
    /// Without its newline. Empty if it was longer than any record.
    Whole(&'a [u8]),
    /// The file ends in the middle of a line.
    Torn,
    End,
}

/// Reads one file line by line, in bounded memory.
pub(super) struct Lines {
    path: PathBuf,
    reader: BufReader<File>,
    line: Vec<u8>,
    /// Just past the last whole line.
    pub offset: u64,
}

impl Lines {
    pub(super) fn open(path: PathBuf, offset: u64) -> Result<Self, AuditError> {
        let mut file = File::open(&path).map_err(AuditError::reading(&path))?;
        file.seek(SeekFrom::Start(offset)).map_err(AuditError::reading(&path))?;
        Ok(Lines { path, reader: BufReader::new(file), line: Vec::new(), offset })
    }

    pub(super) fn next(&mut self) -> Result<Line<'_>, AuditError> {
        let mut length = 0;
        loop {
            self.line.clear();
            let read = (&mut self.reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line);
            match read.map_err(AuditError::reading(&self.path))? {
                0 if length == 0 => return Ok(Line::End),
                0 => return Ok(Line::Torn),
                read => length += read as u64,
            }
            if self.line.pop() == Some(b'\n') {
                self.offset += length;
                return Ok(Line::Whole(if length > MAX_LINE_BYTES { &[] } else { &self.line }));
            }
        }
    }
}
