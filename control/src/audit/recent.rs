//! The end of one instance's chain, without reading the rest.

use std::fs;

use super::files::{Line, Lines, Listing};
use super::{AuditError, Record};
use crate::StateDir;

/// The records in the last `max_bytes` of the instance's newest file, oldest first.
pub fn recent(state: &StateDir, instance: &str, max_bytes: u64) -> Result<Vec<Record>, AuditError> {
    let (folder, mut records) = (state.audit(), Vec::new());
    let chains = Listing::of(&folder)?.chains;
    let chain = chains.iter().find(|(chain, _)| chain.instance == instance);
    if let Some(name) = chain.and_then(|(chain, parts)| Some(chain.part_name(*parts.last()?))) {
        let path = folder.join(name);
        let end = fs::metadata(&path).map_err(AuditError::reading(&path))?.len();
        let mut lines = Lines::open(path, end.saturating_sub(max_bytes))?;
        while lines.offset < end
            && let Line::Whole(line) = lines.next()?
        {
            // The first is likely to be the end of a line, and so no record.
            records.extend(Record::parse(line));
        }
    }
    Ok(records)
}
