//! The suites of the egress proxy: an `origin`, a `proxy` in front of it with some `rules`, and a `load` on that.

pub(crate) mod bulk;
pub(crate) mod connections;
mod load;
mod origin;
mod peers;
mod proxy;
pub(crate) mod request;
mod rules;
pub(crate) mod scale;
pub(crate) mod screen;
mod tls;

const HOST: &str = "api.bench.test";

#[derive(Clone, Copy, PartialEq)]
enum Legs {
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
