//! Filters `tools/list` replies from an MCP endpoint, whether they come as JSON or as events.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, TryStreamExt};
use http::response::Parts;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use reeve_policies::json::{Json, JsonBuf, Kind};

use super::body::{self, Body, Error};
use super::headers;
use crate::Gateway;
use crate::pipeline::Grant;

const MALFORMED: &str = "a reply that may hold a list of tools is malformed";

pub(super) fn filter(gateway: &Arc<Gateway>, grant: &Arc<Grant>, response: &Parts, body: Body) -> Body {
    let listing = Listing {
        limit: gateway.pipeline.settings().limits.max_message_bytes,
        gateway: gateway.clone(),
        grant: grant.clone(),
        is_events: headers::media_type(&response.headers) == "text/event-stream",
        is_success: response.status.is_success(),
        held: Vec::new(),
        after_cr: false,
    };
    // No `body::Filter`, which cannot wait for the pins.
    let frames = stream::try_unfold((listing, Some(body)), |(mut listing, body)| async move {
        let Some(mut body) = body else { return Ok::<_, Error>(None) };
        let frame = body.frame().await.transpose()?;
        let (data, trailers, rest) = match frame.map(Frame::into_data) {
            Some(Ok(data)) => (listing.feed(data).await?, None, Some(body)),
            last => (listing.finish().await?, last.and_then(Result::err), None),
        };
        let frames = (!data.is_empty()).then(|| Frame::data(data)).into_iter().chain(trailers);
        Ok(Some((stream::iter(frames.map(Ok::<_, Error>).collect::<Vec<_>>()), (listing, rest))))
    });
    body::boxed(StreamBody::new(frames.try_flatten()))
}

struct Listing {
    gateway: Arc<Gateway>,
    grant: Arc<Grant>,
    is_events: bool,
    is_success: bool,
    limit: usize,
    /// The body so far, or the event so far with each line ended by a line feed.
    held: Vec<u8>,
    after_cr: bool,
}

impl Listing {
    /// None if there is no list in it.
    async fn messages(&self, text: &[u8]) -> Result<Option<String>, Error> {
        let Ok(json) = Json::parse(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)) else {
            // A lenient client could find a list in it all the same. An error's page is passed on.
            return if self.is_success && text.contains(&b'{') { Err(MALFORMED.into()) } else { Ok(None) };
        };
        let Some(batch) = json.as_array() else {
            return Ok(self.message(json).await?.map(|it| it.text().into()));
        };
        let mut filtered = Vec::new();
        for message in batch {
            filtered.push(self.message(message).await?.unwrap_or_else(|| message.to_buf()));
        }
        Ok(Some(JsonBuf::array(filtered.iter().map(JsonBuf::as_json)).text().into()))
    }

    async fn message(&self, message: Json<'_>) -> Result<Option<JsonBuf>, Error> {
        let Some(result) = member(message, "result")? else { return Ok(None) };
        let (Some(object), Some(_)) = (message.as_object(), member(result, "tools")?) else {
            return Ok(None);
        };
        let shown = self.gateway.pipeline.filter_tools(&self.grant, result).await;
        let shown = shown.ok_or(MALFORMED)?;
        Ok(Some(object.with("result", shown.as_json()).to_buf()))
    }

    /// Every line but the data stays as it is.
    async fn event(&self, event: Vec<u8>) -> Result<Vec<u8>, Error> {
        let text = String::from_utf8_lossy(&event);
        let lines: Vec<_> =
            text.trim_start_matches('\u{feff}').lines().filter(|line| !line.is_empty()).collect();
        let data: Vec<_> = lines.iter().filter_map(|line| line.strip_prefix("data:")).collect();
        let Some(filtered) = self.messages(data.join("\n").as_bytes()).await? else { return Ok(event) };
        let others = lines.iter().filter(|line| !line.starts_with("data:")).map(|line| format!("{line}\n"));
        let data = filtered.lines().map(|line| format!("data: {line}\n"));
        Ok(others.chain(data).chain(["\n".into()]).collect::<String>().into())
    }

    async fn feed(&mut self, data: Bytes) -> Result<Bytes, Error> {
        let mut ready = Vec::new();
        if self.is_events {
            for &byte in &data {
                if std::mem::replace(&mut self.after_cr, byte == b'\r') && byte == b'\n' {
                    continue;
                }
                self.held.push(if byte == b'\r' { b'\n' } else { byte });
                // A comment by itself keeps a stream alive, and must not wait for a blank line.
                if matches!(self.held[..], [b'\n'] | [.., b'\n', b'\n'] | [b':', .., b'\n']) {
                    let event = std::mem::take(&mut self.held);
                    ready.extend(self.event(event).await?);
                }
            }
        } else {
            self.held.extend_from_slice(&data);
        }
        if self.held.len() > self.limit {
            return Err("a message is over `limits.max_message_bytes`".into());
        }
        Ok(ready.into())
    }

    async fn finish(&mut self) -> Result<Bytes, Error> {
        let rest = std::mem::take(&mut self.held);
        if self.is_events {
            return Ok(self.event(rest).await?.into());
        }
        Ok(self.messages(&rest).await?.map_or(rest, Into::into).into())
    }
}

/// An error if a client could find another: the object has a key twice, or this one in another letter case.
fn member<'a>(json: Json<'a>, key: &str) -> Result<Option<Json<'a>>, Error> {
    if json.kind() != Kind::Object {
        return Ok(None);
    }
    let object = json.as_object().filter(|object| object.case_variant_of(&[key]).is_none());
    Ok(object.ok_or(MALFORMED)?.get(key))
}
