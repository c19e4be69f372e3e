//! The other paths at which a file can be reached, because its file system is mounted more than once.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub(crate) struct Mounts(Vec<Mount>);

#[derive(Debug)]
struct Mount {
    device: Vec<u8>,
    /// The folder of the file system that is mounted.
    root: PathBuf,
    place: PathBuf,
}

impl Mounts {
    pub(crate) fn here() -> Self {
        Mounts::parse(&fs::read("/proc/self/mountinfo").unwrap_or_default())
    }

    /// See proc_pid_mountinfo(5).
    fn parse(table: &[u8]) -> Self {
        let mount = |line: &[u8]| {
            let mut fields = line.split(|byte| *byte == b' ').skip(2);
            Some(Mount {
                device: fields.next()?.into(),
                root: unescape(fields.next()?),
                place: unescape(fields.next()?),
            })
        };
        Mounts(table.split(|byte| *byte == b'\n').filter_map(mount).collect())
    }

    /// Where else the file at a real path is, or a part of what the folder there holds.
    pub(crate) fn aliases_of(&self, real: &Path) -> Vec<PathBuf> {
        let Some((own, within)) = self.locate(real) else { return Vec::new() };
        let others = self.0.iter().filter(|other| other.device == own.device);
        let aliases = others.filter_map(|other| match within.strip_prefix(&other.root) {
            Ok(rest) => Some(other.place.iter().chain(rest).collect::<PathBuf>()),
            Err(_) => other.root.starts_with(&within).then(|| other.place.clone()),
        });
        // A later mount may stand over it.
        let leads_there = |alias: &PathBuf| {
            self.locate(alias)
                .is_some_and(|(mount, there)| mount.device == own.device && there.starts_with(&within))
        };
        aliases.filter(|alias| !alias.starts_with(real)).filter(leads_there).collect()
    }

    /// The mount that a path is on, and the path within its file system.
    fn locate(&self, real: &Path) -> Option<(&Mount, PathBuf)> {
        let above = self.0.iter().filter_map(|mount| Some((mount, real.strip_prefix(&mount.place).ok()?)));
        let (mount, rest) = above.max_by_key(|(mount, _)| mount.place.as_os_str().len())?;
        Some((mount, mount.root.iter().chain(rest).collect()))
    }
}

/// White space and backslashes are written as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.extend(str::from_utf8(digits).ok().and_then(|digits| u8::from_str_radix(digits, 8).ok()));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_found_through_each_mount_of_it_its_parents_or_its_parts() {
        let mounts = Mounts::parse(
            b"1 0 8:1 / / rw\n2 1 8:1 /data /my\\040alias rw\n3 1 8:1 /data/keys/a /one rw\n4 1 8:2 /data /other rw\n\
              5 1 8:1 /data /covered rw\n6 5 0:9 / /covered rw\n",
        );
        let aliases = |path: &str| mounts.aliases_of(path.as_ref());
        assert_eq!(aliases("/data/keys"), ["/my alias/keys", "/one"].map(PathBuf::from));
        assert_eq!(aliases("/my alias/b"), [PathBuf::from("/data/b")]);
        assert_eq!(aliases("/database"), [] as [PathBuf; 0]);
    }
}
