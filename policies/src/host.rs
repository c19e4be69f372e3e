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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_has_one_spelling() {
        let longest = "a".repeat(253);
        for (text, spelling) in [
            ("A-b_c.Test.", Some("a-b_c.test")),
            ("1.a.0xg", Some("1.a.0xg")),
            ("10.0.0.1.", Some("10.0.0.1")),
            ("[::FFFF:10.0.0.1]", Some("10.0.0.1")),
            ("[FD00:0::1]", Some("fd00::1")),
            (&longest, Some(&longest[..])),
            (&format!("a{longest}"), None),
            ("[10.0.0.1]", None),
            ("2130706433", None),
            ("127.0X1", None),
            ("a.test..", None),
            ("", None),
            ("é.test", None),
            ("a.test/x", None),
            ("*.a.test", None),
        ] {
            assert_eq!(Host::parse(text).ok().as_ref().map(Host::as_str), spelling, "{text}");
        }
    }

    #[test]
    fn a_glob_is_no_longer_than_a_name() {
        let is_taken = |length: usize| Host::pattern(&format!("*{}", "a".repeat(length - 1))).is_ok();
        assert_eq!([253, 254].map(is_taken), [true, false]);
    }

    #[test]
    fn a_port_follows_the_last_colon_outside_brackets() {
        for (authority, halves) in [
            ("a.test", ("a.test", None)),
            ("a.test:1", ("a.test", Some("1"))),
            ("[::1]:1", ("[::1]", Some("1"))),
            ("[::1]", ("[::1]", None)),
            ("::1", ("::1", None)),
        ] {
            assert_eq!(Host::split_port(authority), halves);
        }
    }
}
