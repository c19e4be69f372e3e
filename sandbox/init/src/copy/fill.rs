//! Writes the files that the supervisor sends into an empty folder. No workload runs yet.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reeve_init::carry::{self, Body, Item};
use reeve_init::message;

use crate::Doing;

/// Also leaves a copy of this program at `own`, below `root`.
pub(crate) fn run(root: &Path, own: &Path) -> io::Result<()> {
    let mut input = BufReader::with_capacity(64 << 10, io::stdin().lock());
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let filled = fill(&mut input, root)
        .and_then(|()| fs::copy("/proc/self/exe", root.join(own)).map(drop).doing("copy the init"));
    message::send_blocking(&mut output, &filled.as_ref().map_err(ToString::to_string))?;
    // The last output of a process that ends at once can be lost, so the supervisor hangs up first.
    io::copy(&mut input, &mut io::sink())?;
    filled
}

fn fill(input: &mut impl Read, root: &Path) -> io::Result<()> {
    let mut folders: Vec<(PathBuf, u32)> = Vec::new();
    loop {
        let writing = |path: &Path| format!("write /{}", path.display());
        match message::receive_blocking(input)? {
            Item::Folder { path, mode } => {
                fs::create_dir_all(root.join(&path)).doing(writing(path.as_ref()))?;
                folders.push((root.join(path), mode));
            }
            Item::File { path, mode, modified } => {
                let mut write = || {
                    let mut file = File::create_new(root.join(&path))?;
                    let body = carry::receive_body(input, |piece| file.write_all(piece))?;
                    if body == Body::Withheld {
                        file.set_len(0)?;
                    }
                    file.set_permissions(Permissions::from_mode(if body == Body::Whole { mode } else { 0 }))?;
                    file.set_modified(SystemTime::UNIX_EPOCH + modified)
                };
                write().doing(writing(path.as_ref()))?;
            }
            Item::Link { path, target } => symlink(target, root.join(&path)).doing(writing(path.as_ref()))?,
            Item::Gone { .. } | Item::Unreadable { .. } => return Err(io::ErrorKind::InvalidData.into()),
            Item::End => break,
        }
    }
    // Last, and the deepest first, since a mode may close a folder.
    folders.iter().rev().try_for_each(|(path, mode)| fs::set_permissions(path, Permissions::from_mode(*mode)))
}
