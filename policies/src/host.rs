//! Host names and IP literals, in the one spelling that rules are matched against.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use crate::pattern::{Dialect, Pattern};

const MAX_NAME_BYTES: usize = 253;
const TOO_LONG: &str = "is longer than 253 characters";

/// Lower-case ASCII with no empty label and no trailing dot, or an IP address without brackets.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Host {
    text: String,
    ip: Option<IpAddr>,
}

impl Host {
    /// The error completes the sentence "the host …".
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let host = Self::of_any_length(text)?;
        if host.text.len() > MAX_NAME_BYTES { Err(TOO_LONG) } else { Ok(host) }
    }

    /// For a name that is only compared, and never looked up.
    pub(crate) fn of_any_length(text: &str) -> Result<Self, &'static str> {
        let name = text.strip_suffix('.').unwrap_or(text);
        let ip = match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(inner) => Some(inner.parse::<Ipv6Addr>().map_err(|_| "is not an IPv6 address")?.into()),
            None => name.parse::<IpAddr>().ok(),
        };
        if let Some(ip) = ip.map(|ip| ip.to_canonical()) {
            return Ok(Host { text: ip.to_string(), ip: Some(ip) });
        }
        check_labels(name, "")?;
        let name = name.to_ascii_lowercase();
        // Resolvers read `2130706433` and `0x7f.1` as addresses.
        let last = name.rsplit('.').next().unwrap_or_default();
        let is_hex =
            last.strip_prefix("0x").is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_hexdigit()));
        if is_hex || last.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err("ends in a number but is not an address in the usual notation");
        }
        Ok(Host { text: name, ip: None })
    }

    /// Splits `host:port` or `[::1]:port`. Neither half is checked.
    pub fn split_port(authority: &str) -> (&str, Option<&str>) {
        match authority.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port)),
            _ => (authority, None),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The address, if the host is an IP literal.
    pub fn ip(&self) -> Option<IpAddr> {
        self.ip
    }

    /// A rule's host: a glob if it holds `*`, and otherwise one host.
    pub(crate) fn pattern(written: &str) -> Result<Pattern, String> {
        let fault = |fault| format!("it {fault}");
        if !written.contains('*') {
            return Ok(Pattern::literal(Host::parse(written).map_err(fault)?.as_str()));
        }
        let glob = written.strip_suffix('.').unwrap_or(written);
        check_labels(glob, "*?[]{},!^").map_err(fault)?;
        if glob.len() > MAX_NAME_BYTES {
            return Err(fault(TOO_LONG));
        }
        Pattern::glob(&glob.to_ascii_lowercase(), Dialect::Dotted)
    }
}

fn check_labels(name: &str, also: &str) -> Result<(), &'static str> {
    if !name.is_ascii() {
        Err("is not ASCII (write an international name in its `xn--` form)")
    } else if !name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.') || also.contains(c))
    {
        Err("holds more than a name (no scheme, port or path belongs in a host)")
    } else if name.split('.').any(str::is_empty) {
        Err("has an empty label")
    } else {
        Ok(())
    }
}

/// As in a URL: an IPv6 address has its brackets.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip {
            Some(IpAddr::V6(_)) => write!(f, "[{}]", self.text),
            _ => f.write_str(&self.text),
        }
    }
}
