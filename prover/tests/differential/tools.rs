//! `tool_policies`: methods, names, resources, and a server's own requests.

use serde_json::{Value, json};

use crate::{Dice, agree, merged};

pub(crate) fn message(method: &str, params: Value) -> Value {
    let id = (!method.starts_with("notifications/")).then_some(1);
    merged(json!({"jsonrpc": "2.0", "method": method}), json!({"id": id, "params": params}))
}

pub(crate) fn call(method: &str, params: Value) -> Value {
    json!({"server": "s", "body": message(method, params)})
}

fn server(dice: &Dice, rule: impl Fn(&Dice, bool) -> Value) -> Value {
    let settings = json!({
        "enforcement": dice.rarely(15, |_| json!("audit")),
        "access": dice.rarely(6, |_| json!("full")),
        "server_requests": dice.pick(json!([null, null, null, [], ["sampling"], ["elicitation", "roots"]])),
    });
    let name = if dice.below(30) == 0 { "other" } else { "s" };
    json!({"tool_policies": {name: merged(dice.rules(rule), settings)}})
}

#[test]
fn methods_and_names() {
    fn rule(dice: &Dice, _: bool) -> Value {
        let name = dice.pick(json!(["a", "b", "a*", "*b", "*", "?", {"any": ["a", "ab"]}]));
        let method = dice.pick(json!([
            "*",
            "ping",
            "p*",
            "tools/*",
            "prompts/get",
            "x/a",
            "x/*",
            "completion/complete",
            "subscriptions/listen"
        ]));
        let rule = dice.pick(json!([{"tool": name}, {"tool": name}, {"prompt": name}, {"method": method}]));
        merged(rule, json!({"arguments": dice.rarely(5, |_| json!({"x": "a"}))}))
    }
    let mut requests = vec![
        call("subscriptions/listen", json!({"notifications": {}})),
        call("resources/read", json!({"uri": "a:b"})),
    ];
    for arguments in [json!({}), json!({"x": "a"}), json!({"x": "b"}), json!({"x": 1})] {
        for name in ["a", "b", "c", "ab", "ac", "cb", "cc", ""] {
            let named = json!({"name": name, "arguments": arguments});
            requests.extend(["tools/call", "prompts/get"].map(|method| call(method, named.clone())));
            requests.push(call("completion/complete", json!({"ref": {"type": "ref/prompt", "name": name}})));
        }
        let methods = [
            "ping",
            "p",
            "tools/list",
            "tools/x",
            "prompts/list",
            "x/a",
            "x/b",
            "y",
            "tasks/get",
            "notifications/cancelled",
        ];
        requests.extend(methods.map(|method| call(method, arguments.clone())));
    }
    let asked = ["sampling/createMessage", "elicitation/create", "roots/list", "tasks/get", "ping", "y"];
    requests.extend(asked.map(|method| merged(call(method, Value::Null), json!({"from": "server"}))));
    agree(|dice| server(dice, rule), requests);
}

#[test]
fn resources() {
    fn rule(dice: &Dice, _: bool) -> Value {
        let uri = dice.pick(json!([
            "**",
            "file:///**",
            "file:///a",
            "file:///a/*",
            "file:///a/**",
            "file:///*/b",
            "**/b",
            "file://a/**",
            "https://a.test/**",
            "https://a.test/b",
            "https://a.test/*b",
            "https://a.test/a;*/b",
            "file:///a/b?q=*",
            "db://a/b?q=*",
            "db://a/*",
        ]));
        let method =
            dice.pick(json!([null, null, "resources/read", "resources/subscribe", "resources/unsubscribe"]));
        merged(json!({"uri": uri}), json!({"method": method}))
    }
    let mut requests = Vec::new();
    for origin in ["file://", "file://a", "FILE:", "https://a.test", "https://A.test:443", "db://a", "x:"] {
        for path in [
            "/a", "/b", "/c", "/a/", "/a/b", "/a/b/", "/a/c", "/c/b", "/a/c/b", "/a/c/c", "/a/../b",
            "/a/%62", "/a//b", "/a;p/b", "/a/;p/b", "/c;b",
        ] {
            for uri in ["", "?q=1", "?r/b", "#f", ";p"].map(|suffix| format!("{origin}{path}{suffix}")) {
                let methods = ["resources/read", "resources/subscribe", "resources/unsubscribe"];
                requests.extend(methods.map(|method| call(method, json!({"uri": uri}))));
            }
            let uri = format!("{origin}{path}");
            requests.push(call(
                "subscriptions/listen",
                json!({"notifications": {"resourceSubscriptions": [uri, "file:///a"]}}),
            ));
        }
        for path in ["/a", "/{v}", "/a/{v}", "/{v}/b", "/{v}/c", "/c/{v}", "/a/b{?q}", "/b?q={v}", "/{"] {
            let reference = json!({"type": "ref/resource", "uri": format!("{origin}{path}")});
            requests.push(call("completion/complete", json!({"ref": reference})));
        }
    }
    agree(|dice| server(dice, rule), requests);
}
