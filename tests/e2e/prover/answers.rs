//! What the prover says where the differential test does not reach: hints, settings, links and time.

use std::os::unix::fs::symlink;

use super::{api, endpoint, pair, report, server};
use crate::policy::run;

const READ_ONLY: &str = "protocol: rest, enforcement: enforce, access: read-only";

#[test]
fn a_surprise_gets_a_hint_and_its_request_replays_in_explain() {
    let path =
        |matcher| server(&format!("rules: [{{ allow: {{ tool: t, arguments: {{ path: {matcher} }} }} }}]"));
    for (candidate, boundary, hint) in [
        (api("protocol: rest, access: read-only"), api(READ_ONLY), "`enforcement: enforce`"),
        (api(READ_ONLY), endpoint("/**", "host: '*.example.com'"), "`addresses: public`"),
        (api(""), api(READ_ONLY), "not inspected"),
        (api("tls: skip"), api(""), "`tls: skip`"),
        (path("{ glob: /srv/** }"), path("{ under: /srv }"), "`under`"),
        (
            api("protocol: rest, enforcement: enforce, access: full"),
            api("protocol: rest, enforcement: enforce, rules: [{ allow: { method: '*', path: '**' } }]"),
            "`access: full`",
        ),
    ] {
        let rig = pair(&candidate, &boundary);
        let example = &report(&rig, &[])["counterexample"];
        assert!(example["hint"].as_str().is_some_and(|it| it.contains(hint)), "{candidate}: {example}");
        rig.write("request.jsonl", example["request"].to_string());
        let decision = |policy| {
            run(&rig, "explain --requests request.jsonl --policy", &[policy]).json()["decision"].take()
        };
        assert_eq!([decision("candidate.yaml"), decision("boundary.yaml")], ["allow", "deny"], "{example}");
    }
}

#[test]
fn a_setting_may_be_tightened_and_not_loosened() {
    let switch = |keys| (api(&format!("{READ_ONLY}, {keys}")), api(READ_ONLY));
    let middleware = |keys| {
        format!("{}\nnetwork_middlewares: {{ m: {{ middleware: openshell/regex, {keys} }} }}", api(READ_ONLY))
    };
    let everywhere = "endpoints: { include: ['*.example.com'] }";
    let pinned = |pin| server(&format!("access: full, {pin}"));
    for (looser, tighter) in [
        switch("request_body_credential_rewrite: true"),
        switch("websocket_credential_rewrite: true"),
        switch("allow_uninspected_credentials: true"),
        switch("credential_binding: { provider: p }"),
        switch("credential_signing: sigv4, signing_service: s3"),
        (api("tls: skip, allow_uninspected_credentials: true"), api("tls: skip")),
        (api(READ_ONLY), middleware(everywhere)),
        (
            middleware("endpoints: { include: ['*.example.com'], exclude: [api.example.com] }"),
            middleware(everywhere),
        ),
        (
            middleware("on_error: fail_open, endpoints: { include: ['*.example.com'] }"),
            middleware(everywhere),
        ),
        (pinned(""), pinned("sandboxed: true")),
        (pinned(""), pinned("server: { command: [files] }")),
        (
            pinned("server: { url: 'https://*.example.com/**' }"),
            pinned("server: { url: 'https://a.example.com/mcp' }"),
        ),
        (server("deny_rules: [{ method: '*' }], server_requests: []"), String::new()),
    ] {
        let found = report(&pair(&looser, &tighter), &[]);
        assert_eq!(found["result"], "exceeds_boundary", "{looser}: {found}");
        assert_eq!(report(&pair(&tighter, &looser), &[])["result"], "within_boundary", "{tighter}");
    }
}

#[test]
fn a_link_could_lead_anywhere_until_a_root_says_where() {
    let files = |keys| format!("filesystem_policy: {{ {keys} }}");
    let program = |path| endpoint(path, "host: api.example.com");
    let (path, workdir, binary) =
        ("unresolved_filesystem_path", "unresolved_workdir", "unresolved_binary_path");
    for (candidate, boundary, code, link) in [
        (files("read_write: [/tmp/cache]"), files("read_write: [/tmp]"), path, ("tmp/cache", "../etc")),
        (
            files("read_only: [/usr]"),
            files("read_only: [/], deny: [/tmp/key]"),
            path,
            ("tmp/key", "/usr/key"),
        ),
        (
            files("read_write: ['${workdir}/out']"),
            files("include_workdir: true"),
            workdir,
            ("tmp/out", "/srv"),
        ),
        (program("/tmp/python"), program("/tmp/*"), binary, ("tmp/python", "/opt/python")),
    ] {
        let rig = pair(&candidate, &boundary);
        let found = report(&rig, &[]);
        assert_eq!([&found["result"], &found["reason_code"]], ["unsupported", code], "{found}");
        assert!(found["reason"].as_str().unwrap().contains("--rootfs"));
        std::fs::create_dir_all(rig.path("root/tmp")).unwrap();
        let rooted = || report(&rig, &["--rootfs", "root", "--workdir", "/tmp"]);
        assert_eq!(rooted()["result"], "within_boundary", "{}", rooted());
        symlink(link.1, rig.path("root").join(link.0)).unwrap();
        assert_eq!(rooted()["result"], "exceeds_boundary", "{candidate}");
    }
}

#[test]
fn a_grant_may_not_outlast_the_boundarys() {
    let until =
        |year| server(&format!("rules: [{{ allow: {{ tool: t }}, expires: '{year}-01-01T00:00:00Z' }}]"));
    assert_eq!(report(&pair(&until(2998), &until(2999)), &[])["result"], "within_boundary");
    let late = report(&pair(&until(2999), &until(2998)), &[]);
    assert!(late["counterexample"]["summary"].as_str().unwrap().contains("2998-01-01"), "{late}");
}

#[test]
fn what_is_not_modelled_exactly_is_unsupported_and_named() {
    let taking =
        |condition| server(&format!("rules: [{{ allow: {{ tool: t, arguments: {{ {condition} }} }} }}]"));
    let word = taking(r"x: { regex: 'a\b.*' }");
    assert_eq!(report(&pair(&word, &word), &[])["result"], "within_boundary");
    for candidate in [word, taking("x.256: a")] {
        let found = report(&pair(&candidate, &taking("x: { regex: 'a([^b].*)?' }")), &[]);
        assert_eq!(found["reason_code"], "unsupported_policy_shape", "{found}");
        assert!(
            found["reason"].as_str().unwrap().starts_with("tool_policies.s.rules[0] (candidate.yaml:2)"),
            "{found}"
        );
    }
}

#[test]
fn near_misses_get_their_result() {
    let taking =
        |matcher| server(&format!("rules: [{{ allow: {{ tool: t, arguments: {{ x: {matcher} }} }} }}]"));
    let rest = |rules| api(&format!("protocol: rest, enforcement: enforce, rules: [{rules}]"));
    let reading = |more| {
        rest(format!(
            "{{ allow: {{ method: POST, path: /x }} }}, {{ allow: {{ method: POST, path: /x, arguments: {{ a: 1 }} }}, {more} }}"
        ))
    };
    let form = "headers: { Content-Type: application/x-www-form-urlencoded }, arguments: { a: b }";
    let mcp = |keys| {
        api(&format!(
            "protocol: mcp, enforcement: enforce, mcp: {{ allow_all_known_mcp_methods: true, {keys} }}"
        ))
    };
    let user = |name| format!("process: {{ run_as_user: {name} }}");
    for (candidate, boundary, is_within) in [
        (taking(r"{ regex: 'v\b-(?:\d+)?' }"), taking(r"{ regex: 'v\b-\d+?' }"), false),
        (taking(r"{ regex: 'select\b.*' }"), taking("a"), false),
        (taking("{ glob: 'https://a.example.com:44300/**' }"), taking("{ host: a.example.com }"), true),
        (rest(format!("{{ allow: {{ method: POST, path: /y, {form} }} }}")), reading(""), false),
        (reading("expires: '2999-01-01T00:00:00Z'"), reading(""), false),
        (mcp(""), mcp("versions: ['2025-11-25'], max_body_bytes: 4096"), true),
        (String::new(), user("sandbox"), true),
        (user("1234"), String::new(), false),
        (
            "filesystem_policy: { include_workdir: true }".into(),
            "filesystem_policy: { read_write: [/tmp] }".into(),
            false,
        ),
    ] {
        let found = report(&pair(&candidate, &boundary), &[]);
        assert_eq!(
            found["result"],
            if is_within { "within_boundary" } else { "exceeds_boundary" },
            "{candidate}: {found}"
        );
    }

    let rig = pair(&endpoint("/bin/py3", "host: a.example.com"), &endpoint("/bin/py", "host: a.example.com"));
    std::fs::create_dir_all(rig.path("root/bin")).unwrap();
    symlink("py3", rig.path("root/bin/py")).unwrap();
    assert_eq!(report(&rig, &["--rootfs", "root"])["counterexample"]["binary"], "/bin/py3");
}
