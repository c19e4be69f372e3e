//! From a name to addresses that may be dialled: resolve once, vet every address, dial one of those.

use std::collections::HashMap;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use parking_lot::{Mutex, RwLock};
use reeve_policies::network::{Address, Destination, Reach};
use reeve_policies::{Decision, Host, Policy};
use smallvec::{SmallVec, smallvec};
use tokio::time::Instant;

use super::{Dialler, in_time};

/// How long an answer is used for. The system's resolver does not tell a record's own lifetime.
const NAME_LIFETIME: Duration = Duration::from_secs(10);
const MAX_NAMES: usize = 1024;
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(crate) host: Host,
    pub(crate) port: u16,
}

impl Place {
    /// The error completes "the target …".
    pub(crate) fn parse(authority: &str, default_port: Option<u16>) -> Result<Self, String> {
        let (host, port) = Host::split_port(authority);
        let port = port.map_or(default_port, |port| port.parse().ok()).filter(|port| *port > 0);
        let host = Host::parse(host).map_err(|why| format!("has a host that {why}"))?;
        Ok(Place { host, port: port.ok_or("needs a port from 1 to 65535")? })
    }

    /// Also says whether the URL is `https`.
    pub(crate) fn of_url(url: &Uri) -> Result<(Self, bool), String> {
        let is_secure = match url.scheme_str() {
            Some("https" | "wss") => true,
            Some("http" | "ws") => false,
            _ => return Err("is neither `http` nor `https`".into()),
        };
        let authority = url.authority().map_or("", |authority| authority.as_str());
        Ok((Place::parse(authority, Some(usual_port(is_secure)))?, is_secure))
    }

    /// As in a `Host` header.
    pub(crate) fn authority(&self, is_secure: bool) -> String {
        match (self.port == usual_port(is_secure), self.host.ip()) {
            (true, None) => self.host.as_str().into(),
            (true, Some(_)) => self.host.to_string(),
            (false, _) => self.to_string(),
        }
    }

    /// Whether a `Host` header is the name alone, as `authority` would give it.
    pub(crate) fn is_plainly(&self, authority: &[u8], is_secure: bool) -> bool {
        self.port == usual_port(is_secure)
            && self.host.ip().is_none()
            && authority == self.host.as_str().as_bytes()
    }
}

fn usual_port(is_secure: bool) -> u16 {
    if is_secure { 443 } else { 80 }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// Who chose a name.
#[derive(Clone, Copy)]
pub(crate) enum Naming<'a> {
    Operator,
    /// With the reach of the endpoint that grants the connection.
    Agent(&'a Reach),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Hop {
    Direct(SocketAddr),
    /// What the parent proxy is asked for.
    Parent(String),
}

/// Where a name leads. It cannot be dialled yet.
#[derive(Debug)]
pub(crate) struct Resolved {
    place: Place,
    hops: SmallVec<[Hop; 1]>,
    /// What the policy must permit. None where the address is the operator's own word.
    judged: Option<Vec<Address>>,
}

/// A place whose every address the policy permits.
#[derive(Debug)]
pub(crate) struct Vetted(Resolved);

pub(crate) enum Unresolved {
    OwnListener,
    Failed(String),
}

impl fmt::Display for Unresolved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Unresolved::OwnListener => {
                f.write_str("this is Reeve's own listener, which is never an upstream")
            }
            Unresolved::Failed(cause) => write!(f, "the name does not resolve: {cause}"),
        }
    }
}

impl Resolved {
    pub(crate) fn vet<'p>(self, policy: &'p Policy, to: Destination<'_>) -> Result<Vetted, Decision<'p>> {
        let vetted = Vetted(self);
        vetted.check(policy, to).map(|()| vetted)
    }

    /// For a place that no policy speaks of.
    pub(super) fn vet_each(self, check: impl Fn(IpAddr) -> Result<(), String>) -> Result<Vetted, String> {
        for address in self.judged.iter().flatten() {
            if let Address::Ip(ip) = address {
                check(*ip)?;
            }
        }
        Ok(Vetted(self))
    }
}

impl Vetted {
    /// Whether a newer policy still permits every address.
    pub(crate) fn check<'p>(&self, policy: &'p Policy, to: Destination<'_>) -> Result<(), Decision<'p>> {
        let mut addresses = self.0.judged.iter().flatten();
        addresses.try_for_each(|&address| policy.connection(&Destination { address, ..to }).map(drop))
    }

    pub(crate) fn place(&self) -> &Place {
        &self.0.place
    }

    pub(super) fn hops(&self) -> &[Hop] {
        &self.0.hops
    }
}

impl Dialler {
    pub(crate) async fn resolve(&self, asked: &Place, naming: Naming<'_>) -> Result<Resolved, Unresolved> {
        let moved = self.settings.hosts.get(asked.host.as_str());
        let name = moved.map_or(asked.host.as_str(), |(name, _)| name);
        let port = moved.and_then(|(_, port)| *port).unwrap_or(asked.port);
        let reach = match naming {
            Naming::Agent(reach) if moved.is_none() => Some(reach),
            _ => None,
        };
        let is_host = reach == Some(&Reach::Host);
        let by_parent = !is_host && self.settings.parent.as_ref().is_some_and(|it| it.carries(&asked.host));
        let found;
        let ips: &[IpAddr] = match name.parse::<IpAddr>() {
            Ok(ip) => &[ip.to_canonical()],
            Err(_) if is_host => &LOOPBACK,
            Err(_) => {
                found = self.look_up(name).await;
                match &found {
                    Ok(ips) => ips,
                    // Behind a company's proxy, often only that proxy can resolve outside names.
                    Err(_) if by_parent => &[],
                    Err(cause) => return Err(Unresolved::Failed(cause.clone())),
                }
            }
        };
        let addresses = ips.iter().map(|&ip| SocketAddr::new(ip, port));
        if addresses.clone().any(|address| self.listeners.has(address)) {
            return Err(Unresolved::OwnListener);
        }
        let hops = match reach {
            _ if !by_parent => addresses.map(Hop::Direct).collect(),
            // The parent would resolve the name anew, and `allowed_ips` is a promise about addresses.
            Some(Reach::Listed(_)) => addresses.map(|address| Hop::Parent(address.to_string())).collect(),
            _ if name.contains(':') => smallvec![Hop::Parent(format!("[{name}]:{port}"))],
            _ => smallvec![Hop::Parent(format!("{name}:{port}"))],
        };
        let judged = reach.map(|_| match ips.is_empty() {
            true => vec![Address::SomePublic],
            false => ips.iter().copied().map(Address::Ip).collect(),
        });
        Ok(Resolved { place: asked.clone(), hops, judged })
    }

    /// A place that the operator wrote, which no policy is asked about.
    pub(super) async fn operators(&self, place: &Place) -> Result<Vetted, Unresolved> {
        self.resolve(place, Naming::Operator).await.map(Vetted)
    }

    pub(super) async fn look_up(&self, name: &str) -> Answer {
        if let Some((_, answer)) = self.names.0.lock().get(name).filter(|(until, _)| *until > Instant::now())
        {
            return answer.clone();
        }
        let resolving = async { self.net.resolve(name).await.map_err(|error| error.to_string()) };
        let found = Box::pin(in_time(resolving)).await;
        let answer: Answer = found.map(|ips| ips.iter().map(IpAddr::to_canonical).collect());
        // A failure is worth keeping only where it is the usual answer.
        if answer.is_ok() || self.settings.parent.is_some() {
            let mut names = self.names.0.lock();
            if names.len() >= MAX_NAMES {
                names.clear();
            }
            names.insert(name.into(), (Instant::now() + NAME_LIFETIME, answer.clone()));
        }
        answer
    }
}

type Answer = Result<Arc<[IpAddr]>, String>;

#[derive(Default)]
pub(super) struct Names(Mutex<HashMap<String, (Instant, Answer)>>);

/// Where this process listens.
#[derive(Default)]
pub(crate) struct Listeners(RwLock<Vec<SocketAddr>>);

impl Listeners {
    pub(crate) fn add(&self, address: SocketAddr) {
        self.0.write().push(address);
    }

    pub(super) fn has(&self, address: SocketAddr) -> bool {
        let ip = address.ip();
        // Only an address of this machine can be bound.
        let is_local = || ip.is_loopback() || UdpSocket::bind((ip, 0)).is_ok();
        self.0.read().iter().filter(|own| own.port() == address.port()).any(|own| {
            ip.is_unspecified() || own.ip().to_canonical() == ip || own.ip().is_unspecified() && is_local()
        })
    }
}
