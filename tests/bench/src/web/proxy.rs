//! Reeve in front of the origin, and a client of any proxy.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;

use anyhow::ensure;
use rustls::ClientConfig;
use serde_json::{Map, Value, json};

use super::origin::{ECHO, Origin};
use super::rules::{Call, Rules};
use super::{HOST, Legs, tls};
use crate::http::{Connection, dial};
use crate::stage::{PLACEHOLDER, Stage};

pub(crate) struct Proxy {
    pub(crate) stage: Stage,
    pub(crate) pid: u32,
    pub(super) address: String,
    pub(super) way: Way,
}

/// How a client reaches the origin. With TLS, it holds whom to trust.
pub(crate) enum Way {
    Reverse(Option<Arc<ClientConfig>>),
    Route,
    Tunnel(Arc<ClientConfig>),
}

/// Writes `policy.yaml`, and a `reeve.yaml` with this many credentials and otherwise the defaults, which it returns.
pub(super) fn furnish(stage: &Stage, origin: &Origin, rules: Rules, secrets: usize) -> anyhow::Result<Value> {
    let port = origin.legs.port();
    stage.write("policy.yaml", rules.policy(port))?;
    stage.write("origin-ca.pem", &origin.identity.authority)?;
    let mut credentials = Map::from_iter([("TOKEN".into(), json!({"env": "BENCH_TOKEN"}))]);
    for n in 1..secrets {
        let name = format!("OTHER_{n}");
        stage.write_private(&name, other_secret(n))?;
        credentials.insert(name.clone(), json!({"file": name}));
    }
    let provider = json!({"credentials": credentials, "endpoints": [{"host": HOST, "port": port}]});
    let config = json!({
        "version": 1, "policy": "policy.yaml", "upstream_ca": "origin-ca.pem", "hosts": {HOST: origin.address},
        "providers": if secrets > 0 { json!({"p": provider}) } else { json!({}) },
        "routes": {"api": format!("http://{HOST}")},
    });
    stage.write("reeve.yaml", &config)?;
    Ok(config)
}

/// Shaped as the common services' tokens are.
fn other_secret(n: usize) -> String {
    const ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    let prefix = ["ghp_", "sk-ant-", "xoxb-", "AKIA", "glpat-", "npm_", ""][n % 7];
    let letter =
        |at: usize| ALPHABET[((n * 64 + at).pow(2).wrapping_mul(0x9e37_79b9) >> 16) % ALPHABET.len()];
    prefix.chars().chain((0..16 + n).map(|at| char::from(letter(at)))).collect()
}

/// To the origin, through the proxy at `address`.
pub(super) fn tunnel(address: &str) -> anyhow::Result<TcpStream> {
    let mut socket = dial(address)?;
    write!(socket, "CONNECT {HOST}:443 HTTP/1.1\r\nhost: {HOST}:443\r\n\r\n")?;
    let head = Connection::over(socket.try_clone()?).head()?;
    ensure!(head.is_success(), "CONNECT was answered with {}", head.start);
    Ok(socket)
}

impl Way {
    /// Through Reeve, plain traffic takes a route, and TLS a `CONNECT`.
    pub(crate) fn to(stage: &Stage, legs: Legs) -> anyhow::Result<Self> {
        Ok(match legs {
            Legs::Tls => Way::Tunnel(tls::trusting(&stage.reeve(&["ca"])?)?),
            Legs::Plain => Way::Route,
        })
    }

    pub(crate) fn connect(&self, address: &str) -> anyhow::Result<Connection> {
        match self {
            Way::Route | Way::Reverse(None) => Ok(Connection::over(dial(address)?)),
            Way::Reverse(Some(trust)) => tls::connect(dial(address)?, trust),
            Way::Tunnel(trust) => tls::connect(tunnel(address)?, trust),
        }
    }

    /// The head of a request that holds the placeholder, and is followed by `length` bytes.
    pub(crate) fn head(&self, address: &str, method: &str, path: &str, length: usize) -> String {
        let (base, host) = if let Way::Route = self { ("/routes/api", address) } else { ("", HOST) };
        let length = match length {
            0 => String::new(),
            _ => format!("content-type: application/json\r\ncontent-length: {length}\r\n"),
        };
        format!(
            "{method} {base}{path} HTTP/1.1\r\nhost: {host}\r\nuser-agent: reeve-bench\r\naccept: */*\r\n\
             authorization: Bearer {PLACEHOLDER}\r\n{length}\r\n"
        )
    }
}

impl Proxy {
    /// With one credential.
    pub(crate) fn reeve(origin: &Origin, rules: Rules) -> anyhow::Result<Self> {
        let stage = Stage::new()?;
        furnish(&stage, origin, rules, 1)?;
        Proxy::serve(stage, origin)?.confirmed(origin, rules)
    }

    pub(super) fn serve(mut stage: Stage, origin: &Origin) -> anyhow::Result<Self> {
        let (pid, address) = stage.serve()?;
        let way = Way::to(&stage, origin.legs)?;
        Ok(Proxy { stage, pid, address, way })
    }

    pub(crate) fn connect(&self) -> anyhow::Result<Connection> {
        self.way.connect(&self.address)
    }

    pub(super) fn head(&self, method: &str, path: &str, length: usize) -> String {
        self.way.head(&self.address, method, path, length)
    }

    pub(crate) fn request(&self, Call { method, path, body }: &Call) -> String {
        self.head(method, path, body.len()) + body
    }

    /// Shows that the instance being measured applies the rules, gives the secret, and looks for it in replies.
    pub(super) fn confirmed(self, origin: &Origin, rules: Rules) -> anyhow::Result<Self> {
        let ask = |request: String| -> anyhow::Result<_> {
            let (mut connection, mut body) = (self.connect()?, Vec::new());
            connection.send(request.as_bytes())?;
            let head = connection.head()?;
            connection.body(&head, &mut body)?;
            Ok((head.start, String::from_utf8(body)?))
        };
        ensure!(
            ask(self.request(&rules.call(false)))?.0.starts_with("HTTP/1.1 403"),
            "the rules are not in force"
        );
        let (_, echoed) = ask(self.head("GET", ECHO, 0))?;
        ensure!(echoed == format!("Bearer {PLACEHOLDER}"), "the secret is not being hidden: {echoed:.300}");
        ensure!(origin.take_authorised() == 1, "the secret is not being given");
        Ok(self)
    }
}
