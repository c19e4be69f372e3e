//! Takes Reeve out again, and keeps whatever else has changed since.

use super::{Action, Change, Step, open, parse, unusable};
use crate::failure::Failure;
use crate::setup::client::{Client, ClientFile, OWN_NAME, starts_reeve};
use crate::setup::disk;
use crate::setup::document::Document;
use crate::setup::records::{Connected, Imported, Records};

/// A change for each file that was connected.
pub(crate) fn disconnect(client: Client, records: &Records) -> Result<Vec<Change>, Failure> {
    let change = |record: Connected| {
        let file = ClientFile { client, path: record.path.clone(), project: record.project.clone() };
        let before = disk::read(&file.path).map_err(|error| unusable(&file.path, error))?;
        if before.is_none() && record.original.is_some() {
            return put_off(file, record);
        }
        let (after, steps) = undo(&file, &record, before.as_deref())?;
        Ok(Change { file, steps, before, after, record: None, folders: record.folders })
    };
    records.all_connected(client)?.into_iter().map(change).collect()
}

/// A file may be missing only for now, as on a disk that is not mounted. So what undoes it is kept.
fn put_off(file: ClientFile, record: Connected) -> Result<Change, Failure> {
    let main = file.tables(&parse(file.client, &file.path, None)?).swap_remove(0);
    let why = "the file is missing: put it back, and disconnect again";
    let steps = vec![Step::new(Action::Keep, &main.keys, OWN_NAME, why)];
    Ok(Change { file, steps, before: None, after: None, record: Some(record), folders: Vec::new() })
}

/// A file as it would be after `disconnect`.
pub(in crate::setup) fn unconnected(file: &ClientFile, records: &Records) -> Result<Document, Failure> {
    let (text, document) = open(file)?;
    match records.connected(file)? {
        Some(record) => parse(file.client, &file.path, undo(file, &record, text.as_deref())?.0.as_deref()),
        None => Ok(document),
    }
}

/// Whether `connect` has taken this entry out of its file.
pub(crate) fn is_taken_out(entry: &Imported, records: &Records) -> Result<bool, Failure> {
    let lacks_it = |record: &Connected| {
        let written = parse(entry.client, &record.path, Some(&record.written));
        record.project.as_deref() == entry.folder_of_file()
            && written.is_ok_and(|written| written.member(&entry.table, &entry.name).is_none())
    };
    Ok(records.all_connected(entry.client)?.iter().any(lacks_it))
}

pub(super) fn undo(
    file: &ClientFile,
    record: &Connected,
    text: Option<&str>,
) -> Result<(Option<String>, Vec<Step>), Failure> {
    let Some(text) = text else { return Ok((None, Vec::new())) };
    let parse = |text| parse(file.client, &file.path, text);
    let (original, written) = (parse(record.original.as_deref())?, parse(Some(&record.written))?);
    let current = parse(Some(text))?;
    let mut undone = current.clone();
    let steps =
        restore(file, &mut undone, &original, &written).map_err(|cause| unusable(&file.path, cause))?;
    if text == record.written {
        return Ok((record.original.clone(), steps));
    }
    // Entry by entry gives the right meaning. Where merging lines gives the same, it also puts each back in its place.
    let merged = current.merged(&written, &original);
    let merged = merged.filter(|merged| undone.value != current.value && merged.means(&undone.value));
    Ok((Some(merged.unwrap_or(undone).text()), steps))
}

fn restore(
    file: &ClientFile,
    document: &mut Document,
    original: &Document,
    written: &Document,
) -> Result<Vec<Step>, String> {
    let mut steps = Vec::new();
    for keys in file.tables(written).into_iter().map(|table| table.keys) {
        let own_before = original.member(&keys, OWN_NAME);
        let own = document.member(&keys, OWN_NAME);
        if own_before != written.member(&keys, OWN_NAME) && own != own_before && own.is_some_and(starts_reeve)
        {
            document.remove(&keys, OWN_NAME)?;
            steps.push(Step::new(Action::Remove, &keys, OWN_NAME, ""));
        }
        let entries = original.table(&keys).into_iter().flatten();
        for (name, entry) in entries.filter(|(name, entry)| written.member(&keys, name) != Some(entry)) {
            match document.member(&keys, name) {
                Some(now) if now == entry => {}
                Some(_) => steps.push(Step::new(Action::Keep, &keys, name, "you have added it again since")),
                None => {
                    document.insert(&keys, name, entry, Some(original))?;
                    steps.push(Step::new(Action::Add, &keys, name, "as it was"));
                }
            }
        }
        let was_made = original.table(&keys).is_none() && written.table(&keys).is_some();
        if let ([key], true) = (&keys[..], was_made && document.table(&keys).is_some_and(|it| it.is_empty()))
        {
            document.remove(&[], key)?;
        }
    }
    Ok(steps)
}
