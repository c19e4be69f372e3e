//! HTTP/1.1, toward agents and toward upstreams. `httparse` reads the heads.
//!
//! A request and its response are carried by the one task that serves the agent's connection. hyper, which speaks
//! HTTP/2 here, takes as much CPU as nginx does for HTTP/1.1 with no other work, which leaves none for the policy.
//!
//! No byte of framing is passed on. A message is read into a head and a [`Body`](crate::http::body::Body), and
//! written with a length or chunks of our own, so the next reader cannot disagree about where it ends.

mod client;
mod connection;
mod decode;
mod encode;
mod feed;
mod head;
#[cfg(any(test, feature = "fuzzing"))]
#[cfg_attr(not(feature = "fuzzing"), expect(unreachable_pub))]
pub(crate) mod oracle;
mod server;
#[cfg(test)]
mod tests;

pub(crate) use client::send;
pub(crate) use connection::Connection;
pub(crate) use server::{LINGER, serve};

/// Of a head, and of a body's trailers.
const MAX_FIELDS: usize = 100;

/// Why no more can be read from a connection.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("the connection closed before the message was complete")]
    Closed,
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("the message has {0}")]
    Malformed(&'static str),
    #[error("the message's head is too large")]
    HeadTooLarge,
    #[error("the request's target is too long")]
    TargetTooLong,
}
