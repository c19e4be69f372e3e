//! Each load error and each warning, by the smallest policy that earns it.

use crate::Policy;

fn tool_rule(list: &str, rule: &str) -> String {
    format!("tool_policies: {{ s: {{ {list}: [{rule}] }} }}")
}

fn allow(arguments: &str) -> String {
    tool_rule("rules", &format!("{{ allow: {{ tool: t, arguments: {{ {arguments} }} }} }}"))
}

fn deny(arguments: &str) -> String {
    tool_rule("deny_rules", &format!("{{ tool: t, arguments: {{ {arguments} }} }}"))
}

fn endpoints(list: &str) -> String {
    format!("network_policies: {{ n: {{ binaries: [{{ path: /a }}], endpoints: [{list}] }} }}")
}

fn endpoint(keys: &str) -> String {
    endpoints(&format!("{{ host: a.test, port: 443, {keys} }}"))
}

fn rule(protocol: &str, matcher: &str) -> String {
    endpoint(&format!("protocol: {protocol}, enforcement: enforce, rules: [{{ allow: {{ {matcher} }} }}]"))
}

fn middleware(keys: &str) -> String {
    format!("{{ middleware: openshell/regex, endpoints: {{ include: ['*.test'] }}, {keys} }}")
}

#[test]
fn each_error_names_its_cause_and_place() {
    let rest = "port: 443, protocol: rest, access: full";
    for (yaml, words) in [
        ("filesystem_policy: { read_onyl: [] }".into(), "did you mean `read_only`?"),
        ("filesystem_policy:".into(), "expected a map"),
        ("landlock: strict".into(), "with `compatibility`"),
        ("filesystem_policy: { read_only: [usr] }".into(), "must start with `/`"),
        ("filesystem_policy: { deny: ['~/../a'] }".into(), "holds `..`"),
        ("filesystem_policy: { read_write: [//.] }".into(), "cannot be writable"),
        (format!("filesystem_policy: {{ read_only: [{}] }}", "/a,".repeat(257)), "at most 256 paths"),
        (allow("'a*': 1"), "must be a whole step"),
        (endpoint("path: v1"), "must start with `/`"),
        (tool_rule("deny_rules", "{ uri: 'x://a/../b' }"), "empty or dot segment"),
        ("process: { run_as_user: root }".into(), "must be `sandbox`"),
        ("process: { run_as_group: 0 }".into(), "must be `sandbox`"),
        ("include: [a.yaml]".into(), "only a policy in a file"),
        ("include: ['preset:pipy']".into(), "no preset `pipy`"),
        ("include: ['preset:github-pull-requests:*/*']".into(), "needs a plain OWNER/REPO"),
        ("network_policies: { _provider_a: {} }".into(), "providers' rules"),
        ("tool_policies: { '*': {} }".into(), "no wildcards"),
        (tool_rule("deny_rules", "{}"), "names nothing"),
        (tool_rule("deny_rules", "{ tool: [a, b] }"), "`{ any: [a, b] }`"),
        (tool_rule("deny_rules", "{ method: 'resources/*', arguments: { '**': a } }"), "has no arguments"),
        (allow("a: { path_glob: '{/etc,docs}/**' }"), "its braces mix"),
        (allow("a: { path_glob: '{/etc/,/root}' }"), "matches no tidy path"),
        (allow("a: { path_glob: '{a,~}/b' }"), "starts with `~`"),
        (allow(&format!("a: {{ path_glob: '{}' }}", "{a,b}".repeat(11))), "more than 1024 globs"),
        (tool_rule("deny_rules", "{ tool: }"), "found no value"),
        (tool_rule("deny_rules", "{ tool: a, prompt: b }"), "only one of"),
        (tool_rule("deny_rules", "{ tool: a, method: prompts/get }"), "does not go with"),
        (tool_rule("deny_rules", "{ tool: { any: [] } }"), "`any` is empty"),
        (tool_rule("deny_rules", "{ tool: '[a' }"), "never closed"),
        (tool_rule("deny_rules", "{ uri: /srv/** }"), "must start with a scheme"),
        (tool_rule("deny_rules", "{ uri: 'x://a', arguments: { a: 1 } }"), "no arguments"),
        (tool_rule("deny_rules", "{ tool: a, other_arguments: deny }"), "only on an allow"),
        (tool_rule("rules", "{ allow: { tool: a }, expires: 2030-01-01 }"), "not a valid time"),
        (allow("'**': a"), "only in a deny or an ask"),
        (deny("'**': { min: 1 }"), "stands for strings"),
        (allow("a..b: 1"), "empty step"),
        (allow("'a[0]': 1"), "a step of its own"),
        (allow("a: "), "no matcher"),
        (allow("a: [x]"), "found a list"),
        (allow("a: { optional: true }"), "expected one matcher, found 0"),
        (allow("a: { glob: x, regex: x }"), "expected one matcher, found 2"),
        (allow("a: { regex: '(' }"), "unclosed group"),
        (allow("a: { min: 2, max: 1 }"), "above `max`"),
        (allow("a: { max: 1k }"), "expected a number"),
        (allow("a: { absent: false }"), "only be `true`"),
        (allow("a: { under: ~/a }"), "starts with `~`"),
        (allow("a: { host: 'https://a.test' }"), "no scheme"),
        (allow("a: { not: { glob: a, optional: true } }"), "beside `not`"),
        (endpoints("{ port: 443 }"), "no `host`"),
        (endpoints("{ port: 443, allowed_ips: [10.0.0.1], protocol: tcp }"), "no `host`"),
        (endpoints("{ host: a.test }"), "no port"),
        (endpoints("{ host: a.test, port: 0 }"), "from 1 to 65535"),
        (endpoints("{ host: '*.com', port: 1 }"), "three labels"),
        (endpoints("{ host: 'a**.b.c', port: 1 }"), "whole first label"),
        (endpoints("{ host: 'a.b*.c', port: 1 }"), "exactly `*`"),
        (endpoints("{ host: a..test, port: 1 }"), "empty label"),
        (endpoints("{ host: 10.0.0.1, port: 1, protocol: tcp }"), "DNS name"),
        (endpoint("path: v1"), "must start with `/`"),
        (endpoint("allowed_ips: [10.0.0.1], addresses: public"), "no say"),
        (endpoint("protocol: tcp, access: full"), "relays bytes"),
        (endpoint("protocol: sql, enforcement: enforce"), "cannot be enforced"),
        (endpoint("protocol: rest"), "needs `rules` or `access`"),
        (endpoint("protocol: rest, access: readonly"), "did you mean `read-only`?"),
        (endpoint("protocol: rest, access: full, rules: [{ allow: { method: GET, path: / } }]"), "not both"),
        (endpoint("protocol: mcp, access: full"), "no meaning for MCP"),
        (endpoint("deny_rules: [{ method: GET, path: / }]"), "need a `protocol`"),
        (endpoint("protocol: rest, access: full, mcp: {}"), "need `protocol: mcp`"),
        (
            endpoint("protocol: mcp, mcp: { allow_all_known_mcp_methods: true, versions: [2025-01-01] }"),
            "not a revision",
        ),
        (endpoint("protocol: mcp, mcp: { allow_all_known_mcp_methods: true, versions: [] }"), "is empty"),
        (
            endpoint(
                "protocol: mcp, mcp: { strict_tool_names: false }, rules: [{ allow: { method: tools/call, tool: 'a*' } }]",
            ),
            "cannot be a glob",
        ),
        (
            endpoint(
                "protocol: mcp, rules: [{ allow: { method: tools/call, tool: a } }, { allow: { method: 'tools/*' } }]",
            ),
            "covers every tool",
        ),
        (
            endpoint(
                "protocol: websocket, rules: [{ allow: { operation_type: query } }, { allow: { method: WEBSOCKET_TEXT, path: / } }]",
            ),
            "judged as operations",
        ),
        (endpoint("credential_signing: sigv4"), "needs `signing_service`"),
        (
            endpoint(
                "credential_signing: 'sigv4:body', signing_service: s3, request_body_credential_rewrite: true",
            ),
            "both signed",
        ),
        (rule("rest", "method: GET"), "no `path`"),
        (rule("rest", "method: 'GET, POST', path: /"), "one method"),
        (rule("rest", "method: GET, path: /, tool: a"), "has no `tool`"),
        (rule("rest", "method: GET, path: /, headers: { 'a b': c }"), "HTTP token"),
        (rule("websocket", "method: GET, operation_type: query"), "has no `method`"),
        (rule("graphql", "operation_type: querry"), "did you mean `query`?"),
        (rule("json-rpc", "method: 'eth_*'"), "one exact name"),
        (rule("mcp", "tool: a"), "no `method`"),
        (rule("mcp", "method: 'resources/*'"), "must start with `tools/`"),
        (rule("mcp", "method: ping, tool: a"), "needs `method: tools/call`"),
        (rule("mcp", "method: tools/call, params: { uri: a }"), "unknown key `uri`"),
        (
            endpoints("{ host: '*.a.test', port: 1 }, { host: 'b.*.test', ports: [2, 1], tls: skip }"),
            "differ in `tls`",
        ),
        (
            endpoints("{ host: a.test, port: 1 }, { port: 1, allowed_ips: [10.0.0.0/8] }"),
            "differ in `allowed_ips`",
        ),
        (
            endpoints(&format!(
                "{{ host: a.test, {rest}, path: '/a/*' }}, {{ host: a.test, {rest}, path: '/*/b', enforcement: enforce }}"
            )),
            "differ in `enforcement`",
        ),
        (format!("network_middlewares: {{ a: {0}, b: {0} }}", middleware("order: 1")), "have the order 1"),
        (
            format!("network_middlewares: {{ a: {} }}\n{}", middleware(""), endpoint("tls: skip")),
            "cannot see",
        ),
    ] {
        let Err(error) = Policy::from_yaml(&format!("version: 1\n{yaml}")) else { panic!("{yaml} loads") };
        assert!(error.errors[0].one_line().contains(words), "{error}");
        assert_eq!(error.errors[0].span().unwrap().line(), 2, "{error}");
    }
    assert!(Policy::from_yaml("version: 2").unwrap_err().to_string().contains("write `version: 1`"));
    assert!(Policy::from_yaml("include: []").unwrap_err().to_string().contains("`version` is missing"));
}

#[test]
fn each_warning_comes_alone() {
    for (yaml, words) in [
        (allow("a: { glob: '/srv/**' }"), "use `path_glob`"),
        (allow("file_path: { glob: '*.md' }"), "use `path_glob`"),
        (allow("a: { glob: 'https://a.test*' }"), "use `host`"),
        (allow("to: 0xdAC17F958D2ee523a2206206994597C13D831ec7"), "as a number"),
        (allow("a: 'b*'"), "matches only a `*`"),
        (allow("a: { not: { regex: '.*rm.*' } }"), "line break"),
        (deny("'**': { path_glob: '*.pem' }"), "start it with `**/`"),
        (deny("'**': /etc/passwd"), "compared as text"),
        (tool_rule("deny_rules", "{ method: '*', arguments: { '**': a } }"), "sees nothing of resources"),
        (deny("branch: main"), "dodged by leaving `branch` out"),
        (tool_rule("deny_rules", "{ method: tool/call }"), "did you mean `tools/call`?"),
        (tool_rule("deny_rules", "{ uri: 'x://a/{id}' }"), "not a variable"),
        ("tool_policies: { s: { enforcement: audit } }".into(), "nothing is blocked"),
        ("tool_policies: { s: { access: full, rules: [{ allow: { tool: a } }] } }".into(), "limits nothing"),
        ("filesystem_policy: { deny: ['/a/*.pem'] }".into(), "not globs"),
        ("filesystem_policy: { protect: [] }".into(), "are writable"),
        ("network_policies: { n: { binaries: [{ path: /a, harness: true }] } }".into(), "`harness`"),
        ("network_policies: { n: { binaries: [{ path: /usr/bin/python3.12 }] } }".into(), "interpreter"),
        (endpoint("protocol: rest, access: full"), "blocks nothing"),
        (endpoint("access: read-only"), "not inspected"),
        (
            endpoints("{ host: host.openshell.internal, port: 80, allowed_ips: [10.0.0.0/8] }"),
            "always the host's loopback",
        ),
        (tool_rule("deny_rules", "{ method: elicitation/create }"), "`server_requests`"),
        (endpoint("tls: terminate"), "no effect"),
        (endpoint("tls: passthrough"), "no effect"),
        (endpoint("tls: skip, protocol: rest, access: full, enforcement: enforce"), "no request is seen"),
        (endpoint("ports: [80]"), "beside `ports`"),
        (endpoint("allowed_ips: [0.0.0.0/0]"), "every connection here fails"),
        (endpoint("protocol: sql"), "does not read SQL"),
        (endpoints("{ host: a.test, port: 6443 }"), "control plane"),
        (endpoints("{ host: 127.0.0.1, port: 80 }"), "host.reeve.internal"),
        (rule("rest", "method: DELTE, path: /"), "did you mean `DELETE`?"),
        (rule("rest", "method: GET, path: '/a?b=1'"), "with `query`"),
        (rule("rest", "method: GET, path: /café"), "escapes"),
        (
            "network_middlewares: { a: { middleware: guard, endpoints: { include: [a.test] } } }".into(),
            "remote middleware",
        ),
    ] {
        let loaded = Policy::from_yaml(&format!("version: 1\n{yaml}")).unwrap();
        let warnings: Vec<_> = loaded.warnings.iter().map(|warning| warning.one_line()).collect();
        assert!(warnings.len() == 1 && warnings[0].contains(words), "{yaml}: {warnings:?}");
        assert_eq!(
            loaded.policy.unenforceable().len(),
            usize::from(words.contains("SQL") || words.contains("remote"))
        );
    }
}

#[test]
fn a_sound_policy_gets_no_warning() {
    for yaml in [
        deny("force: { any: [true], optional: false }, '**': { path_glob: '**/.env' }"),
        allow("owner: { glob: acme, ignore_case: true }, to: '0xaa', b: { regex: 'a.*' }"),
        rule("rest", "method: get, path: '/{a,b}/%2F/**'"),
        endpoints(
            "{ host: '*.a.test', port: 1 }, { host: '*.b.test', port: 1, tls: skip }, { host: '**.*.*', port: 2 }",
        ),
    ] {
        let warnings = Policy::from_yaml(&format!("version: 1\n{yaml}")).unwrap().warnings;
        assert!(warnings.is_empty(), "{}", warnings[0]);
    }
}

#[test]
fn every_error_is_reported_up_to_a_bound() {
    let error = Policy::from_yaml(&format!("version: 1\n{}", tool_rule("deny_rules", &"{},".repeat(500))))
        .unwrap_err();
    assert_eq!(error.errors.len(), 101);
    assert!(error.errors[100].message().contains("more errors"));
}
