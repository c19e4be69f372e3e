//! GraphQL, WebSocket, JSON-RPC and MCP in transit, alone and beside each other.

use serde_json::{Value, json};

use crate::arguments::conditions;
use crate::network::{grants, inspected, on_one_host, rest_rule, urls};
use crate::tools::message;
use crate::{Dice, agree, each, merged, product};

fn graphql_rule(dice: &Dice, _: bool) -> Value {
    let narrowing = json!({
        "operation_name": dice.pick(json!([null, null, null, "A", "A*"])),
        "fields": dice.pick(json!([null, null, ["a"], ["b"], ["a", "b"], ["a*"]])),
    });
    merged(
        json!({"operation_type": dice.pick(json!(["query", "query", "mutation", "subscription", "*"]))}),
        narrowing,
    )
}

fn graphql(dice: &Dice) -> Value {
    let registry = |dice: &Dice| {
        let query = json!({"operation_type": dice.pick(json!(["query", "mutation"])), "fields": dice.pick(json!([["a"], ["a", "b"], []]))});
        json!({"persisted_queries": "allow_registered", "graphql_persisted_queries": {"h": query}})
    };
    let limit = json!({"graphql_max_body_bytes": dice.rarely(6, |_| json!(1000))});
    [dice.rarely(4, registry), limit]
        .into_iter()
        .fold(inspected(dice, "graphql", grants(dice, graphql_rule)), merged)
}

fn operations() -> Vec<Value> {
    let mut all = vec![json!({"id": "h"}), json!({"id": "other"}), json!({"query": "{"})];
    for kind in ["query", "mutation", "subscription"] {
        for name in ["", "A", "AB", "B"] {
            all.extend(
                ["a", "b", "c", "ab", "a b", "a ab", "a c", "ab b"]
                    .map(|fields| json!({"query": format!("{kind} {name} {{ {fields} }}")})),
            );
        }
    }
    all
}

fn small(dice: &Dice) -> Value {
    dice.pick(json!(["a", {"any": ["a", "b"]}, {"absent": true}, {"not": "a"}]))
}

fn websocket(dice: &Dice, reads_graphql: bool) -> Value {
    let rule = |dice: &Dice, is_allow| {
        let line = json!({"method": dice.pick(json!(["GET", "WEBSOCKET_TEXT", "WEBSOCKET_TEXT", "*"])), "path": dice.pick(json!(["/**", "/a"]))});
        if reads_graphql {
            graphql_rule(dice, is_allow)
        } else {
            merged(line, dice.rarely(2, |dice| conditions(dice, is_allow, 1, json!(["x"]), small)))
        }
    };
    let mut grants = grants(dice, rule);
    if let Some(rules) = grants.get_mut("rules").and_then(Value::as_array_mut) {
        rules.push(json!({"allow": {"method": "GET", "path": dice.pick(json!(["/**", "/**", "/a"]))}}));
    }
    inspected(dice, "websocket", grants)
}

fn json_rpc(dice: &Dice, most_conditions: usize) -> Value {
    let rule = |dice: &Dice, is_allow| {
        let method = json!({"method": dice.pick(json!(["a", "b", "*", "tools/call", "ping"]))});
        if most_conditions == 0 {
            method
        } else {
            merged(method, conditions(dice, is_allow, most_conditions, json!(["x", "0", "1", "*"]), small))
        }
    };
    inspected(dice, "json-rpc", dice.rules(rule))
}

fn mcp(dice: &Dice, most_conditions: usize) -> Value {
    let rule = |dice: &Dice, is_allow| {
        let tool = json!({"method": "tools/call", "tool": dice.pick(json!(["a", "a*", "*", "a b", {"any": ["a", "b"]}]))});
        let method = json!({"method": dice.pick(json!(["initialize", "ping", "tools/*", "prompts/get", "resources/read", "server/discover", "a"]))});
        let rule = dice.pick(json!([tool, method]));
        if most_conditions == 0 {
            rule
        } else {
            merged(
                rule,
                dice.rarely(2, |dice| {
                    conditions(dice, is_allow, most_conditions, json!(["x", "x", "uri"]), small)
                }),
            )
        }
    };
    let options = json!({
        "versions": dice.pick(json!([null, null, ["2025-03-26"], ["2025-11-25", "2026-07-28"], ["2026-07-28"]])),
        "strict_tool_names": dice.rarely(6, |_| json!(false)),
        "allow_all_known_mcp_methods": dice.below(4) == 0,
    });
    merged(inspected(dice, "mcp", dice.rules(rule)), json!({"mcp": merged(json!({}), options)}))
}

/// Every call, under three revisions, and MCP's own traffic.
fn mcp_requests() -> Vec<Value> {
    let mut calls =
        vec![("resources/read", json!({"uri": "a"})), ("resources/read", json!({"uri": "c", "x": "a"}))];
    for arguments in [
        json!({}),
        json!({"x": "a"}),
        json!({"x": "b"}),
        json!({"x": "c"}),
        json!({"uri": "a"}),
        json!({"z": 1}),
    ] {
        calls.extend(
            ["a", "b", "c", "ab", "a.b", "a b"]
                .map(|name| ("tools/call", json!({"name": name, "arguments": arguments}))),
        );
        calls.push(("prompts/get", json!({"name": "a", "arguments": arguments})));
        calls.extend(
            ["initialize", "ping", "tools/list", "tools/x", "server/discover", "a", "b", "c"]
                .map(|method| (method, arguments.clone())),
        );
    }
    let mut requests = Vec::new();
    for revision in ["2025-03-26", "2025-11-25", "2026-07-28", "bad"] {
        let version = json!({"mcp-protocol-version": revision});
        for (method, params) in &calls {
            let meta = json!({"io.modelcontextprotocol/protocolVersion": revision, "io.modelcontextprotocol/clientCapabilities": {}});
            let params = merged(params.clone(), json!({"_meta": (revision == "2026-07-28").then_some(meta)}));
            let mirrors = json!({"mcp-method": method, "mcp-name": params.get("name").or(params.get("uri"))});
            requests.push(json!({"method": "POST", "headers": merged(version.clone(), mirrors), "body": message(method, params)}));
        }
        let bodies = json!([null, {"jsonrpc": "2.0", "id": 1, "result": {}}, message("ping", Value::Null), [message("ping", Value::Null), message("a", Value::Null)]]);
        let headers = json!({"headers": merged(version, json!({"accept": "text/event-stream"}))});
        requests.extend(product(&[
            vec![headers],
            each("method", json!(["GET", "POST", "DELETE"])),
            each("body", bodies),
        ]));
    }
    requests
}

#[test]
fn graphql_requests() {
    fn endpoint(dice: &Dice) -> Value {
        merged(graphql(dice), json!({"path": dice.pick(json!([null, null, "/a"]))}))
    }
    let bodies = each(
        "body",
        operations().into_iter().chain([json!([{"query": "{a}"}, {"query": "mutation {b}"}])]).collect(),
    );
    let mut requests = product(&[urls(&["/", "/a"]), each("method", json!(["POST", "PUT"])), bodies]);
    requests.extend(product(&[
        urls(&["/?query={a}", "/a?query=mutation{b}", "/?id=h"]),
        each("method", json!(["GET"])),
    ]));
    agree(|dice| on_one_host(dice.list(1, 2, endpoint)), requests);
}

#[test]
fn websocket_messages() {
    let subscriptions =
        operations().into_iter().map(|payload| json!({"type": "subscribe", "payload": payload}));
    let plain = [
        json!(null),
        json!("text"),
        json!(r#"{"x":1,"x":2}"#),
        json!({"type": "ping"}),
        json!({}),
        json!({"z": 1}),
    ];
    let bodies =
        each("body", subscriptions.chain(plain).chain(each("x", json!(["a", "b", "c", 1]))).collect());
    let mut requests = product(&[each("method", json!(["WEBSOCKET_TEXT"])), bodies]);
    requests.extend(product(&[
        each("method", json!(["WEBSOCKET_BINARY", "GET", "POST"])),
        each("headers", json!([null, {"upgrade": "websocket"}])),
    ]));
    agree(
        |dice| on_one_host(vec![websocket(&dice.part(), dice.below(2) == 0)]),
        product(&[urls(&["/", "/a", "/a?x=a"]), requests]),
    );
}

#[test]
fn json_rpc_calls() {
    let params = json!([null, {}, {"x": "a"}, {"x": "b"}, {"x": "c"}, {"z": 1}, [], ["a"], ["b"], ["c"], ["a", "a"], ["a", "b"], ["a", "c"], ["b", "a"], ["c", "a"], ["a", "a", "c"], 1]);
    let of =
        |method| params.as_array().into_iter().flatten().map(move |params| message(method, params.clone()));
    let batch = json!([message("a", json!(["a"])), message("b", Value::Null)]);
    let bodies = each(
        "body",
        ["a", "b", "c", "ping", "tools/call"].into_iter().flat_map(of).chain([batch, json!({})]).collect(),
    );
    agree(
        |dice| on_one_host(vec![json_rpc(dice, 2)]),
        product(&[urls(&["/"]), each("method", json!(["POST", "GET"])), bodies]),
    );
}

#[test]
fn mcp_in_transit() {
    agree(|dice| on_one_host(vec![mcp(dice, 1)]), product(&[urls(&["/"]), mcp_requests()]));
}

#[test]
fn one_protocol_against_another() {
    fn endpoint(dice: &Dice) -> Value {
        let (path, own) = (json!({"path": dice.pick(json!([null, "/a", "/a/**"]))}), dice.part());
        let kind = match dice.below(6) {
            0 => graphql(&own),
            1 => websocket(&own, true),
            2 => json_rpc(&own, 0),
            3 => mcp(&own, 0),
            _ => inspected(&own, "rest", grants(&own, rest_rule)),
        };
        merged(kind, path)
    }
    let operations = operations().into_iter().step_by(3);
    let texts = operations
        .clone()
        .map(|it| json!({"method": "WEBSOCKET_TEXT", "body": {"type": "start", "payload": it}}));
    let posts = operations.map(|it| json!({"method": "POST", "body": it}));
    let plain = each("method", json!(["GET", "HEAD", "POST", "PUT", "DELETE", "WEBSOCKET_BINARY"]));
    let requests = texts.chain(posts).chain(plain).chain(mcp_requests().into_iter().step_by(3)).collect();
    agree(
        |dice| on_one_host(dice.list(1, 2, endpoint)),
        product(&[urls(&["/", "/a", "/A", "/a/", "/a/b", "/a?query={a}"]), requests]),
    );
}

#[test]
fn mcp_behind_json_rpc() {
    fn policy(dice: &Dice) -> Value {
        let any_call = json!({"path": "/a", "rules": [{"allow": {"method": "*"}}]});
        on_one_host(vec![inspected(dice, "json-rpc", any_call), mcp(dice, 0)])
    }
    let params =
        json!([{"name": "a"}, {"name": "b"}, {"name": "c"}, {"name": "ab"}, {"name": "c", "Name": "a"}, []]);
    let bodies = ["tools/call", "prompts/get", "ping", "a"].into_iter().flat_map(|method| {
        params.as_array().into_iter().flatten().map(move |params| message(method, params.clone()))
    });
    let posts = bodies.map(|body| json!({"method": "POST", "body": body})).collect();
    agree(policy, product(&[urls(&["/", "/a"]), posts]));
}
