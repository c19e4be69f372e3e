//! The suites of the egress proxy: an `origin`, a `proxy` in front of it, and what passes through.

pub(crate) mod bulk;
mod origin;
mod proxy;
pub(crate) mod request;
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
}
