//! Where a provider's secret may go. A scope is written like an endpoint, and grants nothing.

use super::Endpoint;
use crate::Host;
use crate::pattern::Pattern;

#[derive(Debug)]
pub struct Scope {
    host: Pattern,
    ports: Vec<u16>,
    path: Pattern,
}

impl Scope {
    /// The error says what is malformed.
    pub fn new(host: &str, ports: Vec<u16>, path: Option<&str>) -> Result<Self, String> {
        if host.contains('*') && host.rsplit('.').take_while(|label| !label.contains('*')).count() < 2 {
            return Err("a host with `*` must end in two plain labels, as `*.example.com` does".into());
        }
        if ports.is_empty() || ports.contains(&0) {
            return Err("it needs a `port` from 1 to 65535".into());
        }
        let path =
            Pattern::endpoint_path(path.unwrap_or_default()).map_err(|why| format!("the path: {why}"))?;
        Ok(Scope { host: Host::pattern(host).map_err(|why| format!("the host: {why}"))?, ports, path })
    }

    /// Whether it shares a host and a port with an endpoint, whatever their paths.
    pub fn may_meet(&self, endpoint: &Endpoint) -> bool {
        endpoint.may_meet(&self.host, &self.ports)
    }

    /// With no path, whether it covers any.
    pub fn covers(&self, host: &Host, port: u16, path: Option<&str>) -> bool {
        self.ports.contains(&port)
            && self.host.matches(host.as_str())
            && path.is_none_or(|path| self.path.matches(path))
    }
}
