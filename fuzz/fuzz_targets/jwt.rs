//! JWTs and an issuer's keys. A token lets its bearer in only if the issuer's key signed those very bytes, and its
//! claims hold as another parser reads them. A refusal is fit for a quoted header value.
//!
//! The input is three lines: a header, claims, and members that are laid over those of the key.

#![no_main]

use std::sync::{Arc, LazyLock};
use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reeve_fuzz::{dice, fields, reference};
use reeve_proxy::fuzzing::subject_of;
use reeve_proxy::settings::Oidc;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Map, Value, json};

static ISSUER: LazyLock<Ed25519KeyPair> = LazyLock::new(|| pair(1));
static STRANGER: LazyLock<Ed25519KeyPair> = LazyLock::new(|| pair(2));
static RULES: LazyLock<Arc<Oidc>> = LazyLock::new(|| {
    let (issuer, resource) = ("i".into(), Some("r".into()));
    Arc::new(Oidc {
        issuer,
        resource,
        scopes: vec!["s".into()],
        subject_claim: "sub".into(),
        ..Oidc::default()
    })
});

libfuzzer_sys::fuzz_target!(|input: &str| {
    let [header, claims, members] = fields(input);
    let mut key =
        json!({"kty": "OKP", "crv": "Ed25519", "x": BASE64_URL_SAFE_NO_PAD.encode(ISSUER.public_key())});
    for (name, value) in serde_json::from_str::<Map<_, _>>(members).unwrap_or_default() {
        key[name] = value;
    }
    let judge = |token: &[u8]| {
        subject_of(token, std::slice::from_ref(&key), &RULES).inspect_err(|refusal| {
            assert!(refusal.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"\"\\".contains(&byte)));
        })
    };
    assert!(judge(input.as_bytes()).is_err());

    let now = UNIX_EPOCH.elapsed().expect("it is after 1970").as_secs_f64();
    let token = signed(&ISSUER, header, claims);
    let Ok(subject) = judge(&token) else { return };
    let ([header_read, claims_read], key) = ([header, claims].map(read), &key);
    assert_is_signed_so(&header_read, key);
    assert_holds(&claims_read, &subject, now);

    assert!(judge(&signed(&STRANGER, header, claims)).is_err());
    let (dice, mut edited) = (dice(&token) as usize, token.clone());
    match (dice % token.len(), (dice >> 32) as u8, (dice >> 40) % 3) {
        (at, byte, 0) => edited[at] = byte,
        (at, byte, 1) => edited.insert(at + 1, byte),
        (at, ..) => edited.truncate(at),
    }
    assert!(edited == token || judge(&edited).is_err());
});

fn pair(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).expect("any seed will do")
}

fn signed(pair: &Ed25519KeyPair, header: &str, claims: &str) -> Vec<u8> {
    let parts = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
    format!("{parts}.{}", BASE64_URL_SAFE_NO_PAD.encode(pair.sign(parts.as_bytes()))).into()
}

fn read(part: &str) -> Value {
    assert!(reference::json::Value::parse(part.as_bytes()).is_some_and(|value| !value.repeats_a_key()));
    serde_json::from_str(part).expect("it is JSON")
}

fn assert_is_signed_so(header: &Value, key: &Value) {
    assert!(matches!(header["alg"].as_str(), Some("EdDSA" | "Ed25519")) && header.get("crit").is_none());
    assert!(!header["kid"].is_string() || header["kid"] == key["kid"]);
    assert!(key["alg"].is_null() || key["alg"] == header["alg"]);
    assert!(key["use"].is_null() || key["use"] == "sig");
    assert!(key["key_ops"].is_null() || texts(&key["key_ops"]).contains(&"verify"));
}

fn assert_holds(claims: &Value, subject: &str, now: f64) {
    assert!(claims["iss"] == "i" && claims["sub"] == subject && claims.get("cnf").is_none());
    assert!((1..=256).contains(&subject.len()) && subject != "*" && !subject.contains(char::is_control));
    assert!(texts(&claims["aud"]).iter().any(|audience| ["r", "r/", "r/mcp", "r/mcp/"].contains(audience)));
    assert!(claims["exp"].as_f64().is_some_and(|end| end > now));
    assert!(claims.get("nbf").is_none_or(|start| start.as_f64().is_some_and(|start| start < now + 120.0)));
    let scopes = [texts(&claims["scope"]), texts(&claims["scp"])].concat().join(" ");
    assert!(scopes.split(' ').any(|scope| scope == "s"));
}

/// One string, or those of an array.
fn texts(value: &Value) -> Vec<&str> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
        .collect()
}
