//! The suites of the egress proxy: an `origin`, a `proxy` in front of it with some `rules`, and a `load` on that.

pub(crate) mod bulk;
pub(crate) mod connections;
pub(crate) mod load;
pub(crate) mod origin;
mod peers;
pub(crate) mod proxy;
pub(crate) mod request;
pub(crate) mod rules;
pub(crate) mod scale;
pub(crate) mod screen;
mod texts;
mod tls;
pub(crate) mod varied;

pub(crate) const HOST: &str = "api.bench.test";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Legs {
    Plain,
    /// TLS toward the client, and toward the origin.
    Tls,
}

impl Legs {
    const BOTH: [(&str, Legs); 2] = [("plain", Legs::Plain), ("TLS", Legs::Tls)];

    fn port(self) -> u16 {
        if self == Legs::Tls { 443 } else { 80 }
    }
}
