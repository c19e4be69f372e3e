mod connections;
mod graphql;
mod heads;
mod json_rpc;
mod mcp;
mod readings;
mod rest;
mod websocket;

use serde_json::{Value, json};

use super::{Address, Destination, Head, Route};
use crate::testing::{ask, policy};
use crate::{Decision, Host, Policy};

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

/// An endpoint that only audits, so that all that it denies is refused before any rule is tried.
fn audited(protocol: &str, keys: &str) -> String {
    inspected(protocol, keys).replace("enforcement: enforce", "enforcement: audit")
}

/// The route of a request to `a.test:443`.
#[track_caller]
fn route<'p, 'a>(policy: &'p Policy, head: &'a Head<'a>) -> Route<'p, 'a> {
    let host = &Host::parse("a.test").unwrap();
    policy.route(&Destination { host, port: 443, address: Address::Unchecked, caller: None }, head).unwrap()
}

fn rpc(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}
