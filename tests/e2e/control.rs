//! The control socket, `reeve ps`, and how an instance ends.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use reeve_control::{ControlClient, RELOAD_REFUSED, socket};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Ran, Reeve, Rig, Upstream, http, in_time, is_running, programs, until, words};

/// The exit code, stdout and stderr of a command that ends by itself.
pub(crate) fn run(command: &mut Command) -> (i32, String, String) {
    let Ran { code, stdout, stderr } = command.output().unwrap().into();
    (code, stdout, stderr)
}

pub(crate) fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn socket_of(instance: &Value) -> PathBuf {
    instance["socket"].as_str().unwrap().into()
}

#[tokio::test]
async fn ps_shows_every_instance_with_its_servers() {
    let rig = Rig::new();
    assert!(rig.ps().is_empty());
    let good = rig.fixture("good").stdio();
    let missing = Upstream::other("missing", json!({"command": ["no-such-program"]}));
    let reeve = rig.serve_all(&[&good, &missing]).await;
    let client = reeve.client("/mcp").connect().await;
    client.tools().await;
    let over_stdio = rig.mcp(&[]).connect().await;

    let [serve, mcp] = rig.ps().try_into().unwrap();
    assert_eq!(
        [&serve["mode"], &serve["url"], &serve["pid"]],
        [&json!("serve"), &json!(reeve.origin), &json!(reeve.pid())]
    );
    assert_eq!(
        [&mcp["mode"], &mcp["url"], &mcp["pid"]],
        [&json!("mcp"), &Value::Null, &json!(over_stdio.process().pid())]
    );
    assert_eq!([&serve["servers"][0]["state"], &serve["servers"][1]["state"]], ["running", "failed"]);
    let error = serve["servers"][1]["error"].as_str().unwrap();
    assert!(error.contains("no-such-program"), "{error}");
    let (_, text, _) = run(&mut rig.reeve(&["ps"]));
    assert!(text.contains(&reeve.origin) && text.contains(error), "{text}");
}

#[tokio::test]
async fn the_api_gives_status_events_and_reloads() {
    let rig = Rig::new();
    let files = rig.fixture("files").stdio();
    let reeve = rig.serve_all(&[&files]).await;
    let client = reeve.client("/mcp/files").connect().await;
    let api = socket::connect(&rig.socket()).await.unwrap();
    assert_eq!(api.status().await.unwrap().pid, reeve.pid());

    let mut events = api.subscribe_events().await.unwrap();
    client.call("echo", json!({"text": "hi"})).await.text();
    let record = in_time("an event", events.next()).await.unwrap().unwrap();
    assert!(
        record.get().contains(r#""target":"echo""#) && rig.audit_log().contains(record.get()),
        "{record}"
    );

    rig.policy("tool_policies: {}");
    assert_eq!(api.reload().await.unwrap().reload_error, None);
    client.call("sum", json!({})).await.assert_denied();
    assert!(files.calls_of("sum").is_empty());

    rig.policy("tool_polices: {}");
    let Err(jsonrpsee::core::ClientError::Call(error)) = api.reload().await else { panic!("it reloaded") };
    assert!(error.code() == RELOAD_REFUSED && error.message().contains("policy.yaml:2"), "{error}");
}

#[tokio::test]
async fn only_the_owner_can_open_the_socket_whatever_the_umask() {
    let rig = Rig::new();
    rig.write("reeve.yaml", "version: 1");
    std::fs::create_dir_all(rig.path("state/run")).unwrap();
    std::fs::set_permissions(rig.path("state/run"), PermissionsExt::from_mode(0o777)).unwrap();
    let serve = rig.instance("serve");
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"umask 0; exec "$@""#, "sh"]).args(words(&serve));
    let _reeve = Reeve::start(&mut shell).await;
    assert_eq!((mode(&rig.path("state/run")), mode(&rig.socket())), (0o700, 0o600));
}

#[tokio::test]
async fn another_user_is_turned_away_even_if_the_modes_would_let_them_in() {
    if !rustix::process::geteuid().is_root() {
        return programs::skip("only root can be another user").unwrap_or_default();
    }
    let rig = Rig::new();
    let reeve = rig.serve_all(&[]).await;
    let socket = rig.socket();
    for path in socket.ancestors().take(4) {
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o777)).unwrap();
    }
    let reload_as = |uid| {
        let mut curl = Command::new("curl");
        curl.uid(uid).args(["-sS", "--noproxy", "*", "--unix-socket"]).arg(&socket).arg("http://localhost");
        run(curl.args([
            "-H",
            "content-type: application/json",
            "-d",
            r#"{"jsonrpc":"2.0","id":1,"method":"reeve_reload"}"#,
        ]))
        .1
    };
    assert_eq!(reload_as(65534), "");
    reeve.logged("refused another user's connection").await;
    assert!(reload_as(0).contains(r#""reloads":1"#));
}

#[tokio::test]
async fn the_agents_port_has_no_control_api() {
    let rig = Rig::new();
    let reeve = rig.serve_all(&[&rig.fixture("files").stdio()]).await;
    for method in ["reeve_status", "reeve_reload"] {
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": method});
        let post = http::agent(None).post(reeve.url("/")).json(&call);
        assert_eq!(post.send().await.unwrap().status(), 404);
        for path in ["/mcp", "/mcp/files"] {
            let answer = reeve.client(path).connect().await.request(method, json!({})).await;
            assert!(answer.get("result").is_none(), "{answer:?}");
        }
    }
    assert_eq!(rig.ps()[0]["reloads"], 0);
}

#[tokio::test]
async fn a_state_folder_too_deep_for_a_socket_address_works() {
    let rig = Rig::new();
    rig.write("reeve.yaml", "version: 1");
    let deep = "deep/".repeat(40);
    let reeve =
        Reeve::start(&mut rig.reeve(&["serve", "--config", "reeve.yaml", "--state-dir", &deep])).await;
    assert!(run(&mut rig.reeve(&["ps", "--state-dir", &deep])).1.contains(&reeve.origin));
}

#[tokio::test]
async fn the_socket_of_a_killed_instance_is_cleared_away() {
    let rig = Rig::new();
    let reeve = rig.serve_all(&[]).await;
    let socket = rig.socket();
    reeve.signal(Signal::KILL);
    reeve.exited().await;
    assert!(socket.exists());
    assert!(rig.ps().is_empty() && !socket.exists());
}

#[tokio::test]
async fn every_way_of_stopping_leaves_no_child_and_no_socket() {
    for (over_stdio, signal) in
        [(false, Some(Signal::TERM)), (false, Some(Signal::INT)), (true, Some(Signal::TERM)), (true, None)]
    {
        let rig = Rig::new();
        let files = rig.fixture("files").stdio();
        let reeve = rig.serve_all(&[&files]).await;
        let client = if over_stdio { rig.mcp(&[]) } else { reeve.client("/mcp") }.connect().await;
        client.call("files__echo", json!({"text": "hi"})).await.text();
        let process = if over_stdio { client.process() } else { &reeve };
        let socket = socket_of(rig.ps().iter().find(|instance| instance["pid"] == process.pid()).unwrap());
        signal.map_or_else(|| client.close_stdin(), |signal| process.signal(signal));
        assert!(process.exited().await.success() && !socket.exists());
        until("the children to end", || !files.pids().into_iter().any(is_running)).await;
    }
}
