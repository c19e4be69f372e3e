//! JSON, JSON-RPC and MCP. What is forwarded is one line, and parses to what was judged. Whatever is allowed, in the
//! gateway or in transit, is allowed as any parser reads it. The id that is sniffed is the message's own.

#![no_main]

use std::sync::LazyLock;

use reeve_fuzz::reference::json::Value;
use reeve_fuzz::{API, allows_message, endpoints, is_allowed, policy};
use reeve_policies::json::{Json, MAX_DEPTH};
use reeve_policies::jsonrpc::Message;
use reeve_policies::network::Head;
use reeve_policies::{Policy, Request, decide};
use reeve_proxy::fuzzing::sniff;

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let call = "tool: get, arguments: { key: { any: [a, b] }, size: { min: 1, max: 10, optional: true } }";
    let mcp = format!(
        "host: api.test, path: /mcp, protocol: mcp, mcp: {{ versions: [2025-03-26] }},
        rules: [{{ allow: {{ method: tools/call, {call} }} }}]"
    );
    policy(&format!("{}tool_policies: {{ s: {{ rules: [{{ allow: {{ {call} }} }}] }} }}", endpoints(&[&mcp])))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let sighted = sniff(input);
    let value = Value::parse(input);
    let Ok(json) = Json::parse(input) else { return assert_eq!(value, None) };
    if let Some(value) = &value {
        assert_eq!(json.check_strict().is_ok(), !value.repeats_a_key() && value.depth() <= MAX_DEPTH);
    }
    if json.check_strict().is_ok() {
        let canonical = json.canonical();
        assert_eq!(canonical.as_json().canonical(), canonical);
        assert_eq!(Value::parse(canonical.text().as_bytes()), value);
    }
    let head = Head { method: "POST", target: "/mcp", headers: &[("content-type", b"application/json")] };
    if is_allowed(decide(&POLICY, &Request::Http { destination: &API, head: &head, body: Some(input) })) {
        value.iter().flat_map(Value::batch).for_each(assert_permitted);
    }

    let Ok(message) = Message::parse_strict(json) else { return };
    let line = message.to_line();
    assert!(!line.contains(&b'\n') && !line.contains(&b'\r'));
    let again = Message::parse_strict(Json::parse(&line).expect("it is JSON")).expect("it is a message");
    assert_eq!(again.to_line(), line);
    if let (Some(judged), Some(sent)) = (&value, &Value::parse(&line)) {
        let is_call = !matches!(message, Message::Response { .. });
        for key in ["id", "method", "result", "error"].into_iter().chain(is_call.then_some("params")) {
            assert_eq!(member(sent, key), member(judged, key), "{key}");
        }
        if allows_message(&POLICY, json.text()) {
            assert_permitted(sent);
        }
    }
    let expected = match &message {
        Message::Request { id, .. } => Some((id.clone(), true)),
        Message::Response { id, .. } => Some((id.clone(), false)),
        Message::Notification(_) => None,
    };
    let expected = expected.filter(|(id, _)| id.as_json() != Json::NULL);
    assert_eq!(sniff(&line), expected);
    assert_eq!(sighted, expected);
});

fn member<'a>(message: &'a Value, key: &str) -> Vec<&'a Value> {
    message.readings(&[key]).into_iter().filter(|value| **value != Value::Null).collect()
}

fn assert_permitted(message: &Value) {
    if message.readings(&["method"]).iter().any(|method| method.as_str() == Some("tools/call")) {
        assert!(message.surely(&["params", "name"], |name| name == "get"));
        let values = |key| message.readings(&["params", "arguments", key]).into_iter().flat_map(Value::batch);
        assert!(
            values("key").count() > 0 && values("key").all(|key| matches!(key.as_str(), Some("a" | "b")))
        );
        assert!(values("size").all(|size| matches!(size, Value::Number(1.0..=10.0))));
    }
}
