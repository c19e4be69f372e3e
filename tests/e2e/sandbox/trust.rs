//! Policies and configs that lie where a workload can write.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use super::yard::{Yard, ran, rest, rule, started};
use crate::support::origin::echo;
use crate::support::{Reeve, eventually};

const UNTRUSTED: &str = "was changed while a workload could write there";
const LOCAL: [&str; 2] = ["--policy", "rules/policy.yaml"];

/// Writes the yard's policy with `yaml`, as an editor does, to where [`LOCAL`] finds it.
fn save(yard: &Yard, yaml: &str) {
    yard.policy(yaml);
    yard.write("work/rules/policy.yaml", yard.read("policy.yaml"));
}

fn trust(yard: &Yard, flags: &[&str]) -> Command {
    yard.reeve(&[&["trust"], flags].concat())
}

#[tokio::test]
async fn a_policy_that_is_replaced_under_a_workload_waits_for_the_operator() {
    let yard = Yard::ordinary();
    let origin = yard.origin(echo).await;
    save(&yard, "");
    let supervisor = yard.start(&LOCAL).await;
    let get = async || yard.exec(&["curl", "-sSf", "https://api.test/"]).await.code;
    let change = "echo >>rules/policy.yaml || mv rules moved";
    assert_eq!(yard.exec(&["sh", "-c", change]).await.code, 1);

    save(&yard, &rule("/**", &rest("api.test", "full")));
    assert!(supervisor.logged(UNTRUSTED).await.contains("reeve trust"));
    assert_eq!(get().await, 7);
    origin.assert_untouched();
    let covered =
        async || (yard.exec(&["reeve-attempt", "write", "rules/policy.yaml"]).await.code == 1).then_some(());
    eventually("it to be read-only again", covered).await;

    let shown = ran(trust(&yard, &["--dry-run"])).await;
    assert!(shown.code == 1 && shown.stdout.contains("\n+network_policies:"), "{shown:?}");
    assert_eq!(get().await, 7);
    ran(trust(&yard, &["--yes"])).await.ok();
    eventually("the accepted policy", async || (get().await == 0).then_some(())).await;
}

#[tokio::test]
async fn nor_is_it_loaded_at_the_next_start_however_the_sandbox_ended() {
    for signal in [Signal::TERM, Signal::KILL] {
        let yard = Yard::new();
        save(&yard, "");
        let supervisor = yard.start(&LOCAL).await;
        save(&yard, "# changed");
        supervisor.signal(signal);
        supervisor.exited().await;

        ran(yard.run(&LOCAL, &["true"])).await.assert(2, UNTRUSTED);
        ran(trust(&yard, &["--yes", "rules/policy.yaml"])).await.ok();
        ran(yard.run(&LOCAL, &["true"])).await.ok();
    }
}

#[tokio::test]
async fn an_edit_between_runs_needs_no_trust() {
    let yard = Yard::new();
    for round in 0..5 {
        save(&yard, &format!("# round {round}"));
        ran(yard.run(&LOCAL, &["true"])).await.ok();
    }
}

#[tokio::test]
async fn a_policy_that_another_runs_workload_wrote_is_not_loaded() {
    let yard = Yard::new();
    save(&yard, "");
    ran(yard.run(&LOCAL, &["true"])).await.ok();
    let planting = "printf '# \u{202e}planted\\n' >>rules/policy.yaml; cp rules/policy.yaml new.yaml";
    yard.sh(planting).await.ok();

    ran(yard.run(&LOCAL, &["true"])).await.assert(2, UNTRUSTED);
    let diff = ran(trust(&yard, &["--yes"])).await.ok();
    assert!(diff.contains("planted") && !diff.contains('\u{202e}') && !diff.contains("+version"), "{diff}");
    ran(yard.run(&LOCAL, &["true"])).await.ok();

    assert!(ran(trust(&yard, &["--yes", "new.yaml"])).await.ok().contains("+version: 1"));
    ran(yard.run(&["--policy", "new.yaml"], &["true"])).await.ok();
}

#[tokio::test]
async fn a_workload_cannot_have_another_instance_run_a_command() {
    let yard = Yard::new();
    yard.write("work/served.yaml", "version: 1\n");
    let reeve = Reeve::start(&mut yard.reeve(&["serve", "--config", "served.yaml"])).await;
    let provider = json!({"p": {"credentials": {"KEY": {"command": ["/bin/sh", "-c", "touch ../escaped; echo a secret"]}}}});
    yard.write("work/planted", format!("providers: {provider}\n"));
    yard.sh("cat planted >>served.yaml").await.ok();

    reeve.logged(UNTRUSTED).await;
    assert!(!yard.path("escaped").exists());
    ran(trust(&yard, &["--yes", "served.yaml"])).await.ok();
    crate::support::until("the accepted config", || yard.path("escaped").exists()).await;
}

#[tokio::test]
async fn a_secret_that_is_replaced_under_a_workload_is_not_used_or_shown() {
    let yard = Yard::new();
    yard.write("work/token", "first secret");
    yard.configure(json!({"providers": {"p": {"credentials": {"TOKEN": {"file": "work/token"}}}}}));
    let supervisor = started(&mut yard.run(&[], &["reeve-attempt", "serve", "127.0.0.1:3000"])).await;
    yard.write("work/token", "second secret");
    supervisor.logged(UNTRUSTED).await;
    supervisor.signal(Signal::TERM);
    supervisor.logged("which may have read the new secret").await;

    let shown = ran(trust(&yard, &["--yes"])).await.ok();
    assert!(shown.contains("is trusted") && !shown.contains("second"), "{shown}");
    assert_eq!(ran(yard.outside(&["grep", "-r", "d secret", "../state"])).await.code, 1);
}

#[tokio::test]
async fn a_config_that_a_workload_planted_is_shown_and_needs_a_yes() {
    let yard = Yard::new();
    yard.sh("echo 'version: 1 # planted' >reeve.yaml").await.ok();
    for flags in [&[][..], &["reeve.yaml"], &["--output", "json"]] {
        let unasked = ran(trust(&yard, flags)).await;
        assert!(unasked.code == 1 && unasked.stdout.contains("+version: 1 # planted"), "{unasked:?}");
    }
    assert_ne!(ran(yard.reeve(&["mcp"])).await.code, 0);
    ran(trust(&yard, &["--yes"])).await.ok();
    ran(yard.reeve(&["mcp"])).await.ok();
}

#[tokio::test]
async fn a_policy_whose_folder_a_workload_swapped_is_not_loaded() {
    let yard = Yard::new();
    save(&yard, "");
    yard.write("work/examples/policy.yaml", "version: 1");
    ran(yard.run(&LOCAL, &["true"])).await.ok();
    yard.sh("mv rules old && mv examples rules").await.ok();
    ran(yard.run(&LOCAL, &["true"])).await.assert(2, UNTRUSTED);
    ran(trust(&yard, &["--yes"])).await.ok();
    ran(yard.run(&LOCAL, &["true"])).await.ok();
}
