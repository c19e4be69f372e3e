use proptest::prelude::*;
use serde_json::Value::Null;
use serde_json::json;

use super::{endpoints, inspected, send};
use crate::Verdict::{Allow, Ask, Deny};
use crate::network::target::canonical_path;
use crate::network::{Address, Destination, Head};
use crate::{Host, Request, decide};

#[test]
fn a_path_has_one_canonical_spelling() {
    for (path, canonical) in [
        ("/a//b/./c/../d;v=1", Ok("/a/b/d")),
        ("/a/b/..", Ok("/a/")),
        ("/./a", Ok("/a")),
        ("//a", Ok("/a")),
        ("/..a/.b", Ok("/..a/.b")),
        ("/%40a%2fb/%c3%a9%25 [", Ok("/@a%2Fb/%C3%A9%25%20%5B")),
        ("/a/..%3Bx/b", Ok("/b")),
        ("/a/../..", Err(())),
        ("/a/..%2Fb", Err(())),
        ("/%0a", Err(())),
        ("/%1", Err(())),
        ("/é", Err(())),
        ("/a#b", Err(())),
        ("*", Err(())),
    ] {
        assert_eq!(canonical_path(path).as_deref().map_err(drop), canonical, "{path}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(3000))]

    #[test]
    fn a_canonical_path_is_its_own_and_holds_nothing_to_resolve(path in r"/(/|\.|\.|a|;|%2[eEfF5]|%3[bB]|%|\\| ){0,10}") {
        if let Ok(canonical) = canonical_path(&path) {
            prop_assert_eq!(canonical_path(&canonical), Ok(canonical.clone()));
            prop_assert!(!canonical.contains("//") && !canonical.contains([';', '\\', ' ']));
            prop_assert!(!canonical.replace("%2F", "/").split('/').any(|segment| matches!(segment, "." | "..")));
        }
    }
}

#[test]
fn a_route_says_what_to_send_and_what_to_buffer() {
    let policy = endpoints(&[
        inspected("rest", "rules: [{ allow: { method: '*', path: '**' } }], deny_rules: [{ method: POST, path: /chat, arguments: { to: x } }]"),
        inspected("graphql", "path: '/v1/**', access: full, graphql_max_body_bytes: 99, plaintext: true"),
    ].join(","));
    let destination = &Destination {
        host: &Host::parse("a.test").unwrap(),
        port: 443,
        address: Address::Unchecked,
        caller: None,
    };
    for (method, target, sent, limit, plaintext) in [
        ("POST", "/x/../up?a=%2f..", "/up?a=%2f..", None, false),
        ("GET", "/chat", "/chat", None, false),
        ("POST", "/chat", "/chat", Some(16 << 20), false),
        ("POST", "/v1", "/v1", Some(99), true),
    ] {
        let head = &Head { method, target, headers: &[] };
        let route = policy.route(destination, head).unwrap();
        assert_eq!(
            (route.target().as_ref(), route.body_limit(), route.endpoint().settings.plaintext),
            (sent, limit, plaintext)
        );
        let unread = decide(&policy, &Request::Http { destination, head, body: None });
        assert_eq!(unread.verdict(), if limit.is_some() { Deny } else { Allow }, "{target}");
    }
}

#[test]
fn a_body_is_read_as_json_or_a_form_and_is_otherwise_in_doubt() {
    let rule = "{ method: POST, path: /chat, arguments: { channel: C1 } }";
    let allowing = endpoints(&inspected("rest", &format!("rules: [{{ allow: {rule} }}]")));
    let denying = endpoints(&inspected("rest", &format!("access: full, deny_rules: [{rule}]")));
    let (form, text) = ("application/x-www-form-urlencoded", "application/json; charset=UTF-8");
    for (query, content_type, body, expected) in [
        ("", text, r#"{"channel":"C1"}"#, [Allow, Deny]),
        ("?x=1", form, "a=b&channel=%431", [Allow, Deny]),
        ("", text, r#"{"channel":"C2"}"#, [Deny, Allow]),
        ("", form, "channel=C2", [Deny, Allow]),
        ("", text, "", [Deny, Allow]),
        ("", form, "channel=C1&channel=C2", [Deny, Deny]),
        ("", form, "channel=C2&channel[]=C1", [Deny, Deny]),
        ("", form, r#"{"channel":"C2","a":"&channel=C1&"}"#, [Deny, Deny]),
        ("?channel=C2", text, r#"{"channel":"C1"}"#, [Deny, Deny]),
        ("?Channel=C1", text, "", [Deny, Deny]),
        ("", text, r#"{"channel":"C2","channel":"C1"}"#, [Deny, Deny]),
        ("", text, r#"{"channel":"C2""#, [Deny, Deny]),
        ("", "application/json; charset=utf-16", r#"{"channel":"C1"}"#, [Deny, Deny]),
        ("", "multipart/form-data", "channel=C2", [Deny, Deny]),
    ] {
        let verdict = |policy| {
            send(policy, &format!("POST /chat{query}"), json!({ "Content-Type": content_type }), json!(body))
                .verdict()
        };
        assert_eq!([&allowing, &denying].map(verdict), expected, "{query} {body}");
    }
    assert_eq!(
        send(&denying, "POST /chat", json!({ "Content-Encoding": "gzip" }), json!({ "channel": "C2" }))
            .verdict(),
        Deny
    );
}

#[test]
fn headers_and_letter_case() {
    let policy = endpoints(&inspected(
        "rest",
        "rules: [{ allow: { method: GET, path: '/Acme/*', ignore_case: true, headers: { X-Version: 2, X-Sudo: { absent: true } } } }],
         ask_rules: [{ method: GET, path: '**', query: { all: '1' } }]",
    ));
    for (line, headers, verdict) in [
        ("GET /acme/a", json!({ "x-version": "2" }), Allow),
        ("GET /acme/a?all=1", json!({ "x-version": "2" }), Ask),
        ("GET /acme/a", json!({ "x-version": "2", "Accept": "*/*" }), Allow),
        ("GET /acme/a", json!({}), Deny),
        ("GET /acme/a", json!({ "x-version": "2", "X-VERSION": "3" }), Deny),
        ("GET /acme/a", json!({ "x-version": "2", "X_Sudo": "root" }), Deny),
        ("GET /acme/a", json!({ "x-version": "2", "Host": "A.test:443" }), Allow),
        ("GET /acme/a", json!({ "x-version": "2", "Host": "b.test" }), Deny),
    ] {
        assert_eq!(send(&policy, line, headers.clone(), Null).verdict(), verdict, "{line} {headers}");
    }
}

#[test]
fn overrides_and_upgrades_need_full_access() {
    let narrow = endpoints(&inspected("rest", "access: read-write"));
    let full = endpoints(&inspected("rest", "access: full, deny_rules: [{ method: DELETE, path: '**' }]"));
    for (headers, under_full) in [
        (json!({ "X-HTTP-Method-Override": "PUT" }), Allow),
        (json!({ "X-Method-Override": "delete" }), Deny),
        (json!({ "X-HTTP-Method": "PUT", "X-Method-Override": "PUT" }), Deny),
        (json!({ "X_HTTP_Method": "PUT" }), Deny),
        (json!({ "Upgrade": "WebSocket" }), Allow),
        (json!({ "Upgrade": "h2c" }), Deny),
    ] {
        assert_eq!(
            [&narrow, &full].map(|policy| send(policy, "GET /", headers.clone(), Null).verdict()),
            [Deny, under_full],
            "{headers}"
        );
    }
}

#[test]
fn rules_without_a_protocol_grant_nothing_beside_an_inspected_endpoint() {
    let policy = endpoints(&format!(
        "{}, {{ host: a.test, port: 443, access: full }}",
        inspected("rest", "access: read-only")
    ));
    assert_eq!(send(&policy, "POST /", Null, Null).verdict(), Deny);
}

#[test]
fn a_denial_by_default_names_the_nearest_rule() {
    let policy = endpoints(&inspected(
        "rest",
        "rules: [{ allow: { method: GET, path: /users } }, { allow: { method: PUT, path: '/repos/a/docs/**' } }]",
    ));
    for (line, fault) in [
        ("PUT /repos/a/src/x", "the path must be `/repos/a/docs/**`"),
        ("POST /repos/a/docs/x", "the method must be PUT"),
    ] {
        let reason = format!(
            "no rule allows `{line}` like this: for network_policies.n.endpoints[0].rules[1], {fault}"
        );
        assert_eq!(send(&policy, &format!("{line}?token=secret"), Null, Null).reason(), reason);
    }
}

#[test]
fn a_get_rule_covers_head_and_no_other_method_covers_another() {
    let verdicts = |keys| {
        let policy = endpoints(&inspected("rest", keys));
        ["get /", "HEAD /", "POST /"].map(|line| send(&policy, line, Null, Null).verdict())
    };
    assert_eq!(verdicts("rules: [{ allow: { method: GET, path: / } }]"), [Allow, Allow, Deny]);
    assert_eq!(verdicts("rules: [{ allow: { method: head, path: / } }]"), [Deny, Allow, Deny]);
    assert_eq!(verdicts("rules: [{ allow: { method: POST, path: / } }]"), [Deny, Deny, Allow]);
    assert_eq!(verdicts("access: full, deny_rules: [{ method: GET, path: / }]"), [Deny, Deny, Allow]);
}

#[test]
fn an_allow_needs_all_of_a_query_keys_values_and_a_deny_one() {
    let rule = "{ method: GET, path: /, query: { k: { any: ['a*', 'b c+', 'x=y', ''] } } }";
    let allowing = endpoints(&inspected("rest", &format!("rules: [{{ allow: {rule} }}]")));
    let denying = endpoints(&inspected("rest", &format!("access: full, deny_rules: [{rule}]")));
    for (query, expected) in [
        ("k=a1&other=z", [Allow, Deny]),
        ("%6B=b+c%2B", [Allow, Deny]),
        ("k=x=y&k", [Allow, Deny]),
        ("k=a&k=z", [Deny, Deny]),
        ("k=a.b", [Deny, Allow]),
        ("k=b+c+", [Deny, Allow]),
        ("other=a", [Deny, Allow]),
    ] {
        let verdict = |policy| send(policy, &format!("GET /?{query}"), Null, Null).verdict();
        assert_eq!([&allowing, &denying].map(verdict), expected, "{query}");
    }
}

#[test]
fn other_arguments_reads_a_body_that_no_key_names() {
    let policy =
        endpoints(&inspected("rest", "rules: [{ allow: { method: POST, path: /, other_arguments: deny } }]"));
    for (content_type, body, verdict) in [
        ("application/json", "", Allow),
        ("application/vnd.api+json", "{}", Allow),
        ("application/json", r#"{"a":1}"#, Deny),
        ("application/json", "1", Deny),
        ("application/x-www-form-urlencoded", "a=1", Deny),
        ("text/plain", "{}", Deny),
    ] {
        let decision = send(&policy, "POST /?a=1", json!({ "Content-Type": content_type }), json!(body));
        assert_eq!(decision.verdict(), verdict, "{content_type} {body}");
    }
}

#[test]
fn the_nearest_rule_is_the_first_that_got_furthest_or_else_the_one_that_starts_most_alike() {
    let rules = ["GET, path: /a", "GET, path: /mail", "GET, path: /mz", "GET, path: /z", "PUT, path: /z"];
    let rules = rules.map(|rule| format!("{{ allow: {{ method: {rule} }} }}"));
    for (line, nearest) in [("GET /mails", 1), ("GET /mai", 1), ("GET /mzz", 2), ("POST /z", 3)] {
        let policy = endpoints(&inspected("rest", &format!("rules: [{}]", rules.join(","))));
        let id = format!("network_policies.n.endpoints[0].rules[{nearest}]");
        assert_eq!(send(&policy, line, Null, Null).nearest().unwrap().id, id, "{line}");
    }
}
