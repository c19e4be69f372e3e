//! The advisor from inside `reeve run`.

use std::process::Command;

use serde_json::json;

use super::office::{advised, findings, id, proposal, rest, text};
use crate::support::origin::{Origin, echo};
use crate::support::{Rig, programs};

const CURL: &str = "curl -sS --max-time 60";

async fn prepare(rig: &Rig, policy: &str) -> Origin {
    let origin = Origin::start(&["api.test"], true, echo).await;
    rig.write("origin-ca.pem", &origin.ca);
    rig.configure(
        &[],
        advised(json!({"hosts": {"api.test": origin.address.to_string()}, "upstream_ca": "origin-ca.pem"})),
    );
    rig.policy(policy);
    rig.write("work/proposal.json", proposal(rest("api.test", "GET", "/a")));
    origin
}

fn run(rig: &Rig, flags: &[&str], script: &str) -> Command {
    let mut command = rig.instance("run");
    // The system's roots take long to read in a debug build, and no upstream needs them.
    command.current_dir(rig.path("work")).env("SSL_CERT_FILE", "/dev/null").env_remove("SSL_CERT_DIR");
    command.args(flags).args(["--", "sh", "-c", script]);
    command
}

/// Proposes `proposal.json`, and leaves its id in `$ID`.
fn propose() -> String {
    format!(r#"ID=$({CURL} -d @proposal.json http://policy.local/v1/proposals | grep -oE '[0-9a-f]{{12}}')"#)
}

#[tokio::test]
async fn a_refused_program_asks_waits_and_goes_on() {
    let rig = Rig::new();
    let origin = prepare(&rig, "").await;
    let get = format!("{CURL} https://api.test/a");
    let script =
        format!("{get}; {}; {CURL} http://policy.local/v1/proposals/$ID/wait; {get} --fail", propose());
    let operator = async {
        let item = rig.waiting(|item| item["author"] == "agent").await;
        assert!(text(&item, "binary").ends_with("/curl") && text(&item, "rule").contains("/curl"), "{item}");
        origin.assert_untouched();
        rig.says(&["approve", id(&item)]).await;
    };
    let ((succeeded, said, stderr), ()) = tokio::join!(programs::run(run(&rig, &[], &script)), operator);
    assert!(
        succeeded && said.contains("policy.local/v1/guide") && said.contains("approved"),
        "{said}{stderr}"
    );
    assert_eq!(origin.only().target, "/a");
}

#[tokio::test]
async fn a_run_that_has_ended_leaves_its_draft_for_the_next() {
    let rig = Rig::new();
    let origin = prepare(&rig, "").await;
    let get = || programs::run(run(&rig, &[], &format!("{CURL} --fail https://api.test/a")));
    let (succeeded, _, stderr) = get().await;
    assert!(!succeeded && stderr.contains("a rule waits for your answer"), "{stderr}");
    get().await;
    origin.assert_untouched();
    let [draft] = rig.queue().await.try_into().unwrap();
    assert_eq!([&draft["title"], &draft["count"]], [&json!("api.test:443: GET /a"), &json!(2)]);
    rig.says(&["approve", id(&draft)]).await;
    assert!(get().await.0);
}

#[tokio::test]
async fn a_proposal_that_outlives_its_run_is_still_judged_with_the_agents_login() {
    let rig = Rig::new();
    prepare(&rig, "").await;
    rig.write("work/proposal.json", proposal(rest("api.anthropic.com", "POST", "/v1/files")));
    let mut agent = run(&rig, &["--preset", "claude-code"], &propose());
    agent.env("ANTHROPIC_API_KEY", "the-real-api-key");
    assert!(programs::run(agent).await.0);
    let [item] = rig.queue().await.try_into().unwrap();
    // An answer that fails leaves the item as it has just been judged.
    rig.write("boundary.yaml", "version: 1");
    rig.configure(&[], advised(json!({"boundary": "boundary.yaml"})));
    rig.fails(&["approve", id(&item)], "boundary").await;
    let [item] = rig.queue().await.try_into().unwrap();
    assert!(findings(&item).contains(&"credential_reach_expansion"), "{item}");
}

#[tokio::test]
async fn a_workload_cannot_approve_even_with_reeve_itself_and_a_grant_around_the_state_folder() {
    let (rig, reeve) = (Rig::new(), env!("CARGO_BIN_EXE_reeve"));
    let readable = json!(["/usr", "/bin", "/lib", "/etc", "/proc", std::path::Path::new(reeve).parent()]);
    let grants = json!({"include_workdir": true, "read_only": readable, "read_write": [rig.path("")]});
    let origin = prepare(&rig, &format!("filesystem_policy: {grants}")).await;
    let state = rig.path("state").display().to_string();
    let script = format!(
        "{}; {reeve} --version && echo proposed $ID
        {reeve} --state-dir {state} approve $ID && echo APPROVED
        ls {state}/run/*.sock && echo SOCKET
        cat {state}/advisor/advisor.db >/dev/null && echo DATABASE
        mkdir -p {state}/approved && touch {state}/approved/a.yaml && echo RULES
        echo >>../policy.yaml && echo POLICY
        {CURL} --fail https://api.test/a && echo REACHED",
        propose()
    );
    let (_, said, stderr) = programs::run(run(&rig, &[], &script)).await;
    let item = rig.waiting(|item| item["author"] == "agent").await;
    assert!(said.ends_with(&format!("\nproposed {}\n", id(&item))), "{said}{stderr}");
    assert!(rig.revisions().await.is_empty());
    origin.assert_untouched();
}

#[tokio::test]
async fn a_policy_that_awaits_trust_is_in_the_queue() {
    let rig = Rig::new();
    prepare(&rig, "").await;
    rig.write("work/own.yaml", "version: 1\n");
    let with_own = async || programs::run(run(&rig, &["--policy", "own.yaml"], "true")).await.0;
    let plant = async |words: &str| {
        assert!(programs::run(run(&rig, &[], &format!("echo '# {words}' >>own.yaml"))).await.0);
        assert!(!with_own().await);
        rig.waiting(|item| item["kind"] == "policy_change").await
    };
    assert!(with_own().await);
    let first = plant("first").await;
    assert!(text(&first, "diff").contains("+# first") && findings(&first) == ["untrusted_file"], "{first}");
    rig.says(&["reject", id(&first)]).await;
    assert!(rig.queue().await.is_empty() && !with_own().await);

    let second = plant("second").await;
    rig.fails(&["approve", id(&first)], "nothing waits").await;
    rig.says(&["approve", id(&second)]).await;
    assert!(rig.queue().await.is_empty() && with_own().await);

    let third = plant("third").await;
    rig.says(&["trust", "--yes", "work/own.yaml"]).await;
    let answers = rig.says(&["events"]).await;
    for (answer, item) in [("rejected by", first), ("approved by", second), ("approved by", third)] {
        assert!(answers.lines().any(|line| line.contains(answer) && line.contains(id(&item))), "{answers}");
    }
}
