//! `WWW-Authenticate`. A grammatical header gives what its `Bearer` challenges say, and nothing of another scheme's.
//! From any header come only scopes that are safe to show and to ask for.

#![no_main]

use http::HeaderValue;
use reeve_fuzz::reference::challenge::challenges;
use reeve_proxy::fuzzing::challenge;

libfuzzer_sys::fuzz_target!(|header: &[u8]| {
    let Ok(value) = HeaderValue::from_bytes(header) else { return };
    let (metadata, scopes, wants_more) = challenge(value);
    assert!(scopes.len() <= 256 && scopes.iter().all(|scope| is_scope(scope)));

    let Some(all) = challenges(&String::from_utf8_lossy(header)) else { return };
    let parameters: Vec<_> =
        all.into_iter().filter(|(scheme, _)| scheme == "bearer").flat_map(|it| it.1).collect();
    let last = |key: &str| parameters.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.as_str());
    assert_eq!(metadata.as_deref(), last("resource_metadata"));
    assert_eq!(wants_more, last("error") == Some("insufficient_scope"));
    let words = last("scope").unwrap_or_default().split(' ');
    assert_eq!(scopes, words.filter(|word| is_scope(word)).take(256).collect::<Vec<_>>());
});

/// RFC 6749, section 3.3.
fn is_scope(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| matches!(byte, 0x21 | 0x23..=0x5b | 0x5d..=0x7e))
}
