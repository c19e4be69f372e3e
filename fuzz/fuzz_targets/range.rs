//! A `Range`, and the `Content-Range` that an upstream answers it with. The client gets only bytes that it asked
//! for, under their true offsets, and only where enough was fetched on both sides for a secret to be recognised.

#![no_main]

use std::sync::LazyLock;

use futures_util::FutureExt;
use reeve_fuzz::{dice, fields};
use reeve_proxy::fuzzing::narrow;

const MARGIN: u128 = 16 << 10;

/// The start of the upstream's part.
static SENT: LazyLock<Vec<u8>> = LazyLock::new(|| (0..50_000).map(|at| (at % 251) as u8).collect());

/// What stands around `-` and `/`, after the unit.
fn numbers(header: &str) -> [Option<u128>; 3] {
    let mut numbers = header["bytes=".len()..].trim().splitn(3, ['-', '/']);
    [(); 3].map(|()| numbers.next()?.parse().ok())
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let [range, part] = fields(input);
    let (Ok(range_header), Ok(part_header)) = (range.parse(), part.parse()) else { return };
    let pieces: Vec<_> = SENT.chunks(1000 + dice(input.as_bytes()) as usize % 30_000).collect();
    let Some((told, bytes)) =
        narrow(range_header, part_header, &pieces).now_or_never().expect("nothing waits")
    else {
        return;
    };
    let told = told.to_str().expect("it is text");
    if told.starts_with("bytes */") {
        return assert_eq!(bytes, b"");
    }

    let ([Some(first), Some(last), _], [Some(start), Some(end), total]) = (numbers(told), numbers(part))
    else {
        panic!("{told}");
    };
    match numbers(range) {
        [Some(from), to, _] => assert!(first == from && to.is_none_or(|to| last <= to), "{told}"),
        [None, count, _] => assert!(Some(last - first) < count, "{told}"),
    }
    assert!(start == 0 || start + MARGIN <= first, "{told}");
    assert!(total == Some(end + 1) && last <= end || last + MARGIN <= end, "{told}");
    let [from, to] = [first, last + 1].map(|at| (at - start).min(SENT.len() as u128) as usize);
    assert!(bytes == SENT[from..to], "{told}");
});
