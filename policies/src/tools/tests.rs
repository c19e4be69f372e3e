use serde_json::{Value, json};

use super::*;
use crate::Verdict::{self, Allow, Ask, Deny};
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

fn on_uri(policy: &Policy, method: &str, uri: &str) -> Verdict {
    send(policy, method, json!({ "uri": uri })).verdict()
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
fn no_spelling_of_a_uri_dodges_a_deny() {
    let policy = entry(
        "access: full, deny_rules: [{ uri: { any: ['file:///srv/my key', 'https://Example.com:443/private/**'] } }]",
    );
    for uri in [
        "FILE:///srv/my%20key",
        "file:/srv/%6Dy key",
        "file://localhost/srv/my key",
        "file://other/srv/my key",
        "file:///srv/my key?a#b",
        "file:///srv/my key/",
        "file:///srv/my key;v=1",
        "file:///srv/my key ",
        "file:///srv//my key",
        "file:///srv/a/%2e%2E/my key",
        "file:///srv/a/%252e%252e/my key",
        "file:///srv%2Fmy key",
        "file:///srv%5cmy key",
        "file:///srv/my\t key",
        "file:///srv/my key%00",
        "file:///srv/%c0%ae",
        "/srv/my key",
        "https://EXAMPLE.com./private/a",
        "https://me@example.com/private/a",
        "https:example.com/private/a",
    ] {
        assert_eq!(on_uri(&policy, "resources/read", uri), Deny, "{uri}");
        assert!(!policy.shows("s", Listed::Resource(uri)), "{uri}");
    }
    for uri in ["file:///srv/my keys", "file:///srv/100%25", "https://example.com/public?a=1.5", "urn:isbn:1"]
    {
        assert_eq!(on_uri(&policy, "resources/read", uri), Allow, "{uri}");
    }
}

#[test]
fn an_allow_must_fit_a_uri_with_and_without_its_query() {
    let policy = entry(
        "rules: [{ allow: { uri: { any: ['file:///d/*.md', 'file:///all/**', 'db://t/rows?limit=*'] } } }]",
    );
    for (uri, verdict) in [
        ("file:///d/caf%C3%A9.md", Allow),
        ("file:///d/key.pem?.md", Deny),
        ("file:///d/key.pem#.md", Deny),
        ("file:///all/a?v=1", Allow),
        ("file:///all/a?/../../etc", Deny),
        ("file:///all//etc", Deny),
        ("db://T/rows?limit=5", Allow),
        ("db://t/rowsXlimit=5", Deny),
    ] {
        assert_eq!(on_uri(&policy, "resources/read", uri), verdict, "{uri}");
    }
}

#[test]
fn subscriptions_follow_the_rules_for_their_resources() {
    let policy = entry(
        "rules: [{ allow: { uri: 'x://all' } }, { allow: { method: resources/read, uri: 'x://read' } },
                 { allow: { method: resources/subscribe, uri: 'x://sub' } }]",
    );
    let methods = [READ, SUBSCRIBE, UNSUBSCRIBE];
    assert_eq!(methods.map(|method| on_uri(&policy, method, "x://all")), [Allow, Allow, Allow]);
    assert_eq!(methods.map(|method| on_uri(&policy, method, "x://read")), [Allow, Deny, Deny]);
    assert_eq!(methods.map(|method| on_uri(&policy, method, "x://sub")), [Deny, Allow, Allow]);
    for (uris, verdict) in
        [(json!([]), Allow), (json!(["x://all", "x://sub"]), Allow), (json!(["x://all", "x://read"]), Deny)]
    {
        let params = json!({ "notifications": { "resourceSubscriptions": uris } });
        assert_eq!(send(&policy, "subscriptions/listen", params).verdict(), verdict, "{uris}");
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
