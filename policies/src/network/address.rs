//! Which addresses an endpoint's host may turn out to have.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde::{Serialize, Serializer};

const fn v4(a: u8, b: u8, c: u8, d: u8, prefix: u8) -> IpNet {
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), prefix))
}

const fn v6(first: u16, last: u16, prefix: u8) -> IpNet {
    IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::new(first, 0, 0, 0, 0, 0, 0, last), prefix))
}

/// The ports of etcd, the Kubernetes API and the kubelet.
pub(super) const CONTROL_PLANE_PORTS: [u16; 5] = [2379, 2380, 6443, 10250, 10255];
/// The names of the machine that Reeve runs on.
pub const HOST_NAMES: [&str; 2] = ["host.reeve.internal", "host.openshell.internal"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AddressClass {
    /// Loopback, link-local (which holds cloud metadata) and unspecified. No rule opens these.
    Blocked,
    Private,
    Public,
}

impl AddressClass {
    pub const BLOCKED: [IpNet; 6] = [
        v4(127, 0, 0, 0, 8),
        v4(169, 254, 0, 0, 16),
        v4(0, 0, 0, 0, 32),
        v6(0, 0, 128),
        v6(0, 1, 128),
        v6(0xfe80, 0, 10),
    ];
    pub const PRIVATE: [IpNet; 11] = [
        v4(10, 0, 0, 0, 8),
        v4(172, 16, 0, 0, 12),
        v4(192, 168, 0, 0, 16),
        v4(100, 64, 0, 0, 10),
        v4(192, 0, 0, 0, 24),
        v4(192, 0, 2, 0, 24),
        v4(198, 18, 0, 0, 15),
        v4(198, 51, 100, 0, 24),
        v4(203, 0, 113, 0, 24),
        v4(255, 255, 255, 255, 32),
        v6(0xfc00, 0, 7),
    ];

    /// An IPv4-mapped address has the class of the IPv4 one.
    pub fn of(ip: IpAddr) -> Self {
        let within = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&ip.to_canonical()));
        match (within(&Self::BLOCKED), within(&Self::PRIVATE)) {
            (true, _) => AddressClass::Blocked,
            (_, true) => AddressClass::Private,
            _ => AddressClass::Public,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum Reach {
    Public,
    PublicOrPrivate,
    /// `allowed_ips`, sorted. Empty if an entry is faulty, which fails every connection.
    Listed(#[serde(serialize_with = "as_text")] Vec<IpNet>),
    /// The loopback of the machine that Reeve runs on.
    Host,
}

impl Reach {
    /// `None` stands for some public address. The error completes "the endpoint …".
    pub fn permits(&self, ip: Option<IpAddr>) -> Result<(), &'static str> {
        let ip = ip.map(|ip| ip.to_canonical());
        match (self, ip.map_or(AddressClass::Public, AddressClass::of)) {
            (Reach::Host, _) if ip.is_none_or(|ip| ip.is_loopback()) => Ok(()),
            (Reach::Host, _) => Err("permits only the host's loopback"),
            (_, AddressClass::Blocked) => Err("cannot permit a loopback, link-local or unspecified address"),
            (Reach::Listed(ranges), _)
                if ip.is_some_and(|ip| ranges.iter().any(|range| range.contains(&ip))) =>
            {
                Ok(())
            }
            (Reach::Listed(_), _) => Err("permits only the addresses in its `allowed_ips`"),
            (Reach::Public, AddressClass::Private) => Err("permits only public addresses"),
            (Reach::Public | Reach::PublicOrPrivate, _) => Ok(()),
        }
    }

    /// A rule that can reach inside the network must not reach a cluster's control plane.
    pub fn refuses_port(&self, port: u16) -> bool {
        *self != Reach::Public && CONTROL_PLANE_PORTS.contains(&port)
    }
}

/// An entry of `allowed_ips`.
pub(super) fn parse_range(text: &str) -> Result<IpNet, &'static str> {
    let range = text.parse::<IpNet>().or(text.parse::<IpAddr>().map(IpNet::from));
    let range = match range.map_err(|_| "is not an address or a CIDR range")?.trunc() {
        IpNet::V6(range) if let Some(mapped) = range.addr().to_ipv4_mapped() => {
            Ipv4Net::new_assert(mapped, range.prefix_len() - 96).into()
        }
        range => range,
    };
    match AddressClass::BLOCKED.iter().any(|blocked| blocked.contains(&range) || range.contains(blocked)) {
        true => Err("touches a loopback, link-local or unspecified address"),
        false => Ok(range),
    }
}

fn as_text<S: Serializer>(ranges: &[IpNet], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(ranges.iter().map(IpNet::to_string))
}
