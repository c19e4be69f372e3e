//! The sandbox's channel, against a hostile init. It ends exactly when a rule is broken. Until then each stream gets
//! its own bytes in order, and neither end is sent more than its credit. A message that is read can be sent on.
//!
//! The input is steps of five bytes: a frame's kind or an action of this end, a stream's id, and a number.

#![no_main]

use std::collections::HashMap;
use std::pin::pin;
use std::sync::LazyLock;

use futures_util::FutureExt;
use reeve_init::carry::{self, Item};
use reeve_init::channel::{Channel, Side, Stream};
use reeve_init::message::{self, Call, Report, Started};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const WINDOW: usize = 256 << 10;
const MAX_BODY: usize = 64 << 10;

const OPEN: u8 = 1;
const DATA: u8 = 2;
const CREDIT: u8 = 3;
const FINISH: u8 = 4;
const CLOSE: u8 = 5;
const RESET: u8 = 6;

/// A stream, with all that has happened on it.
struct Flow {
    stream: Stream,
    /// Bytes toward this end: sent, read, and credited back.
    sent: usize,
    read: usize,
    credited: usize,
    /// Bytes from this end: written, seen on the wire, and credited back.
    written: usize,
    seen: usize,
    granted: usize,
    is_finished: bool,
    /// Its last `CLOSE` or `RESET`.
    closed_by: Option<u8>,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    run(input);
    sends_on::<Started>(input);
    sends_on::<Report>(input);
    sends_on::<Call>(input);
    sends_on::<Item>(input);
    let mut taken = 0;
    let _ = carry::receive_body(&mut &input[..], |piece| {
        taken += piece.len();
        Ok(())
    });
    assert!(taken <= input.len());
});

fn run(steps: &[u8]) {
    let (near, mut far) = tokio::io::duplex(4 * WINDOW);
    let (input, output) = tokio::io::split(near);
    let (channel, mut incoming, driver) = Channel::new(Side::Outside, input, output);
    let (mut driver, mut flows) = (pin!(driver), HashMap::<u32, Flow>::new());
    for &[kind, id, high, middle, low] in steps.as_chunks().0 {
        let (id, number) = (u32::from(id), u32::from_be_bytes([0, high, middle, low]) as usize);
        let (mut is_legal, mut opened) = (true, None);
        match (kind, flows.get_mut(&id)) {
            (b'o', _) => opened = Some(channel.open()),
            (b'r', Some(flow)) => flow.read(id, number.clamp(1, WINDOW)),
            (b'w', Some(flow)) => {
                let write = flow.stream.write(bytes(id, flow.written, number.min(WINDOW))).now_or_never();
                flow.written += write.and_then(Result::ok).unwrap_or_default();
            }
            (b'd', _) => drop(flows.remove(&id)),
            (b'r' | b'w', None) => {}
            (_, flow) => {
                let length = if kind == DATA && number <= MAX_BODY { number } else { 0 };
                let body = bytes(id, flow.as_ref().map_or(0, |flow| flow.sent), length);
                let frame = [&[kind, 0, 0, 0, id as u8, 0, high, middle, low], body].concat();
                far.write_all(&frame).now_or_never().and_then(Result::ok).expect("the pipe has room");
                is_legal = follows_the_rules(kind, id, number, flow);
            }
        }
        assert_eq!(driver.as_mut().now_or_never().map(|end| end.is_err()), (!is_legal).then_some(true));
        if !is_legal {
            return;
        }
        flows.extend(incoming.try_recv().ok().map(|stream| (id, Flow::new(stream))));
        let mut wire = Vec::new();
        while far.read_buf(&mut wire).now_or_never().is_some() {}
        hear(&wire, &mut flows, opened);
    }
}

fn follows_the_rules(kind: u8, id: u32, number: usize, flow: Option<&mut Flow>) -> bool {
    match (kind, flow) {
        (OPEN, flow) => flow.is_none() && id % 2 == 1,
        (DATA, _) if number > MAX_BODY => false,
        (DATA, Some(flow)) => {
            flow.sent += number;
            flow.sent <= flow.credited + WINDOW
        }
        (CREDIT, Some(flow)) => {
            flow.granted += number;
            flow.granted <= flow.seen
        }
        (FINISH, Some(flow)) => {
            flow.is_finished = true;
            true
        }
        (CLOSE | RESET, Some(flow)) => {
            flow.closed_by = Some(kind);
            true
        }
        (kind, _) => (DATA..=RESET).contains(&kind),
    }
}

/// Checks the frames that this end has sent.
fn hear(mut wire: &[u8], flows: &mut HashMap<u32, Flow>, mut opened: Option<Stream>) {
    while let Some((&[kind, a, b, c, d, number @ ..], rest)) = wire.split_first_chunk::<9>() {
        let (id, number) = (u32::from_be_bytes([a, b, c, d]), u32::from_be_bytes(number) as usize);
        wire = rest;
        match (kind, flows.get_mut(&id)) {
            (OPEN, None) if id % 2 == 0 => flows.extend(opened.take().map(|stream| (id, Flow::new(stream)))),
            (DATA, Some(flow)) => {
                assert!(wire.split_off(..number) == Some(bytes(id, flow.seen, number)));
                flow.seen += number;
                assert!(number <= MAX_BODY && flow.seen <= flow.granted + WINDOW);
            }
            (CREDIT, Some(flow)) => {
                flow.credited += number;
                assert!(flow.credited <= flow.read);
            }
            (CLOSE, None) => {}
            _ => panic!("this end sent a frame of kind {kind} for stream {id}"),
        }
    }
    assert!(wire.is_empty() && opened.is_none());
    assert!(flows.values().all(|flow| flow.seen == flow.written && flow.read < flow.credited + WINDOW));
}

impl Flow {
    fn new(stream: Stream) -> Self {
        Flow {
            stream,
            sent: 0,
            read: 0,
            credited: 0,
            written: 0,
            seen: 0,
            granted: 0,
            is_finished: false,
            closed_by: None,
        }
    }

    fn read(&mut self, id: u32, most: usize) {
        let mut buffer = vec![0; most];
        match self.stream.read(&mut buffer).now_or_never() {
            Some(Ok(count @ 1..)) => {
                assert!(buffer[..count] == *bytes(id, self.read, count) && self.read + count <= self.sent);
                self.read += count;
            }
            end => {
                let is_whole = self.is_finished.then_some(true).or(self.closed_by.map(|kind| kind == CLOSE));
                assert_eq!((self.read, end.map(|end| end.is_ok())), (self.sent, is_whole));
            }
        }
    }
}

/// What a stream carries from `offset` on. It differs by stream and by place.
fn bytes(id: u32, offset: usize, length: usize) -> &'static [u8] {
    const PERIOD: usize = 251;
    static ALL: LazyLock<Vec<u8>> =
        LazyLock::new(|| (0..PERIOD + WINDOW).map(|at| (at % PERIOD) as u8).collect());
    &ALL[(id as usize + offset) % PERIOD..][..length]
}

fn sends_on<T: Serialize + DeserializeOwned + std::fmt::Debug>(json: &[u8]) {
    let framed = [&(json.len() as u32).to_be_bytes(), json].concat();
    let Ok(read) = message::receive_blocking::<T>(&mut &framed[..]) else { return };
    let mut sent = Vec::new();
    message::send_blocking(&mut sent, &read).expect("what was read can be sent");
    let again = message::receive::<T>(&mut &sent[..]).now_or_never().and_then(Result::ok);
    assert_eq!(format!("{again:?}"), format!("{:?}", Some(read)));
}
