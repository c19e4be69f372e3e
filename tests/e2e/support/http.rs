//! Plain HTTP exchanges, for the client and for tests that need to send something wrong.

use std::path::Path;

use reqwest::header::HeaderMap;
use reqwest::{Certificate, RequestBuilder, Response};

use super::{Message, in_time};

/// A whole response.
#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    /// The body, or the last event of a stream.
    pub(crate) body: Message,
}

/// An HTTP client that uses no proxy, and trusts only the CA in this file.
#[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
pub(crate) fn agent(ca: Option<&Path>) -> reqwest::Client {
    rustls::crypto::ring::default_provider().install_default().ok();
    let roots = ca.map(|ca| Certificate::from_pem(&std::fs::read(ca).unwrap()).unwrap());
    reqwest::Client::builder().no_proxy().tls_certs_only(roots).build().unwrap()
}

/// The headers of every POST.
pub(crate) fn content_headers() -> HeaderMap {
    headers(&[("content-type", "application/json"), ("accept", "application/json, text/event-stream")])
}

pub(crate) fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs.iter().map(|&(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

pub(crate) async fn exchange(request: RequestBuilder) -> Reply {
    let response = in_time("an HTTP response", request.send()).await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let mut body = Message::new("");
    in_time("the response's end", read_messages(response, |message| body = message)).await;
    Reply { status, headers, body }
}

/// Passes on the body, or each event of a stream as it arrives.
pub(super) async fn read_messages(mut response: Response, mut deliver: impl FnMut(Message)) {
    if !response
        .headers()
        .get("content-type")
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
    {
        return response
            .text()
            .await
            .into_iter()
            .filter(|body| !body.is_empty())
            .map(Message::new)
            .for_each(deliver);
    }
    let (mut line, mut data) = (Vec::new(), Vec::new());
    while let Ok(Some(chunk)) = response.chunk().await {
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            line.extend_from_slice(piece);
            if !line.ends_with(b"\n") {
                continue;
            }
            let text = String::from_utf8(std::mem::take(&mut line)).unwrap();
            match text.trim_end().strip_prefix("data:") {
                Some(value) if !value.is_empty() => data.push(value.trim_start().to_owned()),
                None if text.trim_end().is_empty() && !data.is_empty() => {
                    deliver(Message::new(std::mem::take(&mut data).join("\n")));
                }
                _ => {}
            }
        }
    }
}
