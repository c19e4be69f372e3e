//! HTTP/2's heads and streams, in frames that no client library would send.

use futures_util::future::select_all;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustix::process::{Resource, getrlimit};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{exchange, post};
use crate::egress::stage::{FULL, Stage, api, policy};
use crate::support::{eventually, in_time};

const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const END_HEADERS: u8 = 4;
const REFUSED_STREAM: u32 = 7;

/// A request to it waits for its body.
async fn stage() -> Stage {
    let endpoint = "host: api.test, port: 80, protocol: graphql, enforcement: enforce, access: read-only";
    Stage::new(&policy(&[endpoint]), json!({"routes": {"api": "http://api.test"}})).await
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

async fn connect(stage: &Stage) -> TcpStream {
    let mut tunnel = stage.connect("api.test:80").await.unwrap();
    tunnel
        .write_all(&[b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", &frame(SETTINGS, 0, 0, &[])[..]].concat())
        .await
        .unwrap();
    tunnel
}

/// Each is `POST http://api.test/`, and its body never comes.
async fn begin_requests(tunnel: &mut TcpStream, count: u32) {
    let heads =
        (0..count).flat_map(|n| frame(HEADERS, END_HEADERS, 2 * n + 1, b"\x83\x86\x84\x01\x08api.test"));
    tunnel.write_all(&heads.collect::<Vec<_>>()).await.unwrap();
}

/// The stream and the payload of the next frame of this kind.
async fn next(tunnel: &mut TcpStream, kind: u8) -> (u32, Vec<u8>) {
    loop {
        let mut head = [0; 9];
        in_time("a frame", tunnel.read_exact(&mut head)).await.unwrap();
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        tunnel.read_exact(&mut payload).await.unwrap();
        if head[3] == kind {
            return (u32::from_be_bytes(*head.last_chunk().unwrap()), payload);
        }
    }
}

#[tokio::test]
async fn a_stream_past_those_that_were_offered_is_refused() {
    let stage = stage().await;
    let mut tunnel = connect(&stage).await;
    let (_, settings) = next(&mut tunnel, SETTINGS).await;
    let (streams, window) = ([0, 3, 0, 0, 1, 0], [0, 4, 0, 0x10, 0, 0]);
    assert!([streams, window].iter().all(|it| settings.as_chunks().0.contains(it)), "{settings:?}");
    begin_requests(&mut tunnel, 257).await;
    assert_eq!(next(&mut tunnel, RST_STREAM).await, (2 * 256 + 1, REFUSED_STREAM.to_be_bytes().into()));
    stage.origin.assert_untouched();
}

#[tokio::test]
async fn a_head_past_the_limit_is_refused() {
    let stage = Stage::new(&api(FULL), json!({})).await;
    let stream = TokioIo::new(stage.secure("api.test", "h2").await);
    let (mut sender, connection) = http2::handshake(TokioExecutor::new(), stream).await.unwrap();
    tokio::spawn(connection);
    for (bytes, status, arrivals) in [(256 << 10, 431, 0), (1 << 10, 200, 1)] {
        let request = http::Request::get("https://api.test/").header("x", "x".repeat(bytes));
        let response = in_time("a response", sender.send_request(request.body(String::new()).unwrap())).await;
        assert_eq!((response.unwrap().status().as_u16(), stage.origin.take().len()), (status, arrivals));
    }
}

/// A request in flight counts as a socket, and needs no descriptor of the test's.
#[tokio::test]
async fn one_caller_gets_seven_eighths_of_all_sockets() {
    let stage = stage().await;
    let sockets = getrlimit(Resource::Nofile).maximum.map_or(16_384, |files| (files / 4 * 3).min(16_384));
    let status =
        async || exchange(stage.port().await, &post("/routes/api/", "", r#"{"query": "{ a }"}"#)).await.0;
    // Each tunnel counts twice besides its streams, and a few are left for the requests that probe.
    let fitting = (sockets / 8 * 7 - 16) / (2 + 256);
    let mut tunnels = Vec::new();
    for _ in 0..fitting + 2 {
        tunnels.push(connect(&stage).await);
    }
    let (within, past) = tunnels.split_at_mut(fitting as usize);
    for tunnel in within {
        begin_requests(tunnel, 257).await;
        next(tunnel, RST_STREAM).await;
    }
    assert_eq!(status().await, 200);
    for tunnel in &mut *past {
        begin_requests(tunnel, 256).await;
    }
    // Only a refused one is answered. A probe in flight before that would give back sockets for the next to fit in.
    select_all(past.iter_mut().map(|tunnel| Box::pin(next(tunnel, HEADERS)))).await;
    eventually("a refusal", async || (status().await == 429).then_some(())).await;
    drop(tunnels);
    eventually("room", async || (status().await == 200).then_some(())).await;
}
