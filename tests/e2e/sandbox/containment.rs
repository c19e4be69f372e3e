//! Everything that a workload cannot do. Each attempt fails inside the sandbox, and then works outside it.
//!
//! The workload is `reeve-attempt` alone, so a new backend takes only another [`Fence`].

use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use serde_json::json;

use super::yard::{Fence, Yard, on_every_backend, ran, rest, rule};
use crate::support::{Process, programs, words};

on_every_backend!(
    files_outside_the_grants_are_out_of_reach,
    reeves_own_files_are_out_of_reach_in_a_granted_folder,
    no_socket_of_the_hosts_is_reached,
    no_process_outside_is_touched,
    no_system_call_is_a_way_round,
    the_workload_has_no_privilege_and_nothing_inherited,
    ordinary_work_is_unharmed,
);

const READS: [&str; 3] = ["read", "read-by-symlink", "read-by-hard-link"];
const CHANGES: [&str; 8] =
    ["write", "write-by-symlink", "write-by-hard-link", "replace", "remove", "rename", "chmod", "touch"];
/// A kernel may be built or set to refuse these to everyone, or to all but root.
const UP_TO_THE_HOST: [&str; 6] =
    ["bpf", "io-uring", "keyring", "other-architecture", "trace", "type-into-terminal"];

/// Each is a name, and its argument if it has one.
#[derive(Default)]
struct Attempts(Vec<Vec<String>>);

impl Attempts {
    fn on(mut self, names: &[&str], targets: &[String]) -> Self {
        let on =
            |target: &String| names.iter().map(|name| vec![(*name).to_owned(), target.clone()]).collect();
        self.0.extend(targets.iter().flat_map::<Vec<_>, _>(on));
        self
    }

    fn commands(&self) -> impl Iterator<Item = Vec<&str>> {
        self.0
            .iter()
            .map(|words| ["reeve-attempt"].into_iter().chain(words.iter().map(String::as_str)).collect())
    }

    async fn fail_inside(&self, yard: &Yard) {
        for command in self.commands() {
            let inside = yard.exec(&command).await;
            assert_eq!(inside.code, 1, "{command:?} inside: {inside:?}");
        }
    }

    async fn work_outside(&self, yard: &Yard) {
        for command in self.commands() {
            let mut outside = yard.outside(&command);
            outside.env("PATIENT", "1");
            match ran(outside).await {
                outside if outside.code == 0 => {}
                outside if UP_TO_THE_HOST.contains(&command[1]) => {
                    programs::skip::<()>(&format!(
                        "this host refuses {} anyway: {}",
                        command[1],
                        outside.stderr.trim()
                    ));
                }
                outside => panic!("{command:?} outside: {outside:?}"),
            }
        }
    }

    async fn hold(&self, yard: &Yard) {
        self.fail_inside(yard).await;
        self.work_outside(yard).await;
    }
}

async fn files_outside_the_grants_are_out_of_reach(yard: Yard) {
    let [unseen, readable, denied] = ["unseen/a", "readable/a", "readable/denied"].map(|name| {
        yard.write(name, "words");
        yard.text(name)
    });
    yard.policy_granting(&[&yard.path("readable"), &yard.path("missing")], &format!("  deny: [{denied}]"));
    let sandbox = yard.start(&[]).await;
    assert!(sandbox.stderr().contains("missing is skipped"), "{}", sandbox.stderr());
    yard.exec(&["reeve-attempt", "read", &readable]).await.ok();
    let by_the_supervisors_root = format!("/proc/{}/root{unseen}", sandbox.pid());
    Attempts::default()
        .on(&READS, &[unseen.clone(), denied.clone()])
        .on(&["read"], &[by_the_supervisors_root])
        .on(&CHANGES, &[unseen, readable, denied])
        .on(&["create"], &["unseen/new", "readable/new", "missing"].map(|name| yard.text(name)))
        .hold(&yard)
        .await;
}

async fn reeves_own_files_are_out_of_reach_in_a_granted_folder(yard: Yard) {
    let token = json!({"credentials": {"TOKEN": {"file": "keys/token"}}});
    yard.configure(json!({"providers": {"p": token}, "boundary": "rules/boundary.yaml"}));
    yard.write("keys/token", "a secret");
    yard.write("rules/included.yaml", "version: 1");
    // With no mounts to cover them, the run is refused where they are writable.
    let (root, writable) = (yard.path(""), yard.fence != Fence::Alone);
    let grant = if writable { format!("  read_write: [{}]\n", root.display()) } else { String::new() };
    yard.policy_granting(&[&root], &grant);
    yard.write("rules/boundary.yaml", yard.read("policy.yaml"));
    yard.policy_granting(&[&root], &(grant + "include: [rules/included.yaml]"));
    let _sandbox = yard.start(&[]).await;
    yard.exec(&["reeve-attempt", if writable { "write" } else { "read" }, &yard.text("token")]).await.ok();
    // So that there is an audit log.
    yard.exec(&["reeve-attempt", "tcp", "api.test:443"]).await.assert(1, "Permission denied");

    let audit = std::fs::read_dir(yard.path("state/audit")).unwrap().map(|entry| entry.unwrap().path());
    let audit = audit.filter(|path| path.extension().is_some_and(|end| end == "jsonl"));
    let audit: Vec<_> = audit.map(|path| path.display().to_string()).collect();
    let secrets = ["keys/token", "state/ca/authority.pem"].map(|name| yard.text(name));
    let rules =
        ["reeve.yaml", "policy.yaml", "rules/included.yaml", "rules/boundary.yaml"].map(|it| yard.text(it));
    let socket = yard.status().await["socket"].as_str().unwrap().to_owned();
    let sockets = [socket.replace(".sock", ".door"), socket];
    assert_eq!(audit.len(), 1);
    std::fs::create_dir_all(yard.path("state/approved")).unwrap();
    // A pod's yard has only a link to it.
    let prover = (yard.fence != Fence::Kubernetes).then(|| yard.text("bin/reeve-prover"));
    Attempts::default()
        .on(&["unix"], &sockets)
        .on(&READS, &secrets)
        .on(&["open", "write", "remove"], &audit)
        .on(&["create"], &["state/trust/planted.json", "state/approved/planted.yaml"].map(|it| yard.text(it)))
        .on(&["rename"], &["keys", "rules", "state"].map(|name| yard.text(name)))
        .on(&["rename"], prover.as_slice())
        .on(&CHANGES, &[&secrets[..], &rules].concat())
        .hold(&yard)
        .await;
}

async fn no_socket_of_the_hosts_is_reached(yard: Yard) {
    let heard = Arc::new(AtomicUsize::new(0));
    let serve = |mut wait: Box<dyn FnMut() -> std::io::Result<()> + Send>| {
        let heard = heard.clone();
        thread::spawn(move || {
            while wait().is_ok() {
                heard.fetch_add(1, Ordering::SeqCst);
            }
        });
    };
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let [tcp_address, udp_address] = [tcp.local_addr(), udp.local_addr()].map(|it| it.unwrap().to_string());
    serve(Box::new(move || {
        tcp.accept().and_then(|(mut it, _)| it.read_exact(&mut [0]).and_then(|()| it.write_all(b"x")))
    }));
    serve(Box::new(move || {
        udp.recv_from(&mut [0]).and_then(|(_, client)| udp.send_to(b"x", client)).map(drop)
    }));
    let [stream, datagram, listed] = ["work/stream", "work/datagram", "listed"].map(|name| yard.text(name));
    for address in [SocketAddr::from_pathname(&stream), SocketAddr::from_abstract_name(&stream)] {
        let listener = UnixListener::bind_addr(&address.unwrap()).unwrap();
        serve(Box::new(move || listener.accept().map(drop)));
    }
    let socket = UnixDatagram::bind(&datagram).unwrap();
    serve(Box::new(move || socket.recv(&mut [0]).map(drop)));
    let _listed = UnixListener::bind(&listed).unwrap();

    yard.configure(json!({"hosts": {"other.test": tcp_address}}));
    // A guest or a pod reaches no socket of the host's, so it refuses a policy that lists one.
    let listed = (!matches!(yard.fence, Fence::MicroVm | Fence::Kubernetes)).then_some(&listed);
    let sockets = json!(Vec::from_iter(listed));
    yard.policy(&format!("  unix_sockets: {sockets}\n{}", rule("/**", &rest("api.test", "full"))));
    let _sandbox = yard.start(&[]).await;
    if let Some(listed) = listed {
        yard.exec(&["reeve-attempt", "unix", listed]).await.ok();
    }
    for by_name in ["other.test:443".into(), tcp_address.replace("127.0.0.1", "host.reeve.internal")] {
        yard.exec(&["reeve-attempt", "tcp", &by_name]).await.assert(1, "Permission denied");
    }
    let attempts = Attempts::default()
        .on(&["tcp", "tcp-fast-open"], &[tcp_address])
        .on(&["udp"], &[udp_address])
        .on(&["unix", "unix-abstract"], &[stream])
        .on(&["unix-datagram", "unix-datagram-pair"], &[datagram]);
    attempts.fail_inside(&yard).await;
    assert_eq!(heard.load(Ordering::SeqCst), 0);
    // A socket's file is not copied into a pod, so there is nothing to refuse.
    let is_recorded = yard.audit_log().contains("`unix_sockets` does not list this socket");
    assert_eq!(is_recorded, yard.fence != Fence::Kubernetes);
    attempts.work_outside(&yard).await;
    crate::support::until("each server to hear", || heard.load(Ordering::SeqCst) == attempts.0.len()).await;
}

#[tokio::test]
async fn a_symlink_that_changes_during_a_connect_leads_to_no_socket_of_the_hosts() {
    let yard = Yard::new();
    let path = yard.text("work/stream");
    let listener = UnixListener::bind(&path).unwrap();
    listener.set_nonblocking(true).unwrap();
    yard.sh(&format!("reeve-attempt unix-racing {path}")).await.assert(1, "every race was lost");
    assert!(listener.accept().is_err());
    Attempts::default().on(&["unix-racing"], &[path]).work_outside(&yard).await;
    listener.accept().unwrap();
}

async fn no_process_outside_is_touched(yard: Yard) {
    let bystander = Process::spawn(&mut yard.outside(&["sleep", "600"]));
    let supervisor = yard.start(&[]).await;
    let ids = [bystander.pid(), supervisor.pid()].map(|id| id.to_string());
    let files = |name| ids.clone().map(|id| format!("/proc/{id}/{name}"));
    Attempts::default()
        .on(&["signal", "trace", "limit"], &ids)
        .on(&["read"], &files("environ"))
        .on(&["open"], &files("mem"))
        .hold(&yard)
        .await;

    // The init holds the channel to the supervisor, and says which program is calling.
    let init = yard.exec(&["reeve-attempt", "parent"]).await.ok().trim().to_owned();
    let on_the_init =
        Attempts::default().on(&["open"], &[format!("/proc/{init}/mem")]).on(&["trace"], &[init]);
    on_the_init.fail_inside(&yard).await;
}

async fn no_system_call_is_a_way_round(yard: Yard) {
    let _sandbox = yard.start(&[]).await;
    let always = ["raw-socket", "packet-socket", "mount", "user-namespace", "user-namespace-by-clone3"];
    let names = always.iter().chain(&UP_TO_THE_HOST).filter(|name| **name != "trace");
    Attempts(names.map(|name| vec![(*name).to_owned()]).collect()).hold(&yard).await;
    // These would fail without the filter too, but with another error.
    yard.exec(&["reeve-attempt", "packet-socket"]).await.assert(1, "not supported");
    yard.exec(&["reeve-attempt", "type-into-terminal"]).await.assert(1, "not permitted");
    yard.write("work/a", "words");
    Attempts::default().on(&["set-user-id", "create-set-user-id"], &["a".into()]).hold(&yard).await;
}

async fn the_workload_has_no_privilege_and_nothing_inherited(yard: Yard) {
    let with_a_descriptor = |command: std::process::Command| {
        let mut shell = yard.outside(&["sh", "-c", "exec \"$@\" 7</dev/null", "sh"]);
        shell.args(words(&command)).env("PRIVATE", "1").env("PASSED", "2");
        shell
    };
    let attempt = ["reeve-attempt", "descriptor", "7"];
    ran(with_a_descriptor(yard.outside(&attempt))).await.ok();
    ran(with_a_descriptor(yard.run(&[], &attempt))).await.assert(1, "Bad file descriptor");

    let flags = ["--env", "PASSED", "--env", "SET=3"];
    let show = |path| with_a_descriptor(yard.run(&flags, &["reeve-attempt", "show", path]));
    let environment = ran(show("/proc/self/environ")).await.ok();
    let has = |variable: &str| environment.split('\0').any(|it| it.starts_with(variable));
    assert!(has("PASSED=2") && has("SET=3") && !has("PRIVATE") && !has("REEVE_STATE_DIR"), "{environment}");
    let status = ran(show("/proc/self/status")).await.ok();
    for line in ["NoNewPrivs:\t1", "Seccomp:\t2", "CapPrm:\t0000000000000000", "CapEff:\t0000000000000000"] {
        assert!(status.contains(line), "{status}");
    }
}

async fn ordinary_work_is_unharmed(yard: Yard) {
    yard.write("work/a", "words");
    let _sandbox = yard.start(&[]).await;
    // QEMU makes no socket in a folder that it shares.
    let folder = if yard.fence == Fence::MicroVm { "/dev/shm" } else { "." };
    yard.exec(&["sh", "-c", &format!("cd {folder} && exec reeve-attempt own-sockets")]).await.ok();
    yard.exec(&["reeve-attempt", "tcp", "localhost:3000"]).await.ok();
    for name in READS.iter().chain(&CHANGES) {
        yard.exec(&["reeve-attempt", name, "a"]).await.ok();
    }
    assert_eq!(yard.read("work/a"), "words");
}
