use serde_json::Value::Null;
use serde_json::json;

use super::{audited, endpoints, inspected, send};
use crate::Verdict::{Allow, Ask, Deny};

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
fn a_message_is_judged_once_its_upgrade_is_allowed_or_approved() {
    let text = "{ method: WEBSOCKET_TEXT, path: / }";
    let stop = "{ method: WEBSOCKET_TEXT, path: /, arguments: { op: stop } }";
    for (keys, expected) in [
        (format!("rules: [{{ allow: {text} }}], ask_rules: [{{ method: GET, path: / }}]"), [Allow; 4]),
        (format!("access: read-only, ask_rules: [{text}]"), [Ask; 4]),
        (format!("access: read-write, deny_rules: [{text}]"), [Deny; 4]),
        (format!("access: read-write, deny_rules: [{stop}]"), [Allow, Deny, Deny, Deny]),
    ] {
        let policy = endpoints(&inspected("websocket", &keys));
        let messages =
            [("TEXT", r#"{"op":"go"}"#), ("TEXT", r#"{"op":"stop"}"#), ("TEXT", "go"), ("BINARY", "")];
        let verdict =
            |(kind, body)| send(&policy, &format!("WEBSOCKET_{kind} /"), Null, json!(body)).verdict();
        assert_eq!(messages.map(verdict), expected, "{keys}");
    }
}

#[test]
fn only_a_message_that_is_read_must_be_unambiguous() {
    let twice = json!(r#"{"op":1,"op":2}"#);
    for (keys, verdict) in [
        ("access: read-write", Allow),
        ("access: read-write, deny_rules: [{ method: WEBSOCKET_TEXT, path: /, arguments: { op: 3 } }]", Deny),
    ] {
        let policy = endpoints(&audited("websocket", keys));
        assert_eq!(send(&policy, "WEBSOCKET_TEXT /", Null, twice.clone()).verdict(), verdict, "{keys}");
    }
}

#[test]
fn a_message_over_the_limit_is_refused_even_in_audit_mode() {
    let policy = endpoints(&audited(
        "websocket",
        "graphql_max_body_bytes: 20, rules: [{ allow: { method: GET, path: / } }, { allow: { operation_type: query } }]",
    ));
    let verdict =
        |size| send(&policy, "WEBSOCKET_TEXT /", Null, json!(format!("{:size$}", r#"{"type":"ping"}"#)));
    assert_eq!([19, 20, 21].map(|size| verdict(size).verdict()), [Allow, Allow, Deny]);
}

#[test]
fn write_access_to_graphql_lets_no_binary_message_through_a_rest_endpoint() {
    let rest = inspected("rest", "path: /s, access: read-only, websocket_credential_rewrite: true");
    for (beside, verdict) in [
        (inspected("graphql", "access: full"), Deny),
        (inspected("rest", "access: read-write"), Allow),
        (
            format!(
                "{}, {}",
                inspected("rest", "path: '/*', access: read-write"),
                inspected("graphql", "access: full")
            ),
            Allow,
        ),
    ] {
        let policy = endpoints(&format!("{rest}, {beside}"));
        assert_eq!(send(&policy, "WEBSOCKET_BINARY /s", Null, Null).verdict(), verdict, "{beside}");
    }
}
