//! Runs a command as another kind of host would.

use std::net::UdpSocket;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, thread};

use libc::{CLONE_NEWNS, EOPNOTSUPP, EPERM, SIOCSIFFLAGS};
use libseccomp::{ScmpAction, ScmpArgCompare, ScmpCompareOp, ScmpFilterContext, ScmpSyscall};

use crate::Outcome;

pub(crate) fn imitate(words: &[&str]) -> Outcome {
    Some(match *words {
        ["without", features, program, ref arguments @ ..] => {
            let refused = features.split(',').map(refusal_of).collect::<Option<Vec<_>>>()?;
            refuse(&refused)
                .map_err(io::Error::other)
                .and_then(|()| Err(Command::new(program).args(arguments).exec()))
        }
        ["as", id, program, ref arguments @ ..] => {
            let id = id.parse().ok()?;
            Err(Command::new(program).args(arguments).uid(id).gid(id).exec())
        }
        ["with-resolver", program, ref arguments @ ..] => {
            with_resolver(Command::new(program).args(arguments))
        }
        _ => return None,
    })
}

/// The call, the arguments with which it fails, and the error.
type Refusal = (libc::c_long, Option<ScmpArgCompare>, i32);

fn refusal_of(feature: &str) -> Option<Refusal> {
    let has = |at, bits| Some(ScmpArgCompare::new(at, ScmpCompareOp::MaskedEqual(bits), bits));
    Some(match feature {
        "namespaces" => (libc::SYS_unshare, has(0, CLONE_NEWNS as u64), EPERM),
        "loopback" => {
            (libc::SYS_ioctl, Some(ScmpArgCompare::new(1, ScmpCompareOp::Equal, SIOCSIFFLAGS as _)), EPERM)
        }
        "pidfd_getfd" => (libc::SYS_pidfd_getfd, None, EPERM),
        "landlock" => (libc::SYS_landlock_create_ruleset, None, EOPNOTSUPP),
        "notifications" => (libc::SYS_seccomp, has(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as _), EPERM),
        _ => return None,
    })
}

fn refuse(refused: &[Refusal]) -> Result<(), libseccomp::error::SeccompError> {
    let mut filter = ScmpFilterContext::new(ScmpAction::Allow)?;
    filter.set_act_badarch(ScmpAction::Allow)?;
    for (call, test, error) in refused {
        filter.add_rule_conditional(
            ScmpAction::Errno(*error),
            ScmpSyscall::from(*call as i32),
            test.as_slice(),
        )?;
    }
    filter.load()
}

/// Is the name server of its network namespace. It knows no name, and prints each that it is asked.
fn with_resolver(command: &mut Command) -> io::Result<()> {
    const NO_SUCH_NAME: [u8; 2] = [0x81, 0x83];
    let socket = UdpSocket::bind("127.0.0.1:53")?;
    thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length @ 13.., client)) = socket.recv_from(&mut query) {
            let name = query[13..length].iter().take_while(|byte| **byte != 0);
            let name: String = name.map(|byte| if *byte < b' ' { '.' } else { char::from(*byte) }).collect();
            println!("looked up {name}");
            query[2..4].copy_from_slice(&NO_SUCH_NAME);
            drop(socket.send_to(&query[..length], client));
        }
    });
    command.status().map(drop)
}
