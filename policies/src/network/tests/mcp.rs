use serde_json::Value::Null;
use serde_json::{Value, json};

use super::{audited, endpoints, inspected, route, rpc, send};
use crate::Verdict::{Allow, Ask, Deny};
use crate::json::Json;
use crate::network::Head;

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
    let route = route(&policy, &Head { method: "POST", target: "/", headers: &[] });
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

#[test]
fn a_tool_is_listed_when_a_grant_names_it_and_no_outright_deny_does() {
    let call = |keys: &str| format!("{{ method: tools/call, {keys} }}");
    let ping = "rules: [{ allow: { method: ping } }]";
    let beside_rest = |rule: &str| {
        let rest = inspected("rest", &format!("rules: [{{ allow: {rule} }}]"));
        format!("{}, {rest}", inspected("mcp", &format!("path: /mcp, {ping}")))
    };
    let all_but =
        |keys| format!("rules: [{{ allow: {{ method: 'tools/*' }} }}], deny_rules: [{}]", call(keys));
    for (list, shown) in [
        (inspected("mcp", ping), ""),
        (audited("mcp", ping), "ab"),
        (inspected("mcp", &format!("{ping}, ask_rules: [{}]", call("tool: 'a*'"))), "a"),
        (inspected("mcp", &format!("{ping}, ask_rules: [{{ method: 'tools/l*' }}]")), ""),
        (inspected("mcp", &format!("{ping}, deny_rules: [{}]", call("tool: a, arguments: { x: 1 }"))), ""),
        (inspected("mcp", &all_but("tool: 'a*'")), "b"),
        (inspected("mcp", &all_but("tool: a, arguments: { x: 1 }")), "ab"),
        (beside_rest("{ method: POST, path: '/m*' }"), "ab"),
        (beside_rest("{ method: GET, path: '/m*' }"), ""),
        (beside_rest("{ method: POST, path: '/x*' }"), ""),
    ] {
        let policy = endpoints(&list);
        let route = route(&policy, &Head { method: "POST", target: "/mcp", headers: &[] });
        let tools = |names: &str| {
            json!({ "tools": Vec::from_iter(names.chars().map(|name| json!({ "name": name }))) }).to_string()
        };
        let filtered = route.filter_tools(Json::parse(tools("ab").as_bytes()).unwrap());
        assert_eq!(filtered.unwrap().text(), tools(shown), "{list}");
    }
}

#[test]
fn a_stream_the_end_of_a_session_and_a_reply_need_no_rule() {
    let policy = endpoints(&inspected("mcp", "rules: [{ allow: { method: ping } }]"));
    let stream = json!({ "Accept": "application/json, Text/Event-Stream" });
    let reply = json!({ "jsonrpc": "2.0", "id": 1, "result": {} });
    for (line, headers, body, verdict) in [
        ("GET /", stream.clone(), Null, Allow),
        ("GET /", json!({ "Accept": "text/html" }), Null, Deny),
        ("PUT /", stream.clone(), Null, Deny),
        ("GET /", stream, rpc("ping", Null), Deny),
        ("DELETE /", Null, Null, Allow),
        ("DELETE /", Null, rpc("tools/list", Null), Deny),
        ("POST /", Null, reply.clone(), Allow),
        ("POST /", Null, json!({ "jsonrpc": "2.0", "result": {} }), Deny),
        ("POST /", Null, json!({ "jsonrpc": "2.0", "id": 1, "error": "no" }), Deny),
        ("POST /", json!({ "MCP-Protocol-Version": "2026-07-28" }), reply.clone(), Deny),
        ("POST /", Null, json!([reply, rpc("tools/list", Null)]), Deny),
        ("POST /", Null, rpc("initialize", json!({})), Deny),
    ] {
        assert_eq!(
            send(&policy, line, headers.clone(), body.clone()).verdict(),
            verdict,
            "{line} {headers} {body}"
        );
    }
}

#[test]
fn what_is_not_mcp_is_refused_even_in_audit_mode() {
    let policy = endpoints(&audited("mcp", "rules: [{ allow: { method: ping } }]"));
    let (old, legacy, modern) = ("2025-03-26", "2025-11-25", "2026-07-28");
    let ping = rpc("ping", Null);
    let note = |method| json!({ "jsonrpc": "2.0", "method": method });
    let tool = |name: &str| rpc("tools/call", json!({ "name": name }));
    let with_meta = |method, version, capabilities: Value| {
        let meta = json!({ "io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": capabilities });
        rpc(method, json!({ "_meta": meta }))
    };
    for (version, mirrored, body, verdict) in [
        (old, None, json!(vec![&ping; 64]), Allow),
        (old, None, json!(vec![&ping; 65]), Deny),
        (legacy, None, json!([rpc("initialize", Null)]), Deny),
        ("1999", None, json!([rpc("initialize", Null)]), Deny),
        (legacy, None, note("notifications/initialized"), Allow),
        (legacy, None, rpc("notifications/initialized", Null), Deny),
        (legacy, None, note("acme/x"), Allow),
        (legacy, None, rpc("tasks/get", Null), Allow),
        (legacy, None, note("tasks/get"), Deny),
        (legacy, None, rpc("server/discover", Null), Deny),
        (legacy, None, tool(&format!("a_.-{}", "1".repeat(124))), Allow),
        (legacy, None, tool(&"a".repeat(129)), Deny),
        (legacy, None, tool("a b"), Deny),
        (legacy, None, tool(""), Deny),
        (legacy, Some("ping"), ping.clone(), Allow),
        (legacy, Some("tools/list"), ping.clone(), Deny),
        (legacy, Some("=?base64?cG9uZw==?="), ping.clone(), Deny),
        (modern, None, note("acme/x"), Allow),
        (modern, Some("tasks/get"), with_meta("tasks/get", modern, json!({})), Allow),
        (modern, Some("ping"), with_meta("ping", modern, json!({})), Deny),
        (modern, Some("tools/list"), with_meta("tools/list", legacy, json!({})), Deny),
        (modern, Some("tools/list"), with_meta("tools/list", modern, json!([])), Deny),
    ] {
        let mut headers = json!({ "MCP-Protocol-Version": version });
        mirrored.iter().for_each(|method| headers["Mcp-Method"] = json!(method));
        let decision = send(&policy, "POST /", headers, body.clone());
        assert_eq!(decision.verdict(), verdict, "{version} {mirrored:?} {:.200}", body.to_string());
    }
}

#[test]
fn arguments_are_a_tools_or_a_prompts_and_otherwise_the_params() {
    let policy = endpoints(&inspected(
        "mcp",
        "mcp: { strict_tool_names: false },
         rules: [{ allow: { method: tools/call, tool: 'a b', arguments: { x: 1 } } },
                 { allow: { method: prompts/get, arguments: { x: 1 } } }],
         ask_rules: [{ method: acme/x, arguments: { x: 1 } }]",
    ));
    for (method, inside, outside) in
        [("tools/call", Allow, Deny), ("prompts/get", Allow, Deny), ("acme/x", Deny, Ask)]
    {
        let params = [json!({ "name": "a b", "arguments": { "x": 1 } }), json!({ "name": "a b", "x": 1 })];
        let verdicts = params.map(|params| send(&policy, "POST /", Null, rpc(method, params)).verdict());
        assert_eq!(verdicts, [inside, outside], "{method}");
    }
}

#[test]
fn an_mcp_deny_holds_where_json_rpc_picks_the_parser() {
    let policy = endpoints(
        &[
            inspected("json-rpc", "path: /rpc, rules: [{ allow: { method: '*' } }]"),
            inspected(
                "mcp",
                "rules: [{ allow: { method: ping } }], deny_rules: [{ method: tools/call, tool: rm }, { method: prompts/list }]",
            ),
        ]
        .join(","),
    );
    for (method, params, verdict) in [
        ("tools/call", json!({ "name": "ls" }), Allow),
        ("tools/call", json!({ "name": "rm" }), Deny),
        ("tools/call", json!({ "name": "rm", "Name": 1 }), Deny),
        ("tools/call", json!({ "name": "rm", "arguments": [] }), Deny),
        ("tools/call", json!(["rm"]), Deny),
        ("prompts/list", json!({ "Cursor": 1 }), Deny),
        ("eth_call", json!([1]), Allow),
    ] {
        assert_eq!(
            send(&policy, "POST /rpc", Null, rpc(method, params.clone())).verdict(),
            verdict,
            "{params}"
        );
    }
}
