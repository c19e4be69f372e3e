//! The three transports toward a server. Each writes messages, and hands what it reads to the inbox.

mod bearer;
mod child;
mod old_sse;
mod remote;
mod streamable;

use std::sync::Arc;

use http::HeaderMap;
use reeve_policies::jsonrpc::Message;
use reeve_policies::mcp::Revision;

use self::child::Child;
use self::old_sse::OldSse;
use self::remote::Endpoint;
use self::streamable::Streamable;
use super::Failure;
use super::inbox::Inbox;
use crate::mcp::headers;
use crate::settings::Transport;

/// Which HTTP transport to use, when the server has a URL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flavour {
    Streamable,
    OldSse,
}

pub(super) enum Wire {
    Child(Child),
    Streamable(Arc<Streamable>),
    OldSse(Box<OldSse>),
}

impl Wire {
    /// The transport lives until the inbox is stopped.
    pub(super) async fn open(inbox: &Arc<Inbox>, flavour: Flavour) -> Result<Wire, Failure> {
        Ok(match (&inbox.setup.transport, flavour) {
            (Transport::Stdio(program), _) => Wire::Child(Child::start(program, inbox).await?),
            (Transport::Http(remote), Flavour::Streamable) => {
                Wire::Streamable(Streamable::new(Endpoint::new(remote, inbox)?))
            }
            (Transport::Http(remote), Flavour::OldSse) => {
                Wire::OldSse(OldSse::connect(Endpoint::new(remote, inbox)?).await?.into())
            }
        })
    }

    /// Where a request has a response stream of its own, this reads that stream up to the reply.
    pub(super) async fn send(&self, message: Message, headers: HeaderMap) -> Result<(), Failure> {
        match self {
            Wire::Child(child) => child.send(&message).await,
            // Boxed, so that the future of every call to a child is not as large as an HTTP client's.
            Wire::Streamable(http) => Box::pin(http.send(message, headers)).await,
            Wire::OldSse(sse) => Box::pin(sse.send(&message)).await,
        }
    }

    /// A legacy handshake has settled on `revision`.
    pub(super) fn agree(&self, revision: Revision) {
        if let Wire::Streamable(http) = self {
            http.agree(revision);
        }
    }

    /// Starts to read what a legacy server sends outside any call.
    pub(super) async fn listen(&self) {
        if let Wire::Streamable(http) = self {
            http.listen().await;
        }
    }

    pub(super) fn is_child(&self) -> bool {
        matches!(self, Wire::Child(_))
    }

    pub(super) fn has_headers(&self) -> bool {
        matches!(self, Wire::Streamable(_))
    }

    /// Only a modern request carries its own version header, and over HTTP it is cancelled by hanging up.
    pub(super) fn cancels_by_closing(&self, headers: &HeaderMap) -> bool {
        self.has_headers() && headers.contains_key(headers::VERSION)
    }
}
