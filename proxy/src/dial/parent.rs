//! `upstream_proxy`: a company's own proxy, through which connections leave.

use std::net::{IpAddr, SocketAddr};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request};
use reeve_policies::Host;

use super::{Dialler, Place, Stream, root_cause};
use crate::http::{Peekable, body, switch};
use crate::http1::{self, Connection};
use crate::settings::{Bypass, Parent};

impl Parent {
    /// This machine's loopback is not the parent's, so it is never reached that way.
    pub(super) fn carries(&self, host: &Host) -> bool {
        let is_under = |domain: &str| {
            host.as_str().strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let is_bypassed = self.bypass.iter().any(|entry| match entry {
            Bypass::Domain(domain) => is_under(domain),
            Bypass::Range(range) => host.ip().is_some_and(|ip| range.contains(&ip)),
        });
        !(is_bypassed || is_under("localhost") || host.ip().is_some_and(|ip| ip.is_loopback()))
    }

    pub(super) fn authorization(&self) -> Option<HeaderValue> {
        let encoded = BASE64_STANDARD.encode(self.login.as_ref()?.expose());
        let mut value = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
        value.set_sensitive(true);
        Some(value)
    }
}

impl Dialler {
    /// A connection to the parent, or through it to `authority`.
    pub(super) async fn parent(&self, authority: Option<&String>) -> Result<Stream, String> {
        let parent = self.settings.parent.as_ref().ok_or("there is no `upstream_proxy`")?;
        let opened = async {
            let stream = self.reach(parent).await?;
            match authority {
                Some(authority) => tunnel(stream, parent, authority).await,
                None => Ok(stream),
            }
        };
        opened.await.map_err(|cause| format!("`upstream_proxy`: {cause}"))
    }

    async fn reach(&self, parent: &Parent) -> Result<Stream, String> {
        let moved = self.settings.hosts.get(parent.host.as_str());
        let name = moved.map_or(parent.host.as_str(), |(name, _)| name);
        let port = moved.and_then(|(_, port)| *port).unwrap_or(parent.port);
        let ips = match name.parse::<IpAddr>() {
            Ok(ip) => [ip].into(),
            Err(_) => self.look_up(name).await?,
        };
        let mut failure = "it has no address".to_owned();
        for address in ips.iter().map(|&ip| SocketAddr::new(ip, port)) {
            if self.listeners.has(address) {
                return Err("this is Reeve's own listener".into());
            }
            match self.net.connect(address).await {
                Ok(stream) if parent.is_secure => {
                    return Ok(self.secure(stream, &Place { host: parent.host.clone(), port }, &[]).await?.0);
                }
                Ok(stream) => return Ok(stream),
                Err(error) => failure = error.to_string(),
            }
        }
        Err(failure)
    }
}

async fn tunnel(stream: Stream, parent: &Parent, authority: &str) -> Result<Stream, String> {
    let request = Request::connect(authority).header(HOST, authority).body(body::empty());
    let mut request = request.map_err(|error| error.to_string())?;
    request.headers_mut().extend(parent.authorization().map(|value| (PROXY_AUTHORIZATION, value)));
    let connection = Connection::new(Peekable::new(stream)).into();
    let mut response =
        http1::send(connection, &mut request, drop).await.map_err(|error| root_cause(&*error))?;
    let tunnel = switch::detach(&mut response).filter(|_| response.status().is_success());
    tunnel.ok_or_else(|| format!("it answered {}", response.status()))
}
