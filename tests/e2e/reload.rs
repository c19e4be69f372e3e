//! Changes to a running instance's files.

use std::fs;
use std::os::unix::fs::symlink;

use jiff::{SignedDuration, Timestamp};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Client, ERAS, Reeve, Rig, Upstream, eventually, http, is_running, until};

const LIST_CHANGED: &str = "notifications/tools/list_changed";

fn allowing(tool: &str) -> String {
    format!("version: 1\ntool_policies: {{ files: {{ rules: [{{ allow: {{ tool: {tool} }} }}] }} }}\n")
}

async fn start(rig: &Rig) -> (Upstream, Reeve, Client) {
    let files = rig.fixture("files").stdio();
    rig.configure(&[&files], json!({}));
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp/files").connect().await;
    (files, reeve, client)
}

/// Makes a change, and expects the client to be told that its only tool is now `tool`.
async fn expect_change(client: &Client, tool: &str, change: impl FnOnce()) {
    let told = client.notifications(LIST_CHANGED).len();
    change();
    until(LIST_CHANGED, || client.notifications(LIST_CHANGED).len() > told).await;
    assert_eq!(client.tools().await, [tool]);
}

async fn reload_error(rig: &Rig, cause: &str) {
    until(cause, || rig.ps()[0]["reload_error"].as_str().is_some_and(|error| error.contains(cause))).await;
}

async fn reloads(rig: &Rig, count: u64) {
    until("a reload", || rig.ps()[0]["reloads"] == count).await;
}

#[tokio::test]
async fn a_new_policy_reaches_clients_of_each_era_and_door() {
    for (revision, over_stdio) in ERAS.into_iter().flat_map(|revision| [(revision, false), (revision, true)])
    {
        let rig = Rig::new();
        rig.write("policy.yaml", allowing("echo"));
        let (files, reeve, _) = start(&rig).await;
        let client =
            if over_stdio { rig.mcp(&[]) } else { reeve.client("/mcp") }.revision(revision).connect().await;
        client.watch(&[]).await;
        assert_eq!(client.tools().await, ["files__echo"]);
        expect_change(&client, "files__sum", || drop(rig.write("policy.yaml", allowing("sum")))).await;
        client.call("files__echo", json!({})).await.assert_denied();
        assert!(files.calls_of("echo").is_empty());
    }
}

#[tokio::test]
async fn every_way_of_saving_a_file_is_noticed_and_restarts_no_server() {
    let rig = Rig::new();
    let policy = rig.write("policy.yaml", allowing("echo"));
    let (files, _reeve, client) = start(&rig).await;
    assert_eq!(client.tools().await, ["echo"]);
    let children = files.pids();

    expect_change(&client, "wait", || {
        let modified = policy.metadata().unwrap().modified().unwrap();
        fs::write(&policy, allowing("wait")).unwrap();
        fs::File::open(&policy).unwrap().set_modified(modified).unwrap();
    })
    .await;
    expect_change(&client, "sum", || {
        fs::rename(&policy, rig.path("policy.yaml~")).unwrap();
        fs::write(&policy, allowing("sum")).unwrap();
    })
    .await;
    rig.write("parts/base.yaml", allowing("ask"));
    expect_change(&client, "ask", || rig.policy("include: [parts/base.yaml]")).await;
    expect_change(&client, "leak", || drop(rig.write("parts/base.yaml", allowing("leak")))).await;
    assert_eq!(files.pids(), children);
}

#[tokio::test]
async fn a_kubernetes_volume_is_followed_through_its_swaps() {
    let rig = Rig::new();
    let publish = |tool: &str| {
        rig.write(&format!("..{tool}/policy.yaml"), allowing(tool));
        symlink(format!("..{tool}"), rig.path("..data_tmp")).unwrap();
        fs::rename(rig.path("..data_tmp"), rig.path("..data")).unwrap();
    };
    publish("echo");
    symlink("..data/policy.yaml", rig.path("policy.yaml")).unwrap();
    let (_files, _reeve, client) = start(&rig).await;
    assert_eq!(client.tools().await, ["echo"]);
    expect_change(&client, "sum", || publish("sum")).await;
    expect_change(&client, "wait", || publish("wait")).await;
}

#[tokio::test]
async fn a_bad_file_leaves_the_last_good_one_in_force_and_says_so() {
    let rig = Rig::new();
    let policy = rig.write("policy.yaml", allowing("echo"));
    let (_files, reeve, client) = start(&rig).await;
    for (content, cause) in
        [(Some(""), "is empty"), (Some(&allowing("sum")[..40]), "not valid YAML"), (None, "cannot read")]
    {
        content.map_or_else(|| fs::remove_file(&policy), |content| fs::write(&policy, content)).unwrap();
        reload_error(&rig, cause).await;
        assert_eq!(client.tools().await, ["echo"]);
    }
    reeve.logged("ERROR reload refused").await;
    rig.policy("include: [later.yaml]");
    reload_error(&rig, "later.yaml").await;
    expect_change(&client, "sum", || drop(rig.write("later.yaml", allowing("sum")))).await;
    assert_eq!(rig.ps()[0]["reload_error"], Value::Null);
}

#[tokio::test]
async fn a_rule_expires_even_while_its_file_is_bad() {
    let rig = Rig::new();
    rig.write("policy.yaml", allowing("sum"));
    let (files, reeve, client) = start(&rig).await;
    assert_eq!(client.tools().await, ["sum"]);
    let expiry = Timestamp::now() + SignedDuration::from_secs(6);
    let rules = json!([{"allow": {"tool": "sum"}}, {"allow": {"tool": "echo"}, "expires": expiry}]);
    rig.policy(&format!("tool_policies: {{ files: {{ rules: {rules} }} }}"));
    client.notified(LIST_CHANGED).await;
    assert_eq!(client.tools().await, ["echo", "sum"]);

    expect_change(&client, "sum", || rig.policy("[")).await;
    assert!(Timestamp::now() >= expiry);
    reeve.logged("a rule expired").await;
    client.call("echo", json!({})).await.assert_denied();
    assert!(files.calls_of("echo").is_empty());
}

#[tokio::test]
async fn servers_come_and_go_with_the_config() {
    let rig = Rig::new();
    let (old, new) = (rig.fixture("old").stdio(), rig.fixture("new").stdio());
    rig.policy("tool_policies: { old: &echo { rules: [{ allow: { tool: echo } }] }, new: *echo }");
    rig.configure(&[&old], json!({}));
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp").connect().await;
    assert_eq!(client.tools().await, ["old__echo"]);
    expect_change(&client, "new__echo", || rig.configure(&[&new], json!({}))).await;
    until("the old server to end", || !old.pids().into_iter().any(is_running)).await;
}

#[tokio::test]
async fn what_takes_a_restart_is_refused_whole() {
    let rig = Rig::new();
    rig.issue_certificate();
    rig.write("reeve.yaml", "version: 1\nlisten: 0");
    let reeve = crate::support::Process::spawn(&mut rig.instance("serve"));
    let origin = reeve.listening().await;
    let own = format!("listen: 0\nservers: {{ me: {{ url: '{origin}/mcp' }} }}");
    for (keys, cause) in [
        ("listen: 1\nservers: { files: { command: [cat] } }", "changing `listen` takes a restart"),
        ("listen: 0\ntls: { cert: cert.pem, key: key.pem }", "`tls` on or off takes a restart"),
        (&own, "Reeve's own listener"),
    ] {
        rig.write("reeve.yaml", format!("version: 1\n{keys}"));
        reload_error(&rig, cause).await;
        assert_eq!((&rig.ps()[0]["url"], &rig.ps()[0]["servers"]), (&json!(origin), &json!([])));
    }
}

#[tokio::test]
async fn a_reload_never_turns_tokens_off() {
    let rig = Rig::new();
    rig.write("token", "a-token-that-is-long-enough");
    rig.write("reeve.yaml", "version: 1\nclients: { ci: { token: { file: token } } }");
    let reeve = rig.serve().await;
    rig.write("reeve.yaml", "version: 1");
    reload_error(&rig, "removing `clients`").await;
    assert_eq!(http::agent(None).post(reeve.url("/mcp")).send().await.unwrap().status(), 401);
}

#[tokio::test]
async fn a_failing_or_hanging_command_keeps_no_policy_edit_out() {
    let rig = Rig::new();
    let files = rig.fixture("files").stdio();
    let script = "[ -e fail ] && exit 1; [ -e hold ] && touch held
                  for _ in $(seq 500); do [ -e hold ] && sleep 0.05; done; rm -f held; echo a-long-secret";
    let credentials = json!({"KEY": {"command": ["sh", "-c", script], "refresh": "1s"}});
    rig.configure(&[&files], json!({"providers": {"p": {"credentials": credentials}}}));
    rig.write("policy.yaml", allowing("sum"));
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp/files").connect().await;
    let fail = rig.write("fail", "");
    reeve.signal(Signal::HUP);
    reload_error(&rig, "the command for").await;
    expect_change(&client, "echo", || drop(rig.write("policy.yaml", allowing("echo")))).await;

    let hold = rig.write("hold", "");
    fs::remove_file(fail).unwrap();
    until("the command to hang", || rig.path("held").exists()).await;
    expect_change(&client, "wait", || drop(rig.write("policy.yaml", allowing("wait")))).await;
    assert!(rig.path("held").exists());
    fs::remove_file(hold).unwrap();
}

#[tokio::test]
async fn a_rotated_credential_is_used_and_the_old_one_stays_hidden() {
    let rig = Rig::new();
    let files = rig.fixture("files").env("TOKEN", "reeve:resolve:env:TOKEN").stdio();
    let provider = json!({"credentials": {"TOKEN": {"file": "token"}}, "servers": ["files"]});
    rig.write("token", "first-secret\n");
    rig.configure(&[&files], json!({"providers": {"p": provider}}));
    rig.allow_all(&[&files]);
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp").connect().await;
    client.tools().await;

    rig.write("token", "second-secret\n");
    reloads(&rig, 1).await;
    let echoed = client.call("files__echo", json!({"text": "first-secret second-secret"})).await;
    assert_eq!(echoed.text(), "reeve:resolve:env:TOKEN reeve:resolve:env:TOKEN");
    let environment = fs::read_to_string(format!("/proc/{}/environ", files.calls_of("echo")[0].pid)).unwrap();
    assert!(environment.contains("TOKEN=second-secret\0"));
}

#[tokio::test]
async fn only_sighup_runs_commands_again_and_calls_go_on_meanwhile() {
    let rig = Rig::new();
    let files = rig.fixture("files").stdio();
    let script = "echo >> runs; for _ in $(seq 500); do [ -e hold ] && sleep 0.05; done; echo a-long-secret";
    rig.configure(
        &[&files],
        json!({"providers": {"p": {"credentials": {"KEY": {"command": ["sh", "-c", script]}}}}}),
    );
    rig.write("policy.yaml", allowing("sum"));
    let reeve = rig.serve().await;
    let runs = || fs::read(rig.path("runs")).unwrap().len();
    rig.write("policy.yaml", allowing("echo"));
    reloads(&rig, 1).await;
    assert_eq!(runs(), 1);

    let hold = rig.write("hold", "");
    reeve.signal(Signal::HUP);
    until("the command to run again", || runs() == 2).await;
    let client = reeve.client("/mcp").connect().await;
    assert_eq!(client.call("files__echo", json!({"text": "hi"})).await.text(), "hi");
    assert_eq!(rig.ps()[0]["reloads"], 1);
    fs::remove_file(hold).unwrap();
    reloads(&rig, 2).await;
}

#[tokio::test]
async fn a_renewed_certificate_is_served_once_its_key_has_come_too() {
    let (rig, renewed) = (Rig::new(), Rig::new());
    rig.issue_certificate();
    renewed.issue_certificate();
    rig.write("reeve.yaml", "version: 1\ntls: { cert: cert.pem, key: key.pem }");
    let reeve = rig.serve().await;
    let is_trusted_by = async |authority: &Rig| {
        http::agent(Some(&authority.path("ca.pem"))).get(reeve.url("/healthz")).send().await.is_ok()
    };
    fs::copy(renewed.path("cert.pem"), rig.path("cert.pem")).unwrap();
    reload_error(&rig, "the key is not that of the first certificate").await;
    assert!(is_trusted_by(&rig).await && !is_trusted_by(&renewed).await);
    fs::copy(renewed.path("key.pem"), rig.path("key.pem")).unwrap();
    eventually("the new certificate", async || is_trusted_by(&renewed).await.then_some(())).await;
}
