//! `filesystem_policy`, `landlock` and `process`: what a sandbox may touch, and who it runs as.

mod compile;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};

use crate::schema::Compatibility;
use crate::text::Quoted;
use crate::{Decision, Origin};

const MAX_PATH_BYTES: usize = 4096;
pub const WORKDIR: &str = "${workdir}";

/// The effective grants, with defaults expanded.
#[derive(Debug, Default, Serialize)]
pub struct Files {
    pub read_only: Paths,
    /// With `${workdir}`, if `include_workdir` is true.
    pub read_write: Paths,
    pub deny: Paths,
    pub protect: Paths,
    pub unix_sockets: Paths,
    pub landlock: Compatibility,
    pub run_as_user: Option<String>,
    pub run_as_group: Option<String>,
}

/// Tidy paths that start with `/`, `~` or `${workdir}`. A default's origin has no place.
#[derive(Debug, Default)]
pub struct Paths(pub BTreeMap<String, Origin>);

impl Serialize for Paths {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.keys())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileAccess {
    Read,
    Write,
    /// To a Unix socket.
    Connect,
}

/// What `${workdir}` and `~` stand for. One that is not given is covered only by the same symbol, or by `/`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Folders<'a> {
    pub workdir: Option<&'a str>,
    pub home: Option<&'a str>,
}

impl Folders<'_> {
    fn segments<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a str> {
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        let bound = match first {
            WORKDIR => self.workdir,
            "~" => self.home,
            _ => None,
        };
        let root = bound.unwrap_or(first);
        root.split('/').chain(rest.split('/')).filter(|segment| !matches!(*segment, "" | "."))
    }
}

impl Paths {
    /// The entry that `path` is, or is below.
    fn covering(&self, path: &str, folders: Folders<'_>) -> Option<&Origin> {
        let covers = |entry: &str| {
            let mut segments = folders.segments(path);
            folders.segments(entry).all(|segment| segments.next() == Some(segment))
        };
        self.0.iter().find(|(entry, _)| covers(entry)).map(|(_, origin)| origin)
    }
}

impl Files {
    /// By the path's text alone: following symlinks is the kernel's job.
    pub(crate) fn decide(&self, path: &str, access: FileAccess, folders: Folders<'_>) -> Decision<'_> {
        let path = match tidy(path) {
            Ok(path) => path,
            Err(why) => return Decision::deny(format!("the path cannot be judged: {why}")),
        };
        let shown = Quoted(&path);
        let [denied, protected, readable, writable, socket] =
            [&self.deny, &self.protect, &self.read_only, &self.read_write, &self.unix_sockets]
                .map(|paths| paths.covering(&path, folders));
        let (grant, wanted) = match (access, denied, protected.filter(|_| writable.is_some())) {
            (_, Some(rule), _) => {
                return Decision::deny(format!("{shown} is hidden by {}", rule.id)).by(rule);
            }
            (FileAccess::Write, _, Some(rule)) => {
                return Decision::deny(format!("{shown} is made read-only by {}", rule.id)).by(rule);
            }
            (FileAccess::Read, ..) => (readable.or(writable), "`read_only` or `read_write`"),
            (FileAccess::Write, ..) => (writable, "`read_write`"),
            (FileAccess::Connect, ..) => (socket, "`unix_sockets`"),
        };
        match grant {
            Some(rule) => Decision::allow("a grant covers it").by(rule),
            None => Decision::deny(format!("nothing in {wanted} covers {shown}")).near(readable.or(writable)),
        }
    }
}

fn tidy(path: &str) -> Result<String, &'static str> {
    let (root, rest) = path.split_once('/').unwrap_or((path, ""));
    let segments: Vec<&str> = rest.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    if path.is_empty() || !matches!(root, "" | "~" | WORKDIR) {
        Err("it must start with `/`, `~/` or `${workdir}/`")
    } else if segments.contains(&"..") || path.contains('\0') {
        Err("it holds `..` or a NUL")
    } else if segments.contains(&WORKDIR) || root.is_empty() && segments.first() == Some(&"~") {
        Err("`~` and `${workdir}` can only start a path")
    } else if path.len() > MAX_PATH_BYTES {
        Err("it is longer than 4096 bytes")
    } else if segments.is_empty() && !root.is_empty() {
        Ok(root.into())
    } else {
        Ok(format!("{root}/{}", segments.join("/")))
    }
}

#[cfg(test)]
mod tests;
