//! A client that sends a byte at a time, or that does not read.

use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};

use super::site::{Agent, DENIED, Site, WAYS, Way};
use crate::egress::stage::rest;
use crate::support::until;

/// More than the kernel's buffers hold.
const LARGE_BYTES: usize = 6 << 20;

/// Its bytes on the wire.
fn spelled(way: Way, request: reqwest::RequestBuilder) -> String {
    let request = request.build().unwrap();
    let (url, body) = (request.url(), request.body().unwrap().as_bytes().unwrap());
    let target = if way == Way::Gateway { url.path() } else { url.as_str() };
    let headers =
        request.headers().iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap()));
    let (host, headers, body) = (url.authority(), headers.collect::<String>(), str::from_utf8(body).unwrap());
    let framing = format!("host: {host}\r\nconnection: close\r\ncontent-length: {}", body.len());
    format!("POST {target} HTTP/1.1\r\n{headers}{framing}\r\n\r\n{body}")
}

fn marked(agent: &Agent, way: Way, mark: &str) -> String {
    spelled(
        way,
        if way == Way::Gateway { agent.request(way, mark) } else { agent.request(way, mark).body("a body") },
    )
}

async fn connect(agent: &Agent) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(128 << 10).unwrap();
    let stream = socket.connect(agent.reeve.address().parse().unwrap()).await.unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

/// Sends a byte at a time, with other clients' requests in between. It stops if Reeve has closed the connection.
async fn trickle(agent: &Agent, bytes: &str) -> TcpStream {
    let mut stream = connect(agent).await;
    for (at, byte) in bytes.bytes().enumerate() {
        if stream.write_all(&[byte]).await.is_err() {
            break;
        }
        if at % 100 == 0 {
            agent.passes("/open/other").await;
        }
        tokio::task::yield_now().await;
    }
    stream
}

#[tokio::test]
async fn a_request_that_trickles_in_is_judged_as_any_and_one_that_breaks_off_never_arrives() {
    let site = Site::new(json!({})).await;
    let agent = site.start().await;
    for way in WAYS {
        let answer = rest(&mut trickle(&agent, &marked(&agent, way, "/open/slow")).await).await;
        assert!(answer.contains(" 200 ") && answer.contains("/open/slow"), "{answer}");
        let answer = rest(&mut trickle(&agent, &marked(&agent, way, "/closed")).await).await;
        assert!(answer.contains(DENIED), "{answer}");

        let request = marked(&agent, way, "/open/broken");
        let mut stream = trickle(&agent, &request[..request.len() - 1]).await;
        stream.shutdown().await.unwrap();
        assert!(!rest(&mut stream).await.contains(" 200 "));
    }
    agent.passes("/open/other").await;
    site.assert_accounted_for(&["/open/slow", "/open/other"]).await;
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_up_nobody_and_later_gets_all_of_its_answer() {
    let site = Site::new(json!({})).await;
    let agent = site.start().await;
    let call = agent.call("repeat", json!({"text": "~", "times": LARGE_BYTES}));
    let post = agent.request(Way::Proxy, "/open/large").body("~".repeat(LARGE_BYTES));
    for (way, request) in WAYS.into_iter().zip([call, post]) {
        let mut stream = connect(&agent).await;
        stream.write_all(spelled(way, request).as_bytes()).await.unwrap();
        until("the answer to begin", || rustix::io::ioctl_fionread(&stream).unwrap() > 0).await;
        agent.passes("/open/other").await;
        agent.is_refused("/closed").await;
        assert_eq!(rest(&mut stream).await.bytes().filter(|byte| *byte == b'~').count(), LARGE_BYTES);
    }
    site.assert_accounted_for(&["/open"]).await;
}
