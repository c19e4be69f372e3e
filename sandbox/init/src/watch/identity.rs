//! Which program is calling: its executable and its ancestors', as the kernel has them.
//!
//! Being a program's child proves little. A process can fork and then become an allowed program, or have one adopt
//! its orphans. So a parent counts only if it still runs the executable that forked the child. That executable is
//! the child's own until the child's first `execve`, and is noted then.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};

use reeve_init::message::Program;
use sha2::{Digest, Sha256};

use super::task::{Task, place_of};
use crate::lock;

const MAX_ANCESTORS: usize = 64;
/// When this many more processes are remembered, those that have ended are forgotten.
const PRUNE_EVERY: usize = 4096;
/// Past it, a program that was not seen before is refused.
const MAX_PINS: usize = 65_536;

/// A device and an inode.
type FileId = (u64, u64);

#[derive(Default)]
pub(super) struct Identities {
    /// By process id: when it started, and the executable that forked it, if that could be seen.
    origins: Mutex<HashMap<i32, (u64, Option<FileId>)>>,
    /// By path. Each is locked while its program is read, so that connections made at once share one reading.
    pins: Mutex<HashMap<String, Arc<Mutex<Option<Pin>>>>>,
}

#[derive(Clone, Copy)]
struct Pin {
    /// While it is the same, the file need not be read again.
    stamp: (FileId, u64, i64, i64),
    sha256: [u8; 32],
}

struct Process {
    id: i32,
    parent: i32,
    started: u64,
}

impl Identities {
    pub(super) fn note_exec(&self, task: &Task<'_>) -> io::Result<()> {
        let process = Process::read(task.process()?)?;
        let executable = task.still(fs::metadata(task.proc("exe")).ok())?;
        let mut origins = lock(&self.origins);
        if origins.get(&process.id).is_none_or(|(started, _)| *started != process.started) {
            origins.insert(process.id, (process.started, executable.as_ref().map(file_id)));
            if origins.len().is_multiple_of(PRUNE_EVERY) {
                origins.retain(|id, _| !matches!(Process::read(*id), Err(error) if error.kind() == io::ErrorKind::NotFound));
            }
        }
        Ok(())
    }

    /// The error says why the caller has no identity.
    pub(super) fn identify(&self, task: &Task<'_>) -> Result<Program, String> {
        let unknown = |error: io::Error| format!("the calling program cannot be identified: {error}");
        let mut process = task.process().and_then(Process::read).map_err(unknown)?;
        let executable = File::open(task.proc("exe")).map_err(unknown)?;
        let mut running = file_id(&executable.metadata().map_err(unknown)?);
        let mut program = Program { binary: self.pinned(executable)?, ancestors: Vec::new() };
        for _ in 0..MAX_ANCESTORS {
            // Looked up after `running` was read, so an `execve` in between has been noted.
            let noted = lock(&self.origins).get(&process.id).copied();
            let origin = noted
                .filter(|(started, _)| *started == process.started)
                .map_or(Some(running), |noted| noted.1);
            let Some((parent, executable, id)) = process.parent() else { break };
            if origin == Some(id) {
                program.ancestors.push(self.pinned(executable)?);
            }
            (process, running) = (parent, id);
        }
        Ok(program)
    }

    /// The executable's path, if it holds what that path held when it was first seen.
    fn pinned(&self, executable: File) -> Result<String, String> {
        let executable = OwnedFd::from(executable);
        let place = place_of(&executable).map_err(|error| error.to_string())?;
        let path = place.to_str().ok_or_else(|| format!("the path {} is not UTF-8", place.display()))?;
        let unreadable = |error| format!("the program {path} cannot be read: {error}");
        let file = File::from(executable);
        let about = file.metadata().map_err(unreadable)?;
        let stamp = (file_id(&about), about.len(), about.ctime(), about.ctime_nsec());
        let pin = self.pin_of(path)?;
        let mut pin = lock(&pin);
        if pin.is_none_or(|pin| pin.stamp != stamp) {
            let now = Pin { stamp, sha256: sha256(file).map_err(unreadable)? };
            if pin.is_some_and(|pin| pin.sha256 != now.sha256) {
                return Err(format!("the program {path} has changed since its first connection"));
            }
            *pin = Some(now);
        }
        Ok(path.into())
    }

    fn pin_of(&self, path: &str) -> Result<Arc<Mutex<Option<Pin>>>, String> {
        let mut pins = lock(&self.pins);
        if pins.len() >= MAX_PINS && !pins.contains_key(path) {
            return Err(format!("more than {MAX_PINS} programs have connected"));
        }
        Ok(pins.entry(path.into()).or_default().clone())
    }
}

impl Process {
    fn read(id: i32) -> io::Result<Self> {
        let mut stat = [0; 1024];
        let count = File::open(format!("/proc/{id}/stat"))?.read(&mut stat)?;
        // The name before the last `)` is the process's own choice.
        let fields =
            stat[..count].rsplit(|byte| *byte == b')').next().and_then(|fields| str::from_utf8(fields).ok());
        let field = |at| fields?.split_whitespace().nth(at);
        let parse =
            || Some(Process { id, parent: field(1)?.parse().ok()?, started: field(19)?.parse().ok()? });
        parse().ok_or(io::ErrorKind::InvalidData.into())
    }

    /// With its executable. `None` at the init.
    fn parent(&self) -> Option<(Process, File, FileId)> {
        let parent = Process::read(Some(self.parent).filter(|id| *id as u32 != std::process::id())?).ok()?;
        let executable = File::open(format!("/proc/{}/exe", parent.id)).ok()?;
        let id = file_id(&executable.metadata().ok()?);
        // Had the parent ended, and its id been used again, this process would have another parent by now.
        let again = Process::read(self.id).ok()?;
        (again.parent == self.parent && again.started == self.started).then_some((parent, executable, id))
    }
}

pub(crate) fn parent_of(id: i32) -> Option<i32> {
    Process::read(id).ok().map(|process| process.parent)
}

fn file_id(file: &Metadata) -> FileId {
    (file.dev(), file.ino())
}

fn sha256(mut file: File) -> io::Result<[u8; 32]> {
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 256 << 10]);
    while let count @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..count]);
    }
    Ok(hash.finalize().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_their_number_only_new_programs_are_refused() {
        let identities = Identities::default();
        assert!((0..65_536).all(|number| identities.pin_of(&format!("/{number}")).is_ok()));
        assert!(identities.pin_of("/0").is_ok());
        let refusal = identities.pinned(File::open("/proc/self/exe").unwrap()).unwrap_err();
        assert_eq!(refusal, "more than 65536 programs have connected");
    }
}
