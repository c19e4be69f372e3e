//! What cannot be shown on a real network: the address guards, and long silences. Nothing here opens a socket.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use reeve_control::counsel::{Asker, Attempt, Counsel, Definition, Later, Pinning, Ruling, Unchecked};
use reeve_control::{AuditLog, StateDir};
use reeve_policies::{Host, Policy};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::Gateway;
use crate::dial::{Dialler, Net, Stream};
use crate::doors::sandbox::{Denial, Egress, Opening, Program};
use crate::settings::{Settings, Workload};

const POLICY: &str = "
version: 1
network_policies:
  all:
    binaries: [{ path: /usr/bin/curl }]
    endpoints:
      - { host: '*.wild.test', ports: [80, 443], protocol: rest, enforcement: enforce, access: full }
      - { host: exact.test, port: 80, protocol: rest, enforcement: enforce, access: full }
      - { host: db.test, port: 5432, protocol: tcp, allowed_ips: [10.1.0.0/16] }
";
const PUBLIC: &str = "93.184.216.34";

/// A resolver and a network that exist only in memory.
struct Fake {
    answer: Mutex<Vec<IpAddr>>,
    lookups: Mutex<Vec<String>>,
    dialled: mpsc::UnboundedSender<(SocketAddr, DuplexStream)>,
}

impl Net for Fake {
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        self.lookups.lock().push(name.into());
        Box::pin(async { Ok(self.answer.lock().clone()) })
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Stream>> {
        let (ours, theirs) = duplex(1 << 16);
        self.dialled.send((address, theirs)).unwrap();
        Box::pin(async { Ok(Box::new(ours) as Stream) })
    }
}

struct World {
    egress: Egress,
    net: Arc<Fake>,
    dialled: mpsc::UnboundedReceiver<(SocketAddr, DuplexStream)>,
    _state: tempfile::TempDir,
}

/// These tests are of connections, which the advisor has no part in while it takes no proposals.
struct NoAdvisor;

impl Counsel for NoAdvisor {
    fn takes_proposals(&self) -> bool {
        false
    }

    fn refused(self: Arc<Self>, _: Attempt) {
        unreachable!()
    }

    fn hold(self: Arc<Self>, _: Attempt, _: [u8; 32]) -> Later<Ruling> {
        unreachable!()
    }

    fn pinning(self: Arc<Self>, _: &str, _: &str) -> Later<Result<Pinning, Unchecked>> {
        unreachable!()
    }

    fn vet(self: Arc<Self>, _: &str, _: &[Definition<'_>]) -> Later<Result<Vec<bool>, Unchecked>> {
        unreachable!()
    }

    fn tools(&self) -> Vec<serde_json::Value> {
        unreachable!()
    }

    fn call_tool(self: Arc<Self>, _: Asker, _: &str, _: &str) -> Later<Result<String, String>> {
        unreachable!()
    }

    fn serve(self: Arc<Self>, _: Asker, _: &str, _: &str, _: &[u8]) -> Later<(u16, serde_json::Value)> {
        unreachable!()
    }
}

fn program(binary: &str) -> Program {
    Program { binary: binary.into(), ancestors: Vec::new() }
}

impl World {
    fn resolving_to(addresses: &[&str]) -> Self {
        let policy = Arc::new(Policy::from_yaml(POLICY).unwrap().policy);
        let settings = Settings {
            oidc: None,
            traces: None,
            webhook: None,
            servers: Vec::new(),
            policy: Arc::new(Policy::empty()),
            clients: Vec::new(),
            workloads: vec![Workload { name: "box".into(), policy, providers: Vec::new() }],
            providers: Vec::new(),
            routes: BTreeMap::new(),
            scrubber: Arc::default(),
            dial: Default::default(),
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            limits: Default::default(),
        };
        let (folder, (sender, dialled)) = (tempfile::tempdir().unwrap(), mpsc::unbounded_channel());
        let answer = Mutex::new(addresses.iter().map(|ip| ip.parse().unwrap()).collect());
        let net = Arc::new(Fake { answer, lookups: Mutex::default(), dialled: sender });
        let (state, dialler) =
            (StateDir::new(folder.path()), Dialler::new(Default::default(), net.clone(), Arc::default()));
        let gateway = Gateway::with_dialler(
            settings,
            AuditLog::open(&state).unwrap().into(),
            Arc::new(NoAdvisor),
            &state,
            dialler,
        );
        World { egress: Egress::new(gateway, "box"), net, dialled, _state: folder }
    }

    async fn connect(&self, host: &str, port: u16) -> Result<Opening, Denial> {
        self.egress.connect(program("/usr/bin/curl"), Host::parse(host).unwrap(), port).await
    }

    async fn stream(&self, host: &str, port: u16) -> DuplexStream {
        let (client, carried) = duplex(1 << 16);
        tokio::spawn(self.connect(host, port).await.unwrap().carry(Box::new(carried)));
        client
    }

    /// Sends a request to the agents' port, as this program.
    async fn at_the_port(&self, binary: &'static str, request: &str) -> DuplexStream {
        let ((mut client, served), egress) = (duplex(1 << 16), self.egress.clone());
        tokio::spawn(async move { egress.serve(program(binary), Box::new(served)).await });
        client.write_all(request.as_bytes()).await.unwrap();
        client
    }
}

async fn read_until(stream: &mut DuplexStream, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        text.push(stream.read_u8().await.unwrap_or_else(|_| panic!("it ended after {text:?}")).into());
    }
    text
}

#[tokio::test]
async fn one_forbidden_address_among_a_names_answers_refuses_it() {
    for (host, port, forbidden) in [
        ("a.wild.test", 80, "10.0.0.5"),
        ("a.wild.test", 80, "::ffff:192.168.0.1"),
        ("exact.test", 80, "127.0.0.1"),
        ("exact.test", 80, "169.254.169.254"),
        ("exact.test", 80, "fe80::1"),
        ("db.test", 5432, "10.2.0.1"),
    ] {
        let permitted = if host == "db.test" { "10.1.0.1" } else { PUBLIC };
        assert!(World::resolving_to(&[permitted]).connect(host, port).await.is_ok(), "{host}");
        let world = World::resolving_to(&[permitted, forbidden]);
        assert_eq!(world.connect(host, port).await.err().unwrap().code(), "ssrf_denied", "{forbidden}");
        assert!(world.dialled.is_empty());
    }
}

#[tokio::test]
async fn a_name_that_is_not_allowed_is_never_looked_up() {
    let world = World::resolving_to(&[PUBLIC]);
    assert_eq!(world.connect("secret-data.other.test", 80).await.err().unwrap().code(), "policy_denied");
    let other = world.egress.connect(program("/usr/bin/wget"), Host::parse("exact.test").unwrap(), 80).await;
    assert!(other.err().unwrap().to_string().contains("/usr/bin/wget"));
    let request = "GET http://exact.test/ HTTP/1.1\r\nHost: exact.test\r\n\r\n";
    let mut client = world.at_the_port("/usr/bin/wget", request).await;
    assert!(read_until(&mut client, "}\n").await.starts_with("HTTP/1.1 403"));
    assert!(world.net.lookups.lock().is_empty() && world.dialled.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_name_that_turns_private_is_not_followed() {
    const GET: &[u8] = b"GET / HTTP/1.1\r\nHost: a.wild.test\r\n\r\n";
    let mut world = World::resolving_to(&[PUBLIC]);
    let mut client = world.stream("a.wild.test", 80).await;
    *world.net.answer.lock() = vec!["10.0.0.5".parse().unwrap()];

    client.write_all(GET).await.unwrap();
    let (address, mut server) = world.dialled.recv().await.unwrap();
    assert_eq!(address.ip().to_string(), PUBLIC);
    read_until(&mut server, "\r\n\r\n").await;
    server.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
    assert!(read_until(&mut client, "\r\n\r\n").await.starts_with("HTTP/1.1 204"));

    sleep(Duration::from_secs(11)).await;
    client.write_all(GET).await.unwrap();
    assert!(read_until(&mut client, "}\n").await.contains("ssrf_denied"));
    assert!(world.dialled.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_slow_answer_and_a_silent_stream_have_no_time_limit() {
    const SILENCE: Duration = Duration::from_secs(130);
    let mut world = World::resolving_to(&[PUBLIC]);
    let mut client = world.stream("exact.test", 80).await;
    client.write_all(b"GET / HTTP/1.1\r\nHost: exact.test\r\n\r\n").await.unwrap();
    let (_, mut server) = world.dialled.recv().await.unwrap();
    read_until(&mut server, "\r\n\r\n").await;
    sleep(SILENCE).await;
    server.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n").await.unwrap();
    for event in ["data: 1\n\n", "data: 2\n\n"] {
        server.write_all(event.as_bytes()).await.unwrap();
        read_until(&mut client, event).await;
        sleep(SILENCE).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_upstream_that_never_answers_the_handshake_is_given_up_on() {
    let (world, start) = (World::resolving_to(&[PUBLIC]), Instant::now());
    let request = "GET https://a.wild.test/ HTTP/1.1\r\nHost: a.wild.test\r\n\r\n";
    let answer = read_until(&mut world.at_the_port("/usr/bin/curl", request).await, "}\n").await;
    assert!(answer.starts_with("HTTP/1.1 502") && answer.contains("no answer within 10 s"), "{answer}");
    assert_eq!((start.elapsed().as_secs(), world.dialled.len()), (10, 1));
}

mod limits;
