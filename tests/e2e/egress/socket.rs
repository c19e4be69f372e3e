//! A WebSocket to `wss://api.test/ws`, through the proxy.

use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::stage::{Stage, ask};
use crate::support::in_time;

pub(crate) struct Socket(pub WebSocketStream<TlsStream<TcpStream>>);

impl Socket {
    pub(crate) async fn open(stage: &Stage) -> Self {
        let mut stream = stage.secure("api.test", "http/1.1").await;
        let upgrade = "GET /ws HTTP/1.1\r\nHost: api.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
            Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n";
        assert!(ask(&mut stream, upgrade).await.starts_with("HTTP/1.1 101"));
        assert_eq!(stage.origin.only().header("sec-websocket-extensions"), "");
        Socket(WebSocketStream::from_raw_socket(stream, Role::Client, None).await)
    }

    /// The next message, or `closed CODE`.
    pub(crate) async fn next(&mut self) -> String {
        match in_time("a message", self.0.next()).await.unwrap().unwrap() {
            Message::Close(Some(frame)) => format!("closed {}", frame.code),
            message => message.to_string(),
        }
    }

    pub(crate) async fn say(&mut self, message: impl Into<Message>) -> String {
        self.0.send(message.into()).await.unwrap();
        self.next().await
    }
}
