//! Paths, queries, hosts and URIs. Canonicalising twice changes nothing, and neither does a URL parser. Whatever is
//! allowed, a server that decodes and resolves it finds itself inside the rule.

#![no_main]

use std::path::{Component, Path};
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use reeve_fuzz::{API, allows_call, endpoints, is_allowed, policy};
use reeve_policies::network::{Head, canonical_path};
use reeve_policies::{Host, Policy};
use serde_json::json;
use url::Url;

/// Escapes can take a path past this, and it is then refused the second time.
const MAX_PATH_BYTES: usize = 4096;

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let network = endpoints(&["host: api.test, protocol: rest,
        rules: [{ allow: { method: GET, path: '/a/**' } }, { allow: { method: GET, path: /q, query: { k: v } } }],
        deny_rules: [{ method: GET, path: '/a/no/**' }]"]);
    policy(&format!(
        "{network}tool_policies:
  s:
    rules:
      - allow: {{ uri: {{ any: ['file:///a/**', 'https://api.test/a/**'] }} }}
      - allow: {{ tool: read, arguments: {{ path: {{ under: /a }} }} }}
      - allow: {{ tool: fetch, arguments: {{ url: {{ host: api.test }} }} }}
    deny_rules:
      - uri: {{ any: ['file:///a/no/**', 'https://api.test/a/no/**'] }}
      - {{ tool: read, arguments: {{ path: {{ under: /a/no }} }} }}"
    ))
});

libfuzzer_sys::fuzz_target!(|input: &str| {
    check_canonical(input);
    check_request(input);
    check_host(input);
    if allows_call(&POLICY, "resources/read", json!({ "uri": input })) {
        let url = Url::parse(input).expect("an allowed URI parses");
        assert!(matches!(
            (url.scheme(), url.host_str()),
            ("file", None) | ("https", Some("api.test" | "api.test."))
        ));
        assert!(url.port().is_none() && is_inside(&decoded(url.path())), "{url}");
    }
    if allows_call(&POLICY, "tools/call", json!({ "name": "read", "arguments": { "path": input } })) {
        assert!(is_inside(input) && Path::new(input).components().all(|part| part != Component::ParentDir));
    }
    if allows_call(&POLICY, "tools/call", json!({ "name": "fetch", "arguments": { "url": input } })) {
        let by_rfc_3986 = input.parse::<http::Uri>().ok().and_then(|uri| Some(decoded(uri.host()?)));
        assert!(
            by_rfc_3986.is_none_or(|host| !host.is_ascii() || Host::parse(&host).as_ref() == Ok(API.host))
        );
    }
});

fn check_canonical(path: &str) {
    let Ok(canonical) = canonical_path(path) else { return };
    assert!(canonical.len() > MAX_PATH_BYTES || canonical_path(&canonical).as_ref() == Ok(&canonical));
    assert_eq!(url_of(&canonical).path(), canonical);
    let text = decoded(&canonical);
    assert!(!canonical.contains("//") && !text.contains(|c: char| c.is_ascii_control() || c == ';'));
    assert!(text.split('/').all(|segment| segment != "." && segment != ".."), "{canonical}");
    // With nothing in it that servers differ on, it means what it did.
    if !path.contains("//") && !decoded(path).contains([';', '\\', '?', ' ']) {
        assert_eq!(text, decoded(url_of(path).path()));
    }
}

fn check_request(target: &str) {
    let head = Head { method: "GET", target, headers: &[] };
    let Ok(route) = POLICY.route(&API, &head) else { return };
    if is_allowed(route.decide(Some(&[]))) {
        let sent = url_of(&route.target());
        let values: Vec<_> = sent.query_pairs().filter(|(key, _)| key == "k").collect();
        let fits_query =
            sent.path() == "/q" && !values.is_empty() && values.iter().all(|(_, value)| value == "v");
        assert!(fits_query || is_inside(&decoded(sent.path())), "{sent}");
    }
}

fn check_host(text: &str) {
    let Ok(host) = Host::parse(text) else { return };
    assert_eq!(Host::parse(&host.to_string()).as_ref(), Ok(&host));
    match url::Host::parse(&host.to_string()) {
        Ok(url::Host::Domain(name)) => assert_eq!((name.as_str(), None), (host.as_str(), host.ip())),
        Ok(url::Host::Ipv4(ip)) => assert_eq!(Some(ip.into()), host.ip()),
        Ok(url::Host::Ipv6(ip)) => assert_eq!(Some(ip.into()), host.ip()),
        Err(error) => assert!(host.as_str().contains("xn--"), "{error}"),
    }
}

fn is_inside(path: &str) -> bool {
    let is_denied = Path::new(path).strip_prefix("/a/no").is_ok_and(|below| below != Path::new(""));
    Path::new(path).starts_with("/a") && !is_denied
}

fn url_of(target: &str) -> Url {
    Url::parse(&format!("https://api.test{target}")).expect("any path parses")
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}
