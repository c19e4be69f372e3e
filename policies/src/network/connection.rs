//! Whether a program may connect to a host and port, and which endpoints then speak for the connection.

use std::net::IpAddr;

use super::{Endpoint, Inspection, Transport};
use crate::pattern::{Items, Pattern};
use crate::text::Quoted;
use crate::{Decision, Host, Policy};

/// Where a connection goes, and who opens it.
#[derive(Debug, Clone, Copy)]
pub struct Destination<'a> {
    pub host: &'a Host,
    pub port: u16,
    pub address: Address,
    /// None where the program cannot be verified. `binaries` is then not checked.
    pub caller: Option<Caller<'a>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Caller<'a> {
    /// The executable's path, as the kernel has it.
    pub binary: &'a str,
    pub ancestors: &'a [String],
}

/// What the host resolves to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Address {
    /// Not judged here: it is still to be resolved, was vetted when it was dialled, or is the operator's own word.
    Unchecked,
    /// Some public address, unless the host is itself an address.
    SomePublic,
    Ip(IpAddr),
}

/// A connection that the policy grants.
#[derive(Debug)]
pub struct Connection<'p> {
    /// The first of `endpoints` that permits the address.
    pub(super) granted_by: &'p Endpoint,
    /// All that match the program, host and port.
    pub(super) endpoints: Chosen<'p>,
}

/// Some of a policy's endpoints, in order.
#[derive(Debug, Default)]
pub(super) struct Chosen<'p> {
    all: &'p [Endpoint],
    places: Items,
}

impl<'p> Chosen<'p> {
    pub(super) fn iter(&self) -> impl Iterator<Item = &'p Endpoint> {
        self.places.iter().map(|at| &self.all[*at])
    }

    #[must_use]
    pub(super) fn those(&self, keep: impl Fn(&Endpoint) -> bool) -> Self {
        let mut kept = Chosen { all: self.all, places: Items::from_slice(&self.places) };
        kept.places.retain(|at| keep(&self.all[*at]));
        kept
    }
}

impl Policy {
    /// The connection, or why it is refused.
    pub fn connection(&self, destination: &Destination<'_>) -> Result<Connection<'_>, Decision<'_>> {
        let Destination { host, port, address, caller } = *destination;
        let network = self.network();
        let mut found = Chosen { all: &network.endpoints, places: Items::new() };
        network.hosts.find(host.as_str(), &mut found.places);
        found.places.sort_unstable();
        let is_on_host = |endpoint: &Endpoint| endpoint.host.matches(host.as_str());
        let is_on_port = |endpoint: &Endpoint| is_on_host(endpoint) && endpoint.ports.contains(&port);
        let endpoints = found.those(|it| is_on_port(it) && caller.is_none_or(|caller| it.admits(caller)));

        let mut refusal = None;
        let ip = if let Address::Ip(ip) = address { Some(ip) } else { host.ip() };
        for endpoint in endpoints.places.iter().map(|at| &network.endpoints[*at]) {
            let permitted = match address {
                _ if endpoint.reach.refuses_port(port) => {
                    Err("may reach private addresses, so not a control-plane port")
                }
                _ if host.ip().is_some_and(|own| Some(own) != ip.map(|ip| ip.to_canonical())) => {
                    Err("permits only the host's own address")
                }
                Address::Unchecked => Ok(()),
                Address::SomePublic | Address::Ip(_) => endpoint.reach.permits(ip),
            };
            match permitted {
                Ok(()) => return Ok(Connection { granted_by: endpoint, endpoints }),
                Err(why) => refusal = refusal.or(Some((&endpoint.origin, why))),
            }
        }

        let place = format!("{host}:{port}");
        let (on_port, on_host) =
            (found.iter().find(|it| is_on_port(it)), found.iter().find(|it| is_on_host(it)));
        let (reason, nearest) = match (refusal, caller.zip(on_port), on_host) {
            (Some((origin, why)), ..) => {
                let at = ip.map_or("a public address".into(), |ip| ip.to_string());
                let reason = format!("`{place}` at {at} is refused: {} {why}", origin.id);
                return Err(Decision::deny(reason).near(Some(origin)).with_code("ssrf_denied"));
            }
            (_, Some((caller, endpoint)), _) => (
                format!("no rule lets the program {} connect to `{place}`", Quoted(caller.binary)),
                Some(endpoint),
            ),
            (.., Some(endpoint)) => {
                (format!("no rule allows `{place}`: the host is allowed on other ports only"), Some(endpoint))
            }
            (.., None) => (format!("no rule allows connecting to `{place}`"), None),
        };
        Err(Decision::deny(reason).near(nearest.map(|endpoint| &endpoint.origin)))
    }
}

impl<'p> Connection<'p> {
    /// The endpoint to report.
    pub fn endpoint(&self) -> &'p Endpoint {
        self.granted_by
    }

    /// Whether bytes are relayed unread, with no TLS termination. Endpoints that overlap agree on this.
    pub fn is_opaque(&self) -> bool {
        self.granted_by.transport != Transport::Terminated
    }

    /// Whether every request is judged, so that what is not HTTP is refused.
    pub fn is_inspected(&self) -> bool {
        self.inspected().next().is_some()
    }

    pub(super) fn inspected(&self) -> impl Iterator<Item = (&'p Endpoint, &'p Inspection)> {
        self.endpoints.iter().filter_map(|endpoint| Some((endpoint, endpoint.inspection.as_ref()?)))
    }
}

impl Endpoint {
    /// Whether a connection to one of these hosts and ports could match it. In doubt, one could.
    pub fn may_meet(&self, host: &Pattern, ports: &[u16]) -> bool {
        self.ports.iter().any(|port| ports.contains(port)) && self.host.may_overlap(host)
    }

    fn admits(&self, caller: Caller<'_>) -> bool {
        let mut programs = std::iter::once(caller.binary).chain(caller.ancestors.iter().map(String::as_str));
        programs.any(|program| self.binaries.iter().any(|binary| binary.matches(program)))
    }
}
