//! Refuses a file that changed while a workload could write there, until the operator has accepted it.

use std::io;
use std::path::{Path, PathBuf};

use reeve_control::StateDir;
use reeve_policies::{Diagnostic, Source};

use super::Inputs;
use crate::sandboxes::exposure::{self, Kind, Note};

/// A workload that can write a file can also change it back. So what counts is what was read: `inputs`' own
/// reading, and each of `sources`. Those of `inputs` that hold a secret are in `keys`.
pub(super) fn check_unchanged(
    state: &StateDir,
    inputs: &mut Inputs,
    sources: &[&Source],
    keys: &[PathBuf],
) -> Result<(), Diagnostic> {
    let notes = notes_on(state, inputs, keys).map_err(|error| {
        Diagnostic::error(format!("cannot tell which files a workload could reach: {error}"))
    })?;
    for note in notes {
        let hash = note.content.as_ref().map(|content| content.sha256.as_str());
        let text = note.content.as_ref().map(|content| content.text.as_str());
        let mut composed = sources.iter().filter(|source| note.is_about(Path::new(source.name())));
        let was_read_otherwise = inputs.hashes().any(|(path, read)| note.is_about(path) && read != hash)
            || composed.any(|source| text != Some(source.text()));
        if was_read_otherwise {
            // Accepting it then sets off a reload.
            inputs.watch(&note.stored_at);
            let path = note.path.display();
            return Err(Diagnostic::error(format!("{path} was changed while a workload could write there"))
                .help(format!("see the change, and accept it if it is yours: `reeve trust {path}`")));
        }
    }
    Ok(())
}

fn notes_on(state: &StateDir, inputs: &Inputs, keys: &[PathBuf]) -> io::Result<Vec<Note>> {
    let (notes, mut has_more) = (exposure::notes(state)?, false);
    // No workload ever sees the state folder.
    for path in inputs.paths().filter(|path| !path.starts_with(state.path())) {
        let kind = if keys.iter().any(|key| key == path) { Kind::Secret } else { Kind::Rules };
        has_more |= !notes.iter().any(|note| note.is_about(path)) && exposure::suspect(state, path, kind)?;
    }
    if has_more { exposure::notes(state) } else { Ok(notes) }
}
