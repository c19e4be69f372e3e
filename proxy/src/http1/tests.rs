use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::{Connection, oracle, send, serve};
use crate::http::body::{self, Body};
use crate::http::{HEAD_TIMEOUT, MAX_HEAD_BYTES, Peekable, switch};

const CHUNKED: &str = "POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n";

fn pair() -> (Connection, DuplexStream) {
    let (ours, theirs) = duplex(1 << 12);
    (Connection::new(Peekable::new(Box::new(ours))), theirs)
}

fn streamed(pieces: Vec<Bytes>) -> Body {
    body::boxed(StreamBody::new(stream::iter(
        pieces.into_iter().map(|it| Ok::<_, Infallible>(Frame::data(it))),
    )))
}

/// Answers with the request's body, except on the paths that it names.
async fn echo(request: Request<Body>) -> Response<Body> {
    let response = Response::builder().header("date", "-");
    let pieces = || streamed(vec!["ab".into(), "".into(), "c".into()]);
    match request.uri().path() {
        "/unread" => response.body(body::empty()),
        "/streamed" => response.body(pieces()),
        "/longer" => response.header("content-length", 1).body(pieces()),
        "/shorter" => response.header("content-length", 4).body(pieces()),
        "/stale" => {
            response.header("content-length", 9).header("transfer-encoding", "gzip").body(body::full("a"))
        }
        "/none" => response.status(204).body(body::full("a")),
        _ => match request.into_body().collect().await {
            Ok(whole) => response.body(body::full(whole.to_bytes())),
            Err(error) => response.status(422).body(body::full(error.to_string())),
        },
    }
    .unwrap()
}

/// All that a server says to this, with `|` for each line end, until it closes or has been idle for long.
async fn said_to(input: impl Into<Vec<u8>>) -> String {
    let ((server, client), input, mut said) = (pair(), input.into(), String::new());
    let (mut from, mut to) = tokio::io::split(client);
    let _ =
        tokio::join!(serve(server, pending(), echo), to.write_all(&input), from.read_to_string(&mut said));
    said.replace("date: -\r\n", "").replace("\r\n", "|")
}

async fn read_until(stream: &mut DuplexStream, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        text.push(stream.read_u8().await.unwrap_or_else(|_| panic!("it ended after {text:?}")).into());
    }
    text
}

#[tokio::test(start_paused = true)]
async fn a_head_that_is_in_doubt_or_too_large_ends_the_connection() {
    let with = |fields: &str| format!("POST / HTTP/1.1\r\n{fields}\r\n\r\n0\r\n\r\nGET / HTTP/1.1\r\n\r\n");
    let mut cases: Vec<_> = [
        "content-length: +5",
        "content-length: 5, 5",
        "content-length: 0x5",
        "content-length:",
        "content-length: 18446744073709551616",
        "content-length: 5\r\ncontent-length: 6",
        "content-length: x\r\ncontent-length: 5",
        "content-length : 5",
        "transfer-encoding: identity",
        "transfer-encoding: chunked\r\ntransfer-encoding: gzip",
        "transfer-encoding:\r\n chunked",
        "a: b\rcontent-length: 5",
    ]
    .map(|fields| (with(fields), 400))
    .into();
    cases.extend([
        (with("transfer-encoding: chunked").replacen("1.1", "1.0", 1), 400),
        ("\x16\x03\x01 no line ends here".into(), 400),
        ("\r\n".repeat(9), 400),
        (with(&["a: b"; 101].join("\r\n")), 431),
        (with(&format!("a: {}", "b".repeat(MAX_HEAD_BYTES as usize))), 431),
        (format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(65_534)), 414),
    ]);
    for (input, status) in cases {
        let said = said_to(input.clone()).await;
        assert!(said.starts_with(&format!("HTTP/1.1 {status}")), "{input:.80?}: {said}");
        assert!(said.ends_with("connection: close||") && said.matches("HTTP/").count() == 1, "{said}");
    }
}

#[tokio::test(start_paused = true)]
async fn chunks_are_read_strictly_and_nothing_follows_bad_ones() {
    let (extension, trailer) = ("a".repeat(4 << 10), "a".repeat(16 << 10));
    for chunks in [
        "1\na\r\n0\r\n\r\n",
        "1\r\na\n0\r\n\r\n",
        "1\r\nab\r\n0\r\n\r\n",
        "1;a\rb\r\na\r\n0\r\n\r\n",
        "1;a\nb\r\na\r\n0\r\n\r\n",
        "+1\r\na\r\n0\r\n\r\n",
        " 1\r\na\r\n0\r\n\r\n",
        "1 1\r\na\r\n0\r\n\r\n",
        "\r\n\r\n",
        "10000000000000001\r\na\r\n0\r\n\r\n",
        "0\r\n\n",
        "0\r\na: b\n\n",
        "0\r\na: b\nc: d\r\n\r\n",
        &format!("1;{extension}\r\na\r\n0\r\n\r\n"),
        &format!("0\r\na: {trailer}\r\n\r\n"),
    ] {
        let said = said_to(format!("{CHUNKED}{chunks}GET / HTTP/1.1\r\n\r\n")).await;
        assert!(
            said.starts_with("HTTP/1.1 422") && said.contains("connection: close"),
            "{chunks:.40?}: {said}"
        );
        assert_eq!(said.matches("HTTP/").count(), 1, "{chunks:.40?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_is_framed_as_its_body_and_its_request_allow() {
    const NEXT: &str = "HTTP/1.1 200 OK|content-length: 0||";
    for (request, response, goes_on) in [
        ("PUT / HTTP/1.1|content-length: 2||ab", "1 200 OK|content-length: 2||ab", true),
        (
            "|PUT / HTTP/1.1|transfer-encoding: Chunked||1 ;x|a|0|t: 1||",
            "1 200 OK|content-length: 1||a",
            true,
        ),
        ("GET /streamed HTTP/1.1||", "1 200 OK|transfer-encoding: chunked||2|ab|1|c|0||", true),
        ("GET /streamed HTTP/1.0|connection: keep-alive||", "0 200 OK||abc", false),
        (
            "GET /stale HTTP/1.0|connection: keep-alive||",
            "0 200 OK|content-length: 1|connection: keep-alive||a",
            true,
        ),
        ("GET /stale HTTP/1.0||", "0 200 OK|content-length: 1||a", false),
        ("HEAD /stale HTTP/1.1||", "1 200 OK|content-length: 9||", true),
        ("GET /none HTTP/1.1||", "1 204 No Content||", true),
        ("GET /longer HTTP/1.1||", "1 200 OK|content-length: 1||", false),
        ("GET /shorter HTTP/1.1||", "1 200 OK|content-length: 4||abc", false),
        ("GET / HTTP/1.1|connection: a, Close||", "1 200 OK|content-length: 0|connection: close||", false),
        (
            "PUT /unread HTTP/1.1|content-length: 99||",
            "1 200 OK|content-length: 0|connection: close||",
            false,
        ),
        (
            "PUT / HTTP/1.1|content-length: 1|transfer-encoding: chunked||0||",
            "1 200 OK|content-length: 0|connection: close||",
            false,
        ),
    ] {
        let said = said_to(format!("{request}GET / HTTP/1.1||").replace('|', "\r\n")).await;
        assert_eq!(said, format!("HTTP/1.{response}{}", if goes_on { NEXT } else { "" }), "{request}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_is_asked_for_only_when_it_is_read() {
    let head = |path| format!("PUT {path} HTTP/1.1\r\nexpect: 100-Continue\r\ncontent-length: 1\r\n\r\n");
    assert!(said_to(head("/unread")).await.starts_with("HTTP/1.1 200"));
    let (server, mut client) = pair();
    tokio::spawn(serve(server, pending(), echo));
    client.write_all(head("/").as_bytes()).await.unwrap();
    assert_eq!(read_until(&mut client, "\r\n\r\n").await, "HTTP/1.1 100 Continue\r\n\r\n");
    client.write_all(b"!").await.unwrap();
    assert!(read_until(&mut client, "!").await.starts_with("HTTP/1.1 200"));
}

#[tokio::test(start_paused = true)]
async fn a_head_has_its_time_from_the_last_response_however_it_trickles() {
    let (server, mut client) = pair();
    let serving = tokio::spawn(serve(server, pending(), echo));
    sleep(HEAD_TIMEOUT / 2).await;
    client.write_all(b"GET / HTTP/1.1\r\n\r\nGET /").await.unwrap();
    let start = Instant::now();
    while !serving.is_finished() && start.elapsed() < HEAD_TIMEOUT * 2 {
        client.write_all(b"a").await.unwrap();
        sleep(Duration::from_secs(7)).await;
    }
    assert_eq!(start.elapsed().as_secs(), HEAD_TIMEOUT.as_secs().next_multiple_of(7));
}

#[tokio::test]
async fn a_request_is_dropped_when_its_client_goes() {
    for request in ["GET / HTTP/1.1\r\n\r\n".into(), format!("{CHUNKED}0\r\n\r\n")] {
        let ((server, mut client), (began, mut begun)) = (pair(), mpsc::unbounded_channel());
        let serving = tokio::spawn(serve(server, pending(), move |request| {
            let began = began.clone();
            echo(request).then(move |_| began.send(()).map(|()| pending()).unwrap())
        }));
        client.write_all(request.as_bytes()).await.unwrap();
        begun.recv().await.unwrap();
        drop(client);
        serving.await.unwrap();
    }
}

#[tokio::test]
async fn what_follows_a_connect_goes_to_the_tunnel() {
    let ((server, mut client), (inherited, mut tunnels)) = (pair(), mpsc::unbounded_channel());
    client.write_all(b"CONNECT a:1 HTTP/1.1\r\n\r\nearly").await.unwrap();
    serve(server, pending(), |_| {
        let mut response = Response::default();
        inherited.send(switch::inherit(&mut response)).unwrap();
        std::future::ready(response)
    })
    .await;
    assert!(!read_until(&mut client, "\r\n\r\n").await.contains("content-length"));
    client.write_all(b" late").await.unwrap();
    let mut carried = [0; 10];
    tunnels.recv().await.unwrap().await.unwrap().read_exact(&mut carried).await.unwrap();
    assert_eq!(&carried, b"early late");
}

type Sending = JoinHandle<Result<Response<Body>, body::Error>>;

fn sending(body: Body) -> (Sending, DuplexStream, oneshot::Receiver<Box<Connection>>) {
    let ((connection, server), (keep, kept)) = (pair(), oneshot::channel());
    let mut request = Request::put("/").body(body).unwrap();
    let sent = async move { send(connection.into(), &mut request, |it| drop(keep.send(it))).await };
    (tokio::spawn(sent), server, kept)
}

#[tokio::test]
async fn a_connection_is_used_again_only_if_its_response_left_no_doubt() {
    for (response, body, is_reused) in [
        ("1 200 OK|content-length: 1||a", Some("a"), true),
        ("1 103 Hints|link: a||HTTP/1.1 304 Same|content-length: 9||", Some(""), true),
        ("1 200 OK|transfer-encoding: chunked||1|a|0||", Some("a"), true),
        ("0 200 OK|connection: keep-alive|content-length: 0||", Some(""), true),
        ("0 200 OK|content-length: 0||", Some(""), false),
        ("1 200 OK|connection: close|content-length: 0||", Some(""), false),
        ("1 200 OK|content-length: 1||aHTTP/1.1 200 OK||", Some("a"), false),
        ("1 200 OK|content-length: 9|transfer-encoding: chunked||0||", Some(""), false),
        ("1 200 OK|content-length: 1, 1||a", Some("a"), true),
        ("1 200 OK|content-length: 1|content-length: 2||ab", None, false),
        ("1 200 OK|transfer-encoding: chunked||0|no colon|||", None, false),
        ("1 200 OK|transfer-encoding: chunked||1|ab|0||", None, false),
    ] {
        let (sent, mut server, kept) = sending(body::empty());
        assert_eq!(read_until(&mut server, "\r\n\r\n").await, "PUT / HTTP/1.1\r\n\r\n");
        server.write_all(format!("HTTP/1.{}", response.replace('|', "\r\n")).as_bytes()).await.unwrap();
        let read = async { Some(sent.await.unwrap().ok()?.into_body().collect().await.ok()?.to_bytes()) };
        assert_eq!(read.await, body.map(Bytes::from), "{response}");
        let mut kept = kept.await.ok();
        assert_eq!(kept.as_mut().is_some_and(|it| it.is_quiet()), is_reused, "{response}");
        drop(server);
        assert!(kept.is_none_or(|mut it| !it.is_quiet()));
    }
}

#[tokio::test]
async fn an_upload_goes_on_while_an_early_response_is_unread() {
    let upload = Bytes::from_iter((0..100_000).map(|at: u32| b'a' + (at % 23) as u8));
    let (sent, mut server, kept) = sending(streamed(vec![upload.clone(), "z".into()]));
    server.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\na").await.unwrap();
    let response = sent.await.unwrap().unwrap();
    let expected =
        format!("chunked\r\n\r\n186A0\r\n{}\r\n1\r\nz\r\n0\r\n\r\n", str::from_utf8(&upload).unwrap());
    assert!(read_until(&mut server, "z\r\n0\r\n\r\n").await.ends_with(&expected));
    server.write_all(b"b").await.unwrap();
    assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), "ab");
    assert!(kept.await.unwrap().is_quiet());
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_nobody_reads_ends_with_its_response_or_soon_after() {
    for (closes, seconds) in [(true, 0), (false, 120)] {
        let ((sent, mut server, kept), start) = (sending(body::full(vec![0; 1 << 20])), Instant::now());
        server.write_all(b"HTTP/1.1 413 No\r\ncontent-length: 0\r\n\r\n").await.unwrap();
        if closes {
            server.shutdown().await.unwrap();
        }
        assert_eq!(sent.await.unwrap().unwrap().status(), 413);
        assert_eq!((kept.await.is_err(), start.elapsed().as_secs()), (true, seconds));
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_is_closing_waits_for_no_next_head() {
    for stray in ["", "\r\n", "G"] {
        let ((server, mut client), start) = (pair(), Instant::now());
        client.write_all(format!("GET / HTTP/1.1\r\n\r\n{stray}").as_bytes()).await.unwrap();
        serve(server, sleep(Duration::from_secs(1)), echo).await;
        assert_eq!(start.elapsed().as_secs(), 1);
    }
}

#[tokio::test]
async fn a_flood_of_heads_or_chunks_leaves_other_tasks_their_turns() {
    let ok = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
    for flood in ["HTTP/1.1 100 \n\n".repeat(5000) + ok, ok.to_owned() + &"1\r\na\r\n".repeat(5000)] {
        let read = bytes::BytesMut::from(&*(flood + "0\r\n\r\n"));
        let server = Connection::new(Peekable::after(read, Box::new(tokio::io::empty())));
        let reading = tokio::spawn(async {
            let response = send(server.into(), &mut Request::default(), drop).await.unwrap();
            response.into_body().collect().await.unwrap();
        });
        let mut turns = 0;
        while !reading.is_finished() {
            turns += 1;
            tokio::task::yield_now().await;
        }
        assert!(reading.await.is_ok() && turns > 10, "{turns}");
    }
}

#[tokio::test]
async fn a_body_that_breaks_is_never_ended_for_the_upstream() {
    let frames = [Ok(Frame::data(Bytes::from(vec![b'a'; 20_000]))), Err("broken off")];
    let (sent, mut server, kept) = sending(body::boxed(StreamBody::new(stream::iter(frames))));
    let mut seen = String::new();
    server.read_to_string(&mut seen).await.unwrap();
    assert!(seen.ends_with("aaa\r\n") && kept.await.is_err());
    assert_eq!(sent.await.unwrap().err().unwrap().to_string(), "broken off");
}

#[test]
fn whatever_is_taken_from_a_stream_is_what_hyper_takes() {
    let fields = prop::sample::select(
        &["a: b\r\n", "A:  c \n", "connection: close\r\n", "expect: 100-continue\r\n", "te: trailers\r\n"][..],
    );
    let framed = prop::sample::select(
        &[
            "\r\n",
            "content-length: 3\r\n\r\nabc",
            "Content-Length: 03\r\ncontent-length: 3\n\nabc",
            "transfer-encoding: chunked\r\n\r\n2;x=y\r\nab\r\nA\r\n0\r\n\r\n56789\r\n0\r\n\r\n",
            "transfer-encoding: chunked\r\n\r\n0\r\nt: 1\r\n\r\n",
        ][..],
    );
    let message =
        (prop::collection::vec(fields, 0..3), framed).prop_map(|(fields, body)| fields.concat() + body);
    let edit = (any::<prop::sample::Index>(), prop::sample::select(&b"\r\n \t;:,0a\0\xff"[..]), 0..3);
    let cases = (prop::collection::vec(message, 1..4), prop::collection::vec(edit, 0..3), 1..40_usize);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let (_inside, taken) = (runtime.enter(), std::cell::Cell::new(0));
    let config =
        Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&cases, |(messages, edits, piece)| {
        let stream = |start: &str| {
            let mut stream: Vec<u8> =
                messages.iter().flat_map(|it| [start, it].concat().into_bytes()).collect();
            for (at, byte, kind) in &edits {
                let at = at.index(stream.len());
                stream.splice(at..at + usize::from(*kind > 0), (*kind < 2).then_some(*byte));
            }
            stream
        };
        let requests =
            oracle::check_requests(&stream("PUT /a?b HTTP/1.1\r\n").chunks(piece).collect::<Vec<_>>());
        let is_read =
            oracle::check_response(&stream("HTTP/1.1 200 OK\r\n").chunks(piece).collect::<Vec<_>>());
        prop_assert!(!edits.is_empty() || requests > 0 && is_read);
        taken.set(taken.get() + requests);
        Ok(())
    });
    outcome.unwrap();
    assert!(taken.get() > 1000);
}
