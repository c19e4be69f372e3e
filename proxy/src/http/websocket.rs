//! A WebSocket between an agent and an upstream. Each side's frames are read into whole messages and framed anew.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::SplitStream;
use futures_util::{SinkExt, StreamExt};
use http::HeaderValue;
use http::header::{CONNECTION, SEC_WEBSOCKET_EXTENSIONS};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::meter::Meter;
use super::reply::clean_head;
use super::{Response, body, headers, switch};
use crate::Gateway;
use crate::credentials::{Cover, Scrubber};
use crate::dial::Stream;
use crate::pipeline::{Denial, Grant};

const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// How many of a client's messages are read while an earlier one is held. Together they stop at the size of one.
const MAX_BEHIND_HELD: usize = 1024;
const READ_BUFFER_BYTES: usize = 16 << 10;
/// What is left of a control frame after the code.
const MAX_REASON_BYTES: usize = 123;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

type Socket = WebSocketStream<Stream>;

/// How a socket ends: with a frame for both sides, or, if one side broke, with none.
type Ending = Option<Message>;

/// Passes on the upstream's `101`, and relays from then on.
pub(super) fn open(
    gateway: &Arc<Gateway>,
    grant: &Arc<Grant>,
    mut response: Response,
) -> Result<Response, Denial> {
    if !headers::asks_for_websocket(response.headers())
        || response.headers().contains_key(SEC_WEBSOCKET_EXTENSIONS)
    {
        return Err(Denial::unreachable("the upstream switched to something other than a plain WebSocket"));
    }
    // An upgraded connection is no longer counted by its door.
    let tab = gateway.pipeline.shares.tab(grant.asked.passage.caller.owner(), 1).map_err(Denial::too_many)?;
    let server = switch::detach(&mut response);
    let (mut parts, _) = response.into_parts();
    headers::strip_hop(&mut parts.headers);
    clean_head(&mut parts, grant.scrubber.as_deref());
    parts.headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    let mut response = Response::from_parts(parts, body::empty());
    let (client, gateway, grant) = (switch::inherit(&mut response), gateway.clone(), grant.clone());
    tokio::spawn(async move {
        if let (Ok(client), Some(server)) = (client.await, server) {
            let ((meter, client), server) = (Meter::on(client, tab), socket(server, Role::Client).await);
            relay(&gateway, &grant, &meter, socket(client, Role::Server).await, server).await;
        }
    });
    Ok(response)
}

async fn socket(stream: Stream, role: Role) -> Socket {
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .max_message_size(Some(MAX_MESSAGE_BYTES))
        .max_frame_size(Some(MAX_MESSAGE_BYTES));
    WebSocketStream::from_raw_socket(stream, role, Some(config)).await
}

async fn relay(gateway: &Gateway, grant: &Grant, meter: &Meter, client: Socket, server: Socket) {
    let ((mut to_client, mut from_client), (mut to_server, mut from_server)) =
        (client.split(), server.split());
    let outward = async {
        let mut behind = VecDeque::new();
        loop {
            let next = match behind.pop_front() {
                Some(message) => Ok(message),
                None => from_client.next().await?,
            };
            let message = match next {
                Ok(message @ (Message::Text(_) | Message::Binary(_))) => {
                    let (dialler, length) = (gateway.dialler(), message.len());
                    let given_up = until_closed(&mut from_client, &mut behind);
                    let admitting = pin!(gateway.pipeline.admit_message(&dialler, grant, message, given_up));
                    match gateway.pipeline.shares.pace(&grant.asked.passage.caller, length, admitting).await {
                        Ok(message) => message,
                        Err(denial) => return closing(CloseCode::Policy, &denial.to_string()),
                    }
                }
                // No rule reads a control frame, so its payload stays behind.
                Ok(Message::Ping(_)) => Message::Ping(Default::default()),
                Ok(Message::Close(frame)) => {
                    return Some(Message::Close(frame.map(|it| CloseFrame { reason: "".into(), ..it })));
                }
                Ok(_) => continue,
                Err(error) => return broken(&error),
            };
            let is_last_waiting = !message.is_ping() && behind.is_empty();
            to_server.send(message).await.ok()?;
            if is_last_waiting {
                meter.passed_on();
            }
        }
    };
    let inward = async {
        loop {
            let message = match from_server.next().await? {
                Ok(Message::Pong(_) | Message::Frame(_)) => continue,
                // The newest scrubber, since a message may be given a secret that is newer than the socket.
                Ok(message) if grant.scrubber.is_some() => {
                    scrub(&gateway.pipeline.settings().scrubber, message)
                }
                Ok(message) => message,
                Err(error) => return broken(&error),
            };
            if message.is_close() {
                return Some(message);
            }
            to_client.send(message).await.ok()?;
        }
    };
    let ending: Ending = tokio::select! {
        biased;
        denial = gateway.pipeline.request_revoked(grant) => closing(CloseCode::Policy, &denial.to_string()),
        () = grant.asked.passage.caller.expiry() => closing(CloseCode::Policy, "the caller's token has expired"),
        // With no goodbye, for which the rest of the message would have to be read.
        () = meter.overdrawn.notified() => {
            gateway.pipeline.warn(format_args!("closed a WebSocket: its caller has too many large messages at once"));
            None
        }
        ending = outward => ending,
        ending = inward => ending,
    };
    let Some(close) = ending else { return };
    let goodbyes = [(to_client, from_client), (to_server, from_server)].map(|(mut sink, mut stream)| {
        let close = close.clone();
        async move {
            // Sending fails on the side that closed first, and reading then sends its due reply.
            let _ = sink.send(close).await;
            while let Some(Ok(_)) = stream.next().await {}
        }
    });
    let _ = tokio::time::timeout(CLOSE_TIMEOUT, futures_util::future::join_all(goodbyes)).await;
}

/// While a message is held, reading on is the only way to answer pings and to see the client leave.
async fn until_closed(client: &mut SplitStream<Socket>, behind: &mut VecDeque<Message>) {
    let mut bytes: usize = behind.iter().map(Message::len).sum();
    while behind.len() < MAX_BEHIND_HELD && bytes < MAX_MESSAGE_BYTES {
        match client.next().await {
            Some(Ok(message)) if !message.is_close() => {
                bytes += message.len();
                behind.push_back(message);
            }
            _ => return,
        }
    }
}

fn closing(code: CloseCode, reason: &str) -> Ending {
    let reason = reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into();
    Some(Message::Close(Some(CloseFrame { code, reason })))
}

fn broken(error: &Error) -> Ending {
    match error {
        Error::Capacity(_) => closing(CloseCode::Size, "a message is over the limit of 64 MiB"),
        Error::Utf8(_) => closing(CloseCode::Invalid, "a text message is not UTF-8"),
        _ => None,
    }
}

fn scrub(scrubber: &Scrubber, message: Message) -> Message {
    match message {
        Message::Text(text) => match scrubber.scrub_text(&text) {
            std::borrow::Cow::Owned(scrubbed) => Message::text(scrubbed),
            std::borrow::Cow::Borrowed(_) => Message::Text(text),
        },
        Message::Binary(data) => Message::Binary(scrubber.scrub_whole(data, Cover::Stars)),
        Message::Ping(data) => Message::Ping(scrubber.scrub_whole(data, Cover::Stars)),
        Message::Close(Some(frame)) => {
            closing(frame.code, &scrubber.scrub_text(&frame.reason)).unwrap_or(Message::Close(None))
        }
        other => other,
    }
}
