//! The guest's kernel and initramfs, as they are kept between runs.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use reeve_init::guest::MODULES;
use serde_json::{Value, json};

use crate::{Refusal, program};

const FORMAT: u64 = 1;
/// The format and the release. It is written last.
const NOTE: &str = "kernel.json";
const PREPARE: &str = "run `reeve microvm prepare`";
const FOLDER_MODE: u32 = 0o040_755;
const PROGRAM_MODE: u32 = 0o100_755;

pub struct Kernel {
    folder: PathBuf,
    /// As `uname -r` gives it.
    pub release: String,
}

impl Kernel {
    pub(super) fn kept(folder: &Path) -> Result<Self, Refusal> {
        Kernel::check_format(folder)?;
        let note = fs::read(folder.join(NOTE)).and_then(|text| Ok(serde_json::from_slice::<Value>(&text)?));
        let cause = match note.as_ref().map(|note| note["release"].as_str()) {
            Ok(Some(release)) => return Ok(Kernel { folder: folder.into(), release: release.into() }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                "there is no kernel for a MicroVM yet".into()
            }
            _ => format!("cannot read {}", folder.join(NOTE).display()),
        };
        Err(Refusal::new(cause, PREPARE))
    }

    pub(super) fn check_format(folder: &Path) -> Result<(), Refusal> {
        let note: Value =
            serde_json::from_slice(&fs::read(folder.join(NOTE)).unwrap_or_default()).unwrap_or_default();
        match note["version"].as_u64() > Some(FORMAT) {
            true => Err(Refusal::new(format!("a newer Reeve wrote {}", folder.display()), "upgrade Reeve")),
            false => Ok(()),
        }
    }

    /// `modules` are in the order that they load in.
    pub(super) fn keep(
        folder: &Path,
        release: String,
        image: &[u8],
        modules: &[(&str, Vec<u8>)],
    ) -> io::Result<Self> {
        let mut archive = Vec::new();
        append(&mut archive, MODULES, FOLDER_MODE, &[]);
        for (at, (name, module)) in modules.iter().enumerate() {
            append(&mut archive, &format!("{MODULES}/{at:02}-{name}"), PROGRAM_MODE, module);
        }
        let note = json!({ "version": FORMAT, "release": release }).to_string().into_bytes();
        // Cut short, this leaves no kernel rather than one with another's modules.
        let _ = fs::remove_file(folder.join(NOTE));
        for (name, bytes) in [("vmlinuz", image), ("modules.cpio", &archive), (NOTE, &note)] {
            replace(&folder.join(name), bytes)?;
        }
        let kernel = Kernel { folder: folder.into(), release };
        kernel.write_initramfs().map(|_| kernel)
    }

    pub(super) fn image(&self) -> PathBuf {
        self.folder.join("vmlinuz")
    }

    /// The modules and this program's own init. After an upgrade of Reeve, it is made anew.
    pub(super) fn initramfs(&self) -> Result<PathBuf, Refusal> {
        self.write_initramfs().map_err(|error| {
            Refusal::new(format!("cannot make the initramfs in {}: {error}", self.folder.display()), PREPARE)
        })
    }

    fn write_initramfs(&self) -> io::Result<PathBuf> {
        let mut archive = fs::read(self.folder.join("modules.cpio"))?;
        append(&mut archive, "init", PROGRAM_MODE, program::BYTES);
        append(&mut archive, "TRAILER!!!", 0, &[]);
        let path = self.folder.join("initramfs.cpio");
        if !fs::read(&path).is_ok_and(|kept| kept == archive) {
            replace(&path, &archive)?;
        }
        Ok(path)
    }
}

/// One member of a "newc" archive, as the kernel's `buffer-format.rst` has it.
fn append(archive: &mut Vec<u8>, name: &str, mode: u32, content: &[u8]) {
    let (links, size, name_size) = (1, content.len() as u32, name.len() as u32 + 1);
    let fields =
        [0, mode, 0, 0, links, 0, size, 0, 0, 0, 0, name_size, 0].map(|field| format!("{field:08x}"));
    for part in [format!("070701{}{name}\0", fields.concat()).as_bytes(), content] {
        archive.extend_from_slice(part);
        archive.resize(archive.len().next_multiple_of(4), 0);
    }
}

/// QEMU may run as a user that root has named, and must read it.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(content)?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.persist(path).map_err(io::Error::from).and_then(|file| File::sync_all(&file))
}
