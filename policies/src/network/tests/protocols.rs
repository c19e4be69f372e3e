use proptest::prelude::*;
use serde_json::Value::Null;
use serde_json::{Value, json};

use super::{endpoints, inspected, send};
use crate::Host;
use crate::Verdict::{Allow, Ask, Deny};
use crate::json::Json;
use crate::network::{Address, Destination, Head};

fn rpc(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

#[test]
fn graphql_endpoints_intersect_and_rest_cannot_widen_them() {
    let policy = endpoints(&[
        inspected("rest", "access: full, deny_rules: [{ method: GET, path: /graphql }]"),
        inspected("graphql", "path: /graphql, access: read-write, ask_rules: [{ operation_type: mutation, fields: ['add*'] }]"),
        inspected("graphql", "path: /graphql, rules: [{ allow: { operation_type: '*', fields: [a, addB] } }]"),
    ].join(","));
    for (query, verdict) in
        [("{ a }", Allow), ("{ b }", Deny), ("mutation { x: addB }", Ask), ("subscription { a }", Deny)]
    {
        assert_eq!(
            send(&policy, "POST /graphql", Null, json!({ "query": query })).verdict(),
            verdict,
            "{query}"
        );
    }
    assert_eq!(send(&policy, "GET /graphql?query=%7Ba%7D", Null, Null).verdict(), Deny);
}

#[test]
fn graphql_that_could_be_read_two_ways_or_is_too_large_is_refused() {
    let policy = endpoints(&inspected("graphql", "access: read-only"));
    let form = json!({ "Content-Type": "application/x-www-form-urlencoded" });
    let nested = |depth| format!("{{ a(x: {}{}) }}", "[".repeat(depth), "]".repeat(depth));
    for (line, headers, body, verdict) in [
        ("POST /", form.clone(), json!({ "query": "{ a }" }), Allow),
        ("POST /", form, json!({ "query": "{ a }", "x": "&query=mutation{b}&" }), Deny),
        ("POST /?query=mutation%7Bb%7D", Null, json!({ "query": "{ a }" }), Deny),
        ("GET /?query=%7Ba%7D", Null, json!({ "query": "mutation { b }" }), Deny),
        ("POST /", Null, json!({ "query": "{ a }", "Query": "mutation { b }" }), Deny),
        ("POST /", Null, json!({ "query": "{ ...A } fragment A on Q { a ...A }" }), Allow),
        ("POST /", Null, json!({ "query": "{ ...A }" }), Deny),
        ("POST /", Null, json!({ "query": nested(100) }), Allow),
        ("POST /", Null, json!({ "query": nested(50_000) }), Deny),
        (
            "POST /",
            Null,
            json!({ "query": format!(r#"{{ a(x: """{0}\""" """, y: "\"{0}") }} # {0}"#, "{".repeat(200)) }),
            Allow,
        ),
        ("POST /", Null, json!({ "query": format!("{{ {} }}", "a ".repeat(20_001)) }), Deny),
    ] {
        assert_eq!(
            send(&policy, line, headers, body.clone()).verdict(),
            verdict,
            "{line} {:.200}",
            body.to_string()
        );
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(300))]

    #[test]
    fn nothing_before_a_mutation_makes_it_a_query(noise in r#"(\{|\}|"|"""|\\|#|\r| |a|query |é|\(a:|\)){0,8}"#) {
        let policy = endpoints(&inspected("graphql", "access: read-only"));
        let body = json!({ "query": format!("{noise}\nmutation M {{ wipe }}"), "operationName": "M" });
        prop_assert_eq!(send(&policy, "POST /", Null, body).verdict(), Deny);
    }
}

#[test]
fn websocket_messages_follow_their_rules() {
    let lines = ["GET /s", "WEBSOCKET_TEXT /s", "WEBSOCKET_BINARY /s"];
    let get = "{ allow: { method: GET, path: /s } }";
    for (protocol, keys, expected) in [
        ("websocket", "access: read-only".into(), [Allow, Deny, Deny]),
        ("websocket", "access: read-write".into(), [Allow, Allow, Allow]),
        ("websocket", "rules: [{ allow: { method: WEBSOCKET_TEXT, path: /s } }]".into(), [Deny, Deny, Deny]),
        (
            "websocket",
            format!(
                "rules: [{get}, {{ allow: {{ method: WEBSOCKET_TEXT, path: /s, arguments: {{ op: sub }} }} }}]"
            ),
            [Allow, Allow, Deny],
        ),
        (
            "websocket",
            format!(
                "rules: [{get}, {{ allow: {{ method: WEBSOCKET_TEXT, path: /s, arguments: {{ op: pub }} }} }}]"
            ),
            [Allow, Deny, Deny],
        ),
        ("rest", "access: read-only, websocket_credential_rewrite: true".into(), [Allow, Allow, Deny]),
        ("rest", "access: full".into(), [Allow, Allow, Allow]),
        ("rest", "access: read-write".into(), [Allow, Deny, Deny]),
    ] {
        let policy = endpoints(&inspected(protocol, &keys));
        assert_eq!(
            lines.map(|line| send(&policy, line, Null, json!({ "op": "sub" })).verdict()),
            expected,
            "{protocol} {keys}"
        );
    }
}

#[test]
fn graphql_over_websocket_judges_what_is_started() {
    let policy = endpoints(&inspected(
        "websocket",
        "rules: [{ allow: { method: GET, path: / } }, { allow: { operation_type: subscription } }]",
    ));
    for (message, verdict) in [
        (json!({ "type": "connection_init" }), Allow),
        (json!({ "type": "subscribe", "id": "1", "payload": { "query": "subscription { a }" } }), Allow),
        (json!({ "type": "start", "payload": { "query": "mutation { a }" } }), Deny),
        (json!({ "type": "ping", "Type": "start" }), Deny),
        (json!({ "type": "next" }), Deny),
        (json!("hello"), Deny),
    ] {
        assert_eq!(send(&policy, "WEBSOCKET_TEXT /", Null, message.clone()).verdict(), verdict, "{message}");
    }
    assert_eq!(send(&policy, "WEBSOCKET_BINARY /", Null, Null).verdict(), Deny);
}

#[test]
fn json_rpc_is_held_to_its_parameters() {
    let policy = endpoints(&inspected(
        "json-rpc",
        "rules: [{ allow: { method: call, arguments: { 0.to: '0xaa' }, other_arguments: deny } }], ask_rules: [{ method: send }]",
    ));
    let good = rpc("call", json!([{ "to": "0xaa" }]));
    for (body, verdict) in [
        (good.clone(), Allow),
        (rpc("call", json!([{ "to": "0xbb" }])), Deny),
        (rpc("call", json!([{ "to": "0xaa" }, "latest"])), Deny),
        (rpc("call", json!({ "0": { "to": "0xaa" } })), Deny),
        (json!([good, rpc("send", json!([]))]), Ask),
        (json!(vec![good; 1001]), Deny),
    ] {
        assert_eq!(
            send(&policy, "POST /", Null, body.clone()).verdict(),
            verdict,
            "{:.200}",
            body.to_string()
        );
    }
}

#[test]
fn mcp_in_transit_must_fit_its_revision() {
    let policy = endpoints(&inspected(
        "mcp",
        "mcp: { allow_all_known_mcp_methods: true, versions: [2025-03-26, 2025-11-25, 2026-07-28] },
         rules: [{ allow: { tool: read, arguments: { p: { under: /a } } } }, { allow: { method: acme/x } }]",
    ));
    let version = |version: &str| json!({ "MCP-Protocol-Version": version });
    let modern = |name: &str| json!({ "MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": name });
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
    let read = |path: &str, meta: &Value| {
        rpc("tools/call", json!({ "name": "read", "arguments": { "p": path }, "_meta": meta }))
    };
    let ping = rpc("ping", json!({}));
    for (line, headers, body, code) in [
        ("POST /", version("2025-11-25"), read("/a/b", &Null), None),
        ("POST /", version("2025-11-25"), read("/b", &Null), Some("policy_denied")),
        ("POST /", Null, rpc("acme/x", json!({})), None),
        ("POST /", Null, rpc("acme/y", json!({})), Some("policy_denied")),
        ("POST /", Null, json!([ping, ping]), None),
        ("POST /", version("2025-11-25"), json!([ping]), Some("invalid_mcp_request")),
        ("POST /", version("2025-06-18"), ping.clone(), Some("mcp_protocol_version_not_allowed")),
        ("POST /", version("1999"), ping.clone(), Some("unsupported_mcp_protocol_version")),
        ("POST /", version(""), ping.clone(), Some("invalid_mcp_protocol_version_header")),
        ("POST /", version("1999"), rpc("initialize", json!({})), None),
        ("POST /", Null, rpc("tasks/get", json!({})), Some("invalid_mcp_request")),
        ("POST /", Null, rpc("roots/list", json!({})), Some("invalid_mcp_request")),
        ("POST /", Null, json!({ "jsonrpc": "2.0", "method": "tools/list" }), Some("invalid_mcp_request")),
        ("POST /", modern("=?base64?cmVhZA==?="), read("/a", &meta), None),
        ("POST /", modern("write"), read("/a", &meta), Some("invalid_mcp_request")),
        ("POST /", modern("read"), read("/a", &Null), Some("invalid_mcp_request")),
        ("POST /", version("2026-07-28"), read("/a", &meta), Some("invalid_mcp_request")),
        ("DELETE /", version("2025-11-25"), Null, None),
        ("DELETE /", version("2026-07-28"), Null, Some("method_not_allowed")),
    ] {
        let decision = send(&policy, line, headers.clone(), body.clone());
        assert_eq!(
            (decision.verdict() == Deny).then(|| decision.code()),
            code,
            "{headers} {body}: {}",
            decision.reason()
        );
    }
}

#[test]
fn a_list_of_tools_is_filtered_in_transit() {
    let policy = endpoints(&inspected(
        "mcp",
        "rules: [{ allow: { method: tools/call, tool: 'r*', arguments: { a: 1 } } }], deny_rules: [{ method: tools/call, tool: rm }]",
    ));
    let destination = Destination {
        host: &Host::parse("a.test").unwrap(),
        port: 443,
        address: Address::Unchecked,
        caller: None,
    };
    let route = policy.route(&destination, &Head { method: "POST", target: "/", headers: &[] }).unwrap();
    let filter = |result: &str| {
        route.filter_tools(Json::parse(result.as_bytes()).unwrap()).map(|json| json.to_string())
    };
    assert_eq!(
        filter(r#"{"tools":[{"name":"rm"},{"name":"read","x":1.0},{"name":"write"},7],"nextCursor":""}"#)
            .unwrap(),
        r#"{"tools":[{"name":"read","x":1.0}],"nextCursor":""}"#
    );
    assert_eq!(filter(r#"{"tools":{}}"#), None);
}
