//! Connections, routes and REST.

use serde_json::{Value, json};

use crate::arguments::{conditions, scalar};
use crate::{Dice, agree, each, merged, product};

/// Endpoints on `a.test:443`, for any program.
pub(crate) fn on_one_host(endpoints: Vec<Value>) -> Value {
    let endpoints: Vec<_> =
        endpoints.into_iter().map(|it| merged(json!({"host": "a.test", "port": 443}), it)).collect();
    json!({"network_policies": {"n": {"binaries": [{"path": "/**"}], "endpoints": endpoints}}})
}

pub(crate) fn inspected(dice: &Dice, protocol: &str, grants: Value) -> Value {
    merged(
        json!({"protocol": protocol, "enforcement": if dice.below(15) == 0 { "audit" } else { "enforce" }}),
        grants,
    )
}

/// Rules, or `access` with their asks and denies.
pub(crate) fn grants(dice: &Dice, rule: impl Fn(&Dice, bool) -> Value) -> Value {
    let access = dice.rarely(4, |dice| dice.pick(json!(["read-only", "read-write", "full"])));
    let mut grants = dice.rules(rule);
    if !access.is_null() {
        grants["rules"] = Value::Null;
    }
    merged(merged(json!({}), grants), json!({"access": access}))
}

pub(crate) fn rest_rule(dice: &Dice, _: bool) -> Value {
    let path = dice.pick(json!(["/**", "/a", "/a/*", "/a/**", "/*/b", "/**/b", "/a*", "/{a,b}", "/a/b"]));
    json!({"method": dice.pick(json!(["*", "GET", "HEAD", "POST", "DELETE"])), "path": path, "ignore_case": dice.below(6) == 0})
}

pub(crate) fn urls(targets: &[&str]) -> Vec<Value> {
    targets.iter().map(|target| json!({"url": format!("https://a.test{target}")})).collect()
}

#[test]
fn connections() {
    fn endpoint(dice: &Dice) -> Value {
        let host = dice.pick(json!([
            "a.a.test",
            "a.a.test",
            "*.a.test",
            "**.a.test",
            "a*.a.test",
            "10.0.0.1",
            "127.0.0.1",
            "host.reeve.internal",
            null
        ]));
        let reach = dice.pick(json!([{}, {}, {}, {"addresses": "public"}, {"addresses": "private"}, {"allowed_ips": ["10.0.0.0/24"]}, {"allowed_ips": ["10.0.0.0/23", "8.8.8.8"]}]));
        let read = |access| json!({"protocol": "rest", "enforcement": "enforce", "access": access});
        let kind = dice.pick(
            json!([{}, {}, {"tls": "skip"}, {"plaintext": true}, read("read-only"), read("read-write")]),
        );
        [json!({"host": host}), reach, kind]
            .into_iter()
            .fold(json!({"ports": dice.pick(json!([[443], [443], [443, 6443], [6443]]))}), merged)
    }
    fn entry(dice: &Dice) -> Value {
        let binaries =
            dice.list(0, 2, |dice| json!({"path": dice.pick(json!(["/b/a", "/b/b", "/b/*", "/**"]))}));
        json!({"binaries": binaries, "endpoints": dice.list(1, 2, endpoint)})
    }
    let mut kinds = Vec::new();
    for host in [
        "a.a.test",
        "ab.a.test",
        "b.a.test",
        "b.b.a.test",
        "b.test",
        "10.0.0.1",
        "10.0.1.1",
        "127.0.0.1",
        "host.reeve.internal",
    ] {
        for place in [443, 6443].map(|port| format!("{host}:{port}")) {
            kinds.extend([json!({"connect": place}), json!({"connect": place, "raw": true})]);
            kinds.extend(
                [("GET", ""), ("POST", ""), ("GET", "..")].map(
                    |(method, path)| json!({"method": method, "url": format!("https://{place}/{path}")}),
                ),
            );
        }
    }
    let mut addresses =
        each("ip", json!([null, "8.8.8.8", "8.8.8.9", "10.0.0.1", "10.0.1.1", "10.0.2.1", "127.0.0.1"]));
    addresses.push(json!({"mapped": true}));
    let mut callers = each("binary", json!([null, "/b/a", "/b/b", "/b/c", "/c"]));
    callers.push(json!({"binary": "/b/a", "ancestors": ["/b/b"]}));
    agree(
        |dice| json!({"network_policies": {"m": entry(&dice.part()), "n": entry(&dice.part())}}),
        product(&[kinds, addresses, callers]),
    );
}

#[test]
fn routes_and_paths() {
    fn endpoint(dice: &Dice) -> Value {
        let settings = json!({
            "path": dice.pick(json!([null, null, "/a/**", "/a/b", "/*b"])),
            "allow_encoded_slash": dice.rarely(8, |_| json!(true)),
        });
        let kind = inspected(dice, "rest", grants(dice, rest_rule));
        merged(if dice.below(10) == 0 { json!({}) } else { kind }, settings)
    }
    let targets = [
        "/", "/a", "/A", "/b", "/c", "/ab", "/ac", "/a/", "/a/b", "/A/B", "/a/c", "/c/b", "/a/c/b", "/a/b/c",
        "/c/c/b", "/c/c", "/a%2Fb", "/a/c%2F", "/c/../a",
    ];
    let methods = each(
        "method",
        json!(["GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "X", "WEBSOCKET_TEXT", "WEBSOCKET_BINARY"]),
    );
    let overrides = ["GET", "DELETE", "X"].map(|method| json!({"x-http-method-override": method}));
    let headers = each(
        "headers",
        [json!(null), json!({"upgrade": "websocket"})].into_iter().chain(overrides).collect(),
    );
    agree(|dice| on_one_host(dice.list(1, 2, endpoint)), product(&[urls(&targets), methods, headers]));
}

#[test]
fn queries_headers_and_bodies() {
    fn rule(dice: &Dice, is_allow: bool) -> Value {
        let query =
            dice.rarely(3, |dice| json!({"x": dice.pick(json!(["a", "*", "a*", {"any": ["a", "b"]}]))}));
        let header = |dice: &Dice| {
            dice.pick(
                json!(["a", {"glob": "a*"}, {"absent": true}, {"not": "a"}, {"glob": "a", "optional": true}]),
            )
        };
        let line = json!({"method": dice.pick(json!(["*", "POST"])), "path": "/**", "query": query, "headers": dice.rarely(4, |dice| json!({"X-H": header(dice)}))});
        merged(conditions(dice, is_allow, 1, json!(["x", "y"]), scalar), line)
    }
    let headers = each(
        "headers",
        json!([null, {"x-h": "a"}, {"x-h": "ab"}, {"x-h": "b"}, {"x-h": "a", "X-H": "b"}, {"x_h": "a"}]),
    );
    let mut bodies = each(
        "body",
        json!([null, "text", {}, [], {"x": "a"}, {"x": "b"}, {"x": 1}, {"x": 3}, {"x": true}, {"y": "a"}, {"y": 1}, {"x": "a", "y": "a"}, {"z": 1}]),
    );
    for (kind, body) in [
        ("json", r#"{"x":1,"x":2}"#),
        ("x-www-form-urlencoded", "x=a"),
        ("x-www-form-urlencoded", "x=a&x=b"),
        ("x-www-form-urlencoded", "x=a;y=a"),
    ] {
        bodies.push(json!({"body": body, "headers": {"content-type": format!("application/{kind}")}}));
    }
    let targets = urls(&[
        "/",
        "/?x=a",
        "/?x=b",
        "/?x=ab",
        "/?x=a.b",
        "/?x=a&x=b",
        "/?x=a&x=c",
        "/?y=a",
        "/?X[k]=a",
        "/?x=a&X=b",
        "/?z;x=a",
        "/?_method=GET",
    ]);
    let requests = product(&[targets, each("method", json!(["GET", "POST"])), headers, bodies]);
    agree(|dice| on_one_host(vec![inspected(dice, "rest", grants(dice, rule))]), requests);
}
