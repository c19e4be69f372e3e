//! Each system call that is not simply allowed, and why.

use libc::*;

use super::compile::Action::{Ask, Fail, Skip};
use super::compile::Test::{Above, HasBit, Is, Masked};
use super::compile::{Action, Rule, Test};

// Calls since Linux 5.1 have one number on every architecture.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const OPEN_TREE_ATTR: c_long = 467;
const FILE_SETATTR: c_long = 469;
/// The numbers that follow the last call that this table was written for.
const NEWER: [c_long; 42] = {
    let (mut calls, mut at) = ([0; 42], 0);
    while at < calls.len() {
        calls[at] = FILE_SETATTR + 1 + at as c_long;
        at += 1;
    }
    calls
};
const SETUID: i32 = S_ISUID as i32;
const SOCKET_TYPE: i32 = 0xf;
const FS_IOC_FSSETXATTR: i32 = 0x401c_5820;

const fn rule(calls: &'static [c_long], when: &'static [Test], action: Action, why: &'static str) -> Rule {
    Rule { calls, when, action, why }
}

const DENY: Action = Fail(EPERM);
/// For calls that programs try first, and can do without.
const ABSENT: Action = Fail(ENOSYS);
const NAMESPACES: &str = "new namespaces, which give capabilities";
const FAST_OPEN: &str = "TCP Fast Open, which connects without `connect`";
const DEVICES: &str = "choosing a device, which sends a loopback packet out of it";
const SETUID_FILES: &str = "set-user-id files, which would let anyone outside become this user";
const FAMILIES: &str = "sockets other than Unix, IP and routing ones: packet, vsock, Bluetooth, crypto";

#[rustfmt::skip]
pub(super) const ALWAYS: &[Rule] = &[
    rule(&[SYS_connect], &[], Ask, "connections, which the init makes for the caller"),
    rule(&[SYS_execve, SYS_execveat], &[], Ask, "new programs, so that the init knows who started each process"),
    rule(&[SYS_socketpair], &[Masked(1, SOCKET_TYPE & !1, SOCK_DGRAM)], Ask, "datagram and raw pairs, which can send to any path"),
    rule(&[SYS_sendto, SYS_sendmmsg], &[HasBit(3, MSG_FASTOPEN)], Fail(EOPNOTSUPP), FAST_OPEN),
    rule(&[SYS_sendmsg], &[HasBit(2, MSG_FASTOPEN)], Fail(EOPNOTSUPP), FAST_OPEN),
    rule(&[SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register], &[], ABSENT, "io_uring, whose operations no filter sees"),
    rule(&[SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_fanotify_init], &[], DENY, "ways to watch or stall the kernel"),
    rule(&[SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_tree, OPEN_TREE_ATTR, SYS_move_mount, SYS_fsopen,
           SYS_fsconfig, SYS_fsmount, SYS_fspick, SYS_mount_setattr], &[], DENY, "mounts, which could lift a cover or pose as a program"),
    rule(&[SYS_open_by_handle_at], &[], DENY, "opening a file without its path"),
    rule(&[SYS_setns], &[], DENY, "joining a namespace"),
    rule(&[SYS_clone3], &[], ABSENT, "clone3, whose flags are in memory that a filter cannot read"),
    // Every other namespace takes a capability, which only a user namespace could give.
    rule(&[SYS_clone, SYS_unshare], &[HasBit(0, CLONE_NEWUSER)], DENY, NAMESPACES),
    rule(&[SYS_clone, SYS_unshare], &[HasBit(0, CLONE_NEWNS)], DENY, NAMESPACES),
    rule(&[SYS_add_key, SYS_keyctl, SYS_request_key], &[], ABSENT, "keyrings, which hold the user's credentials"),
    rule(&[SYS_ioctl], &[Is(1, TIOCSTI as i32)], DENY, "typing into a terminal"),
    rule(&[SYS_ioctl], &[Is(1, TIOCLINUX as i32)], DENY, "pasting into a console"),
    rule(&[SYS_seccomp], &[Is(0, SECCOMP_SET_MODE_FILTER as i32), HasBit(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as i32)], DENY,
         "a second listener, which would answer in the init's place"),
    rule(&[SYS_pidfd_getfd], &[], DENY, "taking a connection from the program that was allowed it"),
    rule(&[SYS_prctl], &[Is(0, PR_SET_DUMPABLE), Is(1, 0)], Skip, "hiding from the init, which must read its callers"),
    rule(&[SYS_prctl], &[Is(0, PR_SET_MM)], DENY, "changing the executable that the kernel reports"),
    rule(&[SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load, SYS_reboot, SYS_swapon, SYS_swapoff,
           SYS_acct, SYS_syslog, SYS_quotactl], &[], DENY, "running the machine"),
    rule(&[SYS_fchmod], &[HasBit(1, SETUID)], DENY, SETUID_FILES),
    rule(&[SYS_fchmodat, FCHMODAT2, SYS_mknodat], &[HasBit(2, SETUID)], DENY, SETUID_FILES),
    rule(&[SYS_openat], &[HasBit(2, O_CREAT), HasBit(3, SETUID)], DENY, SETUID_FILES),
    rule(&[SYS_openat], &[HasBit(2, O_TMPFILE), HasBit(3, SETUID)], DENY, SETUID_FILES),
    #[cfg(target_arch = "x86_64")]
    rule(&[SYS_chmod, SYS_creat, SYS_mknod], &[HasBit(1, SETUID)], DENY, SETUID_FILES),
    #[cfg(target_arch = "x86_64")]
    rule(&[SYS_open], &[HasBit(1, O_CREAT), HasBit(2, SETUID)], DENY, SETUID_FILES),
    #[cfg(target_arch = "x86_64")]
    rule(&[SYS_open], &[HasBit(1, O_TMPFILE), HasBit(2, SETUID)], DENY, SETUID_FILES),
    rule(&[SYS_openat2], &[], ABSENT, "openat2, whose mode is in memory that a filter cannot read"),
    rule(&NEWER, &[], ABSENT, "calls that are newer than this table"),
];

/// Behind a network namespace, IP sockets can be left to the kernel: they reach only the loopback.
#[rustfmt::skip]
pub(super) const IN_NAMESPACES: &[Rule] = &[
    rule(&[SYS_socket], &[Is(0, AF_UNIX), Masked(1, SOCKET_TYPE & !1, SOCK_DGRAM)], Ask, "datagram and raw sockets, which can send to any path"),
    rule(&[SYS_socket], &[Is(0, AF_INET), Masked(1, SOCKET_TYPE, SOCK_RAW)], DENY, "raw sockets"),
    rule(&[SYS_socket], &[Is(0, AF_INET6), Masked(1, SOCKET_TYPE, SOCK_RAW)], DENY, "raw sockets"),
    rule(&[SYS_socket], &[Is(0, AF_NETLINK), Above(2, NETLINK_ROUTE)], Fail(EPROTONOSUPPORT), "netlink, except for listing interfaces"),
    rule(&[SYS_socket], &[Is(0, 3)], Ask, FAMILIES),
    rule(&[SYS_socket], &[Masked(0, !3, 4)], Ask, FAMILIES),
    rule(&[SYS_socket], &[Masked(0, !1, 8)], Ask, FAMILIES),
    rule(&[SYS_socket], &[Is(0, 11)], Ask, FAMILIES),
    rule(&[SYS_socket], &[Masked(0, !3, 12)], Ask, FAMILIES),
    rule(&[SYS_socket], &[Above(0, AF_NETLINK)], Ask, FAMILIES),
    rule(&[SYS_socketpair], &[Above(0, AF_UNIX)], Ask, FAMILIES),
];

/// Where the init cannot borrow a descriptor, it makes each socket, and so has a copy to act on.
#[rustfmt::skip]
pub(super) const MADE_SOCKETS: &[Rule] = &[
    rule(&[SYS_socket, SYS_bind, SYS_listen], &[], Ask, "sockets, which the init makes and keeps off the network"),
    rule(&[SYS_socketpair], &[Above(0, AF_UNIX)], Ask, FAMILIES),
];

#[rustfmt::skip]
pub(super) const WITH_A_DEVICE: &[Rule] = &[
    rule(&[SYS_setsockopt], &[Is(1, SOL_SOCKET), Is(2, SO_BINDTODEVICE)], DENY, DEVICES),
    rule(&[SYS_setsockopt], &[Is(1, SOL_SOCKET), Is(2, SO_BINDTOIFINDEX)], DENY, DEVICES),
    rule(&[SYS_setsockopt], &[Is(1, SOL_SOCKET), Is(2, SO_REUSEPORT)], Skip, "sharing a port with a server of the host"),
    rule(&[SYS_setsockopt], &[Is(1, SOL_IP), Is(2, IP_RECVERR)], Skip, "an option that resolvers set on what stands in for UDP"),
    rule(&[SYS_setsockopt], &[Is(1, SOL_IPV6), Is(2, IPV6_RECVERR)], Skip, "an option that resolvers set on what stands in for UDP"),
    rule(&[SYS_setsockopt], &[Is(1, SOL_IP), Is(2, IP_OPTIONS)], DENY, "source routes, which send a loopback packet elsewhere"),
    rule(&[SYS_setsockopt], &[Is(1, SOL_IPV6), Is(2, IPV6_2292PKTOPTIONS)], DENY, "an older way to set a source route"),
    rule(&[SYS_setsockopt], &[Is(1, SOL_IPV6), Is(2, IPV6_RTHDR)], DENY, "source routes, which send a loopback packet elsewhere"),
];

/// With no namespace, the processes and the files in sight are the host's.
#[rustfmt::skip]
pub(super) const ON_THE_HOST: &[Rule] = &[
    rule(&[SYS_fchmod, SYS_fchmodat, FCHMODAT2, SYS_fchown, SYS_fchownat, SYS_utimensat], &[], Ask, "modes, owners and times, which Landlock does not govern"),
    #[cfg(target_arch = "x86_64")]
    rule(&[SYS_chmod, SYS_chown, SYS_lchown], &[], Ask, "modes and owners, which Landlock does not govern"),
    #[cfg(target_arch = "x86_64")]
    rule(&[SYS_utime, SYS_utimes, SYS_futimesat], &[], ABSENT, "older ways to set times"),
    rule(&[SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SETXATTRAT, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
           REMOVEXATTRAT, FILE_SETATTR], &[], Fail(EOPNOTSUPP), "attributes and access lists, which Landlock does not govern"),
    rule(&[SYS_ioctl], &[Is(1, FS_IOC_SETFLAGS as i32)], Fail(EOPNOTSUPP), "a file's flags"),
    rule(&[SYS_ioctl], &[Is(1, FS_IOC_FSSETXATTR)], Fail(EOPNOTSUPP), "a file's flags"),
    rule(&[SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_msgget, SYS_msgsnd,
           SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink], &[], ABSENT, "the host's shared memory, semaphores and queues"),
    rule(&[SYS_prlimit64, SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_sched_setparam, SYS_sched_setattr], &[Above(0, 0)], DENY,
         "another process's limits and scheduling"),
    rule(&[SYS_setpriority, SYS_ioprio_set], &[Above(1, 0)], DENY, "another process's priority"),
    rule(&[SYS_setpriority], &[Is(0, PRIO_USER as i32)], DENY, "the priority of all the user's processes"),
    rule(&[SYS_ioprio_set], &[Is(0, 3)], DENY, "the priority of all the user's processes"),
];
