//! The ways in. A door frames messages, says who is calling, and hands each one on.
//!
//! A door returns a boxed future. That of an `async fn` is compiled again in each crate that awaits it, and with it
//! the whole data path.

pub mod http;
pub mod monitor;
pub mod sandbox;
pub mod stdio;

use reeve_policies::json::{Json, JsonBuf, JsonError, Kind};
use reeve_policies::jsonrpc::{Malformed, Message, Reply};
use reeve_policies::mcp::MAX_BATCH;

use crate::Gateway;
use crate::framing::{Sighting, Sniffer};
use crate::mcp::session::Mount;
use crate::pipeline::{Caller, Origin};

/// What a client has sent in one line or one body.
enum Input {
    One(Message),
    Batch(Vec<Message>),
}

/// The error for input that never became a request, with the request's id if that can be made out.
struct Rejection {
    id: JsonBuf,
    reply: Reply,
}

impl Rejection {
    fn new(sighting: Sighting, reply: impl Into<Reply>) -> Self {
        let id = if let Sighting::Request(id) = sighting { id } else { Json::NULL.to_buf() };
        Rejection { id, reply: reply.into() }
    }

    fn too_long(sighting: Sighting, limit: usize) -> Self {
        Rejection::new(
            sighting,
            Malformed::request(format!("The message is over the limit of {limit} bytes")),
        )
    }

    fn record(&self, gateway: &Gateway, caller: &Caller, mount: &Mount) {
        let Err(error) = &self.reply.outcome else { return };
        let error = error.as_json().get("message").and_then(Json::as_str);
        let origin = Origin { caller: caller.clone(), session: None };
        gateway.pipeline.refuse(
            &origin,
            mount.server(),
            "",
            Malformed::request(error.unwrap_or_default()).into(),
        );
    }

    fn into_line(self) -> Vec<u8> {
        Message::Response { id: self.id, reply: self.reply }.to_line()
    }
}

fn parse(bytes: &[u8]) -> Result<Input, Rejection> {
    let json = Json::parse_strict(bytes).map_err(|error| {
        let is_json = !matches!(error, JsonError::Syntax(_));
        Rejection::new(
            if is_json { Sniffer::sight(bytes) } else { Sighting::Unknown },
            Malformed::from(error),
        )
    })?;
    let input = match json.kind() {
        Kind::Array => open_batch(json).map(Input::Batch),
        _ => Message::parse(json).map(Input::One),
    };
    input.map_err(|malformed| Rejection::new(Sniffer::sight(bytes), malformed))
}

/// One bad member refuses the whole batch, before any is acted on.
fn open_batch(json: Json<'_>) -> Result<Vec<Message>, Malformed> {
    let members = json.as_array().filter(|members| (1..=MAX_BATCH).contains(&members.len()));
    let members =
        members.ok_or_else(|| Malformed::request(format!("A batch holds 1 to {MAX_BATCH} messages")))?;
    members.into_iter().map(Message::parse).collect()
}
