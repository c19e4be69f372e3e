//! An image's files, unpacked once on the host so that they can be shared in.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use reeve_policies::text::printable;
use tar::{Archive, EntryType};
use tokio::sync::oneshot;

use crate::Refusal;
use crate::backend::with_progress;
use crate::container::Engine;
use crate::scratch::Scratch;
use crate::trail::Trail;

const UNPACK_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const ARCHIVE: &str = "it must be an uncompressed tar of a root's files, as `docker export` writes";

pub(super) struct Image {
    pub(super) root: PathBuf,
    pub(super) env: Vec<(String, String)>,
}

impl Image {
    /// `name` is a tar's path, or else an image of Docker's or Podman's. `folder` is where they are kept.
    pub(super) async fn get(folder: &Path, name: &str) -> Result<Self, Refusal> {
        let is_file = name.starts_with(['/', '.']) || name.ends_with(".tar");
        let engine = (!is_file).then(Engine::installed);
        let (key, env) = match engine {
            Some(engine) => engine.identify(name).await?,
            None => (stamp(name).map_err(|error| unreadable(name, &error))?, Vec::new()),
        };
        let root = folder.join("images").join(&key);
        let scratch = Scratch::make(&folder.join("unpacking").join(engine.map_or("tar", Engine::name)));
        let (scratch, abandoned) = scratch.map_err(Refusal::cannot("make a folder"))?;
        if let Some(engine) = engine {
            engine.sweep(abandoned);
        }
        if !root.exists() {
            let mut archive = PathBuf::from(name);
            if let Some(engine) = engine {
                archive = scratch.path.join("export.tar");
                engine.export(&key, &scratch, &archive).await?;
            }
            let (done, unpacked) = oneshot::channel();
            let place = root.clone();
            // After a Ctrl-C the thread finds that nobody listens, and is waited for while it clears up.
            let _thread = Joined(Some(thread::spawn(move || {
                let kept = keep(&archive, scratch, &place, || !done.is_closed());
                drop(done.send(kept));
            })));
            let unpacked = with_progress("the image to be unpacked", UNPACK_TIMEOUT, unpacked).await?;
            unpacked.map_err(io::Error::other).flatten().map_err(|error| unreadable(name, &error))?;
        }
        Ok(Image { root, env })
    }

    /// Where a path leads when the image is the root.
    pub(super) fn resolve(&self, path: &Path) -> PathBuf {
        Trail::within(&self.root, path).real
    }
}

struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}

fn unreadable(name: &str, error: &io::Error) -> Refusal {
    Refusal::new(printable(&format!("cannot unpack {name}: {error}")), ARCHIVE)
}

/// It changes whenever the file does.
fn stamp(path: &str) -> io::Result<String> {
    let file = fs::metadata(path)?;
    Ok(format!(
        "{:x}-{:x}-{:x}-{:x}-{:x}",
        file.dev(),
        file.ino(),
        file.len(),
        file.ctime(),
        file.ctime_nsec()
    ))
}

/// `place` appears whole, or not at all.
fn keep(archive: &Path, scratch: Scratch, place: &Path, is_wanted: impl Fn() -> bool) -> io::Result<()> {
    let root = scratch.path.join("root");
    fs::create_dir(&root)?;
    fs::set_permissions(&root, Permissions::from_mode(0o755))?;
    unpack(archive, &root, is_wanted)?;
    if root.join("manifest.json").exists() && !root.join("bin").exists() {
        return Err(io::Error::other("it holds layers: `docker load` it, and pass the image's name"));
    }
    place.parent().map_or(Ok(()), fs::create_dir_all)?;
    // Another run may have been quicker.
    fs::rename(root, place).or_else(|error| if place.exists() { Ok(()) } else { Err(error) })
}

/// No path or link leads a write outside `root`. Owners, set-id bits and devices are left out.
fn unpack(archive: &Path, root: &Path, is_wanted: impl Fn() -> bool) -> io::Result<()> {
    use EntryType::{Directory, GNUSparse, Link, Regular, Symlink};
    let mut archive = Archive::new(BufReader::new(File::open(archive)?));
    for entry in archive.entries()? {
        if !is_wanted() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        if matches!(kind, Directory | GNUSparse | Link | Regular | Symlink)
            && entry.unpack_in(root)?
            && kind == Directory
        {
            // Its files are still to come, and its owner must be able to remove them.
            let folder = super::below(root, &entry.path()?);
            fs::set_permissions(folder, Permissions::from_mode(entry.header().mode()? & 0o777 | 0o700))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tar::{Builder, Header};

    use super::*;

    /// Unpacks members, each a kind, a name and a link's target, beside a folder `outside` that must stay as it is.
    fn unpacked(members: &[(EntryType, &str, &str)]) -> (tempfile::TempDir, io::Result<()>) {
        let folder = tempfile::tempdir().unwrap();
        let [archive, root, outside] = ["tar", "root", "outside"].map(|name| folder.path().join(name));
        [&root, &outside].iter().for_each(|made| fs::create_dir(made).unwrap());
        fs::write(outside.join("file"), "words").unwrap();
        let mut builder = Builder::new(File::create(&archive).unwrap());
        for (kind, name, target) in members {
            let mut header = Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_link_name_literal(target).unwrap();
            header.set_entry_type(*kind);
            header.set_mode(0o4555);
            header.set_size(0);
            header.set_cksum();
            builder.append(&header, io::empty()).unwrap();
        }
        builder.finish().unwrap();
        let state = || {
            let file = outside.join("file").metadata().unwrap();
            (
                outside.metadata().unwrap().mode(),
                outside.read_dir().unwrap().count(),
                file.len(),
                file.nlink(),
            )
        };
        let before = state();
        let outcome = unpack(&archive, &root, || true);
        assert_eq!(state(), before, "{members:?}");
        (folder, outcome)
    }

    #[test]
    fn no_member_reaches_outside() {
        use EntryType::{Directory, Link, Regular, Symlink};
        let way_out = (Symlink, "out", "../outside");
        unpacked(&[(Regular, "../outside/new", ""), (Directory, "../outside", "")]).1.unwrap();
        unpacked(&[(Symlink, "out", "../outside/file"), (Regular, "out", "")]).1.unwrap();
        unpacked(&[way_out, (Regular, "out/new", "")]).1.unwrap_err();
        unpacked(&[way_out, (Directory, "out", "")]).1.unwrap_err();
        unpacked(&[way_out, (Link, "hard", "out/file")]).1.unwrap_err();
        unpacked(&[(Link, "hard", "../outside/file")]).1.unwrap_err();
    }

    #[test]
    fn devices_and_set_id_bits_are_left_out_and_a_read_only_folder_is_filled() {
        use EntryType::{Char, Directory, Regular};
        let (folder, outcome) =
            unpacked(&[(Directory, "bin", ""), (Regular, "bin/su", ""), (Char, "mem", "")]);
        outcome.unwrap();
        let mode = |name| folder.path().join("root").join(name).metadata().map(|it| it.mode() & 0o7777).ok();
        assert_eq!(["bin", "bin/su", "mem"].map(mode), [Some(0o755), Some(0o555), None]);
    }
}
