//! Reeve or nginx in front of the origin, and a client of either.

use std::env;
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::json;

use super::origin::{BLOB, ECHO, Origin};
use super::{HOST, Legs, tls};
use crate::http::{Connection, dial};
use crate::stage::{PLACEHOLDER, SECRET, Stage};

pub(super) struct Proxy {
    pub(super) stage: Stage,
    pub(super) pid: u32,
    address: String,
    way: Way,
}

/// How a client reaches the origin. With TLS, it holds the authority to trust.
enum Way {
    Reverse(Option<String>),
    Route,
    Tunnel(String),
}

impl Proxy {
    /// Ten rules, one credential, and the defaults. Plain traffic takes a route, and TLS a `CONNECT`.
    pub(super) fn reeve(origin: &Origin) -> anyhow::Result<Self> {
        let mut stage = Stage::new()?;
        let port = if origin.legs == Legs::Tls { 443 } else { 80 };
        let folders = ["branches", "commits", "issues", "labels", "pulls", "releases", "tags"];
        let reads = folders.map(|folder| ("GET", format!("/repos/acme/*/{folder}/**")));
        let others = [("GET", ECHO.to_owned()), ("GET", format!("{BLOB}*")), ("PUT", format!("{BLOB}*"))];
        let rule = |(method, path)| json!({"allow": {"method": method, "path": path}});
        let rules: Vec<_> = reads.into_iter().chain(others).map(rule).collect();
        let endpoint =
            json!({"host": HOST, "port": port, "protocol": "rest", "enforcement": "enforce", "rules": rules});
        let entry = json!({"binaries": [{"path": "/**"}], "endpoints": [endpoint]});
        stage.write("policy.yaml", json!({"version": 1, "network_policies": {"api": entry}}))?;
        stage.write("origin-ca.pem", &origin.identity.authority)?;
        let provider = json!({"credentials": {"TOKEN": {"env": "BENCH_TOKEN"}}, "endpoints": [{"host": HOST, "port": port}]});
        let config = json!({
            "version": 1, "policy": "policy.yaml", "providers": {"p": provider}, "upstream_ca": "origin-ca.pem",
            "hosts": {HOST: origin.address}, "routes": {"api": format!("http://{HOST}")},
        });
        stage.write("reeve.yaml", config)?;
        let (pid, address) = stage.serve()?;
        let way = if origin.legs == Legs::Tls { Way::Tunnel(stage.reeve(&["ca"])?) } else { Way::Route };
        let proxy = Proxy { stage, pid, address, way };
        proxy.confirm_enforcement(origin)?;
        Ok(proxy)
    }

    /// One worker with its access log on, which sets the same header and keeps its connections.
    pub(super) fn nginx(origin: &Origin) -> anyhow::Result<Self> {
        let mut stage = Stage::new()?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let (upstream, identity) = (origin.address, &origin.identity);
        let (listen, scheme) = if origin.legs == Legs::Tls { ("ssl", "https") } else { ("", "http") };
        let temporary =
            ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"].map(|it| format!("{it}_temp_path .;"));
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
             http {{
               access_log access.log; keepalive_requests 1000000; {}
               upstream origin {{ server {upstream}; keepalive 64; keepalive_requests 1000000; }}
               server {{
                 listen {address} {listen};
                 ssl_certificate leaf.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.3;
                 location / {{
                   proxy_pass {scheme}://origin; proxy_http_version 1.1; proxy_ssl_protocols TLSv1.3;
                   proxy_ssl_verify on; proxy_ssl_trusted_certificate ca.pem; proxy_ssl_name {HOST};
                   proxy_set_header Connection ''; proxy_set_header Authorization 'Bearer {SECRET}';
                 }}
               }}
             }}",
            temporary.concat()
        );
        stage.write("nginx.conf", config)?;
        stage.write("leaf.pem", &identity.certificate)?;
        stage.write("key.pem", &identity.key)?;
        stage.write("ca.pem", &identity.authority)?;
        let pid = stage.spawn(&find_nginx()?, &["-p", "./", "-c", "nginx.conf"])?.id();
        stage.wait_for("nginx", |_| dial(&address).ok())?;
        let way = Way::Reverse((origin.legs == Legs::Tls).then(|| identity.authority.clone()));
        Ok(Proxy { stage, pid, address, way })
    }

    pub(super) fn connect(&self) -> anyhow::Result<Connection> {
        let mut socket = dial(&self.address)?;
        match &self.way {
            Way::Route | Way::Reverse(None) => Ok(Connection::over(socket)),
            Way::Reverse(Some(authority)) => tls::connect(socket, authority),
            Way::Tunnel(authority) => {
                write!(socket, "CONNECT {HOST}:443 HTTP/1.1\r\nhost: {HOST}:443\r\n\r\n")?;
                let head = Connection::over(socket.try_clone()?).head()?;
                ensure!(head.is_success(), "CONNECT was answered with {}", head.start);
                tls::connect(socket, authority)
            }
        }
    }

    /// The head of a request that holds the placeholder, and is followed by `length` bytes.
    pub(super) fn request(&self, method: &str, path: &str, length: usize) -> String {
        let (base, host) =
            if let Way::Route = self.way { ("/routes/api", &*self.address) } else { ("", HOST) };
        let length = if length > 0 { format!("content-length: {length}\r\n") } else { String::new() };
        format!(
            "{method} {base}{path} HTTP/1.1\r\nhost: {host}\r\nuser-agent: reeve-bench\r\naccept: */*\r\n\
             authorization: Bearer {PLACEHOLDER}\r\n{length}\r\n"
        )
    }

    /// Shows that the instance being measured applies the rules, gives the secret, and looks for it in replies.
    fn confirm_enforcement(&self, origin: &Origin) -> anyhow::Result<()> {
        let ask = |method| -> anyhow::Result<_> {
            let (mut connection, mut body) = (self.connect()?, Vec::new());
            connection.send(self.request(method, ECHO, 0).as_bytes())?;
            let head = connection.head()?;
            connection.body(&head, &mut body)?;
            Ok((head.start, String::from_utf8(body)?))
        };
        ensure!(ask("DELETE")?.0.starts_with("HTTP/1.1 403"), "the rules are not in force");
        let (_, echoed) = ask("GET")?;
        ensure!(echoed == format!("Bearer {PLACEHOLDER}"), "the secret is not being hidden: {echoed:.300}");
        ensure!(origin.take_authorised() == 1, "the secret is not being given");
        Ok(())
    }
}

/// The copy that `scripts/install` unpacks, or the system's.
fn find_nginx() -> anyhow::Result<PathBuf> {
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools/nginx/usr/sbin");
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = [own, "/usr/sbin".into()].into_iter().chain(env::split_paths(&path));
    folders
        .map(|folder| folder.join("nginx"))
        .find(|it| it.exists())
        .context("nginx is missing: run `make nginx`")
}
