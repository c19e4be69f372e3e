//! Responses: streamed, scrubbed, and otherwise as the upstream sent them.

use async_compression::tokio::bufread::{BrotliEncoder, GzipEncoder, ZlibEncoder};
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Empty};
use hyper::body::{Bytes, Frame};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::stage::{BEARER, FULL, NAMES, PLACEHOLDER, READ_ONLY, SECRET, Stage, api, ask, provider};
use crate::support::origin::{Origin, Response, Seen, echo, reply, write};
use crate::support::{Rig, in_time};

async fn answering(answer: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Stage {
    Stage::before(Origin::start(&NAMES, true, answer).await, Rig::new(), &api(FULL), provider(json!({})))
        .await
}

pub(super) async fn next(response: &mut reqwest::Response, length: usize) -> String {
    let mut text = String::new();
    while text.len() < length {
        text += str::from_utf8(&in_time("a piece", response.chunk()).await.unwrap().unwrap()).unwrap();
    }
    text
}

#[tokio::test]
async fn each_event_arrives_before_the_next_is_sent_and_is_scrubbed() {
    let stage = answering(echo).await;
    let mut response =
        stage.agent().get("https://api.test/stream").bearer_auth(PLACEHOLDER).send().await.unwrap();
    let feed = stage.origin.feed();
    write(&feed, "data: g\n\n");
    assert_eq!(next(&mut response, 9).await, "data: g\n\n");
    write(&feed, format!("data: {}", &SECRET[..9]));
    assert_eq!(next(&mut response, 6).await, "data: ");
    write(&feed, format!("{}\n\n", &SECRET[9..]));
    assert_eq!(next(&mut response, PLACEHOLDER.len() + 2).await, format!("{PLACEHOLDER}\n\n"));
    drop(feed);
    assert_eq!(response.chunk().await.unwrap(), None);
}

#[tokio::test]
async fn an_upstream_that_dies_is_never_taken_for_one_that_finished() {
    for offers_h2 in [true, false] {
        let origin = Origin::start(&NAMES, offers_h2, echo).await;
        let stage = Stage::before(origin, Rig::new(), &api(FULL), provider(json!({}))).await;
        let mut response = stage.agent().get("https://api.test/stream").send().await.unwrap();
        let feed = stage.origin.feed();
        write(&feed, "data: 1\n\n");
        next(&mut response, 9).await;
        feed.send(Err(std::io::Error::other("it died"))).unwrap();
        assert!(in_time("the end", response.chunk()).await.is_err());
    }
}

#[tokio::test]
async fn each_http2_stream_is_judged_and_trailers_arrive() {
    for offers_h2 in [true, false] {
        let origin = Origin::start(&NAMES, offers_h2, echo).await;
        let stage = Stage::before(origin, Rig::new(), &api(READ_ONLY), provider(json!({}))).await;
        let stream = TokioIo::new(stage.secure("api.test", "h2").await);
        let (mut client, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(connection);
        let mut send = async |method: &str, url: &str| {
            let request = Request::builder().method(method).uri(url).body(Empty::<Bytes>::new()).unwrap();
            client.send_request(request).await.unwrap()
        };

        let open = send("GET", "https://api.test/stream").await;
        stage.origin.only();
        assert_eq!(send("DELETE", "https://api.test/a").await.status(), 403);
        assert_eq!(send("GET", "https://other.test/a").await.status(), 403);
        stage.origin.assert_untouched();

        let feed = stage.origin.feed();
        write(&feed, "body");
        let trailers = [("grpc-status", "16"), ("grpc-message", SECRET)];
        let trailers = trailers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        feed.send(Ok(Frame::trailers(HeaderMap::from_iter(trailers)))).unwrap();
        let whole = in_time("the end", open.into_body().collect()).await.unwrap();
        assert_eq!(whole.trailers().unwrap()["grpc-status"], "16");
        assert_eq!(whole.trailers().unwrap()["grpc-message"], PLACEHOLDER);
        assert_eq!(whole.to_bytes(), "body");
    }
}

#[tokio::test]
async fn a_secret_is_hidden_in_headers_and_in_compressed_bodies() {
    let text = format!("{} {SECRET} end", "filler ".repeat(30_000));
    let encoders: [(&str, Box<dyn AsyncRead + Unpin>); 4] = [
        ("gzip", Box::new(GzipEncoder::new(text.as_bytes()))),
        ("deflate", Box::new(ZlibEncoder::new(text.as_bytes()))),
        ("br", Box::new(BrotliEncoder::with_quality(text.as_bytes(), async_compression::Level::Fastest))),
        ("identity", Box::new(text.as_bytes())),
    ];
    let mut bodies = std::collections::HashMap::from([("unknown", SECRET.into())]);
    for (coding, mut encoder) in encoders {
        encoder.read_to_end(bodies.entry(coding).or_default()).await.unwrap();
    }
    let stage = answering(move |seen| {
        let coding = &seen.target[1..];
        reply(
            200,
            &[("content-encoding", coding), ("x-echo", seen.header("authorization"))],
            bodies[coding].clone(),
        )
    });
    let stage = stage.await;
    for coding in ["gzip", "deflate", "br", "identity"] {
        let got = stage.curl(&["--compressed", "-H", BEARER, &format!("https://api.test/{coding}")]).await;
        assert!(got.head.contains(&format!("x-echo: Bearer {PLACEHOLDER}")), "{}", got.head);
        assert!(got.body == text.replace(SECRET, PLACEHOLDER), "{coding}: {}", got.head);
    }
    let got = stage.curl(&["https://api.test/unknown"]).await;
    assert!(got.status == 502 && !got.body.contains(SECRET), "{got:?}");
}

#[tokio::test]
async fn a_secret_cannot_be_fetched_in_ranges() {
    let stage = answering(|seen| {
        let text = format!("0123456789{SECRET}");
        let first: usize = seen.header("range")["bytes=".len()..].split('-').next().unwrap().parse().unwrap();
        let range = format!("bytes {first}-{}/{}", text.len() - 1, text.len());
        reply(206, &[("content-range", &range)], text[first..].to_owned())
    });
    let got = stage.await.curl(&["--range", "8-13", "https://api.test/file"]).await;
    assert!(got.head.contains("content-range: bytes 8-13/31"), "{got:?}");
    assert_eq!((got.status, &*got.body), (206, "89****"));
}

#[tokio::test]
async fn a_redirect_goes_back_to_the_client() {
    let stage = answering(|_| reply(302, &[("location", "https://other.test/")], "")).await;
    let got = stage.curl(&["-H", BEARER, "https://api.test/"]).await;
    assert!(got.status == 302 && got.head.contains("location: https://other.test/"), "{got:?}");
    stage.origin.only();
}

#[tokio::test]
async fn what_cannot_be_searched_whole_is_not_passed_on() {
    let stage = answering(|seen| match &*seen.target {
        "/grpc" => {
            reply(200, &[("content-type", "application/grpc"), ("grpc-encoding", "gzip")], "compressed")
        }
        "/head" => reply(206, &[("content-range", "bytes 0-9/21")], &SECRET[..10]),
        "/tail" => reply(206, &[("content-range", "bytes 10-20/21")], &SECRET[10..]),
        _ => reply(200, &[("content-type", "application/octet-stream")], SECRET),
    });
    let stage = stage.await;
    let grpc =
        stage.curl(&["-H", "Content-Type: application/grpc", "-d", "a", "https://api.test/grpc"]).await;
    assert_eq!((grpc.status, stage.origin.only().header("grpc-accept-encoding")), (502, "identity"));
    for (range, url) in [("0-20", "https://api.test/head"), ("10-20", "https://api.test/tail")] {
        assert_eq!(stage.curl(&["--range", range, url]).await.status, 502);
    }
    assert_eq!(stage.curl(&["https://api.test/binary"]).await.body, "*".repeat(SECRET.len()));
}

#[tokio::test]
async fn a_host_that_a_route_gives_a_secret_is_scrubbed_by_every_way_in() {
    let route = format!("https://api.test/{PLACEHOLDER}");
    let config =
        json!({"providers": {"p": {"credentials": {"TOKEN": {"file": "token"}}}}, "routes": {"r": route}});
    let origin = Origin::start(&NAMES, true, |_| reply(200, &[], SECRET)).await;
    let stage = Stage::before(origin, Rig::new(), &api(FULL), config).await;
    assert_eq!(stage.curl(&["https://api.test/log"]).await.body, PLACEHOLDER);
}

#[tokio::test]
async fn a_client_that_does_not_wait_for_its_continue_still_gets_the_refusal() {
    let stage = Stage::new(&api(READ_ONLY), json!({})).await;
    let head = format!(
        "PUT / HTTP/1.1\r\nHost: api.test\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        16 << 20
    );
    let answer = ask(&mut stage.secure("api.test", "http/1.1").await, &(head + &"a".repeat(16 << 20))).await;
    assert!(answer.starts_with("HTTP/1.1 403"), "{answer}");
    stage.origin.assert_untouched();
}
