//! A sandbox's resolver. A query is answered exactly if it is well formed. The reply repeats its question, and its
//! address leads back to the name that was asked for, however many names follow.
//!
//! The input is queries, each after a byte that gives half its length.

#![no_main]

use std::collections::HashMap;
use std::net::Ipv4Addr;

use reeve_init::names::Names;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (names, mut given, mut rest) = (Names::default(), HashMap::new(), input);
    while let Some((half, after)) = rest.split_first() {
        let query;
        (query, rest) = after.split_at(after.len().min(2 * usize::from(*half)));
        let (reply, question) = (names.reply(query), question(query));
        assert_eq!(reply.is_some(), question.is_some());
        let (Some(reply), Some((name, end))) = (reply, question) else { continue };

        let wants_address = query[end - 4..end - 2] == [0, 1];
        let flags = [0x84 | query[2], 0x80];
        let counts = [0, 1, 0, wants_address.into(), 0, 0, 0, 0];
        assert_eq!(reply[..end], [&query[..2], &flags, &counts, &query[12..end]].concat());
        match reply[end..] {
            [] => assert!(!wants_address),
            [0xc0, 12, 0, 1, 0, 1, _, _, _, _, 0, 4, a, b, c, d] if wants_address => {
                let address = Ipv4Addr::new(a, b, c, d);
                assert_eq!(*given.entry(name).or_insert(address), address);
            }
            _ => panic!("{reply:?} has no answer that a resolver could read"),
        }
    }
    for (name, address) in given {
        if name == "localhost" || name.ends_with(".localhost") {
            assert_eq!((address, names.name_of(address.into())), (Ipv4Addr::LOCALHOST, None));
        } else {
            assert!(matches!(address.octets(), [198, 18 | 19, _, _]));
            assert_eq!(names.name_of(address.into()), Some(name));
        }
    }
});

/// The name in a standard query with one question (RFC 1035, section 4.1), and where that question ends.
///
/// A label that is not text, or that holds a dot, could pass for another name.
fn question(query: &[u8]) -> Option<(String, usize)> {
    let (is_reply, opcode) = (query.get(2)? >> 7, query[2] >> 3 & 0xf);
    if (is_reply, opcode, query.get(4..6)?) != (0, 0, &[0, 1][..]) {
        return None;
    }
    let (mut at, mut labels) = (12, Vec::new());
    while *query.get(at)? != 0 {
        let length = usize::from(query[at]);
        let label = str::from_utf8(query.get(at + 1..=at + length)?).ok()?;
        if length > 63 || label.contains('.') {
            return None;
        }
        labels.push(label.to_ascii_lowercase());
        at += 1 + length;
    }
    (at + 1 - 12 <= 255 && at + 5 <= query.len()).then(|| (labels.join("."), at + 5))
}
