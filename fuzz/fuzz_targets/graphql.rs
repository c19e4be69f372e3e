//! GraphQL requests. Reeve names the operations that a second parser finds, and allows none that its rules forbid.
//!
//! The input is a query string, and on the lines after it a body or a bare document.

#![no_main]

use std::sync::LazyLock;

use reeve_fuzz::reference::graphql::operations;
use reeve_fuzz::reference::json::Value;
use reeve_fuzz::{API, endpoints, fields, is_allowed, policy};
use reeve_policies::Policy;
use reeve_policies::network::Head;

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    policy(&endpoints(&["host: api.test, protocol: graphql,
        rules: [{ allow: { operation_type: query } }, { allow: { operation_type: mutation, fields: [add] } }],
        deny_rules: [{ operation_type: query, fields: [secret] }]"]))
});

libfuzzer_sys::fuzz_target!(|input: &str| {
    let [query, body] = fields(input);
    check(if body.is_empty() { "GET" } else { "POST" }, query, body.as_bytes());
    check("POST", "", serde_json::json!({ "query": body, "operationName": query }).to_string().as_bytes());
});

fn check(method: &str, query: &str, body: &[u8]) {
    let head =
        Head { method, target: &format!("/?{query}"), headers: &[("content-type", b"application/json")] };
    let Ok(route) = POLICY.route(&API, &head) else { return };
    let pairs = url::form_urlencoded::parse(query.as_bytes());
    let in_query =
        Value::Object(pairs.map(|(key, value)| (key.into(), Value::String(value.into()))).collect());
    let in_body = Value::parse(body);
    let items = in_body.iter().flat_map(Value::batch).chain([&in_query]);
    let (named, is_allowed) = (route.operations(body), is_allowed(route.decide(Some(body))));
    for operation in items.flat_map(operations) {
        assert!(named.is_empty() || named.contains(&operation), "{operation} is not in {named:?}");
        let is_harmless = operation.starts_with("query") && operation.split(' ').all(|word| word != "secret");
        assert!(!is_allowed || is_harmless || operation == "mutation add", "{operation} is allowed");
    }
}
