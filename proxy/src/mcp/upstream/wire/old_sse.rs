//! The HTTP+SSE transport of 2024-11-05: one long GET for all that the server says, whose first event names
//! the address to POST to.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use http::{HeaderMap, StatusCode, Uri};
use reeve_policies::jsonrpc::Message;
use tokio::sync::oneshot;
use url::Url;

use super::remote::{Endpoint, is_event_stream, next_chunk, refusal};
use crate::framing::{EventReader, Piece};
use crate::http::body::Body;
use crate::mcp::upstream::Failure;
use crate::mcp::upstream::inbox::Inbox;

pub(in crate::mcp::upstream) struct OldSse {
    endpoint: Endpoint,
    post_to: Uri,
}

impl OldSse {
    pub(super) async fn connect(endpoint: Endpoint) -> Result<Self, Failure> {
        let response = endpoint.send(&endpoint.uri, HeaderMap::new(), None).await?;
        if !is_event_stream(&response) {
            return Err(refusal(response.status()));
        }
        let (announce, announced) = oneshot::channel();
        let inbox = endpoint.inbox.clone();
        tokio::spawn(inbox.stopped.clone().run_until_cancelled_owned(read(
            response.into_body(),
            inbox,
            announce,
        )));
        let address = announced.await.map_err(|_| Failure::new("its event stream named no endpoint"))?;
        let post_to = same_origin(&endpoint.uri, &address)
            .ok_or_else(|| Failure::new("its event stream named an endpoint on another origin"))?;
        Ok(OldSse { endpoint, post_to })
    }

    pub(super) async fn send(&self, message: &Message) -> Result<(), Failure> {
        let mut response =
            self.endpoint.send(&self.post_to, HeaderMap::new(), Some(message.to_line())).await?;
        match response.status() {
            // Reading to the end lets the connection be used again.
            status if status.is_success() => self.endpoint.read_all(response.body_mut()).await.map(drop),
            StatusCode::NOT_FOUND => {
                self.endpoint.inbox.retire(Failure::SessionLost);
                Err(Failure::SessionLost)
            }
            status => Err(refusal(status)),
        }
    }
}

async fn read(mut body: Body, inbox: Arc<Inbox>, announce: oneshot::Sender<String>) {
    let mut events = EventReader::new(inbox.setup.limits.max_message_bytes);
    let mut announce = Some(announce);
    while let Ok(Some(chunk)) = next_chunk(&mut body).await {
        for event in events.feed(&chunk) {
            match (event.name.as_str(), event.data) {
                ("message", data) => drop(OptionFuture::from(inbox.receive(data, None)).await),
                ("endpoint", Piece::Whole(address)) => {
                    announce.take().map(|announce| announce.send(String::from_utf8_lossy(&address).into()));
                }
                _ => {}
            }
        }
    }
    inbox.fail(Failure::new("its event stream ended"));
}

/// The operator's headers hold credentials, so the server may not send them anywhere else.
fn same_origin(base: &Uri, address: &str) -> Option<Uri> {
    let base = Url::parse(&base.to_string()).ok()?;
    let target = base.join(address.trim()).ok()?;
    (target.origin() == base.origin() && target.authority() == base.authority())
        .then(|| target.as_str().parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_endpoint_must_stay_on_the_origin() {
        let base: Uri = "https://mcp.example.com/v1/sse".parse().unwrap();
        let resolve = |address| same_origin(&base, address).map(|uri| uri.to_string());
        assert_eq!(resolve("messages?id=1").as_deref(), Some("https://mcp.example.com/v1/messages?id=1"));
        for address in ["//other.example.com/m", "http://mcp.example.com/m", "https://mcp.example.com:8443/m"]
        {
            assert_eq!(resolve(address), None, "{address}");
        }
    }
}
