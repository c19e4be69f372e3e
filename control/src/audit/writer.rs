//! Appends to this instance's chain.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::mem;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use parking_lot::Mutex;
use ring::rand::{SecureRandom, SystemRandom};
use rustix::fs::Access;
use serde::Serialize;
use tokio::sync::broadcast;

use super::files::Chain;
use super::record::{self, Head};
use super::{AuditError, plain};
use crate::state::make_private;
use crate::{Answer, Event, StateDir};

pub const DEFAULT_MAX_FILE_BYTES: u64 = 64 << 20;

const MAX_BATCH_BYTES: u64 = 64 << 10;
/// How far a live subscriber may fall behind before it misses records.
const SUBSCRIBER_BACKLOG: usize = 1024;

pub struct AuditLog {
    folder: PathBuf,
    chain: Chain,
    tail: Mutex<Tail>,
    /// The `seq` in the head file. A lock of its own, so that a checkpoint delays no request.
    checkpointed: Mutex<u64>,
    live: broadcast::Sender<Arc<str>>,
}

struct Tail {
    /// Of what is in the file.
    head: Head,
    batch: Batch,
    /// None before the first record, so that an instance which decides nothing leaves nothing.
    part: Option<Part>,
    parts_made: u64,
    max_file_bytes: u64,
    error: Option<String>,
    is_closed: bool,
}

/// Records that follow the head, and wait for one write.
struct Batch {
    lines: String,
    head: Head,
    outcome: Outcome,
}

type Outcome = Arc<OnceLock<Result<(), AuditError>>>;

/// A record in a batch. It is written even if this is dropped.
struct Queued<'a> {
    log: &'a AuditLog,
    outcome: Outcome,
}

/// The file being written.
struct Part {
    file: File,
    path: PathBuf,
    identity: (u64, u64),
    size: u64,
}

impl AuditLog {
    /// Begins a new chain, under a new instance id.
    pub fn open(state: &StateDir) -> Result<Self, AuditError> {
        let folder = state.audit();
        let mut id = [0; 6];
        make_private(&folder)
            .and_then(|()| Ok(rustix::fs::access(&folder, Access::WRITE_OK | Access::EXEC_OK)?))
            .and_then(|()| SystemRandom::new().fill(&mut id).map_err(|_| io::Error::other("no randomness")))
            .map_err(AuditError::writing(&folder))?;
        let max_file_bytes = DEFAULT_MAX_FILE_BYTES;
        Ok(AuditLog {
            folder,
            chain: Chain { started: Timestamp::now(), instance: record::hex(&id) },
            tail: Mutex::new(Tail {
                head: Head::empty(),
                batch: Batch { lines: String::new(), head: Head::empty(), outcome: Outcome::default() },
                part: None,
                parts_made: 0,
                max_file_bytes,
                error: None,
                is_closed: false,
            }),
            checkpointed: Mutex::new(0),
            live: broadcast::Sender::new(SUBSCRIBER_BACKLOG),
        })
    }

    pub fn instance(&self) -> &str {
        &self.chain.instance
    }

    /// A new file begins when a record would take the current one past this size.
    pub fn set_max_file_bytes(&self, bytes: u64) {
        self.tail.lock().max_file_bytes = bytes;
    }

    /// On `Ok` the kernel has the whole record, so it outlives this process. On `Err` the chain is as it was.
    pub fn append(&self, event: &Event) -> Result<(), AuditError> {
        self.enqueue_decision(event)?.written()
    }

    /// The same, but it first lets the other tasks that are ready add their records, so that one write takes all.
    pub fn append_among_others<'a>(
        &'a self,
        event: &Event,
    ) -> impl Future<Output = Result<(), AuditError>> + use<'a> {
        let queued = self.enqueue_decision(event);
        async {
            let queued = queued?;
            tokio::task::yield_now().await;
            queued.written()
        }
    }

    pub fn append_answer(&self, answer: &Answer) -> Result<(), AuditError> {
        self.append_as(record::ANSWER, answer)
    }

    /// After a failure it tries a record of that failure: an instance that is not ready gets no request to try with.
    pub fn is_writable(&self) -> bool {
        self.error().is_none_or(|error| {
            self.append_as(record::RECOVERY, &serde_json::json!({ "after": error })).is_ok()
        })
    }

    fn append_as(&self, kind: &str, content: &impl Serialize) -> Result<(), AuditError> {
        self.enqueue(kind, record::members(content))?.written()
    }

    fn enqueue_decision(&self, event: &Event) -> Result<Queued<'_>, AuditError> {
        self.enqueue(record::DECISION, plain::members(event).map_or_else(|| record::members(event), Ok))
    }

    fn enqueue(&self, kind: &str, members: serde_json::Result<String>) -> Result<Queued<'_>, AuditError> {
        let members = members.map_err(io::Error::from).map_err(AuditError::writing(&self.folder))?;
        let mut tail = self.tail.lock();
        if tail.is_closed {
            return Err(AuditError::writing(&self.folder)(io::Error::other("Reeve is stopping")));
        }
        let room = tail.max_file_bytes.saturating_sub(tail.part.as_ref().map_or(0, |part| part.size));
        if (tail.batch.lines.len() + members.len() + record::FRAME_BYTES) as u64 > room.min(MAX_BATCH_BYTES) {
            self.flush(&mut tail);
        }
        let Batch { lines, head, outcome } = &mut tail.batch;
        head.extend(lines, self.instance(), kind, &members);
        Ok(Queued { log: self, outcome: outcome.clone() })
    }

    /// Every record of the batch gets the same outcome.
    fn flush(&self, tail: &mut Tail) {
        if tail.batch.lines.is_empty() {
            return;
        }
        let mut lines = mem::take(&mut tail.batch.lines);
        let outcome = self.write(tail, lines.as_bytes()).map_err(AuditError::writing(&self.folder));
        if let Err(error) = &outcome {
            tail.batch.head = tail.head.clone();
            if tail.error.replace(error.to_string()).is_none() {
                tracing::error!("{error}; every request is refused until it can be written");
            }
        } else {
            tail.head.seq = tail.batch.head.seq;
            tail.head.hash.clone_from(&tail.batch.head.hash);
            if tail.error.take().is_some() {
                tracing::info!("the audit log can be written again");
            }
            if self.live.receiver_count() > 0 {
                // Fails only if the last subscriber has just left.
                lines.lines().for_each(|line| drop(self.live.send(line.into())));
            }
        }
        lines.clear();
        tail.batch.lines = lines;
        mem::take(&mut tail.batch.outcome).get_or_init(|| outcome);
    }

    /// Each record from now on, as its line of JSON.
    pub fn subscribe(&self) -> broadcast::Receiver<Arc<str>> {
        self.live.subscribe()
    }

    /// Why the last append failed, if it did.
    pub fn error(&self) -> Option<String> {
        self.tail.lock().error.clone()
    }

    /// Notes where the chain ends, in a file beside it. A chain alone cannot show that its end was cut off.
    pub fn checkpoint(&self) -> Result<(), AuditError> {
        let mut checkpointed = self.checkpointed.lock();
        let head = self.tail.lock().head.clone();
        if head.seq > *checkpointed {
            let path = self.folder.join(self.chain.head_name());
            serde_json::to_vec(&head)
                .map_err(io::Error::from)
                .and_then(|json| StateDir::replace_file(&path, &json))
                .map_err(AuditError::writing(&path))?;
            *checkpointed = head.seq;
        }
        Ok(())
    }

    /// The last checkpoint. Every append fails from now on, so no record comes after it.
    pub fn close(&self) -> Result<(), AuditError> {
        let mut tail = self.tail.lock();
        self.flush(&mut tail);
        tail.is_closed = true;
        drop(tail);
        self.checkpoint()
    }

    fn write(&self, tail: &mut Tail, lines: &[u8]) -> io::Result<()> {
        if let Some(lost) = tail.part.take_if(|part| !part.is_in_place()) {
            tracing::error!(
                "the audit file {} was removed or changed while in use; the chain goes on in a new file, \
                 and `reeve audit verify` will show what is missing",
                lost.path.display()
            );
        }
        tail.part.take_if(|part| part.size > 0 && part.size + lines.len() as u64 > tail.max_file_bytes);
        let part = match &mut tail.part {
            Some(part) => part,
            none => {
                make_private(&self.folder)?;
                let part = Part::create(self.folder.join(self.chain.part_name(tail.parts_made + 1)));
                // A name that is taken must not be tried for ever.
                if part.as_ref().err().is_none_or(|error| error.kind() == io::ErrorKind::AlreadyExists) {
                    tail.parts_made += 1;
                }
                none.insert(part?)
            }
        };
        // One write(2) unless the disk fills midway, when the second tells why.
        let written = part.file.write_all(lines);
        if written.is_ok() {
            part.size += lines.len() as u64;
        } else if part.file.set_len(part.size).is_err() {
            // What got there cannot be taken back. The chain goes on from its whole lines, in a new file.
            let size = part.file.metadata().map_or(0, |now| now.len().saturating_sub(part.size));
            if let Some(head) = Head::after(&lines[..lines.len().min(size as usize)]) {
                tail.head = head;
            }
            tail.part = None;
        }
        written
    }
}

impl Queued<'_> {
    fn written(&self) -> Result<(), AuditError> {
        if self.outcome.get().is_none() {
            self.log.flush(&mut self.log.tail.lock());
        }
        // Whoever flushed its batch has set this under the lock, so there is no wait.
        self.outcome.wait().clone()
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        let _ = self.written();
    }
}

impl Part {
    fn create(path: PathBuf) -> io::Result<Self> {
        let file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(&path)?;
        let made = file.metadata()?;
        Ok(Part { file, path, identity: (made.dev(), made.ino()), size: 0 })
    }

    /// Writing to a deleted or moved file succeeds, and no reader would ever see the record.
    fn is_in_place(&self) -> bool {
        identity_and_size(&self.path).is_ok_and(|now| now == (self.identity, self.size))
    }
}

/// It asks for no time. Since Linux 6.13, a file whose times have been read has its inode journalled at the next write.
fn identity_and_size(path: &Path) -> io::Result<((u64, u64), u64)> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};

        if let Ok(now) = statx(CWD, path, AtFlags::empty(), StatxFlags::INO | StatxFlags::SIZE) {
            return Ok(((makedev(now.stx_dev_major, now.stx_dev_minor), now.stx_ino), now.stx_size));
        }
    }
    path.metadata().map(|now| ((now.dev(), now.ino()), now.len()))
}
