use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use reeve_policies::Policy;
use reeve_policies::json::Json;
use serde_json::{Value, json};

use super::*;
use crate::assess::allows;

const BASE: &str = r#"
version: 1
network_policies:
  api:
    binaries: [{ path: /usr/bin/gh }]
    endpoints:
      - { host: api.test, port: 443, protocol: rest, enforcement: enforce, access: read-only, allow_encoded_slash: true,
          deny_rules: [{ method: DELETE, path: "**" }] }
      - { host: api.test, port: 443, path: /graphql, protocol: graphql, enforcement: enforce,
          rules: [{ allow: { operation_type: query, fields: [viewer] } }] }
"#;

fn with(fragment: &Tree) -> Policy {
    Policy::from_yaml(BASE)
        .unwrap()
        .policy
        .with_approved(Some(&Source::new("approved", &fragment.to_string())), Timestamp::now())
        .unwrap()
        .policy
}

fn fitted(endpoint: &str, binaries: &str) -> Result<Tree> {
    let wish = format!("network_policies: {{ w: {{ endpoints: [{endpoint}], binaries: [{binaries}] }} }}");
    fit(&wish, &Policy::from_yaml(BASE).unwrap().policy, &|_| None)
}

#[test]
fn a_wish_can_only_add_allow_rules() {
    let get = "rules: [{ allow: { method: GET, path: /a } }]";
    for (endpoint, binaries, expected) in [
        (format!("{{ host: a.test, port: 443, enforcement: audit, {get} }}"), "", "cannot set `enforcement`"),
        (format!("{{ host: a.test, port: 443, addresses: private, {get} }}"), "", "cannot set `addresses`"),
        (
            format!("{{ host: a.test, port: 443, allowed_ips: [10.0.0.0/8], {get} }}"),
            "",
            "cannot set `allowed_ips`",
        ),
        ("{ host: a.test, port: 443, tls: skip }".into(), "", "cannot set `tls`"),
        (
            "{ host: a.test, port: 443, rules: [{ allow: { method: GET, path: /a }, overrides_ask: true }] }"
                .into(),
            "",
            "`overrides_ask`",
        ),
        (format!("{{ host: 169.254.169.254, port: 80, {get} }}"), "", "no rule can open"),
        ("{ host: api.test, port: 443 }".into(), "", "are inspected"),
        (
            "{ host: api.test, port: 443, path: /graphql, protocol: rest, access: full }".into(),
            "",
            "must use its `protocol`",
        ),
    ] {
        let error = fitted(&endpoint, binaries).err().unwrap().to_string();
        assert!(error.contains(expected), "{endpoint}: {error}");
    }
    for wish in [
        "include: [a.yaml]",
        "filesystem_policy: { read_write: [/] }",
        "tool_policies: { a: { access: full } }",
    ] {
        assert!(
            fit(wish, &Policy::empty(), &|_| None).err().unwrap().to_string().contains("cannot set"),
            "{wish}"
        );
    }
}

#[test]
fn a_rule_joins_its_endpoint_and_lifts_no_deny() {
    let request = |method: &str| {
        json!({ "binary": "/usr/bin/gh", "method": method, "url": "https://api.test/a%2Fb" }).to_string()
    };
    let policy = with(&fitted("{ host: api.test, port: 443, access: full }", "").unwrap());
    assert_eq!(["PUT", "DELETE"].map(|method| allows(&policy, &request(method))), [true, false]);

    let query = |text: &str| {
        json!({ "method": "POST", "url": "https://api.test/graphql", "body": { "query": text } }).to_string()
    };
    let rule = "{ host: api.test, port: 443, protocol: graphql, rules: [{ allow: { operation_type: mutation, fields: [star] } }] }";
    let policy = with(&fitted(rule, "").unwrap());
    assert_eq!(
        ["{ viewer }", "mutation { star }", "mutation { wipe }"].map(|text| allows(&policy, &query(text))),
        [true, true, false]
    );
}

fn network(program: &str, endpoint: &str) -> String {
    format!(
        "{{ version: 1, network_policies: {{ n: {{ binaries: [{{ path: '{program}' }}], endpoints: [{{ {endpoint} }}] }} }} }}"
    )
}

#[test]
fn no_approved_endpoint_gets_round_a_written_deny_or_ask() {
    let rpc = |method: &str, params| json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let written = [
        ("rest, access: full", "{ method: POST, path: /rpc }", rpc("wipe", json!({}))),
        ("json-rpc, rules: [{ allow: { method: ping } }]", "{ method: wipe }", rpc("wipe", json!({}))),
        (
            "mcp, rules: [{ allow: { method: tools/call, tool: ping } }]",
            "{ method: tools/call, tool: wipe }",
            rpc("tools/call", json!({ "name": "wipe" })),
        ),
        (
            "graphql, access: read-only",
            "{ operation_type: mutation }",
            json!({ "query": "mutation { wipe }" }),
        ),
    ];
    let approved = [
        "rest, enforcement: enforce, rules: [{ allow: { method: '*', path: '/**' } }]",
        "websocket, enforcement: enforce, rules: [{ allow: { method: '*', path: '/**' } }]",
        "json-rpc, enforcement: enforce, rules: [{ allow: { method: '*' } }]",
        "mcp, enforcement: enforce, rules: [{ allow: { method: tools/call, tool: '*' } }]",
        "graphql, enforcement: enforce, rules: [{ allow: { operation_type: '*' } }]",
        "tcp",
    ];
    let places = [
        "host: a.x.test, port: 80",
        "host: a.x.test, ports: [80, 443], path: /rpc",
        "host: a.x.test, port: 80, path: '/r*'",
    ];
    for ((keys, rule, body), list) in written.iter().flat_map(|it| [(it, "deny_rules"), (it, "ask_rules")]) {
        let keys =
            format!("host: '*.x.test', port: 80, enforcement: enforce, protocol: {keys}, {list}: [{rule}]");
        let policy = Policy::from_yaml(&network("/bin/curl", &keys)).unwrap().policy;
        for (place, wide) in places.iter().flat_map(|place| approved.map(|it| (place, it))) {
            for (program, caller) in
                [("/bin/curl", "/bin/curl"), ("/bin/wget", "/bin/wget"), ("/bin/*", "/bin/wget")]
            {
                let added = network(program, &format!("{place}, protocol: {wide}"));
                let loaded = policy.with_approved(Some(&Source::new("approved", &added)), Timestamp::now());
                let loaded = loaded.unwrap_or_else(|error| panic!("{keys}\n{added}\n{error}"));
                let headers =
                    json!({ "content-type": "application/json", "mcp-protocol-version": "2025-06-18" });
                let request = json!({ "binary": caller, "method": "POST", "url": "http://a.x.test/rpc", "headers": headers, "body": body });
                assert!(!allows(&loaded.policy, &request.to_string()), "{keys}\n{added}");
                let warnings = loaded.warnings.iter().filter(|it| it.message().contains("is left out"));
                assert_eq!(warnings.count(), loaded.policy.recipe().barred().count());
            }
        }
    }
}

#[test]
fn a_held_calls_rule_names_each_value_at_its_place() {
    let files = ["/home/u/a/1", "/home/u/a/2", "/home/u/a/3", "/home/u/a/4", "/home/u/b/5"];
    for (held, other) in [
        (json!(["ls", "-l", "-a", "-h", "-t"]), json!(["rm", "-rf", "/"])),
        (json!([]), json!(["prod"])),
        (json!(files), json!(["/home/u/.ssh/id"])),
        (json!(["a", "b"]), json!(["b", "a"])),
        (json!(["a", "b"]), json!(["a", "b", "a"])),
        (
            json!([{ "to": "a", "n": 1 }, { "to": "b", "n": 900 }]),
            json!([{ "to": "a", "n": 900 }, { "to": "b", "n": 900 }]),
        ),
    ] {
        let [held, other] = [held, other].map(|it| json!({ "it": it }));
        let policy = exact_policy(&held).unwrap();
        assert_eq!([&held, &other].map(|it| allows(&policy, &call(it))), [true, false], "{held}");
    }
    for (held, why) in [
        (json!({ "cmd": "x".repeat(5000) }), "too long"),
        (json!({ "argv": vec![1; 100] }), "too many"),
        ((0..9).fold(json!(1), |inner, _| json!({ "a": inner })), "too many"),
        (json!({ "login": { "password": "hunter2" } }), "may be a secret"),
    ] {
        assert!(exact_policy(&held).unwrap_err().to_string().contains(why));
    }
    let drafted = policy_for(&[json!({ "api_key": "hunter2" })]);
    assert!(!drafted.recipe().approved().unwrap().text().contains("hunter2"));
}

fn exact_policy(arguments: &Value) -> Result<Policy> {
    let mut rule = Tree::map([("tool", Tree::text("t"))]);
    exact::add_exact(&mut rule, Json::parse(arguments.to_string().as_bytes()).unwrap())?;
    let need = Need { owner: Owner::Server("s".into()), act: Act::Nothing };
    Ok(with(&fit_need(&need, Some(rule), &Default::default(), &Policy::empty())?))
}

#[test]
fn what_expires_leaves_nothing_behind() {
    for endpoint in
        ["{ host: db.test, port: 5432, protocol: tcp }", "{ host: db.test, port: 5432, access: read-only }"]
    {
        let connect = json!({ "connect": "db.test:5432" }).to_string();
        let mut fragment = fitted(endpoint, "").unwrap();
        assert!(allows(&with(&fragment), &connect));
        expire_at(&mut fragment, "2020-01-01T00:00:00Z");
        assert!(!allows(&with(&fragment), &connect), "{endpoint}");
        prune(&mut fragment, Timestamp::now());
        assert!(fragment == empty());
    }
}

#[test]
fn near_repeats_share_a_rule() {
    let need = |path: &str| Need {
        owner: Owner::Server("s".into()),
        act: Act::Http { method: "GET".into(), path: path.into() },
    };
    assert_eq!(need("/r/7/issues/1").shape(), need("/r/7/issues/22").shape());
    assert_ne!(need("/issues/1").shape(), need("/issues/new").shape());
    let rule = |paths: &[&str]| {
        rule_of(&paths.iter().map(|path| need(path)).collect::<Vec<_>>()).unwrap().to_string()
    };
    assert!(rule(&["/r/7/issues/1", "/r/7/issues/22"]).contains(r#""/r/7/issues/[0-9]*""#));
    assert!(rule(&["/a*/{b}"]).contains(r#""/a\\*/\\{b\\}""#));
}

fn call(arguments: &Value) -> String {
    json!({ "server": "s", "body": { "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "t", "arguments": arguments } } }).to_string()
}

fn policy_for(calls: &[Value]) -> Policy {
    let each = calls
        .iter()
        .map(|call| Arguments::of(Json::parse(call.to_string().as_bytes()).unwrap(), 256).unwrap());
    let mut rule = Tree::map([("tool", Tree::text("t"))]);
    each.reduce(|mut all, next| (all.merge(&next), all).1).unwrap().add_to(&mut rule);
    let need = Need { owner: Owner::Server("s".into()), act: Act::Nothing };
    with(&fit_need(&need, Some(rule), &Default::default(), &Policy::empty()).unwrap())
}

#[test]
fn many_paths_become_their_folder() {
    let calls: Vec<_> = (0..9).map(|at| json!({ "path": format!("/srv/docs/{at}/a.md") })).collect();
    let policy = policy_for(&calls);
    assert_eq!(
        ["/srv/docs/new", "/srv/other"].map(|path| allows(&policy, &call(&json!({ "path": path })))),
        [true, false]
    );
}

fn arguments() -> impl Strategy<Value = Value> {
    let key = "[a-c0.*\\[\\\\ #:\"\n]{1,3}";
    let text = "[a-c*{}\\[\\\\ #:'\"\n\u{1b}\u{202e}é]{0,6}|true|null|1|0x1|~";
    let leaf = prop_oneof![
        text.prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
        Just(Value::Null)
    ];
    let object = move |inner| {
        prop::collection::btree_map(key, inner, 0..3)
            .prop_map(|members| Value::Object(members.into_iter().collect()))
    };
    let value = leaf.prop_recursive(3, 8, 3, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from), object(inner)]
    });
    prop::collection::btree_map(key, value, 0..3)
        .prop_map(|members| Value::Object(members.into_iter().collect()))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_held_calls_rule_allows_that_call(arguments in arguments()) {
        prop_assert!(allows(&exact_policy(&arguments).unwrap(), &call(&arguments)));
    }

    #[test]
    fn a_drafted_rule_allows_its_call_and_no_other_argument(arguments in arguments()) {
        let policy = policy_for(std::slice::from_ref(&arguments));
        prop_assert!(allows(&policy, &call(&arguments)), "{}", policy.recipe().approved().unwrap().text());
        let mut more = arguments;
        more["other"] = 1.into();
        prop_assert!(!allows(&policy, &call(&more)));
    }
}
