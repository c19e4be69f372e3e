//! Filters `tools/list` replies from an MCP endpoint, whether they come as JSON or as events.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use reeve_policies::json::{Json, JsonBuf};

use super::body::{self, Body, Error, Filter};
use super::headers;
use crate::Gateway;
use crate::pipeline::Grant;

pub(super) fn filter(gateway: &Arc<Gateway>, grant: &Arc<Grant>, response: &HeaderMap, body: Body) -> Body {
    let listing = Listing {
        limit: gateway.pipeline.settings().limits.max_message_bytes,
        gateway: gateway.clone(),
        grant: grant.clone(),
        is_events: headers::media_type(response) == "text/event-stream",
        held: Vec::new(),
        after_cr: false,
    };
    body::filtered(body, listing)
}

struct Listing {
    gateway: Arc<Gateway>,
    grant: Arc<Grant>,
    is_events: bool,
    limit: usize,
    /// The body so far, or the event so far with each line ended by a line feed.
    held: Vec<u8>,
    after_cr: bool,
}

impl Listing {
    /// None if there is no list in it.
    fn messages(&self, text: &[u8]) -> Result<Option<String>, Error> {
        let Ok(json) = Json::parse(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)) else {
            return Ok(None);
        };
        let Some(batch) = json.as_array() else { return Ok(self.message(json)?.map(|it| it.text().into())) };
        let filtered = batch.into_iter().map(|it| Ok(self.message(it)?.unwrap_or_else(|| it.to_buf())));
        let filtered = filtered.collect::<Result<Vec<_>, Error>>()?;
        Ok(Some(JsonBuf::array(filtered.iter().map(JsonBuf::as_json)).text().into()))
    }

    fn message(&self, message: Json<'_>) -> Result<Option<JsonBuf>, Error> {
        let result = message.get("result").filter(|result| result.get("tools").is_some());
        let (Some(object), Some(result)) = (message.as_object(), result) else { return Ok(None) };
        let shown = self
            .gateway
            .pipeline
            .filter_tools(&self.grant, result)
            .ok_or("the list of tools is malformed")?;
        Ok(Some(object.with("result", shown.as_json()).to_buf()))
    }

    /// Every line but the data stays as it is.
    fn event(&self, event: Vec<u8>) -> Result<Vec<u8>, Error> {
        let text = String::from_utf8_lossy(&event);
        let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.is_empty());
        let data: Vec<_> = lines.clone().filter_map(|line| line.strip_prefix("data:")).collect();
        let Some(filtered) = self.messages(data.join("\n").as_bytes())? else { return Ok(event) };
        let others = lines.filter(|line| !line.starts_with("data:")).map(|line| format!("{line}\n"));
        let data = filtered.lines().map(|line| format!("data: {line}\n"));
        Ok(others.chain(data).chain(["\n".into()]).collect::<String>().into())
    }
}

impl Filter for Listing {
    fn feed(&mut self, data: Bytes) -> Result<Bytes, Error> {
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
                    ready.extend(self.event(event)?);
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

    fn finish(&mut self) -> Result<Bytes, Error> {
        let rest = std::mem::take(&mut self.held);
        Ok(if self.is_events { self.event(rest)? } else { self.messages(&rest)?.map_or(rest, Into::into) }
            .into())
    }
}
