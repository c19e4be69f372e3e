//! The values of `reeve run`'s flags.

use std::net::SocketAddr;
use std::str::FromStr;

use crate::config::{Interval, Listen, Size};

const MAX_NAME_CHARS: usize = 64;

#[derive(Clone)]
pub(crate) struct Variable(pub String, pub String);

#[derive(Clone)]
pub(super) struct Publish {
    pub host: SocketAddr,
    pub inside: u16,
}

/// A size as in the config, or as container engines write it: `512m`, `2g`.
#[derive(Clone, Copy)]
pub(super) struct Bytes(pub u64);

impl FromStr for Variable {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=') {
            Some(("", _)) => Err("a variable needs a name"),
            Some((name, value)) => Ok(Variable(name.into(), value.into())),
            None => Ok(Variable(
                text.into(),
                std::env::var(text).map_err(|_| "there is no such variable to pass on")?,
            )),
        }
    }
}

impl FromStr for Publish {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, inside) = text.rsplit_once(':').unwrap_or((text, text));
        match (host.parse(), inside.parse()) {
            (Ok(Listen(host)), Ok(inside @ 1..)) => Ok(Publish { host, inside }),
            _ => Err("expected two ports, such as `8080:3000` or `0.0.0.0:8080:3000`"),
        }
    }
}

impl FromStr for Bytes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().or_else(|_| format!("{text}i").parse()).map(|Size(bytes)| Bytes(bytes))
    }
}

/// A bare number is seconds, as for timeout(1).
pub(crate) fn time(text: &str) -> Result<Interval, &'static str> {
    text.parse()
        .or_else(|error| if text.parse::<u32>().is_ok() { format!("{text}s").parse() } else { Err(error) })
}

pub(crate) fn name(text: &str) -> Result<String, String> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    match is_plain && text.len() <= MAX_NAME_CHARS && text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        true => Ok(text.into()),
        false => Err(format!(
            "use up to {MAX_NAME_CHARS} letters, digits, `-`, `_` and `.`, starting with a letter or digit"
        )),
    }
}
