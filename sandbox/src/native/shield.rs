//! For a program that is not sandboxed: hides Reeve's own files from it, and changes nothing else.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use parking_lot::Mutex;
use reeve_init::plan::Cover;
use rustix::fs::{Access, access};

use crate::Guarded;
use crate::covers::Covers;
use crate::program::{self, Program};
use crate::trail::Trail;

pub struct Shield {
    covers: Mutex<Covers>,
    /// The covers as JSON. Each shielded program has a keeper that reads it again every second.
    list: File,
}

impl Shield {
    /// Tries it. The error says why this host cannot shield a program.
    pub fn new() -> Result<Self, String> {
        let list = program::memory_file("reeve-covers").map_err(|error| error.to_string())?;
        let shield = Shield { covers: Mutex::default(), list };
        let trial = Guarded { secret: vec!["/dev".into()], ..Guarded::default() };
        shield.publish(&covers_for(&trial, Covers::default())).map_err(|error| error.to_string())?;
        program::ask(&shield.arguments()).map(|_| shield)
    }

    /// Adds to what is covered, for the programs that are running too. Returns the words to put before a command,
    /// which only a child of this process can run.
    pub fn cover(&self, guarded: &Guarded) -> io::Result<Vec<OsString>> {
        let mut covers = self.covers.lock();
        covers.forget_missing();
        *covers = covers_for(guarded, std::mem::take(&mut covers));
        self.publish(&covers)?;
        Ok([Program::shared()?.path().into()].into_iter().chain(self.arguments()).collect())
    }

    fn arguments(&self) -> [OsString; 2] {
        ["shield".into(), format!("/proc/{}/fd/{}", std::process::id(), self.list.as_raw_fd()).into()]
    }

    fn publish(&self, covers: &Covers) -> io::Result<()> {
        let json = serde_json::to_vec(&covers.list())?;
        self.list.lock()?;
        let written = self.list.write_all_at(&json, 0).and_then(|()| self.list.set_len(json.len() as u64));
        self.list.unlock().and(written)
    }
}

fn covers_for(guarded: &Guarded, mut covers: Covers) -> Covers {
    let secret = guarded.secret.iter().map(|path| (path, Cover::Hide));
    for (path, cover) in secret.chain(guarded.fixed.iter().map(|path| (path, Cover::ReadOnly))) {
        let trail = Trail::of(path);
        covers.add(&trail.real, cover);
        if trail.real.exists() {
            covers.pin_trail(&trail, |folder: &Path| access(folder, Access::WRITE_OK).is_ok());
        }
    }
    covers
}
