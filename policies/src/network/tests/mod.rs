mod connections;
mod protocols;
mod readings;
mod rest;

use serde_json::{Value, json};

use crate::testing::{ask, policy};
use crate::{Decision, Policy};

fn endpoints(list: &str) -> Policy {
    policy(&format!("network_policies: {{ n: {{ binaries: [{{ path: /a }}], endpoints: [{list}] }} }}"))
}

/// An enforcing endpoint on `a.test:443`.
fn inspected(protocol: &str, keys: &str) -> String {
    format!("{{ host: a.test, port: 443, protocol: {protocol}, enforcement: enforce, {keys} }}")
}

/// `line` is a method and a target. `Value::Null` is no headers, or no body.
fn send<'p>(policy: &'p Policy, line: &str, headers: Value, body: Value) -> Decision<'p> {
    let (method, target) = line.split_once(' ').unwrap();
    ask(
        policy,
        &json!({ "method": method, "url": format!("https://a.test{target}"), "headers": headers, "body": body }),
    )
}
