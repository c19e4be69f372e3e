//! Server-sent events and lines. However a stream is split, it gives what the standard's algorithm does for the
//! whole, and a message over the limit costs only itself.

#![no_main]

use futures_util::FutureExt;
use reeve_fuzz::{dice, reference, splits};
use reeve_proxy::fuzzing::{events, lines};
use tokio::io::AsyncReadExt;

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let limit = 1 + dice(stream) as usize % 128;
    let expected = reference::sse::events(stream, limit);
    let splits = splits(stream);
    for pieces in &splits {
        assert_eq!(events(pieces, limit), expected, "in {} pieces", pieces.len());
    }

    let all = stream.split(|byte| *byte == b'\n').map(|line| (line.len() <= limit).then(|| line.to_vec()));
    let expected =
        all.filter(|line| line.as_ref().is_none_or(|line| !line.trim_ascii().is_empty())).collect();
    assert_eq!(lines(AsyncReadExt::chain(splits[1][0], splits[1][1]), limit).now_or_never(), Some(expected));
});
