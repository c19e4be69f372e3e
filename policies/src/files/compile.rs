//! From the sections as written to the effective grants, with the defaults spelled out.

use super::{Files, Paths, WORKDIR, tidy};
use crate::load::{Context, Part};
use crate::schema::{Filesystem, Text};
use crate::{Diagnostic, Origin, Span};

const MAX_PATHS: usize = 256;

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

impl Files {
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

impl Paths {
    fn add_default(&mut self, path: &str, id: &str) {
        self.0.entry(path.into()).or_insert_with(|| Origin { id: id.into(), span: Span::nowhere() });
    }
}

fn identity(name: &Text, cx: &mut Context) -> Option<String> {
    let valid = name.value == "sandbox" || name.parse::<u32>().is_ok_and(|id| (1..u32::MAX).contains(&id));
    let checked =
        valid.then(|| name.value.clone()).ok_or("it must be `sandbox`, or a number from 1 to 4294967294");
    cx.valid("user or group", name, checked)
}
