//! `filesystem_policy`, `landlock` and `process`: what a sandbox may touch, and who it runs as.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};

use crate::load::{Context, Part};
use crate::schema::{Compatibility, Filesystem, Text};
use crate::text::Quoted;
use crate::{Decision, Diagnostic, Origin, Span};

const MAX_PATHS: usize = 256;
const MAX_PATH_BYTES: usize = 4096;
pub const WORKDIR: &str = "${workdir}";

/// Granted when no file has a `filesystem_policy`, with the working folder.
const DEFAULT_READ: [&str; 7] = ["/bin", "/usr", "/lib", "/proc", "/dev/urandom", "/etc", "/var/log"];
/// Granted when there is any network rule, unless listed already.
const BASELINE_READ: [&str; 7] = ["/usr", "/lib", "/etc", "/app", "/var/log", "/proc", "/dev/urandom"];
/// Granted in both of those cases.
const DEFAULT_WRITE: [&str; 2] = ["/tmp", "/dev/null"];
/// What in the working folder would later run outside the sandbox.
const DEFAULT_PROTECT: [&str; 10] = [
    ".git/hooks",
    ".git/config",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".mcp.json",
    ".codex",
    ".cursor",
    ".gemini",
    ".idea",
    ".vscode",
];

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

    fn add_default(&mut self, path: &str, id: &str) {
        self.0.entry(path.into()).or_insert_with(|| Origin { id: id.into(), span: Span::nowhere() });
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

    pub(crate) fn compile(parts: &[Part], has_network: bool, cx: &mut Context) -> Self {
        let documents = || parts.iter().map(|part| &part.document);
        let sections =
            || parts.iter().filter_map(|part| Some((part, part.document.filesystem_policy.as_ref()?)));
        let landlock = documents().filter_map(|document| document.landlock.compatibility.as_ref());
        let users = documents().filter_map(|document| document.process.run_as_user.as_ref());
        let groups = documents().filter_map(|document| document.process.run_as_group.as_ref());
        let mut files = Files {
            landlock: cx
                .agreed("landlock.compatibility", landlock)
                .map(|mode| mode.value)
                .unwrap_or_default(),
            run_as_user: cx.agreed("process.run_as_user", users).and_then(|user| identity(user, cx)),
            run_as_group: cx.agreed("process.run_as_group", groups).and_then(|group| identity(group, cx)),
            ..Files::default()
        };
        sections().for_each(|(part, section)| files.add(part, section, cx));
        cx.agreed(
            "filesystem_policy.include_workdir",
            sections().filter_map(|(_, s)| s.include_workdir.as_ref()),
        );

        if !parts.is_empty() && sections().next().is_none() {
            DEFAULT_READ.iter().for_each(|path| files.read_only.add_default(path, "default"));
            DEFAULT_WRITE
                .iter()
                .chain([&WORKDIR])
                .for_each(|path| files.read_write.add_default(path, "default"));
        }
        if has_network {
            let unlisted = |files: &Files, path: &str| {
                !files.read_only.0.contains_key(path) && !files.read_write.0.contains_key(path)
            };
            for (path, write) in BASELINE_READ
                .map(|path| (path, false))
                .into_iter()
                .chain(DEFAULT_WRITE.map(|path| (path, true)))
            {
                if unlisted(&files, path) {
                    if write { &mut files.read_write } else { &mut files.read_only }
                        .add_default(path, "baseline");
                }
            }
        }
        // Only the first file can do without these: an include takes no protection away.
        let own_section = documents().next().and_then(|document| document.filesystem_policy.as_ref());
        if own_section.is_none_or(|section| section.protect.is_none()) {
            DEFAULT_PROTECT
                .iter()
                .for_each(|path| files.protect.add_default(&format!("{WORKDIR}/{path}"), "default"));
        }
        files
    }

    fn add(&mut self, part: &Part, section: &Filesystem, cx: &mut Context) {
        let Filesystem { include_workdir, read_only, read_write, deny, protect, unix_sockets } = section;
        if let Some(extra) = read_only.iter().chain(read_write).nth(MAX_PATHS) {
            let error = Diagnostic::error(format!("a file may grant at most {MAX_PATHS} paths")).at(extra);
            cx.report(error.help("grant a folder that holds several of them"));
        }
        if let Some(empty) = protect.as_ref().filter(|protect| protect.is_empty()) {
            let warning = Diagnostic::warning(
                "with an empty `protect`, git's hooks and editors' settings are writable",
            );
            cx.report(warning.at(empty).help("leave the key out to protect them"));
        }
        for (key, written, paths) in [
            ("read_only", &read_only[..], &mut self.read_only),
            ("read_write", read_write, &mut self.read_write),
            ("deny", deny, &mut self.deny),
            ("protect", protect.as_ref().map_or(&[][..], |protect| protect), &mut self.protect),
            ("unix_sockets", unix_sockets, &mut self.unix_sockets),
        ] {
            for (at, text) in written.iter().enumerate() {
                let Some(path) = cx.valid("path", text, tidy(text)) else { continue };
                if key == "read_write" && path == "/" {
                    cx.report(Diagnostic::error("`/` cannot be writable").at(text).help("list the folders"));
                } else if path.contains('*') {
                    let warning =
                        Diagnostic::warning("paths here are not globs, so this `*` matches only a `*`");
                    cx.report(warning.at(text).help("name a file, or a folder for all that is below it"));
                }
                paths
                    .0
                    .entry(path)
                    .or_insert_with(|| part.origin(format_args!("filesystem_policy.{key}[{at}]"), text));
            }
        }
        if let Some(included) = include_workdir.as_ref().filter(|included| included.value) {
            self.read_write
                .0
                .insert(WORKDIR.into(), part.origin("filesystem_policy.include_workdir", included));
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

fn identity(name: &Text, cx: &mut Context) -> Option<String> {
    let valid = name.value == "sandbox" || name.parse::<u32>().is_ok_and(|id| (1..u32::MAX).contains(&id));
    let checked =
        valid.then(|| name.value.clone()).ok_or("it must be `sandbox`, or a number from 1 to 4294967294");
    cx.valid("user or group", name, checked)
}
