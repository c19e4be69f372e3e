//! Placeholders in a request. The secret goes only to its own host and into its own places, whole, and encoded so
//! that nothing else changes. No refusal shows it.
//!
//! The input is a target, a header, and then a body.

#![no_main]

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use reeve_fuzz::credentials::{PROVIDERS, SECRET, TELLTALE, assert_filled, is_filled};
use reeve_fuzz::{API, destination, endpoints, fields, policy};
use reeve_policies::Policy;
use reeve_policies::network::{Destination, Head};
use reeve_proxy::fuzzing::{Injected, Outbound};
use url::form_urlencoded;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

static ELSEWHERE: LazyLock<Destination<'static>> = LazyLock::new(|| destination("other.test"));
static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let rest = "protocol: rest, access: full, request_body_credential_rewrite: true";
    policy(&endpoints(&[&format!("host: api.test, {rest}"), &format!("host: other.test, {rest}")]))
});

libfuzzer_sys::fuzz_target!(|input: &str| {
    let [target, header, body] = fields(input);
    // A refusal may repeat the input, and a header's name in lower case.
    if decoded(input).to_lowercase().contains(TELLTALE) {
        return;
    }
    let header =
        header.split_once(": ").and_then(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)));
    let headers: HeaderMap = header.into_iter().collect::<HeaderMap<HeaderValue>>();
    if let Some((path, sent)) = send(target, &headers, "") {
        sent.headers.iter().for_each(|(name, value)| check_header(name, &headers[name], value));
        sent.target.iter().for_each(|sent| check_target(&path, target, sent));
    }
    for format in [JSON, FORM, "text/plain"] {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(format))]);
        match send("/", &headers, body).and_then(|(_, sent)| sent.body) {
            Some(sent) if format == FORM => check_pairs(body, &sent, is_filled),
            Some(sent) => assert_filled(body, &sent, format == JSON),
            None => {}
        }
    }
});

/// The canonical path, and what changes on the way to `api.test`.
fn send(target: &str, headers: &HeaderMap, body: &str) -> Option<(String, Injected)> {
    let head = Head { method: "POST", target, headers: &[] };
    let [elsewhere, at_home] = [&*ELSEWHERE, &*API].map(|destination| {
        let route = &POLICY.route(destination, &head).ok()?;
        let query = target.split_once('?').map(|(_, query)| query);
        let sent =
            Outbound { providers: &*PROVIDERS, destination, route }.request(query, headers, body.as_bytes());
        let sent = sent.inspect_err(|refusal| assert!(!refusal.contains(TELLTALE), "{refusal}")).ok()?;
        Some((route.path().to_owned(), sent))
    });
    assert!(elsewhere.is_none_or(|(_, sent)| sent == Injected::default()));
    at_home
}

fn check_header(name: &HeaderName, given: &HeaderValue, sent: &str) {
    let name = name.as_str().replace('_', "-");
    assert!(["authorization", "key", "token", "x-own"].iter().any(|ending| name.ends_with(ending)), "{name}");
    let login = sent.strip_prefix("Basic ").and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    match login.and_then(|login| String::from_utf8(login).ok()) {
        Some(login) => {
            assert!(login.starts_with(&format!("{SECRET}:")) || login.ends_with(&format!(":{SECRET}")))
        }
        None => {
            assert!(is_filled(&String::from_utf8_lossy(given.as_bytes()), sent), "{sent}");
            assert!(sent.strip_suffix(SECRET).is_some_and(|scheme| scheme.split_whitespace().count() <= 1));
        }
    }
}

fn check_target(path: &str, given: &str, sent: &str) {
    let [(_, given_query), (sent_path, sent_query)] =
        [given, sent].map(|it| it.split_once('?').unwrap_or((it, "")));
    let is_place = sent_path.starts_with("/bot") || sent_path.starts_with("/files/");
    assert!(sent_path == path || is_place && is_filled(&decoded(path), &decoded(sent_path)), "{sent}");
    assert_eq!(sent_path.matches('/').count(), path.matches('/').count());
    check_pairs(given_query, sent_query, |given, sent| sent == given || sent == SECRET);
    assert!(
        form_urlencoded::parse(sent_query.as_bytes()).all(|(key, value)| key == "key" || value != SECRET)
    );
}

fn check_pairs(given: &str, sent: &str, may_become: fn(&str, &str) -> bool) {
    let [given, sent] =
        [given, sent].map(|pairs| form_urlencoded::parse(pairs.as_bytes()).collect::<Vec<_>>());
    assert_eq!(given.len(), sent.len());
    for (given, sent) in given.iter().zip(&sent) {
        assert!(given.0 == sent.0 && may_become(&given.1, &sent.1), "{given:?} became {sent:?}");
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}
