//! What agents send besides small GETs, in both versions of HTTP: queries, an SDK's headers, uploads and what is
//! refused, answered with gzip and with events.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::ensure;
use async_compression::tokio::bufread::GzipEncoder;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
use http::{Request, Response, StatusCode};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::ServerConfig;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::origin::{BLOB, ECHO, Origin, document};
use super::proxy::{Proxy, Way, tunnel};
use super::rules::{PATH, Rules};
use super::tls::Identity;
use super::{HOST, Legs};
use crate::stage::{PLACEHOLDER, SECRET};
use crate::table::Row;
use crate::{Options, usage};

/// Of an upload, and of a reply of events.
const PIECES: usize = 8;
const HEADERS: [(&str, &str); 6] = [
    ("accept", "application/json"),
    ("accept-encoding", "gzip, deflate, br"),
    ("user-agent", "reeve-bench/1.0 (linux; x64)"),
    ("x-api-version", "2026-03-10"),
    ("x-client-runtime", "rust"),
    ("x-request-id", "5f0c2a7e-1b44-4d0b-9c1e-7a3f6d2b8e90"),
];
/// In one round, the requests for [`PATH`] that are allowed, all that are allowed, and all.
const READS: usize = 3;
const ALLOWED: usize = 4;
const ROUND: usize = 5;

type Body = BoxBody<Bytes, Infallible>;

enum Client {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

/// The origin's hold the secret, and so does what it compresses. The client's must hold the placeholder.
fn event(token: &str) -> String {
    format!("event: delta\ndata: {{\"type\":\"text_delta\",\"text\":\"It is {token},\\n\"}}\n\n")
}

pub(crate) fn measure(options: &Options) -> anyhow::Result<Vec<Row>> {
    let (runtime, mut rows) = (tokio::runtime::Runtime::new()?, Vec::new());
    for (name, protocol) in [("HTTP/1.1", "http/1.1"), ("HTTP/2", "h2")] {
        let (listener, identity) = (runtime.block_on(TcpListener::bind("127.0.0.1:0"))?, Identity::new()?);
        let mut tls = Arc::unwrap_or_clone(identity.server()?);
        tls.alpn_protocols = vec![protocol.into()];
        let origin =
            Origin { address: listener.local_addr()?, legs: Legs::Tls, identity, authorised: Arc::default() };
        runtime.spawn(serve(listener, tls, origin.authorised.clone()));
        let work = format!("Varied requests, {name} with TLS: CPU, µs");
        let run = || runtime.block_on(cpu(options, &origin, &Proxy::reeve(&origin, Rules::Ten)?, protocol));
        let runs = options.repeat(&work, run)?;
        rows.push(Row::alone(work, runs));
    }
    Ok(rows)
}

async fn cpu(options: &Options, origin: &Origin, proxy: &Proxy, protocol: &str) -> anyhow::Result<f64> {
    let refused_earlier = proxy.stage.audited(PATH, "deny")?;
    let mut clients = try_join_all((0..options.connections).map(|_| Client::open(proxy, protocol))).await?;
    let mut load = async |millis| {
        let end = Instant::now() + Duration::from_millis(millis);
        let rounds = try_join_all(clients.iter_mut().map(|it| it.rounds(options.calls, end))).await?;
        anyhow::Ok(rounds.iter().sum::<usize>())
    };
    let (unmeasured, before) = (load(options.millis / 10).await?, usage::cpu_time(proxy.pid)?);
    let (measured, after) = (load(options.millis).await?, usage::cpu_time(proxy.pid)?);

    let (rounds, authorised) = (unmeasured + measured, origin.take_authorised());
    let audited = [proxy.stage.audited_calls(PATH)?, proxy.stage.audited_calls(&format!("{BLOB}new"))?];
    ensure!(
        authorised == rounds * ALLOWED && audited == [rounds * READS, rounds],
        "of {rounds} rounds, {authorised} requests carried the secret and {audited:?} were audited"
    );
    let refused = proxy.stage.audited(PATH, "deny")? - refused_earlier;
    ensure!(refused == rounds, "of {rounds} refusals, {refused} were audited");
    Ok(after.saturating_sub(before).as_secs_f64() * 1e6 / (measured * ROUND) as f64)
}

impl Client {
    async fn open(proxy: &Proxy, protocol: &str) -> anyhow::Result<Self> {
        let Way::Tunnel(trust) = &proxy.way else { anyhow::bail!("the proxy takes no CONNECT") };
        let (socket, mut tls) = (tunnel(&proxy.address)?, (**trust).clone());
        socket.set_nonblocking(true)?;
        tls.alpn_protocols = vec![protocol.into()];
        let stream =
            TlsConnector::from(Arc::new(tls)).connect(HOST.try_into()?, TcpStream::from_std(socket)?);
        let stream = TokioIo::new(stream.await?);
        if protocol == "h2" {
            let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
            tokio::spawn(connection);
            return Ok(Client::Http2(sender));
        }
        let (sender, connection) = http1::handshake(stream).await?;
        tokio::spawn(connection);
        Ok(Client::Http1(sender))
    }

    /// Goes on until either bound is reached, and returns how many it made.
    async fn rounds(&mut self, most: u32, end: Instant) -> anyhow::Result<usize> {
        let (document, events, mut made) = (document(), event(PLACEHOLDER).repeat(PIECES), 0);
        let unzipped = document.clone() + PLACEHOLDER;
        while made == 0 || made < most as usize && Instant::now() < end {
            for (query, expected) in
                [("state=open&q=a%20b", &document), ("gzip", &unzipped), ("events", &events)]
            {
                let (_, body) = self.ask("GET", &format!("{PATH}?{query}"), Body::default()).await?;
                ensure!(body == expected, "{query}: {:.300}", String::from_utf8_lossy(&body));
            }
            let (_, count) =
                self.ask("PUT", &format!("{BLOB}new"), in_pieces(document.clone().into())).await?;
            ensure!(count == (document.len() * PIECES).to_string(), "the upload was answered with {count:?}");
            let (status, _) = self.ask("DELETE", PATH, Body::default()).await?;
            ensure!(status == StatusCode::FORBIDDEN, "what no rule allows was answered with {status}");
            made += 1;
        }
        Ok(made)
    }

    async fn ask(&mut self, method: &str, target: &str, body: Body) -> anyhow::Result<(StatusCode, Bytes)> {
        let request =
            Request::builder().method(method).header("authorization", format!("Bearer {PLACEHOLDER}"));
        let request = HEADERS.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = match self {
            Client::Http1(sender) => {
                sender.ready().await?;
                sender.send_request(request.uri(target).header("host", HOST).body(body)?).await?
            }
            Client::Http2(sender) => {
                sender.send_request(request.uri(format!("https://{HOST}{target}")).body(body)?).await?
            }
        };
        Ok((response.status(), response.collect().await?.to_bytes()))
    }
}

/// With no length declared, and each piece in a write of its own.
fn in_pieces(piece: Bytes) -> Body {
    let next = move |_| {
        let frame = Frame::data(piece.clone());
        async {
            tokio::task::yield_now().await;
            Ok(frame)
        }
    };
    BodyExt::boxed(StreamBody::new(stream::iter(0..PIECES).then(next)))
}

async fn serve(listener: TcpListener, tls: ServerConfig, authorised: Arc<AtomicUsize>) -> io::Result<()> {
    let (tls, document, mut zipped) = (TlsAcceptor::from(Arc::new(tls)), Bytes::from(document()), Vec::new());
    GzipEncoder::new(&[&document, SECRET.as_bytes()].concat()[..]).read_to_end(&mut zipped).await?;
    let shared = Arc::new((authorised, [document, zipped.into()]));
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let (accepting, shared) = (tls.accept(socket), shared.clone());
        let service = hyper::service::service_fn(move |request| {
            let shared = shared.clone();
            async move { answer(request, &shared.0, shared.1.clone()).await }
        });
        tokio::spawn(async move {
            auto::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(accepting.await?), service)
                .await
        });
    }
}

async fn answer(
    request: Request<Incoming>,
    authorised: &AtomicUsize,
    [document, zipped]: [Bytes; 2],
) -> anyhow::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let received = body.collect().await?.to_bytes().len();
    let authorization = head.headers.get("authorization").map_or(&[][..], |it| it.as_bytes());
    authorised.fetch_add(authorization.ends_with(SECRET.as_bytes()).into(), Ordering::SeqCst);
    let of_kind = |kind| Response::builder().header("content-type", kind).header("cache-control", "no-cache");
    let (json, whole) = (of_kind("application/json; charset=utf-8"), |bytes: Bytes| Full::new(bytes).boxed());
    Ok(match head.uri.query() {
        Some("events") => of_kind("text/event-stream").body(in_pieces(event(SECRET).into())),
        Some("gzip") => json.header("content-encoding", "gzip").body(whole(zipped)),
        Some(_) => json.body(whole(document)),
        None if head.uri.path() == ECHO => json.body(whole(authorization.to_vec().into())),
        None => json.body(whole(received.to_string().into())),
    }?)
}
