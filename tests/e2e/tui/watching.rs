//! Instances that come and go, and the terminal itself.

use rustix::process::Signal;
use serde_json::json;

use super::Operator;
use crate::support::{Rig, cap, programs, send_signal};

fn signal(operator: &Operator, signal: Signal) {
    send_signal(operator.0.pid(), signal);
}

#[tokio::test(flavor = "multi_thread")]
async fn one_screen_follows_instances_as_they_come_and_go() {
    let rig = Rig::new();
    let files = rig.fixture("files").stdio();
    let first = rig.serve_all(&[&files]).await;
    first.client("/mcp").connect().await.call("files__echo", json!({"text": "early"})).await.text();
    let operator = Operator::at(&rig);
    operator.sees("1 instance ").sees("tools/call echo");

    let second = rig.mcp(&[]).connect().await;
    second.call("files__sum", json!({"a": 1, "b": 2})).await.text();
    operator.sees("2 instances").sees("tools/call sum").presses("4").sees("reeve serve").sees("reeve mcp");
    first.signal(Signal::KILL);
    operator.sees("1 instance ");
    rig.policy("tool_polices: {}");
    operator.sees("refused a reload").sees("tool_polices");
    second.close_stdin();
    operator.sees("waiting for an instance");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stopped_screen_holds_up_no_request_and_accounts_for_each() {
    const REQUESTS: usize = 1500;
    cap::apply();
    let rig = Rig::new();
    let files = rig.fixture("files").stdio();
    rig.configure(&[&files], json!({}));
    rig.policy("tool_policies: { files: { rules: [{ allow: { tool: sum } }] } }");
    let (client, operator) = (rig.mcp(&[]).connect().await, Operator::at(&rig));
    client.call("files__first", json!({})).await.assert_denied();
    operator.sees("1 denied");

    // Far more than a socket's buffer holds.
    signal(&operator, Signal::STOP);
    let tool = format!("files__{}", "x".repeat(100));
    for _ in 0..REQUESTS {
        client.call(&tool, json!({})).await.assert_denied();
    }
    signal(&operator, Signal::CONT);
    operator.sees("1,501 denied");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_terminal_is_followed_and_given_back() {
    let rig = Rig::new();
    let leave: [fn(&Operator); 3] =
        [|it| _ = it.presses("q"), |it| _ = it.presses("\x03"), |it| signal(it, Signal::TERM)];
    for leave in leave {
        let mut operator = Operator::at(&rig);
        operator.0.resize(40, 10).unwrap();
        operator.sees("needs a terminal of");
        operator.0.resize(100, 30).unwrap();
        // A click on the fourth tab, and then an arrow in the help.
        operator.sees("4 Servers").presses("\x1b[<0;32;2M").sees("No instance is running");
        operator.presses("?\x1b[B").sees("▲ 1 more line").presses("?").sees("q quit");
        assert!(operator.0.screen().alternate_screen());
        leave(&operator);
        assert!(operator.0.exited().unwrap().success());
        let screen = operator.0.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
        assert_eq!(screen.mouse_protocol_mode(), Default::default());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_color_is_obeyed() {
    let rig = Rig::new();
    for (value, has_colour) in [("1", false), ("", true)] {
        let screen = Operator::of(rig.reeve(&["tui"]).env("NO_COLOR", value)).sees("q quit").0.screen();
        let badge = screen.cell(0, 1).unwrap();
        assert_eq!((badge.fgcolor() != Default::default(), badge.inverse()), (has_colour, true));
    }
}

#[tokio::test]
async fn without_a_terminal_it_names_the_commands_to_use() {
    let (succeeded, stdout, stderr) = programs::run(Rig::new().reeve(&["tui"])).await;
    assert!(!succeeded && stdout.is_empty() && stderr.contains("`pending`, `approve`"), "{stdout}{stderr}");
}
