mod resources;

use serde_json::{Value, json};

use super::*;
use crate::Verdict::{Allow, Ask, Deny};
use crate::json::Json;
use crate::testing::{ask, policy};
use crate::{Decision, Policy, Request, decide};

fn entry(yaml: &str) -> Policy {
    policy(&format!("tool_policies:\n  s: {{ {yaml} }}"))
}

fn send<'p>(policy: &'p Policy, method: &str, params: Value) -> Decision<'p> {
    ask(
        policy,
        &json!({ "server": "s", "body": { "jsonrpc": "2.0", "id": 1, "method": method, "params": params } }),
    )
}

fn call<'p>(policy: &'p Policy, tool: &str, arguments: Value) -> Decision<'p> {
    send(policy, "tools/call", json!({ "name": tool, "arguments": arguments }))
}

#[test]
fn deny_comes_before_ask_and_ask_before_allow() {
    let policy = entry(
        "rules: [{ allow: { tool: 'a.*' } }, { allow: { tool: { any: [a.always, a.never] } }, overrides_ask: true }],
         ask_rules: [{ tool: { any: [a.held, a.always, b] } }], deny_rules: [{ tool: '*never' }]",
    );
    for (tool, verdict, rule) in [
        ("a.x.y", Allow, Some("rules[0]")),
        ("a.held", Ask, Some("ask_rules[0]")),
        ("a.always", Allow, Some("rules[1]")),
        ("a.never", Deny, Some("deny_rules[0]")),
        ("b", Ask, Some("ask_rules[0]")),
        ("c", Deny, None),
    ] {
        let decision = call(&policy, tool, json!({}));
        let rule = rule.map(|rule| format!("tool_policies.s.{rule}"));
        assert_eq!((decision.verdict(), decision.rule()), (verdict, rule.as_deref()), "{tool}");
    }
}

#[test]
fn an_ask_lowers_as_a_deny_and_raises_as_an_allow() {
    let policy = entry(
        "rules: [{ allow: { tool: open } }], ask_rules: [{ tool: '*', arguments: { p: { under: /a } } }]",
    );
    for (path, open, closed) in [
        (json!("/a/b"), Ask, Ask),
        (json!("/a/.."), Ask, Deny),
        (json!(["/a", "/b"]), Ask, Deny),
        (json!("/b"), Allow, Deny),
    ] {
        let verdicts = ["open", "closed"].map(|tool| call(&policy, tool, json!({ "p": path })).verdict());
        assert_eq!(verdicts, [open, closed], "{path}");
    }
}

#[test]
fn a_reason_names_the_nearest_rule_and_repeats_no_value() {
    let policy = entry(
        "rules: [{ allow: { tool: t, arguments: { a: 1, p: x } } }, { allow: { tool: t, arguments: { a: 2, p: { under: /srv } } } }]",
    );
    assert_eq!(
        call(&policy, "t", json!({ "a": 2, "p": "/private" })).reason(),
        "no rule allows calling the tool `t` like this: for tool_policies.s.rules[1], the argument `p` must be a path under `/srv`"
    );
    let decision = call(&policy, &"\x1b[2J\n".repeat(9000), json!({}));
    assert!(
        decision.reason().len() < 400 && !decision.reason().contains(['\x1b', '\n']),
        "{}",
        decision.reason()
    );
}

#[test]
fn audit_mode_lets_through_what_would_be_refused_or_held() {
    let policy = entry(
        "enforcement: audit, rules: [{ allow: { tool: a } }], ask_rules: [{ tool: b }], deny_rules: [{ tool: c }]",
    );
    for (tool, audited) in [("a", false), ("b", true), ("c", true), ("d", true)] {
        let decision = call(&policy, tool, json!({}));
        assert_eq!((decision.verdict(), decision.audited()), (Allow, audited));
        assert!(policy.shows("s", Listed::Tool(tool)));
    }
}

#[test]
fn housekeeping_needs_an_entry_and_no_rule() {
    let policy =
        entry("ask_rules: [{ method: '*' }, { method: prompts/list }], deny_rules: [{ method: tasks/list }]");
    for (method, verdict) in [
        ("initialize", Allow),
        ("tasks/get", Allow),
        ("tasks/list", Deny),
        ("prompts/list", Ask),
        ("acme/x", Ask),
        ("tasks/run", Ask),
    ] {
        assert_eq!(send(&policy, method, json!({})).verdict(), verdict, "{method}");
        assert_eq!(send(&Policy::empty(), method, json!({})).verdict(), Deny);
    }
    assert_eq!(send(&entry(""), "acme/x", json!({})).verdict(), Deny);
    assert_eq!(send(&entry("access: full"), "acme/x", json!({})).verdict(), Allow);
}

#[test]
fn a_server_asks_only_what_is_listed() {
    let methods =
        ["ping", "elicitation/create", "sampling/createMessage", "roots/list", "tasks/get", "acme/x"];
    for (yaml, expected) in [
        ("access: full", [Allow, Allow, Deny, Deny, Allow, Deny]),
        ("server_requests: [sampling, roots]", [Allow, Deny, Allow, Allow, Allow, Deny]),
        ("server_requests: []", [Allow, Deny, Deny, Deny, Deny, Deny]),
    ] {
        let policy = entry(yaml);
        assert_eq!(
            methods.map(|method| decide(&policy, &Request::Server { server: "s", method }).verdict()),
            expected
        );
    }
}

#[test]
fn lists_and_completion_show_what_could_be_allowed() {
    let policy = entry(
        "rules: [{ allow: { tool: 'r*', arguments: { a: 1 } } }, { allow: { prompt: hello } }, { allow: { uri: 'x://docs/**' } }],
         ask_rules: [{ tool: write }],
         deny_rules: [{ tool: rm }, { tool: read, arguments: { a: 2 } }, { uri: 'x://docs/{private/**,7}' }]",
    );
    assert_eq!(
        ["read", "write", "rm", "hello"].map(|name| policy.shows("s", Listed::Tool(name))),
        [true, true, false, false]
    );
    assert!(!policy.shows("other", Listed::Tool("read")));
    let complete = |reference: Value| {
        send(&policy, "completion/complete", json!({ "ref": reference })).verdict() == Allow
    };
    for (name, shown) in [("hello", true), ("read", false)] {
        assert_eq!(policy.shows("s", Listed::Prompt(name)), shown);
        assert_eq!(complete(json!({ "type": "ref/prompt", "name": name })), shown);
    }
    for (template, shown) in [
        ("x://docs/{id}", true),
        ("x://{+path}", true),
        ("x://docs{/id}{?v}", true),
        ("x://mail/{id}", false),
        ("x://docs/private/{id}", false),
        ("x://docs/{", false),
    ] {
        assert_eq!(policy.shows("s", Listed::Template(template)), shown, "{template}");
        assert_eq!(complete(json!({ "type": "ref/resource", "uri": template })), shown, "{template}");
    }
}

#[test]
fn a_pin_holds_a_name_to_one_server() {
    let by_url = entry("server: { url: 'https://*.example.com/mcp' }");
    let check = |url| by_url.check_pin("s", ServerIdentity::Url(url), false);
    assert!(check("https://A.example.com:443/mcp").is_ok());
    for url in
        ["http://a.example.com/mcp", "https://other.test?.example.com/mcp", "https://a.example.com/token"]
    {
        assert!(!check(url).unwrap_err().to_string().contains("token"), "{url}");
    }
    let by_command = entry("server: { command: [npx, server] }, sandboxed: true");
    let command = ["npx".to_owned(), "server".to_owned()];
    assert!(by_command.check_pin("s", ServerIdentity::Command(&command), true).is_ok());
    assert!(by_command.check_pin("s", ServerIdentity::Command(&command), false).is_err());
    assert!(by_command.check_pin("s", ServerIdentity::Command(&command[..1]), true).is_err());
    assert!(by_url.check_pin("s", ServerIdentity::Command(&command), true).is_err());
}

#[test]
fn names_and_keys_that_the_server_lacks_get_a_warning() {
    let policy = entry(
        "deny_rules: [{ tool: wirte }, { tool: write, arguments: { files.*.pth: a, files.*.path: a, '**': a } },
                      { tool: '*', arguments: { other: a } }]",
    );
    let write = json!({ "name": "write", "inputSchema": { "properties": { "files": { "items": { "properties": { "path": {} } } } } } });
    let tools =
        [write.to_string(), json!({ "name": "free", "inputSchema": { "type": "object" } }).to_string()];
    let warnings =
        policy.check_against_tools("s", &tools.each_ref().map(|tool| Json::parse(tool.as_bytes()).unwrap()));
    assert_eq!(
        warnings.iter().map(|warning| (warning.message(), warning.help_text().unwrap())).collect::<Vec<_>>(),
        [
            ("the server `s` has no tool `wirte`", "did you mean `write`?"),
            ("no tool that this rule names takes the argument `files.*.pth`", "did you mean `path`?"),
        ]
    );
}

#[test]
fn a_rule_for_a_method_shows_or_hides_all_that_the_method_reaches() {
    let items =
        [Listed::Tool("a"), Listed::Prompt("a"), Listed::Resource("x://a"), Listed::Template("x://{a}")];
    for (yaml, shown) in [
        ("access: full", [true; 4]),
        ("rules: [{ allow: { method: 'tools/*' } }]", [true, false, false, false]),
        ("rules: [{ allow: { prompt: '*' } }]", [false, true, false, false]),
        ("rules: [{ allow: { method: resources/subscribe } }]", [false, false, true, true]),
        ("access: full, deny_rules: [{ method: 'prompts/*' }]", [true, false, true, true]),
        ("access: full, deny_rules: [{ method: resources/subscribe }]", [true; 4]),
        ("access: full, deny_rules: [{ method: resources/read }]", [true, true, false, false]),
    ] {
        let policy = entry(yaml);
        assert_eq!(items.map(|item| policy.shows("s", item)), shown, "{yaml}");
    }
}

#[test]
fn a_rule_for_a_prompt_reads_its_arguments_and_says_nothing_of_a_tool() {
    let policy = entry(
        "rules: [{ allow: { prompt: a, arguments: { x: y } } }, { allow: { method: acme/x, arguments: { x: y } } }]",
    );
    for (method, params, verdict) in [
        ("prompts/get", json!({ "name": "a", "arguments": { "x": "y" } }), Allow),
        ("prompts/get", json!({ "name": "a", "x": "y" }), Deny),
        ("prompts/get", json!({ "name": "b", "arguments": { "x": "y" } }), Deny),
        ("tools/call", json!({ "name": "a", "arguments": { "x": "y" } }), Deny),
        ("acme/x", json!({ "x": "y" }), Allow),
        ("acme/x", Value::Null, Deny),
    ] {
        assert_eq!(send(&policy, method, params.clone()).verdict(), verdict, "{method} {params}");
    }
}

#[test]
fn a_reply_needs_only_an_entry() {
    let reply = |server| json!({ "server": server, "body": { "jsonrpc": "2.0", "id": 1, "result": {} } });
    assert_eq!(["s", "other"].map(|server| ask(&entry(""), &reply(server)).verdict()), [Allow, Deny]);
}
