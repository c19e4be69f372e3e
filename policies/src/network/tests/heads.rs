//! What a request's head settles: the endpoint, and the refusals that audit mode does not relax.

use serde_json::Value::Null;
use serde_json::json;

use super::{audited, endpoints, inspected, route, send};
use crate::Verdict::{Allow, Deny};
use crate::network::{Head, is_method_override};

#[test]
fn a_malformed_head_is_refused_even_in_audit_mode() {
    let policies =
        [audited("rest", "access: read-only"), "{ host: a.test, port: 443 }".into()].map(|it| endpoints(&it));
    let opaque = endpoints("{ host: a.test, port: 443, tls: skip }");
    let longest = format!("GET /{}", "a".repeat(4095));
    for (line, headers, expected) in [
        ("M-SEARCH /a?b=%41+&&c", Null, [Allow, Allow]),
        (&longest, Null, [Allow, Allow]),
        (&format!("{longest}a"), Null, [Deny, Deny]),
        ("G(T /", Null, [Deny, Deny]),
        (" /", Null, [Deny, Deny]),
        ("GET /..", Null, [Deny, Deny]),
        ("GET /a%2fb", Null, [Deny, Deny]),
        ("GET /", json!({ "Host": "a.test" }), [Allow, Allow]),
        ("GET /", json!({ "Host": "a.test:80" }), [Deny, Deny]),
        ("GET /", json!({ "Host": "b.test:443" }), [Deny, Deny]),
        ("GET /", json!({ "Host": "a.test", "host": "a.test" }), [Deny, Deny]),
        ("GET /?a=%", Null, [Deny, Allow]),
        ("GET /?%ff", Null, [Deny, Allow]),
        ("GET /?a#b", Null, [Deny, Allow]),
        ("GET /?a\tb", Null, [Deny, Allow]),
        ("GET /", json!({ "X-HTTP-Method": "GET" }), [Deny, Allow]),
        ("GET /", json!({ "Upgrade": "websocket" }), [Deny, Allow]),
    ] {
        let verdict = |policy| send(policy, line, headers.clone(), Null).verdict();
        assert_eq!(policies.each_ref().map(verdict), expected, "{line:.40} {headers}");
        assert_eq!(verdict(&opaque), Allow, "{line:.40} {headers}");
    }
}

#[test]
fn the_most_specific_endpoint_picks_the_enforcement_and_the_settings() {
    let list = [
        inspected("rest", "path: '/a/**', access: read-only"),
        audited("rest", "path: '/a/b/**', access: read-only, allow_encoded_slash: true"),
        inspected("rest", "path: '/a/b/c/**', rules: [{ allow: { method: PUT, path: '**' } }]"),
    ];
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
        let policy = endpoints(&order.map(|at| list[at].as_str()).join(","));
        for (line, verdict) in [
            ("GET /a", Allow),
            ("GET /other", Deny),
            ("PUT /a/x", Deny),
            ("POST /a/b/x", Allow),
            ("POST /a/b/c", Deny),
            ("PUT /a/b/c", Allow),
            ("GET /a/b/c", Allow),
            ("GET /a/x%2Fy", Deny),
            ("GET /a/b/x%2Fy", Allow),
        ] {
            assert_eq!(send(&policy, line, Null, Null).verdict(), verdict, "{line} {order:?}");
        }
    }
}

#[test]
fn an_upgrade_needs_an_endpoint_that_is_for_it() {
    let beside_full = format!(
        "{}, {}",
        inspected("rest", "path: '/s', access: read-only"),
        inspected("rest", "access: full")
    );
    let graphql = inspected("graphql", "access: full");
    for (list, upgrade, method_override) in [
        (inspected("websocket", "access: read-only"), Allow, Deny),
        (beside_full, Allow, Allow),
        (graphql, Deny, Allow),
    ] {
        let policy = endpoints(&list);
        let verdicts = [json!({ "Upgrade": "websocket" }), json!({ "X-HTTP-Method": "GET" })]
            .map(|headers| send(&policy, "GET /s?query={a}", headers, Null).verdict());
        assert_eq!(verdicts, [upgrade, method_override], "{list}");
    }
    assert_eq!(
        ["x-http-method", "x_method_override", "x-method"].map(is_method_override),
        [true, true, false]
    );
}

#[test]
fn a_body_is_buffered_only_for_a_rule_that_could_read_it() {
    let policy = endpoints(&inspected(
        "rest",
        "access: full, deny_rules: [{ method: PUT, path: '/a*', arguments: { x: 1 } }, { method: POST, path: '/c*' }]",
    ));
    let overriding: &[(&str, &[u8])] = &[("x-http-method", b"PUT")];
    for (method, target, headers, is_buffered) in [
        ("PUT", "/a", &[][..], true),
        ("PUT", "/b", &[], false),
        ("POST", "/c", &[], false),
        ("POST", "/a", &[], false),
        ("POST", "/a", overriding, true),
    ] {
        let head = Head { method, target, headers };
        assert_eq!(route(&policy, &head).body_limit().is_some(), is_buffered, "{method} {target}");
    }
    assert_eq!(
        send(&policy, "POST /a", json!({ "X-HTTP-Method": "PUT" }), json!({ "x": 1 })).verdict(),
        Deny
    );
}

#[test]
fn an_endpoint_that_is_not_inspected_has_its_settings_for_its_own_path() {
    let policy = endpoints(
        "{ host: a.test, port: 443 }, { host: a.test, port: 443, path: '/npm/**', allow_encoded_slash: true }",
    );
    assert_eq!(
        ["GET /npm/a%2Fb", "GET /a%2Fb"].map(|line| send(&policy, line, Null, Null).verdict()),
        [Allow, Deny]
    );
}

#[test]
fn a_route_knows_which_headers_its_rules_read() {
    let policy = endpoints(&inspected(
        "rest",
        "access: full, deny_rules: [{ method: GET, path: /, headers: { X-Sudo: a } }]",
    ));
    let route = route(&policy, &Head { method: "GET", target: "/", headers: &[] });
    assert_eq!(["x_sudo", "accept"].map(|name| route.reads_header(name)), [true, false]);
}
