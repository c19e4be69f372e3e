//! The scrubber. No split of a stream lets a secret through, in any encoding that it knows, and nothing but a secret
//! is changed. JSON stays JSON, with the secret in none of its strings.
//!
//! The input is a secret, a blank line and a text. A `$` in the text is also tried as the secret in some encoding.

#![no_main]

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reeve_fuzz::reference::json::Value;
use reeve_fuzz::{dice, splits};
use reeve_policies::json::Json;
use reeve_proxy::credentials::{MIN_SECRET_BYTES, Scrubber};
use reeve_proxy::fuzzing::{scrub_stream, star_whole};

const LABEL: &str = "§";
/// A stream is searched for spellings of up to this many bytes for each of the secret's.
const BYTES_PER_BYTE: usize = 8;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((secret, text)) = input.split_once("\n\n") else { return };
    if secret.len() < MIN_SECRET_BYTES || input.contains(['*', '§']) {
        return;
    }
    let scrubber = Arc::new(Scrubber::new([(LABEL, &secret.into())]));
    let spelled = spell(secret, dice(input.as_bytes()));
    let (before, after) = text.split_once('$').unwrap_or((text, ""));
    let text = [before, &spelled, after].concat();
    // In base64, the characters at the end may be only part the secret's. Other spellings may be found to end early.
    let middle = before.len() + spelled.len() / 2;

    for pieces in splits(text.as_bytes()) {
        let starred = scrub_stream(&scrubber, &pieces, true);
        assert_eq!(starred.len(), text.len());
        assert!(starred.iter().zip(text.bytes()).all(|(shown, given)| *shown == given || *shown == b'*'));
        let shown = String::from_utf8_lossy(&starred);
        assert!(spelled.len() > BYTES_PER_BYTE * secret.len() || starred[middle] == b'*', "{shown:?}");
        assert_nothing_is_left(&scrubber, secret, &starred);
    }
    let labelled = scrub_stream(&scrubber, &splits(text.as_bytes())[2], false);
    assert!(!String::from_utf8_lossy(&labelled).contains(secret));
    if let (Ok(json), Some(given)) = (Json::parse(text.as_bytes()), Value::parse(text.as_bytes())) {
        let scrubbed = scrubber.scrub_json(json).unwrap_or_else(|| json.to_buf());
        let sent = Value::parse(scrubbed.text().as_bytes()).expect("it is still JSON");
        assert!(sent != Value::Null || given == Value::Null);
        assert!(sent.strings().iter().all(|string| !string.contains(secret)), "{scrubbed}");
    }
});

/// What a search of the whole finds afterwards must be what a stream cannot wait for.
fn assert_nothing_is_left(scrubber: &Scrubber, secret: &str, starred: &[u8]) {
    let again = star_whole(scrubber, starred);
    let is_missed: Vec<bool> = starred.iter().zip(&again).map(|(shown, again)| shown != again).collect();
    let mut rest = starred;
    for run in is_missed.chunk_by(|a, b| a == b) {
        let missed = String::from_utf8_lossy(rest.split_off(..run.len()).unwrap_or_default());
        let ends_an_event = missed.contains("\n\n") || missed.contains("\n\r\n");
        assert!(
            !run[0] || run.len() > BYTES_PER_BYTE * secret.len() || ends_an_event,
            "{missed:?} is let through"
        );
    }
}

/// As servers do: perhaps in base64, and then under up to three layers of JSON and percent-encoding.
fn spell(secret: &str, dice: u64) -> String {
    let [base, layers @ ..] = [0, 1, 2, 3].map(|at| dice.to_le_bytes()[at] % 8);
    let inner = match base {
        0 => BASE64_STANDARD.encode(secret),
        1 => BASE64_URL_SAFE_NO_PAD.encode(secret),
        _ => secret.into(),
    };
    layers.iter().fold(inner, |text, layer| match layer {
        0 => utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string(),
        1 => {
            let quoted = serde_json::Value::from(text).to_string();
            quoted[1..quoted.len() - 1].replace('/', "\\/")
        }
        2 => {
            let escape = |unit: u16| match u8::try_from(unit) {
                Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
                _ => format!("\\u{unit:04x}"),
            };
            text.encode_utf16().map(escape).collect()
        }
        _ => text,
    })
}
