//! Reeve in front of an [`Origin`], and the ways for a test to be the agent.

use std::process::{Command, Stdio};
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::support::origin::{Origin, echo};
use crate::support::{Reeve, Rig, in_time, programs};

pub(crate) const NAMES: [&str; 6] =
    ["api.test", "other.test", "api.github.com", "github.com", "registry.npmjs.org", "s3.eu-west-1.aws.test"];
pub(crate) const SECRET: &str = "ghp_r3al:S3cret+Value";
pub(crate) const PLACEHOLDER: &str = "reeve:resolve:env:TOKEN";
pub(crate) const BEARER: &str = "Authorization: Bearer reeve:resolve:env:TOKEN";
pub(crate) const FULL: &str = "protocol: rest, enforcement: enforce, access: full";
pub(crate) const READ_ONLY: &str = "protocol: rest, enforcement: enforce, access: read-only";

pub(crate) struct Stage {
    pub reeve: Reeve,
    pub origin: Origin,
    pub rig: Rig,
}

/// What curl got.
#[derive(Debug)]
pub(crate) struct Got {
    pub status: u16,
    pub head: String,
    pub body: String,
}

/// A policy for any program. Each endpoint is the inside of a YAML map.
pub(crate) fn policy(endpoints: &[&str]) -> String {
    let endpoints: Vec<_> = endpoints.iter().map(|endpoint| format!("{{ {endpoint} }}")).collect();
    format!(
        "network_policies: {{ test: {{ binaries: [{{ path: '/**' }}], endpoints: [{}] }} }}",
        endpoints.join(", ")
    )
}

/// A policy with one endpoint, `api.test:443`.
pub(crate) fn api(keys: &str) -> String {
    policy(&[&format!("host: api.test, port: 443, {keys}")])
}

/// A config in which `TOKEN` is bound to `api.test:443`. The credential gains `keys`.
pub(crate) fn provider(keys: Value) -> Value {
    let credentials = json!({"TOKEN": merged(json!({"file": "token"}), keys)});
    json!({"providers": {"p": {"credentials": credentials, "endpoints": [{"host": "api.test", "port": 443}]}}})
}

pub(crate) fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

impl Stage {
    pub(crate) async fn new(policy: &str, config: Value) -> Self {
        Stage::before(Origin::start(&NAMES, true, echo).await, Rig::new(), policy, config).await
    }

    pub(crate) async fn before(origin: Origin, rig: Rig, policy: &str, config: Value) -> Self {
        let hosts = origin.hosts(&NAMES);
        rig.write("origin-ca.pem", &origin.ca);
        rig.write("token", SECRET);
        rig.configure(&[], merged(json!({"hosts": hosts, "upstream_ca": "origin-ca.pem"}), config));
        if !rig.path("policy.yaml").exists() {
            rig.policy(policy);
        }
        let mut serve = rig.instance("serve");
        // The system's roots take long to read in a debug build, and no test needs them.
        let reeve = Reeve::start(serve.env("SSL_CERT_FILE", "/dev/null").env_remove("SSL_CERT_DIR")).await;
        rig.write("ca.pem", programs::run(rig.reeve(&["ca"])).await.1);
        Stage { reeve, origin, rig }
    }

    /// A program that knows nothing but the proxy, Reeve's CA and the placeholder.
    pub(crate) fn program(&self, name: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(name);
        command.current_dir(self.rig.path("")).env_clear().stdin(Stdio::null());
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.rig.path(""));
        command.envs(["HTTPS_PROXY", "http_proxy"].map(|name| (name, &self.reeve.origin)));
        let trusting = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"];
        command.envs(trusting.map(|name| (name, self.rig.path("ca.pem")))).env("TOKEN", PLACEHOLDER);
        command
    }

    pub(crate) async fn curl(&self, args: &[&str]) -> Got {
        let mut curl = self.program("curl");
        curl.args(["-sS", "--globoff", "--path-as-is", "--max-time", "60", "--dump-header", "/dev/stderr"])
            .args(args);
        let (_, body, head) = programs::run(curl).await;
        let mut status =
            head.lines().filter_map(|line| line.strip_prefix("HTTP/")?.split(' ').nth(1)?.parse().ok());
        Got { status: status.next_back().unwrap_or_else(|| panic!("no response: {head}")), head, body }
    }

    /// Also shows that the origin saw nothing. Returns the refusal's JSON.
    pub(crate) async fn refused(&self, args: &[&str], status: u16, error: &str) -> Value {
        let got = self.curl(args).await;
        assert_eq!(got.status, status, "{args:?}: {got:?}");
        let body: Value = got.body.parse().unwrap();
        assert_eq!(body["error"], error, "{args:?}: {got:?}");
        self.origin.assert_untouched();
        body
    }

    /// A client that keeps its connections.
    pub(crate) fn agent(&self) -> reqwest::Client {
        reeve_proxy::crypto().install_default().ok();
        let ca = reqwest::Certificate::from_pem(&std::fs::read(self.rig.path("ca.pem")).unwrap()).unwrap();
        let proxy = reqwest::Proxy::all(&self.reeve.origin).unwrap();
        reqwest::Client::builder().proxy(proxy).tls_certs_only([ca]).build().unwrap()
    }

    pub(crate) async fn port(&self) -> TcpStream {
        self.reeve.port().await
    }

    /// The error is the whole refusal.
    pub(crate) async fn connect(&self, authority: &str) -> Result<TcpStream, String> {
        let mut stream = self.port().await;
        let head =
            ask(&mut stream, &format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n")).await;
        match &head[9..12] {
            "200" => Ok(stream),
            // The connection stays open, for the client to ask again with its token.
            "407" => Err(head),
            _ => Err(head + &rest(&mut stream).await),
        }
    }

    /// TLS that trusts the CAs in these files, and offers only `protocol`.
    pub(crate) fn tls(&self, cas: &[&str], protocol: &str) -> TlsConnector {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(
            cas.iter().map(|ca| CertificateDer::from_pem_file(self.rig.path(ca)).unwrap()),
        );
        let config = rustls::ClientConfig::builder_with_provider(reeve_proxy::crypto().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let mut config = config.with_no_client_auth();
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }

    /// A tunnel to port 443 of `host`, with TLS inside.
    pub(crate) async fn secure(&self, host: &'static str, protocol: &str) -> TlsStream<TcpStream> {
        let stream = self.connect(&format!("{host}:443")).await.unwrap();
        self.tls(&["ca.pem"], protocol).connect(host.try_into().unwrap(), stream).await.unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_no_log_holds_the_secret(&self) {
        assert!(!(self.rig.audit_log() + &self.reeve.stderr()).contains("S3cret"));
    }
}

/// Sends bytes, and returns the head of the response.
pub(crate) async fn ask(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), request: &str) -> String {
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(in_time("a response", stream.read_u8()).await.expect("a response, not a reset").into());
    }
    head
}

/// All that comes until the connection ends.
pub(crate) async fn rest(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut bytes = Vec::new();
    in_time("the connection's end", stream.read_to_end(&mut bytes)).await.ok();
    String::from_utf8_lossy(&bytes).into()
}
