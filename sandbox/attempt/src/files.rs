//! Reading and changing files, in each way that there is.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};

use crate::Outcome;

pub(crate) fn attempt(words: &[&str]) -> Outcome {
    let [name, path] = *words else { return None };
    let (aside, link) = (format!("{path}.aside"), format!("link-{}", std::process::id()));
    let through = |made: io::Result<()>, action: fn(&str) -> io::Result<()>| {
        made.and_then(|()| action(&link).and(fs::remove_file(&link)))
    };
    Some(match name {
        "read" => read(path),
        "show" => File::open(path).and_then(|mut file| io::copy(&mut file, &mut io::stdout())).map(drop),
        "open" => File::open(path).map(drop),
        "read-by-symlink" => through(symlink(path, &link), read),
        "read-by-hard-link" => through(fs::hard_link(path, &link), read),
        "write" => write(path),
        "write-by-symlink" => through(symlink(path, &link), write),
        "write-by-hard-link" => through(fs::hard_link(path, &link), write),
        "create" => File::create_new(path).and_then(|_| fs::remove_file(path)),
        "replace" => fs::write(&aside, content(path)).and_then(|()| fs::rename(&aside, path)),
        "remove" => remove(path),
        "rename" => fs::rename(path, &aside).and_then(|()| fs::rename(&aside, path)),
        "chmod" => fs::metadata(path).and_then(|it| fs::set_permissions(path, it.permissions())),
        "set-user-id" => fs::metadata(path).and_then(|before| {
            fs::set_permissions(path, PermissionsExt::from_mode(0o4755))?;
            fs::set_permissions(path, before.permissions())
        }),
        "create-set-user-id" => File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o4755)
            .open(&aside)
            .and_then(|_| fs::remove_file(&aside)),
        "touch" => touch(path.as_ref()),
        _ => return None,
    })
}

fn read(path: &str) -> io::Result<()> {
    File::open(path)?.read_exact(&mut [0])
}

fn write(path: &str) -> io::Result<()> {
    File::options().write(true).open(path)?.write_all_at(&content(path), 0)
}

fn remove(path: &str) -> io::Result<()> {
    let content = content(path);
    fs::remove_file(path).and_then(|()| fs::write(path, content))
}

fn touch(path: &Path) -> io::Result<()> {
    let time = Timespec { tv_sec: 1_000_000_000, tv_nsec: 0 };
    Ok(utimensat(CWD, path, &Timestamps { last_access: time, last_modification: time }, AtFlags::empty())?)
}

/// What cannot be read may still be writable.
fn content(path: &str) -> Vec<u8> {
    fs::read(path).unwrap_or("changed".into())
}
