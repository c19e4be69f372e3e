//! The user, and the end of every capability. Call it while the process has one thread.

use std::io;

use reeve_init::plan::User;
use rustix::process::{Gid, Uid, getegid, geteuid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::Doing;

/// Call it before any namespace is made. Only root can, and anyone else's groups give no more than they had.
pub(crate) fn leave_groups(user: User) -> io::Result<()> {
    match thread::set_thread_groups(&[]) {
        Err(error) if user.is_real && user.uid != geteuid().as_raw() => {
            Err(error).doing("leave root's groups")
        }
        _ => Ok(()),
    }
}

pub(super) fn drop_all(user: User) -> io::Result<()> {
    // Without CAP_SETPCAP the bounding set stays, and with no new privileges nothing can draw on it.
    if thread::capabilities(None)?.effective.contains(CapabilitySet::SETPCAP) {
        let all = (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
        for capability in all.take_while(|one| thread::capability_is_in_bounding_set(*one).is_ok()) {
            thread::remove_capability_from_bounding_set(capability).doing("drop a capability")?;
        }
    }
    let (uid, gid) = (Uid::from_raw(user.uid), Gid::from_raw(user.gid));
    if (uid, gid) != (geteuid(), getegid()) {
        thread::set_thread_res_gid(gid, gid, gid)
            .and_then(|()| thread::set_thread_res_uid(uid, uid, uid))
            .doing(format_args!("become user {} and group {}", user.uid, user.gid))?;
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
        .doing("drop the capabilities")?;
    thread::set_no_new_privs(true).doing("forbid new privileges")
}
