//! An upstream that journals what it receives. One port speaks TLS and plain text, HTTP/1.1 and HTTP/2.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{SinkExt, StreamExt, stream};
use http::{HeaderMap, Request, Version};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::Identity;

pub(crate) type Body = UnsyncBoxBody<Bytes, io::Error>;
pub(crate) type Response = http::Response<Body>;
pub(crate) type Feed = mpsc::UnboundedSender<io::Result<Frame<Bytes>>>;

/// A request, or a WebSocket message, whose method is then `MESSAGE`.
#[derive(Debug, Clone, Default)]
pub(crate) struct Seen {
    pub method: String,
    pub target: String,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The port that it came from, which tells connections apart.
    pub peer: u16,
}

pub(crate) struct Origin {
    pub address: SocketAddr,
    /// The PEM of the private CA that signed its certificate.
    pub ca: String,
    shared: Arc<Shared>,
}

struct Shared {
    answer: Box<dyn Fn(&Seen) -> Response + Send + Sync>,
    seen: Mutex<Vec<Seen>>,
    /// The open responses to paths that end in `/stream`, for the test to write to.
    feeds: Mutex<Vec<Feed>>,
}

impl Seen {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

pub(crate) fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response {
    let head =
        headers.iter().fold(http::Response::builder(), |head, (name, value)| head.header(*name, *value));
    head.status(status).body(Full::new(body.into()).map_err(io::Error::other).boxed_unsync()).unwrap()
}

/// Hands back all that it was sent.
pub(crate) fn echo(seen: &Seen) -> Response {
    let body = String::from_utf8_lossy(&seen.body);
    let json =
        serde_json::json!({"target": seen.target, "headers": format!("{:?}", seen.headers), "body": body});
    reply(200, &[("content-type", "application/json")], json.to_string())
}

/// git's own server, which would take a push.
pub(crate) fn http_backend(root: &Path, seen: &Seen) -> Response {
    let (path, query) = seen.target.split_once('?').unwrap_or((&seen.target, ""));
    let mut cgi = Command::new("git");
    cgi.arg("http-backend").env("GIT_PROJECT_ROOT", root).stdin(Stdio::piped()).stdout(Stdio::piped());
    cgi.envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "x"),
        ("PATH_INFO", path),
        ("QUERY_STRING", query),
    ]);
    // The repository may be another user's.
    cgi.envs([
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", "safe.directory"),
        ("GIT_CONFIG_VALUE_0", "*"),
    ]);
    cgi.envs([("REQUEST_METHOD", &*seen.method), ("CONTENT_TYPE", seen.header("content-type"))]);
    let mut cgi = cgi.env("GIT_PROTOCOL", seen.header("git-protocol")).spawn().unwrap();
    cgi.stdin.take().unwrap().write_all(&seen.body).unwrap();
    let output = cgi.wait_with_output().unwrap().stdout;
    let (head, body) = output.split_at(output.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
    let headers: Vec<_> =
        str::from_utf8(head).unwrap().lines().filter_map(|line| line.split_once(": ")).collect();
    reply(200, &headers, body.to_vec())
}

impl Origin {
    pub(crate) async fn start(
        names: &[&str],
        offers_h2: bool,
        answer: impl Fn(&Seen) -> Response + Send + Sync + 'static,
    ) -> Self {
        let (ca, tls) = identity(names, offers_h2);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let shared =
            Arc::new(Shared { answer: Box::new(answer), seen: Mutex::default(), feeds: Mutex::default() });
        let origin = Origin { address: listener.local_addr().unwrap(), ca, shared: shared.clone() };
        tokio::spawn(async move {
            while let Ok((stream, peer)) = listener.accept().await {
                let (shared, tls, mut first) = (shared.clone(), tls.clone(), [0]);
                tokio::spawn(async move {
                    stream.set_nodelay(true).ok();
                    stream.peek(&mut first).await.ok();
                    if first != [0x16] {
                        shared.serve(stream, peer.port()).await;
                    } else if let Ok(stream) = tls.accept(stream).await {
                        shared.serve(stream, peer.port()).await;
                    }
                });
            }
        });
        origin
    }

    /// The config's `hosts` that leads each of these names here.
    pub(crate) fn hosts(&self, names: &[&str]) -> serde_json::Value {
        names.iter().map(|name| (*name, self.address.to_string())).collect()
    }

    /// What has arrived since the last call.
    pub(crate) fn take(&self) -> Vec<Seen> {
        std::mem::take(&mut self.shared.seen.lock().unwrap())
    }

    #[track_caller]
    pub(crate) fn only(&self) -> Seen {
        <[Seen; 1]>::try_from(self.take()).map(|[seen]| seen).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_untouched(&self) {
        let seen = self.take();
        assert!(seen.is_empty(), "{seen:?}");
    }

    /// The newest stream.
    pub(crate) fn feed(&self) -> Feed {
        self.shared.feeds.lock().unwrap().pop().unwrap()
    }
}

pub(crate) fn write(feed: &Feed, data: impl Into<Bytes>) {
    feed.send(Ok(Frame::data(data.into()))).unwrap();
}

impl Shared {
    async fn serve(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, peer: u16) {
        let service = service_fn(move |request| self.clone().handle(request, peer));
        let builder = auto::Builder::new(TokioExecutor::new());
        builder.serve_connection_with_upgrades(TokioIo::new(stream), service).await.ok();
    }

    async fn handle(self: Arc<Self>, mut request: Request<Incoming>, peer: u16) -> hyper::Result<Response> {
        let upgrade = hyper::upgrade::on(&mut request);
        let (head, body) = request.into_parts();
        let (method, target) = (head.method.to_string(), head.uri.path_and_query().unwrap().to_string());
        let body = body.collect().await?.to_bytes();
        let seen = Seen { method, target, version: head.version, headers: head.headers, body, peer };
        self.seen.lock().unwrap().push(seen.clone());
        if seen.header("upgrade") == "websocket" {
            tokio::spawn(self.echo_messages(upgrade));
            let key = format!("{}258EAFA5-E914-47DA-95CA-C5AB0DC85B11", seen.header("sec-websocket-key"));
            let accept = BASE64_STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, key.as_bytes()));
            let headers =
                [("upgrade", "websocket"), ("connection", "upgrade"), ("sec-websocket-accept", &accept)];
            return Ok(reply(101, &headers, ""));
        }
        if !head.uri.path().ends_with("/stream") {
            return Ok((self.answer)(&seen));
        }
        let (feed, mut frames) = mpsc::unbounded_channel();
        self.feeds.lock().unwrap().push(feed);
        let body = StreamBody::new(stream::poll_fn(move |context| frames.poll_recv(context)));
        let headers = [("content-type", "text/event-stream"), ("trailer", "grpc-status, grpc-message")];
        Ok(reply(200, &headers, "").map(|_| body.boxed_unsync()))
    }

    async fn echo_messages(self: Arc<Self>, upgrade: hyper::upgrade::OnUpgrade) {
        let stream = TokioIo::new(upgrade.await.unwrap());
        let mut socket = WebSocketStream::from_raw_socket(stream, Role::Server, None).await;
        while let Some(Ok(message)) = socket.next().await {
            if message.is_text() || message.is_binary() {
                let body = message.clone().into_data();
                self.seen.lock().unwrap().push(Seen { method: "MESSAGE".into(), body, ..Seen::default() });
                socket.send(message).await.ok();
            }
        }
    }
}

fn identity(names: &[&str], offers_h2: bool) -> (String, TlsAcceptor) {
    let Identity { ca, certificate, key } = Identity::issue(names);
    let chain = vec![certificate.der().clone()];
    let config = rustls::ServerConfig::builder_with_provider(reeve_proxy::crypto().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = config.with_single_cert(chain, key.serialize_der().try_into().unwrap()).unwrap();
    config.alpn_protocols = offers_h2.then(|| b"h2".into()).into_iter().chain([b"http/1.1".into()]).collect();
    (ca, Arc::new(config).into())
}
