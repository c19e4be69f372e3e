//! Checks every chain in the audit folder.

use std::path::Path;
use std::{fmt, fs, io};

use serde::Serialize;

use super::files::{Chain, Line, Lines, Listing};
use super::record::{Head, parse_versioned};
use super::{AuditError, Record};
use crate::StateDir;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub instances: u64,
    pub files: u64,
    /// How many records were found sound.
    pub records: u64,
    /// The first fault of each chain that has one, oldest chain first.
    pub faults: Vec<Finding>,
    /// What is worth knowing but breaks no chain, such as a line that a crash tore.
    pub warnings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    /// Within the audit folder.
    pub file: String,
    pub line: Option<u64>,
    /// The record that is, or should have been, there.
    pub seq: Option<u64>,
    pub problem: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.escape_debug())?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))?;
        self.seq.map_or(Ok(()), |seq| write!(f, ": record {seq}"))?;
        write!(f, ": {}", self.problem)
    }
}

/// With `pruned`, a chain may lack its oldest files, as it does where old files are archived.
pub fn verify(state: &StateDir, pruned: bool) -> Result<Report, AuditError> {
    let folder = state.audit();
    // Heads are read before the files are listed, so that no running instance's head is ahead of its files.
    let heads: Vec<_> =
        Listing::of(&folder)?.chains.into_keys().map(|chain| (read_head(&folder, &chain), chain)).collect();
    let listing = Listing::of(&folder)?;
    let mut report = Report::default();
    for (noted, chain) in heads {
        report.instances += 1;
        let parts = listing.chains.get(&chain).map_or(&[][..], Vec::as_slice);
        let fault = match noted {
            Ok(noted) => {
                let walk = Walk {
                    chain: &chain,
                    noted,
                    head: Head::empty(),
                    unanchored: false,
                    report: &mut report,
                };
                walk.run(&folder, parts, pruned)?
            }
            Err(problem) => Some(Finding { file: chain.head_name(), line: None, seq: None, problem }),
        };
        report.faults.extend(fault);
    }
    report.faults.extend(listing.strays.into_iter().map(|file| {
        let problem = "no instance names its files so: it was renamed, or put here by something else".into();
        Finding { file, line: None, seq: None, problem }
    }));
    Ok(report)
}

fn read_head(folder: &Path, chain: &Chain) -> Result<Option<Head>, String> {
    match fs::read(folder.join(chain.head_name())) {
        Ok(json) => parse_versioned(&json).map(Some),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.to_string()),
    }
}

/// One pass along one chain.
struct Walk<'a> {
    chain: &'a Chain,
    /// What the head file says.
    noted: Option<Head>,
    /// The last sound record.
    head: Head,
    /// The chain's beginning was pruned, so the next record is taken at its word.
    unanchored: bool,
    report: &'a mut Report,
}

impl Walk<'_> {
    fn run(mut self, folder: &Path, parts: &[u64], pruned: bool) -> Result<Option<Finding>, AuditError> {
        let mut last = 0;
        if pruned && parts.first() != Some(&1) {
            self.unanchored = true;
            self.report.warnings.push(self.finding(1, None, "the chain's oldest files are gone".into()));
            last = parts.first().map_or(0, |first| first.saturating_sub(1));
        }
        for &part in parts {
            if part != last + 1 {
                return Ok(Some(self.finding(last + 1, None, "the file is missing".into())));
            }
            last = part;
            if let Some(fault) = self.check_file(folder, part)? {
                return Ok(Some(fault));
            }
        }
        let cut_off = self.noted.as_ref().filter(|noted| noted.seq > self.head.seq && !self.unanchored);
        Ok(cut_off.map(|noted| {
            let problem = format!("missing: the instance wrote {} records, and the log ends here", noted.seq);
            self.finding(last.max(1), None, problem)
        }))
    }

    fn check_file(&mut self, folder: &Path, part: u64) -> Result<Option<Finding>, AuditError> {
        self.report.files += 1;
        let mut lines = Lines::open(folder.join(self.chain.part_name(part)), 0)?;
        for number in 1.. {
            match lines.next()? {
                Line::Whole(line) => match Record::parse(line).and_then(|record| self.follow(record)) {
                    Ok(()) => self.report.records += 1,
                    Err(problem) => return Ok(Some(self.finding(part, Some(number), problem))),
                },
                Line::Torn => {
                    let problem = "the last line is torn, as by a crash or a full disk".into();
                    self.report.warnings.push(self.finding(part, Some(number), problem));
                    break;
                }
                Line::End => break,
            }
        }
        Ok(None)
    }

    fn follow(&mut self, record: Record) -> Result<(), String> {
        if !record.is_sealed() {
            return Err("it was changed: its hash does not match its content".into());
        }
        if record.instance != self.chain.instance {
            return Err("it was written by another instance".into());
        }
        if !std::mem::take(&mut self.unanchored) {
            if self.head.seq.checked_add(1) != Some(record.seq) {
                return Err(format!("missing or out of order: record {} is in its place", record.seq));
            }
            if record.prev != self.head.hash {
                return Err("it does not follow the record before it: one of the two was replaced".into());
            }
        }
        if self.noted.as_ref().is_some_and(|noted| noted.seq == record.seq && noted.hash != record.hash) {
            return Err("it is not the record that the instance noted in its head file".into());
        }
        (self.head.seq, self.head.hash) = (record.seq, record.hash);
        Ok(())
    }

    fn finding(&self, part: u64, line: Option<u64>, problem: String) -> Finding {
        let seq = self.head.seq.checked_add(1).filter(|_| !self.unanchored);
        Finding { file: self.chain.part_name(part), line, seq, problem }
    }
}
