//! The state folder, and the owner-only files in it.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Where Reeve keeps what outlives a process. Nothing is created until it is needed.
#[derive(Debug, Clone)]
pub struct StateDir(PathBuf);

impl StateDir {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        StateDir(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The private homes of named sandboxes.
    pub fn homes(&self) -> PathBuf {
        self.0.join("homes")
    }

    /// A MicroVM's kernel and images.
    pub fn microvm(&self) -> PathBuf {
        self.0.join("microvm")
    }

    /// What backends make for their running sandboxes.
    pub fn sandboxes(&self) -> PathBuf {
        self.0.join("sandboxes")
    }

    /// What detached sandboxes have printed.
    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub fn audit(&self) -> PathBuf {
        self.0.join("audit")
    }

    /// The control sockets of running instances.
    pub fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    /// The certificate authority of the egress proxy.
    pub fn ca(&self) -> PathBuf {
        self.0.join("ca")
    }

    /// OAuth tokens, a file for each account.
    pub fn tokens(&self) -> PathBuf {
        self.0.join("tokens")
    }

    /// The configs that the user has trusted.
    pub fn trust(&self) -> PathBuf {
        self.0.join("trust")
    }

    /// The approved rules, a file for each policy.
    pub fn approved(&self) -> PathBuf {
        self.0.join("approved")
    }

    /// The database of proposals, revisions and tool pins.
    pub fn advisor(&self) -> PathBuf {
        self.0.join("advisor")
    }

    /// Makes one of the folders above, or one inside it.
    pub fn make_folder(path: &Path) -> io::Result<()> {
        make_private(path)
    }

    /// Replaces a file in one of the folders above, so that a reader sees all of it or none.
    pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
        replace(path, |file| file.write_all(content))
    }

    /// The same, and it outlasts a power cut.
    pub fn replace_file_durably(path: &Path, content: &[u8]) -> io::Result<()> {
        // Opened first, so that a lack of descriptors cannot fail a replacement that has been made.
        let folder = path.parent().map(|folder| make_private(folder).and_then(|()| File::open(folder)));
        let folder = folder.transpose()?;
        replace(path, |file| file.write_all(content).and_then(|()| file.sync_data()))?;
        folder.map_or(Ok(()), |folder| folder.sync_all())
    }

    /// Opens a file in one of the folders above for writing, and makes it if there is none.
    pub fn open_private(path: &Path) -> io::Result<File> {
        path.parent().map_or(Ok(()), make_private)?;
        OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)
    }
}

fn replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let written = StateDir::open_private(&draft).and_then(|mut file| {
        file.set_len(0)?;
        fill(&mut file)?;
        fs::rename(&draft, path)
    });
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Makes sure that a folder exists, is this user's, and is closed to everyone else.
pub(crate) fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let found = fs::metadata(folder)?;
    if found.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the folder belongs to another user"));
    }
    if found.mode() & 0o077 != 0 {
        fs::set_permissions(folder, Permissions::from_mode(found.mode() & 0o700))?;
    }
    Ok(())
}

/// The names in a folder, sorted. A folder that does not exist is empty.
pub(crate) fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut names = entries
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect::<io::Result<Vec<_>>>()?;
    names.sort_unstable();
    Ok(names)
}
