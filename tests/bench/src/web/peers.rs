//! Other proxies in front of the origin.

use std::env;
use std::path::PathBuf;

use anyhow::Context;

use super::origin::Origin;
use super::proxy::{Proxy, Way};
use super::{HOST, Legs, tls};
use crate::http::dial;
use crate::stage::{SECRET, Stage, free_address, tools};

impl Proxy {
    /// One worker with its access log on, which sets the same header and keeps its connections.
    pub(super) fn nginx(origin: &Origin) -> anyhow::Result<Self> {
        Proxy::nginx_with(1, origin)
    }

    /// Workers that share the port and the log. `pid` is the last one's.
    pub(super) fn nginx_with(workers: usize, origin: &Origin) -> anyhow::Result<Self> {
        let mut stage = Stage::new()?;
        let address = free_address()?.to_string();
        let (upstream, identity) = (origin.address, &origin.identity);
        let (listen, scheme) = if origin.legs == Legs::Tls { ("ssl", "https") } else { ("", "http") };
        let temporary =
            ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"].map(|it| format!("{it}_temp_path .;"));
        let config = format!(
            "daemon off; master_process off; error_log stderr; events {{ worker_connections 4096; }}
             http {{
               access_log access.log; keepalive_requests 1000000; {}
               upstream origin {{ server {upstream}; keepalive 256; keepalive_requests 1000000; }}
               server {{
                 listen {address} reuseport {listen};
                 ssl_certificate leaf.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.3; ssl_session_tickets off;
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
        let mut pid = 0;
        for worker in 0..workers {
            // It writes this file once it listens.
            let file = format!("{worker}.pid");
            pid = stage
                .spawn(&find_nginx()?, &["-p", "./", "-c", "nginx.conf", "-g", &format!("pid {file};")])?
                .id();
            stage.wait_for("nginx", |_| stage.path(&file).exists().then_some(()))?;
        }
        let way =
            Way::Reverse((origin.legs == Legs::Tls).then(|| tls::trusting(&identity.authority)).transpose()?);
        Ok(Proxy { stage, pid, address, way })
    }

    /// A reverse proxy with no TLS, which sets the same header and logs nothing.
    pub(super) fn mitmproxy(origin: &Origin) -> anyhow::Result<Self> {
        let (mut stage, address) = (Stage::new()?, free_address()?.to_string());
        let mode = format!("reverse:http://{}@{address}", origin.address);
        let header = format!("|~q|authorization|Bearer {SECRET}");
        let args = ["--quiet", "--set", "confdir=.", "--mode", &mode, "--modify-headers", &header];
        let pid = stage.spawn(&tools().join("peers/bin/mitmdump"), &args)?.id();
        stage.wait_for("mitmdump", |_| dial(&address).ok())?;
        Ok(Proxy { stage, pid, address, way: Way::Reverse(None) })
    }
}

/// The copy that `scripts/install` unpacks, or the system's.
fn find_nginx() -> anyhow::Result<PathBuf> {
    let own = tools().join("nginx/usr/sbin");
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = [own, "/usr/sbin".into()].into_iter().chain(env::split_paths(&path));
    folders
        .map(|folder| folder.join("nginx"))
        .find(|it| it.exists())
        .context("nginx is missing: run `make nginx`")
}
