//! Who the workload runs as.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reeve_init::plan::User;
use reeve_policies::files::Files;
use reeve_policies::text::printable;
use rustix::process::{getegid, geteuid};

use crate::{Layout, Protection, Spec};

const NAME: &str = "sandbox";
/// What root's workload sees itself as, when the policy names no user.
const UNNAMED_ID: u32 = 1000;

pub(crate) struct Account {
    pub(crate) user: User,
    pub(crate) name: String,
    /// The policy names a user or a group.
    is_named: bool,
}

impl Account {
    /// Only root can really become another user. For anyone else a user namespace shows the ids that are asked for.
    pub(crate) fn for_policy(files: &Files) -> Self {
        let (usual, own_uid, is_root) = (Account::usual_user(), geteuid().as_raw(), geteuid().is_root());
        let named = |id: &Option<String>, table| match id.as_deref()? {
            NAME if is_root => find(table, |name, _| name == NAME).map(|(_, id)| id).filter(|id| *id != 0),
            number => number.parse().ok(),
        };
        let (uid, gid) = (named(&files.run_as_user, "/etc/passwd"), named(&files.run_as_group, "/etc/group"));
        let real = uid.filter(|_| is_root);
        let user = User {
            uid: uid.unwrap_or(usual.uid),
            gid: gid.or(real).unwrap_or(usual.gid),
            is_real: real.is_some(),
        };
        let known =
            find("/etc/passwd", |_, id| id == user.uid).filter(|_| user.is_real || user.uid == own_uid);
        let is_named = files.run_as_user.is_some() || files.run_as_group.is_some();
        Account { user, name: known.map_or(NAME.into(), |(name, _)| name), is_named }
    }

    /// Whom [`Self::for_policy`] gives for a policy that names nobody.
    pub(crate) fn usual_user() -> User {
        let (uid, gid) = match geteuid().is_root() {
            true => (UNNAMED_ID, UNNAMED_ID),
            false => (geteuid().as_raw(), getegid().as_raw()),
        };
        User { uid, gid, is_real: false }
    }

    /// Where no file is shared with this machine, so its accounts mean nothing. `unnamed` is for a policy with no id.
    pub(crate) fn elsewhere(files: &Files, unnamed: Option<u32>) -> Self {
        let number = |id: &Option<String>| id.as_deref().and_then(|id| id.parse().ok());
        let uid = number(&files.run_as_user).or(unnamed).unwrap_or(UNNAMED_ID);
        let user = User { uid, gid: number(&files.run_as_group).unwrap_or(uid), is_real: false };
        Account {
            user,
            name: NAME.into(),
            is_named: files.run_as_user.is_some() || files.run_as_group.is_some(),
        }
    }

    /// Never root. Root stands in for the owner of the working folder, if the policy names no user.
    pub(crate) fn for_an_engine(spec: &Spec) -> Self {
        let asked = Account::for_policy(spec.policy.files());
        let mut user = asked.alone();
        if user.uid == 0 {
            let owner = spec.workdir.metadata().ok().filter(|folder| folder.uid() != 0);
            (user.uid, user.gid) = owner.map_or((UNNAMED_ID, UNNAMED_ID), |it| (it.uid(), it.gid()));
        }
        Account {
            user,
            name: find("/etc/passwd", |_, id| id == user.uid).map_or(NAME.into(), |(name, _)| name),
            ..asked
        }
    }

    pub(crate) fn protection_in_a_container(&self, spec: &Spec) -> Protection {
        let (User { uid, gid, .. }, files) = (self.user, spec.policy.files());
        let is = |named: &Option<String>, id| {
            named.as_ref().and_then(|it| it.parse().ok()).is_none_or(|it: u32| it == id)
        };
        match is(&files.run_as_user, uid) && is(&files.run_as_group, gid) {
            true => Protection::applied("user", format!("{uid}:{gid}, with no capabilities")),
            false => Protection::missing(
                "user",
                format!("it runs as {uid}:{gid}, so that the files that it writes are yours"),
            ),
        }
    }

    /// An engine cannot let another user write as root does.
    pub(crate) fn warn_if_locked_out(&self, layout: &Layout) {
        let is_roots = |path: &&Path| path.metadata().is_ok_and(|it| it.uid() == 0 && it.mode() & 0o002 == 0);
        for path in layout.writable().filter(|_| geteuid().is_root()).filter(is_roots) {
            let (path, uid) = (printable(&path.to_string_lossy()).into_owned(), self.user.uid);
            tracing::warn!(
                "{path} is root's, and the workload is user {uid}: to let it write there, `chown -R {uid} {path}`"
            );
        }
    }

    /// With no namespace to show other ids in.
    pub(crate) fn alone(&self) -> User {
        let own = User { uid: geteuid().as_raw(), gid: getegid().as_raw(), is_real: true };
        if self.user.is_real { self.user } else { own }
    }

    pub(crate) fn protection(&self, has_namespaces: bool) -> Protection {
        let (User { uid, gid, is_real }, alone) = (self.user, self.alone());
        if is_real || (uid, gid) == (alone.uid, alone.gid) {
            Protection::applied("user", format!("{uid}:{gid}, with no capabilities"))
        } else if alone.uid == 0 && self.is_named {
            Protection::missing(
                "user",
                "to the host's files it is root: name a user that exists, or a number",
            )
        } else if has_namespaces {
            Protection::applied(
                "user",
                format!("{uid}:{gid}, with no capabilities; to the host's files it is user {}", alone.uid),
            )
        } else {
            Protection::missing(
                "user",
                format!("it runs as {}:{}, with no capabilities", alone.uid, alone.gid),
            )
        }
    }

    /// `/etc/passwd` or `/etc/group`, with `line` in place of any other for its id.
    pub(crate) fn table_with(path: &str, id: u32, line: &str) -> String {
        let table = fs::read_to_string(path).unwrap_or_default();
        let others = table.lines().filter(|line| entry(line).is_none_or(|(_, other)| other != id));
        others.chain([line]).flat_map(|line| [line, "\n"]).collect()
    }

    pub(crate) fn group_name(&self) -> String {
        let is_hosts = self.user.is_real || self.user.gid == getegid().as_raw();
        find("/etc/group", |_, id| is_hosts && id == self.user.gid).map_or(NAME.into(), |(name, _)| name)
    }
}

fn find(table: &str, wanted: impl Fn(&str, u32) -> bool) -> Option<(String, u32)> {
    let table = fs::read_to_string(table).ok()?;
    table.lines().filter_map(entry).find(|(name, id)| wanted(name, *id)).map(|(name, id)| (name.into(), id))
}

fn entry(line: &str) -> Option<(&str, u32)> {
    let mut fields = line.split(':');
    Some((fields.next()?, fields.nth(1)?.parse().ok()?))
}
