//! Names on the merged mount: `SERVER__NAME`, within the `[A-Za-z0-9_-]{1,64}` that model APIs accept.
//!
//! A name that does not fit is cleaned, cut and given a hash of its true self. It depends on nothing else, so it
//! is the same in every session and after every restart. A true name that looks hashed is hashed as well, so a
//! server cannot name one tool to stand in for another.

use reeve_policies::text::hex;
use ring::digest::{SHA256, digest};

const SEPARATOR: &str = "__";
const MAX_LENGTH: usize = 64;
const HASH_DIGITS: usize = 12;

/// A server's name holds no `__` and does not end in `_`.
pub(super) fn merge(server: &str, name: &str) -> String {
    let room = MAX_LENGTH.saturating_sub(server.len() + SEPARATOR.len());
    if (1..=room).contains(&name.len()) && name.chars().all(is_allowed) && !looks_hashed(name) {
        return [server, SEPARATOR, name].concat();
    }
    let cleaned = name.chars().map(|c| if is_allowed(c) { c } else { '_' });
    let cleaned: String = cleaned.take(room.saturating_sub(HASH_DIGITS + 1)).collect();
    let hash = digest(&SHA256, name.as_bytes());
    let hash = hex(&hash.as_ref()[..HASH_DIGITS / 2]);
    format!("{server}{SEPARATOR}{cleaned}_{hash}")
}

pub(super) fn split(merged: &str) -> Option<(&str, &str)> {
    merged.split_once(SEPARATOR)
}

pub(super) fn looks_hashed(name: &str) -> bool {
    let is_hash =
        |end: &str| end.len() == HASH_DIGITS && end.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
    name.rsplit_once('_').is_some_and(|(_, end)| is_hash(end))
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Clients store these names in their own permission settings.
    #[test]
    fn names_are_stable() {
        assert_eq!(merge("files", "read_text_file"), "files__read_text_file");
        assert_eq!(merge("wiki", "page.get"), "wiki__page_get_6c9238c2ea89");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_name_fits_and_leads_back_to_itself_alone(server in "[a-z]([a-z-]{0,29}_)?[a-z]", name in "[a-c_.é]{0,80}") {
            let merged = merge(&server, &name);
            prop_assert!(merged.len() <= MAX_LENGTH && merged.chars().all(is_allowed));
            let (found, local) = split(&merged).unwrap();
            prop_assert_eq!(found, &server);
            prop_assert!(local == name || looks_hashed(local));
            prop_assert!(local == name || merge(&server, local) != merged);
        }
    }
}
