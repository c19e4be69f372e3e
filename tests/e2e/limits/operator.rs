//! The control socket, and what an operator's commands are given.

use std::fs::File;

use futures_util::FutureExt;
use futures_util::future::select_all;
use reeve_control::{ControlClient, socket};
use rustix::process::{Resource, Signal, getrlimit};
use serde_json::json;
use tokio::net::UnixStream;

use super::{exchange, limit_of, post, under_ulimit};
use crate::support::{Clock, Process, Reeve, Rig, cap, eventually, http, threads_of, until};

#[tokio::test]
async fn the_control_socket_bounds_its_requests_and_its_connections() {
    let rig = Rig::new();
    let reeve = rig.serve_all(&[]).await;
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
async fn an_instance_under_the_cap_has_its_open_files_raised_and_its_threads_bounded() {
    cap::raise_by(256);
    let rig = Rig::new();
    rig.configure(&[], json!({}));
    rig.allow_all(&[]);
    let reeve =
        Reeve::start(under_ulimit("-Sn 1024", &rig.instance("serve")).env("TOKIO_WORKER_THREADS", "1000"))
            .await;
    let files = getrlimit(Resource::Nofile).maximum.map_or(65_536, |hard| hard.min(65_536));
    assert_eq!(limit_of(&reeve, "Max open files"), files.to_string());
    let status = std::fs::read_to_string(format!("/proc/{}/status", reeve.pid())).unwrap();
    let table = status.lines().find_map(|line| line.strip_prefix("FDSize:")).unwrap();
    assert!(table.trim().parse::<u64>().unwrap() >= files, "room for {table} descriptors");
    assert_eq!(limit_of(&reeve, "Max data size"), cap::bytes().to_string());
    assert!((64..80).contains(&threads_of(reeve.pid()).len()));
}

#[tokio::test]
async fn a_reload_past_those_that_may_wait_is_refused() {
    let rig = Rig::new();
    let script = "while [ -e slow ]; do touch begun; sleep .05; done; echo a-long-secret";
    rig.configure(
        &[],
        json!({"providers": {"p": {"credentials": {"TOKEN": {"command": ["sh", "-c", script]}}}}}),
    );
    rig.allow_all(&[]);
    let reeve = rig.serve().await;
    let (api, slow) = (socket::connect(&rig.socket()).await.unwrap(), rig.write("slow", ""));
    reeve.signal(Signal::HUP);
    until("the first reload", || rig.path("begun").exists()).await;
    let (refusal, _, waiting) = select_all((0..=16).map(|_| api.reload().boxed_local())).await;
    assert!(refusal.unwrap_err().to_string().contains("too many reloads"));
    std::fs::remove_file(slow).unwrap();
    futures_util::future::try_join_all(waiting).await.unwrap();
}

#[tokio::test]
async fn stop_gives_up_on_an_instance_that_does_not_end() {
    let (rig, hasty) = (Rig::new(), Rig::with_clock());
    rig.configure(&[], json!({"shutdown": {"delay": "1h"}}));
    rig.allow_all(&[]);
    let reeve = rig.serve().await;
    let mut stop = hasty.reeve(&["stop", rig.ps()[0]["id"].as_str().unwrap()]);
    let stop = Process::spawn(stop.env("REEVE_STATE_DIR", rig.path("state")));
    let mut clock = Clock::of(&hasty, &stop);
    let readiness = async || http::agent(None).get(reeve.url("/readyz")).send().await.unwrap().status();
    eventually("the signal", async || (readiness().await == 503).then_some(())).await;
    assert_eq!(clock.times(5 + 300, stop.exited()).await.code(), Some(1));
    stop.logged("after 305 s").await;
}
