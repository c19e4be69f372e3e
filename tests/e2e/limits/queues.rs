//! A client, a server or a log's reader that leaves its pipe unread.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::AsyncBufReadExt;

use crate::support::{Client, Clock, LEGACY, MODERN, Process, Rig, in_time, is_at_rest, until};

/// With ids of this length, a pipe holds about sixty messages.
fn long_id(number: usize) -> String {
    format!("{number:01000}")
}

#[tokio::test]
async fn input_is_left_unread_while_too_many_replies_are() {
    let rig = Rig::new();
    let server = rig.fixture("a").stdio();
    rig.configure(&[&server], json!({}));
    rig.policy("tool_policies: { a: {} }");
    let reeve = Process::spawn(
        rig.instance("mcp").args(["--server", "a"]).stdin(Stdio::piped()).stdout(Stdio::piped()),
    );
    let (mut input, output) = reeve.take_pipes();
    let mut call = Client::http("http://127.0.0.1")
        .revision(MODERN)
        .build()
        .compose("tools/call", json!({"name": "echo"}));
    let writer = std::thread::spawn(move || {
        for number in 0..2500 {
            call["id"] = long_id(number).into();
            input.write_all(format!("{call}\n").as_bytes()).unwrap();
        }
    });
    let taken = || if rig.path("state/audit").exists() { rig.audit_log().lines().count() } else { 0 };
    until("it to stop reading", || taken() >= 2048 && is_at_rest(reeve.pid())).await;
    assert!(taken() < 2048 + 100 && !writer.is_finished(), "{}", taken());

    let replies = tokio::task::spawn_blocking(|| BufReader::new(output).lines().count());
    assert_eq!(in_time("every reply", replies).await.unwrap(), 2500);
    assert!(server.calls_of("echo").is_empty());
}

#[tokio::test]
async fn answers_wait_for_a_server_up_to_their_number_and_for_half_a_minute() {
    for (pings, are_dropped) in [(1024, false), (1024 + 100, true)] {
        let rig = Rig::with_clock();
        let server = rig.fixture("a").revisions(&[LEGACY]).stdio();
        // It reads nothing after the call, and keeps its input open.
        let deaf = json!(["sh", "-c", r#"{ sed -u '/"emit"/q'; sleep 60; } | "$@""#, "sh"]);
        let words: Value =
            [&deaf, &server.entry["command"]].iter().flat_map(|it| it.as_array().unwrap()).cloned().collect();
        let server = server.with("command", words);
        rig.configure(&[&server], json!({}));
        rig.allow_all(&[&server]);
        let client = rig.mcp(&["--server", "a"]).connect().await;
        let (reeve, mut clock) = (client.process(), Clock::of(&rig, client.process()));
        let ping = json!({"jsonrpc": "2.0", "id": long_id(0), "method": "ping"}).to_string();
        client.call("emit", json!({"text": ping, "times": pings})).await.text();
        clock.times(30, reeve.logged("did not take a message in time")).await;
        assert_eq!(reeve.stderr().contains("a message for it was dropped"), are_dropped);
        client.close_stdin();
        reeve.exited().await;
    }
}

#[tokio::test]
async fn log_lines_past_those_that_may_wait_for_stderr_are_dropped_and_counted() {
    let rig = Rig::new();
    // One server may log only 200 lines.
    let servers = Vec::from_iter((0..8).map(|number| rig.fixture(&format!("s{number}")).stdio()));
    let servers = Vec::from_iter(&servers);
    rig.configure(&servers, json!({}));
    rig.allow_all(&servers);
    let mut serve = tokio::process::Command::from(rig.instance("serve"));
    serve.args(["--listen", "127.0.0.1:0"]).stderr(Stdio::piped()).kill_on_drop(true);
    let mut reeve = serve.spawn().unwrap();
    let mut log = tokio::io::BufReader::new(reeve.stderr.take().unwrap()).lines();
    let mut read_to = async |words: &str| loop {
        let line = in_time(words, log.next_line()).await.unwrap().unwrap();
        if line.contains(words) {
            break line;
        }
    };
    let listening = read_to("listening on ").await;
    let origin = listening.split_whitespace().find(|word| word.starts_with("http")).unwrap();
    for server in servers {
        let client = Client::http(&format!("{origin}/mcp/{}", server.name)).connect().await;
        client.call("emit", json!({"text": "x".repeat(2000), "times": 190})).await.text();
    }
    let notice = read_to("log lines were dropped").await;
    let dropped: usize = notice.split(' ').next().unwrap().parse().unwrap();
    // The pipe holds a few dozen, and Reeve adds a few of its own.
    assert!(dropped.abs_diff(8 * 190 - 1024) < 64, "{notice}");
}
