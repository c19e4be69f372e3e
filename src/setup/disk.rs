//! Reading and replacing files that are the user's own.

use std::env;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use reeve_policies::saved;
use reeve_policies::text::printable;
use reeve_proxy::oauth::shell_word;

use crate::failure::Failure;

/// Claude Code keeps its history in the same file as its servers.
const MAX_FILE_BYTES: usize = 64 << 20;

pub(crate) fn home() -> Result<PathBuf, Failure> {
    let home = env::home_dir().filter(|home| home.is_absolute());
    home.ok_or_else(|| Failure::input("there is no home folder to find the clients in: set HOME"))
}

/// For people: printable, with `~` for the home folder.
pub(crate) fn shown(path: &Path) -> String {
    let under_home = home().ok().and_then(|home| Some(Path::new("~").join(path.strip_prefix(home).ok()?)));
    printable(&under_home.as_deref().unwrap_or(path).to_string_lossy()).into()
}

/// For the end of a command that the user is to type.
pub(crate) fn config_flag(path: &Path) -> String {
    format!(" --config {}", shell_word(&path.to_string_lossy()))
}

/// `None` if there is no such file.
pub(crate) fn read(path: &Path) -> io::Result<Option<String>> {
    let bytes = match saved::read(path, MAX_FILE_BYTES) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        bytes => bytes?,
    };
    if bytes.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    // The clients themselves read nothing else.
    let text = (!saved::is_utf16(&bytes)).then(|| String::from_utf8(bytes).ok()).flatten();
    text.map(Some).ok_or_else(|| io::Error::other("it is not UTF-8: save it as that"))
}

/// Replaces a file in one step, through any symlink, keeping its mode and owner. A new one is only its owner's.
pub(crate) fn write(path: &Path, text: &str) -> io::Result<()> {
    let path = if path.symlink_metadata().is_ok() { path.canonicalize()? } else { path.into() };
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().prefix(".reeve-").tempfile_in(folder)?;
    draft.write_all(text.as_bytes())?;
    if let (Ok(old), Ok(new)) = (fs::metadata(&path), draft.as_file().metadata()) {
        if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
            fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))?;
        }
        draft.as_file().set_permissions(Permissions::from_mode(old.mode() & 0o777))?;
    }
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    File::open(folder)?.sync_all()
}

/// `path`, or else the first of `path.2`, `path.3`… that is free or that `will_do`.
pub(crate) fn free_name(path: &Path, will_do: impl Fn(&Path) -> bool) -> PathBuf {
    let numbered = (2..u32::MAX).map(|number| path.with_added_extension(number.to_string()));
    let mut names = [path.to_owned()].into_iter().chain(numbered);
    names.find(|name| name.symlink_metadata().is_err() || will_do(name)).unwrap_or(path.into())
}
