//! HTTP/1.1. However a stream is split, each message that is taken from it is the one that hyper takes, and a
//! request is sent on as one that hyper reads the same.

#![no_main]

use std::sync::LazyLock;

use reeve_fuzz::{dice, splits};
use reeve_proxy::fuzzing::{check_requests, check_response};
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().expect("a runtime starts"));

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let (_inside, pieces) = (RUNTIME.enter(), &splits(stream)[1 + dice(stream) as usize % 3]);
    if stream.starts_with(b"HTTP/") {
        check_response(pieces);
    } else {
        check_requests(pieces);
    }
});
