//! The control socket, and what an operator's commands are given.

use std::fs::File;

use reeve_control::{ControlClient, socket};
use rustix::process::Signal;
use serde_json::json;
use tokio::net::UnixStream;

use super::{cap, exchange, list, post};
use crate::policy::run;
use crate::support::origin::{Origin, reply};
use crate::support::{Clock, Process, Rig, eventually};

#[tokio::test]
async fn the_control_socket_bounds_its_requests_and_its_connections() {
    let rig = Rig::new();
    let reeve = rig.serve_all(&[]).await;
    cap(&reeve);
    let path = rig.socket();
    for (bytes, status) in [(1 << 20, 200), ((1 << 20) + 1, 413)] {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "reeve_status"}).to_string();
        let request = post("/", "", request.clone() + &" ".repeat(bytes - request.len()));
        assert_eq!(exchange(UnixStream::connect(&path).await.unwrap(), &request).await.0, status);
    }
    let mut clients = Vec::new();
    for _ in 0..100 {
        clients.push(eventually("room", async || socket::connect(&path).await.ok()).await);
    }
    assert!(socket::connect(&path).await.is_err());
    assert_eq!(clients[0].status().await.unwrap().pid, reeve.pid());
}

#[tokio::test]
async fn ps_leaves_out_an_instance_that_does_not_answer() {
    let (rig, hasty) = (Rig::new(), Rig::with_clock());
    let reeve = rig.serve_all(&[]).await;
    reeve.signal(Signal::STOP);
    let ps = Process::spawn(
        hasty.reeve(&["ps"]).env("REEVE_STATE_DIR", rig.path("state")).stdout(std::process::Stdio::null()),
    );
    assert!(Clock::of(&hasty, &ps).times(5, ps.exited()).await.success());
    ps.logged("does not answer").await;
}

#[tokio::test]
async fn a_span_holds_a_kibibyte_of_a_long_name() {
    let (rig, collector) =
        (Rig::new(), Origin::start(&["localhost"], false, |_| reply(200, &[], "{}")).await);
    let server = rig.fixture("a").stdio();
    rig.configure(&[&server], json!({"traces": {"endpoint": format!("http://{}", collector.address)}}));
    rig.allow_all(&[&server]);
    let reeve = rig.serve().await;
    reeve.client("/mcp/a").connect().await.call(&"~".repeat(100_000), json!({})).await;
    let spans =
        eventually("its span", async || collector.take().into_iter().find(|it| it.text().contains('~')))
            .await;
    assert_eq!(spans.text().split(|it| it != '~').map(str::len).max(), Some(1024));
}

#[tokio::test]
async fn only_the_latest_past_secrets_stay_hidden() {
    let rig = Rig::new();
    let (server, secret) = (rig.fixture("a").stdio(), |number| format!("secret-{number:03}"));
    rig.write("token", secret(0));
    let provider = json!({"credentials": {"TOKEN": {"file": "token"}}, "servers": ["a"]});
    rig.configure(&[&server], json!({"providers": {"p": provider}}));
    rig.allow_all(&[&server]);
    let reeve = rig.serve().await;
    let api = socket::connect(&rig.socket()).await.unwrap();
    for number in 1..=65 {
        rig.write("token", secret(number));
        api.reload().await.unwrap();
    }
    let client = reeve.client("/mcp/a").connect().await;
    let said = client.call("echo", json!({"text": ([0, 1].map(secret).join(" "))})).await;
    assert_eq!(said.text(), "secret-000 reeve:resolve:env:TOKEN");
}

#[tokio::test]
async fn a_file_of_requests_past_its_limit_is_bad_input() {
    let rig = Rig::new();
    rig.policy("");
    for (start, bytes, limit) in
        [(&b"{}"[..], 128 << 20, "over 128 MiB"), (b"\xff\xfe", (16 << 20) + 2, "16 MiB")]
    {
        File::options().write(true).open(rig.write("requests", start)).unwrap().set_len(bytes).unwrap();
        rig.fails(&["explain", "--policy", "policy.yaml", "--requests", "requests"], limit).await;
    }
}

#[tokio::test]
async fn a_diff_has_a_hundred_examples_and_a_proof_a_day() {
    let rig = Rig::new();
    rig.write("empty.yaml", "version: 1");
    rig.policy(&format!(
        "tool_policies: {{ a: {{ rules: {} }} }}",
        list(101, |n| format!("{{ allow: {{ tool: t{n} }} }}"))
    ));
    let diff = run(&rig, "policy diff empty.yaml policy.yaml --timeout 1440m -o json", &[]);
    assert_eq!((diff.code, diff.json()["gained"].as_array().unwrap().len()), (3, 100));
    rig.fails(&["policy", "diff", "empty.yaml", "policy.yaml", "--timeout", "1441m"], "at most a day").await;
}
