//! Reads every instance's records in order of time, holding one record for each chain that is open at once.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;

use super::files::{Chain, Line, Lines, Listing};
use super::{AuditError, Record};
use crate::StateDir;

pub enum Entry {
    Record(Record),
    /// A line that is no record.
    Unreadable {
        file: String,
        problem: String,
    },
}

/// Yields what is in the log now; after [`Reader::refresh`], what has been added since.
pub struct Reader {
    folder: PathBuf,
    /// The part and offset that each chain has been read to.
    positions: HashMap<Chain, (u64, u64)>,
    /// Chains that began after every record seen so far, oldest first. They hold no file open yet.
    waiting: VecDeque<Cursor>,
    /// The next entry of each open chain.
    ready: BTreeMap<(Timestamp, Chain), (Entry, Cursor)>,
}

struct Cursor {
    chain: Chain,
    /// The first is the one being read.
    parts: VecDeque<u64>,
    lines: Option<Lines>,
}

impl Reader {
    pub fn open(state: &StateDir) -> Result<Self, AuditError> {
        let (positions, waiting, ready) = Default::default();
        let mut reader = Reader { folder: state.audit(), positions, waiting, ready };
        reader.refresh()?;
        Ok(reader)
    }

    /// Looks for new records. Call it once [`Reader::read`] has returned `None`.
    pub fn refresh(&mut self) -> Result<(), AuditError> {
        let listing = Listing::of(&self.folder)?;
        self.positions.retain(|chain, _| listing.chains.contains_key(chain));
        for (chain, parts) in listing.chains {
            let (read_part, offset) = self.positions.get(&chain).copied().unwrap_or_default();
            let has_grown = || {
                fs::metadata(self.folder.join(chain.part_name(read_part))).is_ok_and(|now| now.len() > offset)
            };
            let parts: VecDeque<u64> = parts
                .into_iter()
                .filter(|&part| part > read_part || part == read_part && has_grown())
                .collect();
            if !parts.is_empty() {
                self.waiting.push_back(Cursor { chain, parts, lines: None });
            }
        }
        Ok(())
    }

    pub fn read(&mut self) -> Result<Option<Entry>, AuditError> {
        while let Some(cursor) = self.waiting.pop_front_if(|cursor| {
            self.ready.first_key_value().is_none_or(|((earliest, _), _)| cursor.chain.started <= *earliest)
        }) {
            self.advance(cursor)?;
        }
        let Some((_, (entry, cursor))) = self.ready.pop_first() else { return Ok(None) };
        self.advance(cursor)?;
        Ok(Some(entry))
    }

    /// Puts the chain's next entry among the ready ones, or lets the chain go if it has no more.
    fn advance(&mut self, mut cursor: Cursor) -> Result<(), AuditError> {
        while let Some(&part) = cursor.parts.front() {
            let lines = match &mut cursor.lines {
                Some(lines) => lines,
                none => {
                    let position =
                        self.positions.get(&cursor.chain).filter(|(read_part, _)| *read_part == part);
                    let path = self.folder.join(cursor.chain.part_name(part));
                    none.insert(Lines::open(path, position.map_or(0, |(_, offset)| *offset))?)
                }
            };
            // A torn line may be one that is being written, so the position stays before it.
            if let Line::Whole(line) = lines.next()? {
                let (time, entry) = match Record::parse(line) {
                    Ok(record) => (record.time, Entry::Record(record)),
                    Err(problem) => {
                        (Timestamp::MIN, Entry::Unreadable { file: cursor.chain.part_name(part), problem })
                    }
                };
                self.ready.insert((time, cursor.chain.clone()), (entry, cursor));
                break;
            }
            self.positions.insert(cursor.chain.clone(), (part, lines.offset));
            cursor.parts.pop_front();
            cursor.lines = None;
        }
        Ok(())
    }
}
