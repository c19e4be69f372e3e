use serde_json::Value::Null;
use serde_json::json;

use super::{audited, endpoints, inspected, route, rpc, send};
use crate::Verdict::{Allow, Ask, Deny};
use crate::network::Head;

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
fn a_star_lists_every_item_of_the_params() {
    let policy = endpoints(&inspected(
        "json-rpc",
        "rules: [{ allow: { method: a, arguments: { '*': 1 }, other_arguments: deny } }]",
    ));
    let verdict = |params| send(&policy, "POST /", Null, rpc("a", params)).verdict();
    assert_eq!([json!([1, 1]), json!([1, 2])].map(verdict), [Allow, Deny]);
}

#[test]
fn a_batch_is_refused_for_its_first_refused_call() {
    let policy = endpoints(&inspected(
        "json-rpc",
        "rules: [{ allow: { method: '*' } }], deny_rules: [{ method: a }, { method: b }]",
    ));
    let decision = send(&policy, "POST /", Null, json!(["c", "b", "a"].map(|method| rpc(method, Null))));
    assert_eq!(decision.origin().unwrap().id, "network_policies.n.endpoints[0].deny_rules[1]");
}

#[test]
fn only_calls_in_a_post_pass() {
    let policy =
        endpoints(&inspected("json-rpc", "rules: [{ allow: { method: '*' } }], deny_rules: [{ method: b }]"));
    let notification = |method| json!({ "jsonrpc": "2.0", "method": method });
    for (line, body, verdict) in [
        ("post /", rpc("a.x/y", Null), Allow),
        ("POST /", notification("a"), Allow),
        ("POST /", notification("b"), Deny),
        ("POST /", json!([rpc("a", Null), notification("b")]), Deny),
        ("PUT /", rpc("a", Null), Deny),
        ("GET /", Null, Deny),
        ("DELETE /", Null, Deny),
        ("POST /", json!([]), Deny),
        ("POST /", json!({ "jsonrpc": "2.0", "id": 1, "result": 1 }), Deny),
    ] {
        let headers = json!({ "Accept": "text/event-stream" });
        assert_eq!(send(&policy, line, headers, body.clone()).verdict(), verdict, "{line} {body}");
    }
}

#[test]
fn a_body_that_cannot_be_read_is_refused_even_in_audit_mode() {
    let body = rpc("a", Null).to_string();
    let limit = body.len() + 1;
    let policy = endpoints(&audited(
        "json-rpc",
        &format!("json_rpc: {{ max_body_bytes: {limit} }}, rules: [{{ allow: {{ method: b }} }}]"),
    ));
    for (headers, padding, verdict) in [
        (json!({}), " ", Allow),
        (json!({}), "  ", Deny),
        (json!({}), "x", Deny),
        (json!({ "Content-Encoding": "Identity" }), "", Allow),
        (json!({ "Content-Encoding": "gzip" }), "", Deny),
        (json!({ "Content-Type": "application/json; charset=utf-7" }), "", Deny),
        (json!({ "Content-Type": "multipart/form-data" }), "", Deny),
    ] {
        let decision = send(&policy, "POST /", headers.clone(), json!(body.clone() + padding));
        assert_eq!(decision.verdict(), verdict, "{headers} {padding:?}");
    }
}

#[test]
fn calls_are_named_for_the_audit_log() {
    let body = json!([rpc("tools/call", json!({ "name": "t" })), rpc("prompts/get", json!({ "name": "p" }))]);
    for (protocol, call) in [("json-rpc", "tools/call"), ("mcp", "tools/call t")] {
        let policy = endpoints(&inspected(protocol, "rules: [{ allow: { method: ping } }]"));
        let route = route(&policy, &Head { method: "POST", target: "/", headers: &[] });
        assert_eq!(route.operations(body.to_string().as_bytes()), ["prompts/get", call]);
    }
}
