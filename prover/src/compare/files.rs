//! `filesystem_policy`, `landlock` and `process`. These need no solver.

use std::collections::BTreeSet;

use reeve_policies::Origin;
use reeve_policies::files::{Files, Paths, WORKDIR};
use reeve_policies::schema::Compatibility;
use reeve_policies::text::Quoted;
use reeve_proof::{Domain, Example, Reason, Undecided};
use serde_json::json;

use super::example::of_setting;
use super::{Findings, Halt, Pair};
use crate::request::Request;

/// What is known of where paths lead.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Known {
    /// Paths are compared as they are written.
    TextIsEnough,
    Nothing,
    /// Every path that starts with `/` has had its links followed.
    AbsolutePaths,
}

impl Pair<'_> {
    pub(crate) fn compare_files(self, known: Known, findings: &mut Findings) -> Result<(), Halt> {
        let (ours, theirs) = (self.wider.sections().files, self.narrower.sections().files);
        // The boundary's grants are the evaluator's to apply, and `doubts` reads them.
        let Files {
            landlock,
            run_as_user,
            run_as_group,
            read_only: _,
            read_write: _,
            deny,
            protect,
            unix_sockets: _,
        } = theirs;
        for (field, ours, theirs) in [
            ("run_as_user", &ours.run_as_user, run_as_user),
            ("run_as_group", &ours.run_as_group, run_as_group),
        ] {
            let [ours, theirs] = [ours, theirs].map(|name| name.as_deref().unwrap_or("sandbox"));
            if ours != theirs {
                let summary = format!("`process.{field}` is {ours}");
                let details = json!({ "field": field, "boundary": theirs, "candidate": ours });
                findings.add(of_setting(
                    Domain::Process,
                    &summary,
                    None,
                    &format!("it is {theirs}"),
                    details,
                ))?;
            }
        }
        if (ours.landlock, *landlock) == (Compatibility::BestEffort, Compatibility::HardRequirement) {
            let details = json!({ "boundary": landlock, "candidate": ours.landlock });
            let summary = "`landlock.compatibility` is best_effort";
            findings.add(of_setting(Domain::Landlock, summary, None, "it is hard_requirement", details))?;
        }

        // A path is decided as the longest entry above it is, so the entries stand for every path.
        let lists = [&ours.read_write, &ours.read_only, &ours.unix_sockets, deny, protect];
        let mut entries: Vec<_> = lists.into_iter().flat_map(|paths| &paths.0).collect();
        entries.sort_by_key(|(path, origin)| (origin.span.is_nowhere(), path.starts_with(WORKDIR)));
        let mut shown = BTreeSet::new();
        for (path, _) in entries {
            let excess = |access| {
                self.replay(&Request { file: Some(path.clone()), access: Some(access), ..Request::default() })
            };
            let Some((example, refuser)) = ["write", "read", "connect"].into_iter().find_map(excess) else {
                continue;
            };
            if shown.insert(cause(&example, refuser)) {
                findings.add(example)?;
            }
        }
        if known != Known::TextIsEnough {
            doubts(ours, theirs, known).take(1).for_each(|why| findings.doubt(why));
        }
        Ok(())
    }
}

/// A default has one id for many paths.
fn cause(example: &Example, refuser: Option<&str>) -> String {
    let rule = example.rule.as_ref().filter(|rule| rule.file.is_some());
    format!("{} {refuser:?}", rule.map_or(&example.summary, |rule| &rule.id))
}

/// Where the text says that one policy is within the other, and a link could make that untrue.
fn doubts<'p>(ours: &'p Files, theirs: &'p Files, known: Known) -> impl Iterator<Item = Undecided> + 'p {
    let is_certain = move |path: &str| known == Known::AbsolutePaths && path.starts_with('/');
    let entries =
        |paths: &'p Paths| paths.0.iter().map(|(path, origin): (&String, &Origin)| (path.as_str(), origin));
    let lists = |lists: &[&Paths], path: &str| {
        lists.iter().any(|it| it.0.contains_key(path) || it.0.contains_key("/"))
    };

    let grants = [
        (&ours.read_write, vec![&theirs.read_write]),
        (&ours.read_only, vec![&theirs.read_only, &theirs.read_write]),
        (&ours.unix_sockets, vec![&theirs.unix_sockets]),
    ];
    let may_leave = grants.into_iter().flat_map(move |(grants, covers)| {
        let unsure = entries(grants).filter(move |(path, _)| !is_certain(path) && !lists(&covers, path));
        unsure.map(|(path, origin)| unresolved(path, "leads out of the boundary's grant").at(origin))
    });
    let restrictions = [
        (&theirs.deny, vec![&ours.deny], vec![&ours.read_only, &ours.read_write, &ours.unix_sockets]),
        (&theirs.protect, vec![&ours.deny, &ours.protect], vec![&ours.read_write]),
    ];
    let may_enter = restrictions.into_iter().flat_map(move |(restrictions, repeats, grants)| {
        let granted: Vec<&str> = grants.into_iter().flat_map(entries).map(|(path, _)| path).collect();
        let may_meet = move |path| granted.iter().any(|grant| !is_certain(grant) || !is_certain(path));
        let unsure = entries(restrictions).filter(move |(path, _)| !lists(&repeats, path) && may_meet(path));
        unsure.map(|(path, origin)| {
            unresolved(path, "lies inside a grant, since only the boundary restricts it").at(origin)
        })
    });
    may_leave.chain(may_enter)
}

fn unresolved(path: &str, whether: &str) -> Undecided {
    let (code, flags) = match path.split('/').next() {
        Some(WORKDIR) => (Reason::UnresolvedWorkdir, "`--rootfs DIR` and `--workdir FOLDER`"),
        Some("~") => (Reason::UnresolvedFilesystemPath, "`--rootfs DIR` and `--home FOLDER`"),
        _ => (Reason::UnresolvedFilesystemPath, "`--rootfs DIR`, with any `--workdir` and `--home`"),
    };
    let why = format!(
        "only a file system can tell whether {} {whether}: list it in both, or pass {flags}",
        Quoted(path)
    );
    Undecided::new(code, why)
}
