//! Tries one feature of the kernel, for `reeve doctor`. It prints any detail, and fails if the feature does.

use std::io;

use reeve_init::plan::{Around, Plan, User};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};
use rustix::thread::UnshareFlags;

use crate::fence::{self, Isolated, access, filter, namespaces};
use crate::{Doing, sys, watch};

pub(crate) fn run(feature: &str) -> io::Result<()> {
    let user = User { uid: geteuid().as_raw(), gid: getegid().as_raw(), is_real: false };
    match feature {
        "user_namespaces" => namespaces::enter(user, UnshareFlags::empty()),
        "network_namespaces" => {
            namespaces::enter(user, UnshareFlags::NEWNET).and_then(|()| namespaces::raise_loopback())
        }
        "mounts" => match fence::isolate(user)? {
            Isolated::Inside(_, own) => own.enter(&Default::default(), user).map(drop),
            Isolated::Outside(_) => match rustix::process::wait(rustix::process::WaitOptions::empty())? {
                Some((_, status)) => std::process::exit(status.exit_status().unwrap_or(1)),
                None => Err(Errno::CHILD.into()),
            },
        },
        "landlock" => landlock(user),
        "seccomp" => seccomp().and_then(|()| watch::can_read_callers()),
        "pidfd_getfd" => watch::can_borrow_descriptors(),
        "unix_diag" => watch::can_list_sockets().doing("list Unix sockets"),
        _ => Err(io::Error::other("there is no such feature")),
    }
}

fn landlock(user: User) -> io::Result<()> {
    let (grants, withheld, unix_sockets, workdir, env, limits) = Default::default();
    rustix::thread::set_no_new_privs(true)?;
    access::restrict(&Plan {
        around: Around::Container,
        user,
        grants,
        withheld,
        unix_sockets,
        workdir,
        env,
        limits,
        hands_over: false,
    })?;
    if std::fs::read_dir("/").is_ok() {
        return Err(io::Error::other("the kernel has no Landlock, or only its first version"));
    }
    println!("ABI {}", sys::landlock_abi());
    Ok(())
}

fn seccomp() -> io::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    let (sender, installed) = std::sync::mpsc::channel();
    let caller = std::thread::spawn(move || {
        let listener = filter::install(&Around::Container);
        let is_installed = listener.is_ok();
        drop(sender.send(listener));
        is_installed.then(|| sys::connect(rustix::stdio::stdout(), &[]))
    });
    let listener = installed.recv().map_err(io::Error::other)??;
    let id = listener.receive()?.id;
    listener.give(id, rustix::stdio::stdout(), true).doing("hand a descriptor to a caller")?;
    listener.respond(libc::seccomp_notif_resp { id, val: 0, error: 0, flags: 0 })?;
    caller.join().ok().flatten().ok_or(Errno::SRCH)?.doing("answer a system call")
}
