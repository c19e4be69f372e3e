//! Who may connect where, and what a reload changes.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::yard::{PLACEHOLDER, SECRET, Yard, on_every_backend, ran, rest, rule, started};
use crate::support::origin::echo;
use crate::support::{eventually, words};

on_every_backend!(
    only_gh_writes_only_under_docs_and_an_edit_takes_effect,
    a_port_is_brought_out_only_if_published
);
on_every_backend!(@sharing_the_kernel a_connection_that_breaks_off_is_not_taken_for_one_that_has_ended);

const DOCS: &str = "/repos/acme/app/contents/docs/a.md";
const SOURCE: &str = "/repos/acme/app/contents/src/a.rs";

fn put_under(folders: &str) -> String {
    let allow = format!("{{ allow: {{ method: PUT, path: '/repos/acme/app/contents/{folders}/**' }} }}");
    format!("host: api.github.com, port: 443, protocol: rest, enforcement: enforce, rules: [{allow}]")
}

async fn only_gh_writes_only_under_docs_and_an_edit_takes_effect(yard: Yard) {
    let origin = yard.origin(echo).await;
    yard.policy(&rule("/usr/bin/gh", &put_under("docs")));
    std::fs::copy("/usr/bin/gh", yard.path("work/gh")).unwrap();
    // Go reads every root of the system's within its 10 s for a handshake, which a busy emulator cannot.
    let one_root = ["--env=SSL_CERT_FILE=/.reeve/ca.pem", "--env=SSL_CERT_DIR=/absent"];
    let roots = if yard.fence.backend() == "microvm" { &one_root[..] } else { &[] };
    let supervisor = yard.start(&[&["--env", &format!("GH_TOKEN={PLACEHOLDER}")], roots].concat()).await;
    let gh =
        async |program, path| yard.exec(&[program, "api", "-X", "PUT", path, "-f", "content=aGk="]).await;

    assert!(!gh("gh", DOCS).await.ok().contains(SECRET));
    assert_eq!(origin.only().header("authorization"), format!("token {SECRET}"));
    gh("gh", SOURCE).await.assert(1, "HTTP 403");
    gh("./gh", DOCS).await.assert(1, "permission denied");
    let curl = format!("exec -a /usr/bin/gh curl -sS -X PUT https://api.github.com{DOCS}");
    yard.exec(&["bash", "-c", &curl]).await.assert(7, "connect");
    origin.assert_untouched();
    for program in [yard.text("work/gh"), "/usr/bin/curl".into()] {
        assert!(yard.audit_log().contains(&format!("no rule lets the program `{program}` connect")));
    }
    let environment = yard.exec(&["env"]).await.ok();
    assert!(environment.contains(&format!("\nTOKEN={PLACEHOLDER}\n")) && !environment.contains(SECRET));

    yard.policy(&rule("/usr/bin/gh", &put_under("*")));
    gh("gh", SOURCE).await.ok();
    assert_eq!(origin.only().target, SOURCE);
    assert!(!(yard.audit_log() + &supervisor.stderr()).contains(SECRET));
}

async fn a_port_is_brought_out_only_if_published(yard: Yard) {
    let exchange = |address: &str| {
        let mut stream = TcpStream::connect(address)?;
        stream.write_all(b"x").and_then(|()| stream.read_exact(&mut [0]))
    };
    // While this holds the host's port, no other test can be listening there.
    let held =
        rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::STREAM, None).unwrap();
    rustix::net::bind(&held, &"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap()).unwrap();
    let inside = TcpListener::from(held);
    let address = inside.local_addr().unwrap();
    let publish = format!("0:{}", address.port());
    let anywhere = format!("0.0.0.0:{}", address.port());
    let mut run = yard.run(&["--name", "box", "--publish", &publish], &["reeve-attempt", "serve", &anywhere]);
    let supervisor = started(&mut run).await;

    yard.exec(&["reeve-attempt", "tcp", &address.to_string()]).await.ok();
    assert!(exchange(&address.to_string()).is_err());
    exchange(&supervisor.logged("is published on ").await).unwrap();
}

/// A server that the policy allows, as `db.test:5432`.
async fn database(yard: &Yard) -> tokio::net::TcpListener {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    yard.configure(json!({"hosts": {"db.test": listener.local_addr().unwrap()}}));
    yard.policy(&rule("/**", "host: db.test, port: 5432, protocol: tcp"));
    listener
}

async fn answered(listener: &tokio::net::TcpListener) -> tokio::net::TcpStream {
    let (mut stream, _) = listener.accept().await.unwrap();
    let byte = stream.read_u8().await.unwrap();
    stream.write_u8(byte).await.unwrap();
    stream
}

async fn a_connection_that_breaks_off_is_not_taken_for_one_that_has_ended(yard: Yard) {
    let listener = database(&yard).await;
    let _supervisor = yard.start(&[]).await;
    let read = async || yard.exec(&["reeve-attempt", "tcp-to-the-end", "db.test:5432"]).await;
    let under_way = async || {
        let mut stream = answered(&listener).await;
        stream.read_u8().await.unwrap();
        stream
    };

    tokio::join!(read(), async { drop(under_way().await) }).0.ok();
    let reset = async { under_way().await.set_zero_linger().unwrap() };
    tokio::join!(read(), reset).0.assert(1, "Connection reset");
    let revoked = async { (under_way().await, yard.policy("")) };
    tokio::join!(read(), revoked).0.assert(1, "Connection reset");
}

#[tokio::test]
async fn a_refused_socket_is_left_unconnected_and_can_be_used_again() {
    let yard = Yard::new();
    let listener = database(&yard).await;
    tokio::join!(yard.sh("reeve-attempt tcp-after db.test:1 db.test:5432"), answered(&listener)).0.ok();
}

#[tokio::test]
async fn a_host_port_is_reached_only_where_a_rule_names_it() {
    let yard = Yard::new();
    let (named, other) = (yard.origin(echo).await, yard.origin(echo).await);
    let endpoint = format!("host: host.reeve.internal, port: {}", named.address.port());
    yard.policy(&rule("/usr/bin/curl", &endpoint));
    let get = async |port: u16| yard.sh(&format!("curl -sS http://host.reeve.internal:{port}/a")).await;
    get(named.address.port()).await.ok();
    assert_eq!(named.only().target, "/a");
    get(other.address.port()).await.assert(7, "the host is allowed on other ports only");
    other.assert_untouched();
}

#[tokio::test]
async fn only_a_name_that_the_policy_allows_is_looked_up() {
    let yard = Yard::new();
    yard.policy(&rule("/**", &rest("allowed.test", "full")));
    let resolver = yard.write("resolv.conf", "nameserver 127.0.0.1\n").display().to_string();
    let script = "getent hosts stolen-data.test && reeve-attempt tcp stolen-data.test:443; reeve-attempt tcp allowed.test:443";
    let run = yard.run(&[], &["sh", "-c", script]);
    // A machine of its own, which has only a loopback.
    let machine = "bwrap --unshare-user --unshare-net --uid 0 --cap-add ALL --dev-bind / / --ro-bind";
    let mut machine = yard.outside(&machine.split(' ').collect::<Vec<_>>());
    machine.arg(resolver).arg(std::fs::canonicalize("/etc/resolv.conf").unwrap());
    machine.args(["reeve-attempt", "with-resolver"]).args(words(&run));

    let said = ran(machine).await.ok();
    assert!(said.starts_with("198.18.0.") && said.contains("looked up allowed.test\n"), "{said}");
    assert!(!said.contains("looked up stolen"), "{said}");
}

#[tokio::test]
async fn a_programs_children_are_it_but_not_a_process_whose_parent_turned_into_it() {
    let yard = Yard::new();
    let origin = yard.origin(echo).await;
    yard.policy(&rule("/usr/bin/timeout", &rest("api.test", "full")));
    yard.sh("timeout 60 curl -sSf https://api.test/child").await.ok();
    assert_eq!(origin.only().target, "/child");

    let once_turned = "until [ /proc/$$/exe -ef /usr/bin/timeout ]; do sleep 0.01; done";
    let child = format!("({once_turned}; curl -sSf https://api.test/; echo $? >status) &");
    yard.sh(&format!("{child} exec timeout 60 sh -c 'until [ -s status ]; do sleep 0.01; done'")).await.ok();
    assert_eq!(yard.read("work/status"), "7\n");
    origin.assert_untouched();
}

#[tokio::test]
async fn a_connection_that_races_an_execve_is_not_taken_for_the_new_programs() {
    let yard = Yard::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    yard.configure(json!({"hosts": {"db.test": listener.local_addr().unwrap()}}));
    yard.policy(&rule("/usr/bin/timeout", "host: db.test, port: 5432, protocol: tcp"));
    let script = "
import os, socket, threading, time
address = (socket.gethostbyname('db.test'), 5432)
def knock():
    while True: socket.socket().connect_ex(address)
for turn in range(60):
    if os.fork() == 0:
        for _ in range(3): threading.Thread(target=knock).start()
        time.sleep(turn / 20_000)
        os.execv('/usr/bin/timeout', ['timeout', '60', 'sleep', '0.005'])
    assert os.wait()[1] == 0";
    ran(yard.run(&[], &["python3", "-c", script])).await.ok();
    assert!(yard.audit_log().contains("no rule lets the program `/usr/bin/python3"));
    assert!(listener.accept().is_err());
    yard.sh("timeout 60 bash -c ': <>/dev/tcp/db.test/5432'").await.ok();
    eventually("the allowed connection", async || listener.accept().ok()).await;
}

#[tokio::test]
async fn a_program_that_changes_after_its_first_connection_is_refused() {
    let yard = Yard::new();
    let origin = yard.origin(echo).await;
    yard.policy(&rule(&yard.text("work/tool"), &rest("api.test", "full")));
    let get = "./tool -sSf https://api.test/";
    let script = format!("cp /usr/bin/curl tool && {get}1 && touch tool && {get}2 && echo >>tool && {get}3");
    let run = yard.sh(&script).await;
    run.assert(7, "has changed since its first connection");
    run.assert(7, "where the workload can put any program");
    assert_eq!(origin.take().iter().map(|seen| &seen.target).collect::<Vec<_>>(), ["/1", "/2"]);
}

#[tokio::test]
async fn a_sandbox_holds_only_the_providers_that_it_names() {
    let yard = Yard::new();
    let origin = yard.origin(echo).await;
    let mut config = Yard::config_for(&origin);
    let endpoints = json!([{"host": "other.test", "port": 443}]);
    config["providers"]["q"] = json!({"credentials": {"OTHER": {"file": "token"}}, "endpoints": endpoints});
    yard.configure(config);
    yard.policy(&rule("/**", &rest("api.test", "full")));
    let script = format!(
        "echo $TOKEN $OTHER; curl -sSf -o /dev/null -H 'Authorization: Bearer {PLACEHOLDER}' https://api.test/"
    );

    let without = ran(yard.run(&["--provider", "q"], &["sh", "-c", &script])).await;
    assert_eq!((without.code, &*without.stdout), (22, "reeve:resolve:env:OTHER\n"));
    origin.assert_untouched();
    assert_eq!(yard.sh(&script).await.ok(), format!("{PLACEHOLDER} reeve:resolve:env:OTHER\n"));
    assert_eq!(origin.only().header("authorization"), format!("Bearer {SECRET}"));
}

#[tokio::test]
async fn a_change_to_a_static_section_is_refused_field_by_field() {
    let yard = Yard::new();
    let origin = yard.origin(echo).await;
    let supervisor = yard.start(&[]).await;
    let network = rule("/**", &rest("api.test", "full"));
    yard.policy(&format!("  read_write: [/var/tmp]\nprocess: {{ run_as_user: '77' }}\n{network}"));
    let refusal = supervisor.logged("reload refused").await;
    for field in ["`filesystem_policy.read_write`", "`process.run_as_user`"] {
        assert!(refusal.contains(field) && !refusal.contains("read_only"), "{refusal}");
    }
    let get = async || yard.exec(&["curl", "-sSf", "https://api.test/"]).await.code;
    assert_eq!(get().await, 7);
    origin.assert_untouched();

    yard.policy(&network);
    assert_eq!(get().await, 0);
    yard.policy("");
    assert_eq!(get().await, 7);
    assert_eq!(origin.take().len(), 1);
}

#[tokio::test]
async fn an_edit_that_is_not_finished_holds_a_connection_up_only_for_a_while() {
    let yard = Yard::new();
    let origin = yard.origin(echo).await;
    let edited = std::fs::read(yard.path("policy.yaml")).unwrap();
    yard.policy(&rule("/**", &rest("api.test", "full")));
    let _supervisor = yard.start(&[]).await;
    let get = async || yard.exec(&["curl", "-sSf", "https://api.test/"]).await.code;

    let mut writer = std::fs::File::create(yard.path("policy.yaml")).unwrap();
    std::io::Write::write_all(&mut writer, &edited).unwrap();
    assert_eq!(get().await, 0);
    drop(writer);
    assert_eq!(get().await, 7);
    assert_eq!(origin.take().len(), 1);
}

#[tokio::test]
async fn an_allowed_server_that_is_down_refuses_as_it_would_outside() {
    let yard = Yard::new();
    // Bound, so that no other test listens there.
    let down = tokio::net::TcpSocket::new_v4().unwrap();
    down.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    yard.configure(json!({"hosts": {"db.test": down.local_addr().unwrap()}}));
    yard.policy(&rule("/**", "host: db.test, port: 5432, protocol: tcp"));
    yard.sh("reeve-attempt tcp db.test:5432").await.assert(1, "Connection refused");
}
