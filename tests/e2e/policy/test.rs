use super::{TOOLS, run};
use crate::support::Rig;

const CASES: &str = "\
- request:
    server: files
    body: { jsonrpc: '2.0', id: 1, method: tools/call, params: { name: read, arguments: { path: /srv/a } } }
  expect: allow
  rule: tool_policies.files.rules[0]
- name: writing is held
  request: { server: files, body: { jsonrpc: '2.0', id: 1, method: tools/call, params: { name: write } } }
  expect: ask
";

fn rig_with(cases: &str) -> Rig {
    let rig = Rig::new();
    rig.policy(TOOLS);
    rig.write("cases.yaml", cases);
    rig
}

#[test]
fn a_failed_case_is_shown_with_its_line_and_its_rule() {
    let ran = run(&rig_with(CASES), "policy test cases.yaml cases.yaml --policy policy.yaml", &[]);
    assert_eq!((ran.code, ran.stdout.as_str()), (0, "4 passed, 0 failed\n"));

    let rig = rig_with(&CASES.replace("expect: ask", "expect: deny").replace("rules[0]", "rules[1]"));
    let ran = run(&rig, "policy test cases.yaml --policy policy.yaml", &[]);
    assert_eq!(ran.code, 1);
    for part in [
        "writing is held: expected deny, got ask",
        "cases.yaml:8:11",
        "policy.yaml:7:",
        "cases.yaml:5:",
        "0 passed, 2 failed",
    ] {
        assert!(ran.stdout.contains(part), "{}", ran.stdout);
    }
    let report = run(&rig, "policy test cases.yaml --policy policy.yaml -o json", &[]).json();
    assert_eq!((&report["failed"], &report["cases"][1]["line"]), (&2.into(), &6.into()));
    assert_eq!(report["cases"][1]["actual"]["decision"], "ask");
}

#[test]
fn a_case_that_describes_no_request_is_bad_input_and_not_a_denial() {
    for (cases, words) in [
        ("- { request: { method: GET, ulr: x }, expect: deny }", "did you mean `url`?"),
        ("- { request: { url: 'https://a.test' }, expect: deny }", "needs a `method`"),
        ("- { request: { file: /a, access: read, binary: /b }, expect: deny }", "does not go with"),
        ("- { request: { file: /a, access: read }, expect: denied }", "`deny`"),
        ("[]", "no cases"),
    ] {
        let ran = run(&rig_with(cases), "policy test cases.yaml --policy policy.yaml", &[]);
        assert!(
            ran.code == 2 && ran.stderr.contains(words) && ran.stderr.contains("cases.yaml:1:"),
            "{ran:?}"
        );
    }
}

#[test]
fn a_denial_that_no_rule_caused_is_not_taken_for_a_test_of_one() {
    let case = "- { request: { server: files, body: { jsonrpc: 2.0, id: 1, method: ping } }, expect: deny }";
    let test = |case: &str| run(&rig_with(case), "policy test cases.yaml --policy policy.yaml", &[]);
    let ran = test(case);
    assert!(ran.code == 1 && ran.stdout.contains("this message is malformed"), "{ran:?}");
    assert_eq!(test(&case.replace("deny", "deny, malformed: true")).code, 0);
    let ran = test(&case.replace("2.0", "'2.0'").replace("files", "flies"));
    assert!(ran.code == 0 && ran.stderr.contains("has no server `flies`"), "{ran:?}");
}

#[test]
fn every_preset_enforces_and_passes_its_own_cases() {
    let rig = Rig::new();
    let presets = run(&rig, "policy preset -o json", &[]).json();
    assert!(presets.as_array().unwrap().len() >= 8);
    for preset in presets.as_array().unwrap() {
        let name = preset["name"].as_str().unwrap();
        let spec = match preset["parameter"].as_str() {
            Some("HOST") => format!("{name}:rpc.example.com"),
            Some(_) => format!("{name}:acme/app"),
            None => name.to_owned(),
        };
        rig.write("printed.yaml", run(&rig, "policy preset", &[&spec]).stdout);
        rig.policy(&format!("include: ['preset:{spec}']"));
        assert_eq!(run(&rig, "policy validate --strict printed.yaml policy.yaml", &[]).code, 0, "{name}");
        let cases = format!("{}/policies/presets/tests/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
        for source in [["--preset", &spec], ["--policy", "printed.yaml"], ["--policy", "policy.yaml"]] {
            let ran = run(&rig, "policy test", &[&cases, source[0], source[1]]);
            assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
        }
    }
    assert_eq!(run(&rig, "policy preset nmp", &[]).code, 2);
}

#[test]
fn the_presets_compose_with_each_other() {
    let rig = Rig::new();
    rig.policy("include: ['preset:github-read-only', 'preset:github-pull-requests:a/b', 'preset:github-pull-requests:a/c']");
    for (repository, decision) in [("b", "allow"), ("c", "allow"), ("d", "deny")] {
        let url = format!("https://api.github.com/repos/a/{repository}/pulls");
        assert_eq!(
            run(&rig, "explain --policy policy.yaml -o json POST", &[&url]).json()["decision"],
            decision
        );
    }
}
