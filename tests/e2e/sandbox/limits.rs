//! A workload that goes past each of a sandbox's limits.

use std::process::Command;

use rustix::process::{Resource, Signal, getrlimit};
use serde_json::json;

use super::yard::{Fence, User, Yard, ran, rest, rule};
use crate::support::origin::echo;
use crate::support::{Process, cap, is_at_rest, programs, started, threads_of, until};

/// Gives Python as many descriptors as it may have, and `connect`, which names an error.
const PRELUDE: &str = "
import errno, resource, socket
most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
def connect(it):
    return errno.errorcode.get(it.connect_ex(('127.0.0.1', 7411)), 'connected')
";

async fn python(yard: &Yard, script: &str) -> String {
    ran(yard.run(&[], &["python3", "-c", &(PRELUDE.to_owned() + script)])).await.ok()
}

fn with_many_files() -> Option<Yard> {
    match getrlimit(Resource::Nofile).maximum {
        Some(..10_000) => programs::skip("it needs 10,000 open files"),
        _ => Some(Yard::new()),
    }
}

#[tokio::test]
async fn a_connection_past_their_number_fails_until_another_ends() {
    let Some(yard) = with_many_files() else { return };
    let script = "
held = [socket.create_connection(('127.0.0.1', 7411)) for _ in range(4096)]
print(connect(socket.socket()))
held.clear()
print(any(connect(socket.socket()) == 'connected' for _ in range(100_000)))";
    assert_eq!(python(&yard, script).await, "ENOBUFS\nTrue\n");
}

#[tokio::test]
async fn a_connection_to_a_published_port_past_their_number_is_closed_and_the_sandbox_goes_on() {
    let Some(yard) = with_many_files() else { return };
    let server = "
import sys
listener, held = socket.create_server(('127.0.0.1', 3000)), []
print('listening on', 3000, file=sys.stderr, flush=True)
while True:
    held.append(listener.accept()[0])
    held[-1].send(b'x')
    if len(held) == 4096: held[0].recv(1); held[0].close()";
    let client = "
import sys
held = []
def is_served():
    held.append(socket.create_connection(('127.0.0.1', int(sys.argv[1])), 20))
    return held[-1].recv(1) == b'x' or held.pop().close()
print(all(is_served() for _ in range(4096)), any(is_served() for _ in range(10)))
held[0].close()
print(any(is_served() for _ in range(10_000)))";
    let [server, client] = [server, client].map(|script| PRELUDE.to_owned() + script);
    let run =
        started(&mut yard.run(&["--name", "box", "--publish", "0:3000"], &["python3", "-c", &server])).await;
    let mut clients = Command::new("python3");
    clients.args(["-c", &client, &run.logged("is published on 127.0.0.1:").await]);
    assert_eq!(ran(clients).await.ok(), "True False\nTrue\n");
    yard.exec(&["true"]).await.ok();
}

#[tokio::test]
async fn with_no_namespaces_the_oldest_unused_socket_is_forgotten() {
    let Some(yard) = Yard::of(User::Ordinary, Fence::Alone) else { return };
    let script = "made = [socket.socket() for _ in range(1025)]\nprint([connect(it) == 'connected' for it in made[:2]])";
    assert_eq!(python(&yard, script).await, "[False, True]\n");
}

#[tokio::test]
async fn an_ancestor_that_is_too_far_up_does_not_count() {
    let yard = Yard::new();
    let origin = yard.origin(echo).await;
    yard.policy(&rule("/usr/bin/timeout", &rest("api.test", "full")));
    yard.write(
        "work/nest",
        "if [ $1 = 1 ]; then curl -sSf https://api.test/; else sh nest $(($1 - 1)); fi; exit $?",
    );
    for (shells, code, arrivals) in [("63", 0, 1), ("64", 7, 0)] {
        let run = ran(yard.run(&[], &["timeout", "60", "sh", "nest", shells])).await;
        assert_eq!((run.code, origin.take().len()), (code, arrivals), "{run:?}");
    }
}

#[tokio::test]
async fn a_secret_among_too_many_files_stops_the_run() {
    let yard = Yard::new();
    (0..512).for_each(|number| drop(yard.write(&format!("keys/{number}"), "a secret")));
    yard.configure(json!({"providers": {"p": {"credentials": {"TOKEN": {"file": "keys/0"}}}}}));
    yard.policy_granting(&[&yard.path("keys")], "");
    assert_eq!(yard.sh("ls ../keys | wc -l").await.ok(), "511\n");
    yard.write("keys/512", "");
    yard.sh("true").await.assert(125, "among over 512 files");
}

#[tokio::test]
async fn a_workload_that_ignores_its_timeout_is_killed_and_its_refusals_are_counted() {
    let yard = Yard::new();
    ran(yard.run(&["--timeout", "300ms"], &["sh", "-c", "trap '' TERM; sleep 600"]))
        .await
        .assert(124, "its time ran out");

    let refused = "import socket\nfor n in range(300): socket.socket().connect_ex((f'h{n}.test', 443))";
    let run = ran(yard.run(&[], &["python3", "-c", refused])).await;
    run.assert(0, "refused 300 requests");
    assert_eq!(run.stderr.matches("1 × CONNECT").count(), 5);
}

#[tokio::test]
async fn connections_past_those_that_may_await_a_verdict_wait_their_turn() {
    let script = "
import concurrent.futures, os, socket, sys, threading, time
print('listening on', 0, file=sys.stderr, flush=True)
while not os.path.exists('go'): time.sleep(0.02)
threading.stack_size(128 << 10)
def connect(_): socket.create_connection(('127.0.0.1', 7411)).close()
with concurrent.futures.ThreadPoolExecutor(300) as pool: list(pool.map(connect, range(300)))";
    // The init has a thread for each, with a stack of 2 MiB.
    cap::raise_by(600);
    let yard = Yard::new();
    let run = Process::spawn(&mut yard.run(&[], &["python3", "-c", script]));
    run.listening().await;
    let most_threads = |word| run.descendants_with(word).into_iter().map(|pid| threads_of(pid).len()).max();
    run.signal(Signal::STOP);
    yard.write("work/go", "");
    until("every caller", || most_threads("python3") == Some(301)).await;
    let is_settled = || run.descendants_with("reeve-init").into_iter().all(is_at_rest);
    until("the init", || most_threads("reeve-init") >= Some(256) && is_settled()).await;
    // It has a few for other work.
    assert!(most_threads("reeve-init") < Some(256 + 8));
    run.signal(Signal::CONT);
    assert!(run.exited().await.success());
}

#[tokio::test]
async fn a_dns_query_past_its_length_closes_its_connection() {
    let script = r"
query = b'id\x01\0\0\x01' + bytes(6) + b'\x01a\x04test\0\0\x01\0\x01'
for length, body in (1500, query.ljust(1500, b'\0')), (1501, b''):
    with socket.create_connection(('127.0.0.1', 53)) as resolver:
        resolver.sendall(length.to_bytes(2, 'big') + body)
        print(resolver.recv(4, socket.MSG_WAITALL)[2:])";
    assert_eq!(python(&Yard::new(), script).await, "b'id'\nb''\n");
}
