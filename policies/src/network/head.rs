//! A request's method, target and headers.

use super::target::is_token;
use super::{Destination, Pairs, WEBSOCKET_TEXT};
use crate::text::Quoted;
use crate::{Decision, Host};

const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
/// The key of a query that overrides the method, in Express, Spring and Laravel.
pub const METHOD_KEY: &str = "_method";

/// Whether some server takes two names for one header: CGI and its heirs have `_` for `-`.
pub fn is_same_header(a: &str, b: &str) -> bool {
    let fold = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    a.len() == b.len() && (a == b || a.bytes().zip(b.bytes()).all(|(a, b)| fold(a) == fold(b)))
}

pub fn is_method_override(name: &str) -> bool {
    METHOD_OVERRIDES.iter().any(|known| is_same_header(known, name))
}

/// A request up to its body.
#[derive(Debug, Clone, Copy)]
pub struct Head<'a> {
    pub method: &'a str,
    /// The path and query, as the client wrote them.
    pub target: &'a str,
    pub headers: &'a [(&'a str, &'a [u8])],
}

impl<'a> Head<'a> {
    /// Each value of a header. `None` for one that is not UTF-8, or whose name has `_` for `-`: some servers read
    /// those as the same header, and some do not.
    pub(super) fn readings(&self, name: &str) -> impl Iterator<Item = Option<&'a str>> {
        self.headers.iter().filter(move |(given, _)| is_same_header(given, name)).map(
            move |(given, value)| {
                str::from_utf8(value.trim_ascii()).ok().filter(|_| given.eq_ignore_ascii_case(name))
            },
        )
    }

    /// A header that may be given once. An error if it is repeated or unreadable.
    pub(super) fn single(&self, name: &str) -> Result<Option<&'a str>, ()> {
        let mut readings = self.readings(name);
        match (readings.next(), readings.next()) {
            (None, _) => Ok(None),
            (Some(Some(value)), None) => Ok(Some(value)),
            _ => Err(()),
        }
    }

    pub(super) fn is(&self, method: &str) -> bool {
        self.method.eq_ignore_ascii_case(method)
    }

    /// The method that a server may act on instead. An error unless it is one method, given once and plainly.
    pub(super) fn method_override(&self, query: &Pairs) -> Result<Option<String>, ()> {
        let in_headers =
            METHOD_OVERRIDES.iter().flat_map(|name| self.readings(name)).map(|it| it.map(str::to_owned));
        let lookalike = query.blurs(METHOD_KEY).then_some(None);
        let mut all =
            in_headers.chain(query.values(METHOD_KEY).map(|it| Some(it.to_owned()))).chain(lookalike);
        match (all.next(), all.next()) {
            (None, _) => Ok(None),
            (Some(Some(method)), None) if is_token(&method) => Ok(Some(method)),
            _ => Err(()),
        }
    }

    /// What is refused wherever a head is read.
    pub(super) fn check(&self, destination: &Destination<'_>) -> Result<(), Decision<'static>> {
        if !is_token(self.method) || self.is(WEBSOCKET_TEXT) {
            return Err(Decision::deny(format!("{} is not an HTTP method", Quoted(self.method))));
        }
        let names_destination = |authority: &str| {
            let (host, port) = Host::split_port(authority);
            (host == destination.host.as_str()
                || Host::parse(host).is_ok_and(|host| host == *destination.host))
                && port.is_none_or(|port| port.parse() == Ok(destination.port))
        };
        match self.single("host") {
            Ok(authority) if authority.is_none_or(names_destination) => Ok(()),
            _ => Err(Decision::deny("the Host header names another destination")
                .with_code("request_authority_mismatch")),
        }
    }
}
