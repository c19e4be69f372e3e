//! What is stored: across restarts, rollbacks, two operators at once and `kill -9`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use super::office::{Office, id, text};
use crate::support::{Rig, programs};

fn approved_file(rig: &Rig) -> PathBuf {
    let mut files = std::fs::read_dir(rig.path("state/approved")).unwrap().map(|entry| entry.unwrap().path());
    files.find(|path| path.extension().is_some_and(|end| end == "yaml")).unwrap()
}

/// Runs the commands at once, and returns those that succeeded.
async fn race<'a>(rig: &Rig, commands: &'a [Vec<&'a str>]) -> Vec<&'a str> {
    let ended = join_all(commands.iter().map(|args| programs::run(rig.reeve(args)))).await;
    commands.iter().zip(ended).filter(|(_, (succeeded, ..))| *succeeded).map(|(args, _)| args[0]).collect()
}

impl Office {
    /// After `kill -9`.
    async fn restart(&mut self) {
        self.reeve.signal(Signal::KILL);
        self.reeve.exited().await;
        self.reeve = self.rig.serve().await;
        self.client = self.reeve.client("/mcp/main").connect().await;
    }
}

#[tokio::test]
async fn proposals_and_grants_survive_a_restart_and_need_no_instance() {
    let mut office = Office::new("{}").await;
    let written = std::fs::read(office.rig.path("policy.yaml")).unwrap();
    let (first, second) = (office.client.ask_to_echo("a").await, office.client.ask_to_echo("b").await);
    office.restart().await;
    office.rig.says(&["approve", &first]).await;
    assert!(office.client.answer_to(&first).await.text().contains("in force"));

    office.reeve.signal(Signal::TERM);
    office.reeve.exited().await;
    office.rig.says(&["approve", &second]).await;
    let client = office.rig.mcp(&["--server", "main"]).connect().await;
    for words in ["a", "b"] {
        assert_eq!(client.call("echo", json!({"text": words})).await.text(), words);
    }
    assert_eq!(std::fs::read(office.rig.path("policy.yaml")).unwrap(), written);
}

#[tokio::test]
async fn a_rollback_is_a_revision_and_takes_effect_at_once() {
    let office = Office::new("{}").await;
    let rig = &office.rig;
    for words in ["a", "b"] {
        rig.says(&["approve", &office.client.ask_to_echo(words).await]).await;
    }
    for (revision, expected) in [("1", [true, false]), ("0", [false, false]), ("2", [true, true])] {
        rig.says(&["policy", "rollback", revision]).await;
        assert_eq!([office.echoes("a").await, office.echoes("b").await], expected, "{revision}");
    }
    rig.fails(&["policy", "rollback", "9"], "has no revision 9").await;
    let history = rig.revisions().await;
    let causes: Vec<_> = history.iter().map(|revision| text(revision, "cause")).collect();
    assert_eq!(causes, ["rollback", "rollback", "rollback", "approval", "approval"]);
    assert!(history[0]["revision"] == 5 && text(&history[0], "diff").contains("+tool_policies"));
}

#[tokio::test]
async fn explain_and_export_include_the_approved_rules() {
    let office = Office::new("{}").await;
    let rig = &office.rig;
    rig.says(&["approve", &office.client.ask_to_echo("a").await]).await;
    rig.write("joined.yaml", rig.says(&["policy", "export", "--config", "reeve.yaml"]).await);
    let call =
        ["explain", "--server", "main", "--tool", "echo", "--arguments", r#"{"text": "a"}"#, "--policy"];
    for (policy, expected) in [
        (&["policy.yaml"][..], "allow"),
        (&["policy.yaml", "--no-approved"], "deny"),
        (&["joined.yaml"], "allow"),
    ] {
        assert_eq!(rig.reports(&[&call, policy].concat()).await["decision"], expected, "{policy:?}");
    }
}

#[tokio::test]
async fn an_approval_is_in_force_in_every_instance_that_has_the_policy() {
    let office = Office::new("{}").await;
    let other = office.rig.mcp(&["--server", "main"]).connect().await;
    office.rig.says(&["approve", &other.ask_to_echo("a").await]).await;
    assert!(other.call("echo", json!({"text": "a"})).await.text() == "a" && office.echoes("a").await);
}

#[tokio::test]
async fn two_operators_who_answer_a_proposal_at_once_give_one_outcome() {
    let office = Office::new("{}").await;
    let _second_instance = office.rig.mcp(&[]).connect().await;
    let mut approvals = 0;
    for (round, others) in
        [["approve", "approve"], ["reject", "approve"], ["reject", "reject"]].iter().enumerate()
    {
        let words = format!("round {round}");
        let asked = office.client.ask_to_echo(&words).await;
        let commands = ["approve", others[0], others[1]].map(|verb| vec![verb, &asked]);
        let [winner] = race(&office.rig, &commands).await.try_into().unwrap();
        let is_approved = winner == "approve";
        approvals += usize::from(is_approved);
        assert_eq!(office.client.answer_to(&asked).await.result()["isError"], !is_approved);
        assert_eq!(
            (office.echoes(&words).await, office.rig.revisions().await.len()),
            (is_approved, approvals)
        );
    }
}

#[tokio::test]
async fn two_operators_who_answer_a_held_call_at_once_give_one_outcome() {
    let office = Office::new("{ ask_rules: [{ tool: echo }] }").await;
    for (round, rival) in [&["approve"][..], &["reject"], &["approve", "--always"]].into_iter().enumerate() {
        let operators = async {
            let item = office.rig.held().await;
            let commands = [&["approve"], rival, &["reject"]].map(|verb| [verb, &[id(&item)]].concat());
            let [winner] = race(&office.rig, &commands).await.try_into().unwrap();
            winner == "approve"
        };
        let words = format!("round {round}");
        let (has_run, is_approved) = tokio::join!(office.echoes(&words), operators);
        assert_eq!(has_run, is_approved);
    }
}

#[tokio::test]
async fn approvals_of_different_proposals_at_once_all_count() {
    let office = Office::new("{}").await;
    let words = ["a", "b", "c", "d"];
    let asked = join_all(words.map(|words| office.client.ask_to_echo(words))).await;
    let commands: Vec<_> = asked.iter().map(|id| vec!["approve", id]).collect();
    assert_eq!(race(&office.rig, &commands).await.len(), 4);
    for words in words {
        assert!(office.echoes(words).await);
    }
}

/// The kill comes as soon as the rules are being written, as soon as they are in place, and at times before.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn kill_9_during_an_approval_leaves_the_old_policy_or_the_new_one() {
    let mut office = Office::new("{}").await;
    office.rig.says(&["approve", &office.client.ask_to_echo("old").await]).await;
    let file = approved_file(&office.rig);
    for round in 0..8 {
        let pair = [format!("first {round}"), format!("second {round}")];
        let rules =
            pair.each_ref().map(|words| json!({"allow": {"tool": "echo", "arguments": {"text": words}}}));
        let wish = json!({"tool_policies": {"main": {"rules": rules}}}).to_string();
        let asked = office.client.ask_for(json!({"policy": wish})).await;
        let (before, revisions) = (std::fs::read(&file).unwrap(), office.rig.revisions().await.len());

        let draft = file.with_added_extension(format!("{}.tmp", office.reeve.pid()));
        let patience = Duration::from_millis(if round < 4 { 30_000 } else { 15 * round });
        let (approval, started) =
            (tokio::spawn(programs::run(office.rig.reeve(&["approve", &asked]))), Instant::now());
        while started.elapsed() < patience
            && !(round % 2 == 0 && draft.exists())
            && std::fs::read(&file).unwrap() == before
        {
            std::thread::yield_now();
        }
        office.reeve.signal(Signal::KILL);
        let (was_reported, ..) = approval.await.unwrap();
        office.restart().await;

        let is_new = std::fs::read(&file).unwrap() != before;
        assert!(is_new || !was_reported);
        assert_eq!(office.rig.revisions().await.len(), revisions + usize::from(is_new));
        assert_eq!(office.rig.queue().await.iter().any(|item| id(item) == asked), !is_new);
        let allowed =
            [office.echoes("old").await, office.echoes(&pair[0]).await, office.echoes(&pair[1]).await];
        assert_eq!(allowed, [true, is_new, is_new]);
    }
}

#[tokio::test]
async fn approved_rules_of_a_newer_format_are_refused_untouched() {
    let Office { client, reeve, rig, .. } = Office::new("{}").await;
    rig.says(&["approve", &client.ask_to_echo("a").await]).await;
    let asked = client.ask_to_echo("b").await;
    drop(reeve);
    let (file, newer) = (approved_file(&rig), "version: 2\n");
    std::fs::write(&file, newer).unwrap();
    for command in
        [&["mcp", "--config", "reeve.yaml"][..], &["approve", &asked], &["policy", "rollback", "0"]]
    {
        rig.fails(command, "version").await;
    }
    assert_eq!(std::fs::read_to_string(&file).unwrap(), newer);
}

#[tokio::test]
async fn an_agent_is_told_that_a_grant_has_ended() {
    let office = Office::new("{}").await;
    let asked = office.client.ask_to_echo("a").await;
    office.rig.says(&["approve", &asked, "--for", "1h"]).await;
    assert!(office.client.answer_to(&asked).await.text().contains("in force"));
    office.rig.says(&["policy", "rollback", "0"]).await;
    assert!(office.client.answer_to(&asked).await.failure().contains("expired or been taken back"));
}
