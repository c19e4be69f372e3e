//! The files that Reeve writes into a view: what makes names resolve, certificates verify and the user have a name.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use reeve_init::plan::{Access, Entry, RESOLVER};

use super::{OWN, Station, Tree};
use crate::environment::{self, Places};
use crate::user::Account;
use crate::{Layout, Spec};

impl Tree {
    pub(super) fn add_own_files(
        &mut self,
        spec: &Spec,
        layout: &Layout,
        account: &Account,
        home: PathBuf,
        station: Station,
    ) -> Places {
        let (name, uid, gid) = (&account.name, account.user.uid, account.user.gid);
        let system = environment::system_roots();
        self.extended = system.clone().filter(|_| station == Station::Beside);
        let roots = environment::bundle(system.as_deref().filter(|_| station == Station::Apart), spec);
        let bundle =
            system.filter(|_| spec.image.is_none()).unwrap_or_else(|| Path::new(OWN).join("ca-bundle.pem"));
        let places = Places { tmp: None, authority: Path::new(OWN).join("ca.pem"), bundle, home };
        let hostname = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let user = format!("{name}:x:{uid}:{gid}::{}:/bin/sh", places.home.display());
        let always = [
            (places.authority.clone(), spec.authority.clone()),
            (places.bundle.clone(), roots),
            ("/etc/hosts".into(), format!("127.0.0.1 localhost {hostname}\n::1 localhost\n")),
            ("/etc/nsswitch.conf".into(), "passwd: files\ngroup: files\nhosts: files dns\n".into()),
            ("/etc/resolv.conf".into(), format!("nameserver {}\n", Ipv4Addr::from(RESOLVER))),
        ];
        // An image is told of no other user of the host's.
        let table = |path, id, line: &str| match spec.image {
            Some(_) => format!("{line}\n"),
            None => Account::table_with(path, id, line),
        };
        let accounts = [
            ("/etc/passwd", table("/etc/passwd", uid, &user)),
            ("/etc/group", table("/etc/group", gid, &format!("{}:x:{gid}:", account.group_name()))),
        ];
        let accounts = accounts.into_iter().map(|(path, text)| (PathBuf::from(path), text));
        for (path, text) in
            accounts.filter(|(path, _)| spec.image.is_some() || layout.is_shared(path)).chain(always)
        {
            // Nothing can be made in a folder of the host's.
            if !self.is_hosts(&path) || path.symlink_metadata().is_ok() {
                self.grant(&path, Access::Read);
                self.entries.insert(path, Entry::File(text));
            }
        }
        places
    }
}
