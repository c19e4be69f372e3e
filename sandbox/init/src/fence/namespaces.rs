//! New namespaces, in which the caller has every capability until it drops them.

use std::{fs, io};

use reeve_init::plan::User;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::{getegid, geteuid};
use rustix::thread::UnshareFlags;

use crate::{Doing, sys};

pub(crate) fn enter(user: User, namespaces: UnshareFlags) -> io::Result<()> {
    if user.is_real {
        return sys::unshare(namespaces).doing("create namespaces");
    }
    let maps = [
        ("setgroups", "deny".into()),
        ("gid_map", format!("{} {} 1", user.gid, getegid().as_raw())),
        ("uid_map", format!("{} {} 1", user.uid, geteuid().as_raw())),
    ];
    sys::unshare(namespaces | UnshareFlags::NEWUSER).doing("create a user namespace")?;
    maps.iter()
        .try_for_each(|(file, map)| fs::write(format!("/proc/self/{file}"), map))
        .doing("map the user into its namespace")
}

pub(crate) fn raise_loopback() -> io::Result<()> {
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    sys::raise_loopback(socket).doing("bring up the loopback of a network namespace")
}
