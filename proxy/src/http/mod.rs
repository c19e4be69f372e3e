//! The egress proxy: what happens to a connection or a request once a door has said who sent it and where to.
//!
//! An [`Opening`] finds out what a byte stream carries, and ends TLS with a leaf from the [`Authority`]. Each HTTP
//! request, from a tunnel, an absolute URL or a route, is one `exchange`, which gets its permit from the pipeline.
//! `forward` then sends it, and `reply` brings the response back.

mod advisor;
mod authority;
pub(crate) mod body;
mod exchange;
mod forward;
pub(crate) mod headers;
pub(crate) mod listing;
mod meter;
mod opening;
pub(crate) mod range;
mod refuse;
mod relay;
mod reply;
mod serve;
mod sniff;
pub(crate) mod switch;
#[cfg(test)]
mod tests;
mod tunnel;
mod waiting;
mod websocket;

pub use authority::{Authority, AuthorityError};
pub(crate) use exchange::{Way, exchange};
pub use opening::Opening;
pub(crate) use refuse::{answer_unread, turn_away};
pub(crate) use serve::{HEAD_TIMEOUT, serve};
pub(crate) use sniff::Peekable;

pub(crate) const MAX_HEAD_BYTES: u32 = 256 << 10;
/// How much of one HTTP/2 stream may wait in memory.
pub(crate) const STREAM_WINDOW: u32 = 1 << 20;
/// Far above a stream's, so that streams which nobody reads do not stall the rest.
pub(crate) const CONNECTION_WINDOW: u32 = 256 << 20;

pub(crate) type Response = http::Response<body::Body>;
