//! The audit log. Any text is written as one printable line and read back as it was. No edit of a log passes
//! `verify`, and the reader gives one entry for each line, whatever is in it.

#![no_main]

use std::{fs, io};

use reeve_control::audit::{self, Entry, Reader};
use reeve_control::{AuditLog, Event, StateDir, ocsf};
use reeve_fuzz::dice;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input).expect("the temporary folder works"));

fn check(input: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let state = StateDir::new(folder.path());
    let text = String::from_utf8_lossy(input);
    let text = &text[..text.floor_char_boundary(dice(input) as usize % 256)];
    let events =
        [Event::default(), Event { reason: text.into(), target: Some(text.into()), ..Event::default() }];
    let log = AuditLog::open(&state)?;
    events.iter().try_for_each(|event| log.append(event))?;
    log.checkpoint()?;
    assert_eq!(read(&state)?, events.map(Some));
    assert!(audit::verify(&state, false)?.faults.is_empty());

    let mut paths = fs::read_dir(state.audit())?.flatten().map(|entry| entry.path());
    let path = paths.find(|path| path.extension().is_some_and(|it| it == "jsonl"));
    let path = path.ok_or(io::Error::from(io::ErrorKind::NotFound))?;
    let written = fs::read(&path)?;
    assert!(written.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\n')));

    let start = (dice(input) >> 16) as usize % (written.len() + 1);
    let end = (start + (dice(input) >> 40) as usize % 4).min(written.len());
    let spliced = [&written[..start], &input[..input.len().min(3)], &written[end..]].concat();
    for edited in [&spliced, &written[..start], input] {
        fs::write(&path, edited)?;
        let whole_lines = &edited[..edited.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1)];
        assert_eq!(audit::verify(&state, false)?.faults.is_empty(), whole_lines == written);
        assert_eq!(read(&state)?.len(), edited.iter().filter(|byte| **byte == b'\n').count());
        audit::recent(&state, log.instance(), start as u64)?;
    }
    Ok(())
}

/// The decision on each line, if it holds one.
fn read(state: &StateDir) -> Result<Vec<Option<Event>>, audit::AuditError> {
    let (mut reader, mut events) = (Reader::open(state)?, Vec::new());
    while let Some(entry) = reader.read()? {
        events.push(match entry {
            Entry::Record(record) => {
                assert!(ocsf::event(&record).is_object());
                record.decision()
            }
            Entry::Unreadable { problem, .. } => {
                assert!(!problem.contains(char::is_control), "{problem:?}");
                None
            }
        });
    }
    Ok(events)
}
