//! What no rule has judged, and some server would act on, is not sent.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::wire::{Case, Framing, OTHER_HOST, Way};
use super::{POLICY, before};
use crate::support::in_time;

/// The bytes that reach the upstream, up to `end` and in lower case.
async fn received(upstream: &TcpListener, end: &str) -> String {
    let (mut stream, _) = upstream.accept().await.unwrap();
    let mut text = String::new();
    while !(text.contains(end) && text.ends_with("\r\n\r\n")) {
        text.push(stream.read_u8().await.unwrap().to_ascii_lowercase().into());
    }
    stream.write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n").await.unwrap();
    text
}

#[tokio::test]
async fn no_trailer_forwarding_header_or_second_length_is_passed_on() {
    let upstream = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (_rig, reeve) = before(&upstream.local_addr().unwrap().to_string(), POLICY).await;
    let address = reeve.address();
    let pass = async |case: Case, end| {
        tokio::join!(
            case.send(Way::Tunnel, address, "passed"),
            in_time("a request", received(&upstream, end))
        )
        .1
    };
    let with = |framing, method, path| Case { framing, ..Case::new(method, path).body("text/plain", "abc") };

    // If it were passed on, nobody would answer it.
    with(Framing::TwoLengths, "POST", "/repos/a").send(Way::RouteInHttp2, address, "refused").await;

    // The rule for `/profile` reads the header of that name.
    for (method, path, has_trailer) in [("POST", "/repos/a", true), ("GET", "/profile", false)] {
        let text = pass(with(Framing::Chunked, method, path), "\r\n0\r\n").await;
        assert_eq!(text.contains("x-sudo: root"), has_trailer, "{text}");
    }

    let names =
        ["Forwarded", "X-Forwarded-Host", "X_Forwarded_Host", "X-Original-URL", "X-Rewrite-URL", "X-Note"];
    let case = names.iter().fold(Case::new("GET", "/profile"), |case, name| case.header(name, OTHER_HOST));
    let text = pass(case, "x-case: passed").await;
    assert_eq!(Vec::from_iter(text.lines().filter(|it| it.contains(OTHER_HOST))), ["x-note: internal.test"]);
}
