//! `policy diff`, `policy export`, and the rules that `policy validate` finds idle.

use serde_json::{Value, json};

use super::{api, pair, server};
use crate::policy::run;

#[test]
fn a_diff_has_an_example_for_each_rule_that_makes_a_difference() {
    let rest = |rules: &[&str], more| {
        let rules = rules
            .iter()
            .map(|rule| format!("{{ allow: {{ method: {} }} }}", rule.replacen(' ', ", path: ", 1)));
        api(&format!(
            "protocol: rest, enforcement: enforce, rules: [{}], {more}",
            Vec::from_iter(rules).join(", ")
        ))
    };
    let old = rest(
        &["GET /a/**", "DELETE /old"],
        "deny_rules: [{ method: GET, path: /a/x }, { method: GET, path: /a/y }]",
    );
    let new = rest(
        &["GET /a/**", "GET /a/b", "PUT '/b|c'", "PUT /b", "POST /c"],
        "ask_rules: [{ method: POST, path: /c }]",
    );
    let rig = pair(&new, &old);
    let diff = |more: &[&str]| run(&rig, "policy diff boundary.yaml candidate.yaml", more);
    let found = diff(&["-o", "json"]).json();
    let side = |key: &str| {
        let line = |it: &Value| {
            format!("{} {} {} {}", it["method"], it["path"], it["old_decision"], it["new_decision"])
        };
        let mut lines: Vec<_> =
            found[key].as_array().unwrap().iter().map(|it| line(it).replace('"', "")).collect();
        lines.sort();
        lines
    };
    assert_eq!(
        side("gained"),
        ["GET /a/x deny allow", "GET /a/y deny allow", "POST /c deny ask", "PUT /b deny allow"]
    );
    assert_eq!(side("lost"), ["DELETE /old allow deny"]);
    assert_eq!((diff(&[]).code, diff(&["--exit-code"]).code), (0, 1));
    assert!(diff(&[]).stdout.contains("No longer possible:\n  - DELETE https://api.example.com/old\n"));
    assert!(diff(&["-o", "markdown"]).stdout.contains("| `PUT https://api.example.com/b` | deny → allow |"));

    let granting = |more| server(&format!("rules: [{{ allow: {{ tool: t }}, {more} }}]"));
    let rig = pair(&granting(""), &granting("expires: '2999-01-01T00:00:00Z'"));
    let lasting = run(&rig, "policy diff boundary.yaml candidate.yaml", &[]).stdout;
    assert!(lasting.contains(r#"+ s: tools/call {"name":"t"}, from 2999-01-01T00:00:00Z on"#), "{lasting}");

    let rig = pair(&rest(&["GET /a/**"], ""), &rest(&["GET /a/*", "GET /a/*/**"], ""));
    let same = run(&rig, "policy diff boundary.yaml candidate.yaml --exit-code -o json", &[]);
    assert_eq!((same.code, &same.json()["equivalent"]), (0, &json!(true)));
}

#[test]
fn validate_names_the_rules_that_can_never_take_effect() {
    let network = "network_policies:
  n:
    binaries: [{ path: /** }]
    endpoints:
      - { host: a.example.com, port: 443, path: /v1/**, protocol: rest, enforcement: enforce,
          rules: [{ allow: { method: GET, path: /v1/** } },
                  { allow: { method: GET, path: /v2/** } },
                  { allow: { method: PUT, path: /v1/keys/* } }],
          deny_rules: [{ method: '*', path: /v1/keys/** }, { method: DELETE, path: /v1/** }] }";
    let tools =
        server("rules: [{ allow: { tool: t, arguments: { a: 1, a.b: 1 } } }, { allow: { tool: u } }]");
    let rig = pair(&format!("{network}\n{tools}"), "");
    let ran = run(&rig, "policy validate candidate.yaml --strict -o json", &[]);
    let warnings = ran.json()["files"][0]["diagnostics"].take();
    let found: Vec<_> =
        warnings.as_array().unwrap().iter().map(|it| format!("{} {}", it["line"], it["message"])).collect();
    let (never, denied) = ("\"no request can match this rule\"", "\"all that this rule matches is denied\"");
    assert_eq!(found, [format!("8 {never}"), format!("9 {denied}"), format!("11 {never}")]);
    assert_eq!(ran.code, 1);
}

#[test]
fn an_export_is_stable_and_allows_what_the_config_does() {
    let rig = pair(&server("access: full"), &server("rules: [{ allow: { tool: t } }]"));
    rig.write(
        "profile.yaml",
        "{ id: p, endpoints: [{ host: api.example.com, port: 443 }], binaries: [/bin/a] }",
    );
    rig.policy("include: [boundary.yaml, 'preset:pypi']");
    let bot = json!({"token": {"env": "UNSET"}, "policy": "candidate.yaml"});
    rig.configure(&[], json!({"providers": {"p": {"profile": "profile.yaml"}}, "clients": {"bot": bot}}));
    let export = |more: &[&str]| run(&rig, "policy export", more);

    let exported = export(&["--config", "reeve.yaml"]).stdout;
    assert!(
        ["pypi.org", "api.example.com", "tool: t"].iter().all(|part| exported.contains(part)),
        "{exported}"
    );
    rig.write("exported.yaml", &exported);
    assert_eq!(export(&["--policy", "exported.yaml"]).stdout, exported);
    assert_eq!(
        run(&rig, "policy diff exported.yaml policy.yaml -o json", &[]).json()["lost"][0]["host"],
        "api.example.com"
    );
    let results =
        run(&rig, "check --config reeve.yaml --boundary exported.yaml -o json", &[]).json()["results"].take();
    assert_eq!([&results[0]["result"], &results[1]["result"]], ["within_boundary", "exceeds_boundary"]);

    let bots = export(&["--config", "reeve.yaml", "--client", "bot"]).stdout;
    assert!(bots.contains("access: full") && !bots.contains("api.example.com"), "{bots}");
    assert_eq!(export(&["--config", "reeve.yaml", "--client", "nobody"]).code, 2);
}
