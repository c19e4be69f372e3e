//! Filters `tools/list` replies from an MCP endpoint, whether they come as JSON or as events.

use std::sync::Arc;

use bytes::Bytes;
use http::response::Parts;
use reeve_policies::json::{Json, JsonBuf, Kind};

use super::body::{self, Body, Error, Filter};
use super::headers;
use crate::Gateway;
use crate::framing::{EventReader, Line, Piece};
use crate::pipeline::Grant;

const MALFORMED: &str = "a reply that may hold a list of tools is malformed";
const TOO_LONG: &str = "a message is over `limits.max_message_bytes`";
/// Python's `splitlines`, which some clients read events with, ends a line at each of these too.
const ODD_LINE_ENDS: [char; 8] = ['\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];

/// Says which tools a client may see.
pub(crate) trait Sieve: Send + Sync + 'static {
    /// The result of a `tools/list`, with only those. None if it cannot be passed on.
    fn sift(&self, result: Json<'_>) -> impl Future<Output = Option<JsonBuf>> + Send;
}

impl Sieve for (Arc<Gateway>, Arc<Grant>) {
    async fn sift(&self, result: Json<'_>) -> Option<JsonBuf> {
        let (gateway, grant) = self;
        gateway.pipeline.filter_tools(grant, result).await
    }
}

pub(super) fn filter(gateway: &Arc<Gateway>, grant: &Arc<Grant>, response: &Parts, body: Body) -> Body {
    let limit = gateway.pipeline.settings().limits.max_message_bytes;
    filter_with((gateway.clone(), grant.clone()), limit, response, body)
}

pub(crate) fn filter_with(sieve: impl Sieve, limit: usize, response: &Parts, body: Body) -> Body {
    let listing = Listing { sieve, is_success: response.status.is_success() };
    if headers::media_type(&response.headers) == "text/event-stream" {
        body::filtered(body, Events { listing, reader: EventReader::new(limit) })
    } else {
        body::filtered(body, Whole { listing, held: Vec::new(), limit })
    }
}

struct Whole<S> {
    listing: Listing<S>,
    held: Vec<u8>,
    limit: usize,
}

impl<S: Sieve> Filter for Whole<S> {
    async fn feed(&mut self, data: Bytes) -> Result<Bytes, Error> {
        if self.held.len() + data.len() > self.limit {
            return Err(TOO_LONG.into());
        }
        self.held.extend_from_slice(&data);
        Ok(Bytes::new())
    }

    async fn finish(&mut self) -> Result<Bytes, Error> {
        let whole = std::mem::take(&mut self.held);
        Ok(self.listing.messages(&whole).await?.map_or(whole, Into::into).into())
    }
}

/// The stream is written anew, so that no client finds data in a line that Reeve took for something else.
struct Events<S> {
    listing: Listing<S>,
    reader: EventReader,
}

impl<S: Sieve> Filter for Events<S> {
    async fn feed(&mut self, data: Bytes) -> Result<Bytes, Error> {
        let mut ready = Vec::new();
        for line in self.reader.lines(&data) {
            match line {
                // A comment can do without its text.
                Line::Other(line) if String::from_utf8_lossy(&line).contains(ODD_LINE_ENDS) => {
                    ready.push(*line.first().filter(|first| **first == b':').ok_or(MALFORMED)?);
                }
                Line::Other(line) => ready.extend(line),
                Line::Blank(None) => {}
                Line::Blank(Some(event)) => {
                    let Piece::Whole(data) = event.data else { return Err(TOO_LONG.into()) };
                    let data = String::from_utf8_lossy(&data);
                    let filtered = self.listing.messages(data.as_bytes()).await?;
                    for line in filtered.as_deref().unwrap_or(&data).split('\n') {
                        ready.extend(["data: ", &on_one_line(line), "\n"].concat().as_bytes());
                    }
                }
            }
            ready.push(b'\n');
        }
        if self.reader.has_overflowed() { Err(TOO_LONG.into()) } else { Ok(ready.into()) }
    }

    /// Some clients take an event that was never ended. So it is filtered, and left as unfinished as it came.
    async fn finish(&mut self) -> Result<Bytes, Error> {
        let last = self.feed(Bytes::from_static(b"\n\n")).await?;
        Ok(last.slice(..last.iter().rposition(|byte| *byte != b'\n').map_or(0, |at| at + 1)))
    }
}

/// JSON can have such a line end only in a string, where an escape means the same. A blank line stays blank.
fn on_one_line(data: &str) -> String {
    let data = if data.trim_ascii().is_empty() { "" } else { data };
    let escape = |data: String, end| data.replace(end, &format!("\\u{:04x}", u32::from(end)));
    ODD_LINE_ENDS.into_iter().filter(|end| data.contains(*end)).fold(data.into(), escape)
}

struct Listing<S> {
    sieve: S,
    is_success: bool,
}

impl<S: Sieve> Listing<S> {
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
        let (Some(object), Some(tools)) = (message.as_object(), member(result, "tools")?) else {
            return Ok(None);
        };
        tools.as_array().into_iter().flatten().try_for_each(|tool| member(tool, "name").map(drop))?;
        let shown = self.sieve.sift(result).await.ok_or(MALFORMED)?;
        Ok(Some(object.with("result", shown.as_json()).to_buf()))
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
