use tokio::io::{duplex, split};

use super::*;

fn pair() -> (Channel, Incoming, tokio::task::JoinHandle<io::Result<()>>) {
    let (near, far) = duplex(4096);
    let ((near_input, near_output), (far_input, far_output)) = (split(near), split(far));
    let (channel, _, driver) = Channel::new(Side::Outside, near_input, near_output);
    let (_, incoming, far_driver) = Channel::new(Side::Inside, far_input, far_output);
    tokio::spawn(far_driver);
    (channel, incoming, tokio::spawn(driver))
}

#[tokio::test]
async fn a_stream_that_is_not_read_holds_up_no_other() {
    let (channel, mut incoming, _) = pair();
    let bytes: Vec<u8> = (0..4 * WINDOW).map(|at| (at % 251) as u8).collect();
    for _ in 0..2 {
        let (mut stream, bytes) = (channel.open(), bytes.clone());
        tokio::spawn(async move { stream.write_all(&bytes).await });
    }
    let (first, second) = (incoming.recv().await.unwrap(), incoming.recv().await.unwrap());
    for mut stream in [second, first] {
        let mut received = Vec::new();
        stream.read_to_end(&mut received).await.unwrap();
        assert!(received == bytes);
    }
}

#[tokio::test]
async fn a_lost_channel_is_not_taken_for_the_end_of_a_stream() {
    let (channel, mut incoming, driver) = pair();
    let _near = channel.open();
    let mut far = incoming.recv().await.unwrap();
    driver.abort();
    assert_eq!(far.read(&mut [0]).await.unwrap_err().kind(), io::ErrorKind::ConnectionAborted);
}

#[tokio::test]
async fn a_reset_stream_gives_what_was_sent_and_then_an_error() {
    let (channel, mut incoming, _) = pair();
    let mut near = channel.open();
    near.write_all(b"half").await.unwrap();
    near.reset();
    let mut received = Vec::new();
    let error = incoming.recv().await.unwrap().read_to_end(&mut received).await.unwrap_err();
    assert_eq!((error.kind(), &received[..]), (io::ErrorKind::ConnectionReset, &b"half"[..]));
}

#[tokio::test]
async fn a_peer_that_breaks_a_rule_ends_the_channel() {
    let frame = |kind: u8, id: u32, number: usize| {
        let body = vec![0; if kind == DATA { number } else { 0 }];
        [&[kind][..], &id.to_be_bytes(), &(number as u32).to_be_bytes(), &body].concat()
    };
    let open = frame(OPEN, 1, 0);
    for (frames, why) in [
        (frame(9, 1, 0), "no known kind"),
        (frame(OPEN, 2, 0), "may not"),
        (open.repeat(2), "may not"),
        ((0..=MAX_STREAMS as u32).flat_map(|at| frame(OPEN, 2 * at + 1, 0)).collect(), "may not"),
        (frame(DATA, 1, MAX_BODY + 1), "too long"),
        ([open.clone(), frame(DATA, 1, MAX_BODY).repeat(5)].concat(), "more than its credit"),
        ([open.clone(), frame(CREDIT, 1, 1)].concat(), "too much credit"),
    ] {
        let (_, _incoming, driver) = Channel::new(Side::Outside, &frames[..], tokio::io::sink());
        assert!(driver.await.unwrap_err().to_string().contains(why), "{why}");
    }
}

#[tokio::test]
async fn a_message_past_its_limit_is_refused_by_its_length_alone() {
    use crate::message::{receive, receive_blocking, receive_call, send_blocking};

    let past = |limit: u32| (limit + 1).to_be_bytes();
    let errors = [
        receive_call(&mut &past(64 << 10)[..]).await.err(),
        receive::<String>(&mut &past(16 << 20)[..]).await.err(),
        receive_blocking::<String>(&mut &past(16 << 20)[..]).err(),
        send_blocking(&mut io::sink(), &"x".repeat(16 << 20)).err(),
    ];
    let limits = [64, 16 << 10, 16 << 10, 16 << 10];
    assert_eq!(
        errors.map(|it| it.unwrap().to_string()),
        limits.map(|it| format!("a message is over {it} KiB"))
    );
}
