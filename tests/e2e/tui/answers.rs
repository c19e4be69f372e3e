//! An agent is refused or held, a key is pressed, and the same instance does as it was told.

use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{Peer, RoleClient, ServiceExt};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::Operator;
use crate::support::origin::{Origin, reply};
use crate::support::{Reeve, Rig, Upstream, http, in_time, programs};

const POLICY: &str = "tool_policies: { files: { rules: [{ allow: { tool: sum } }], ask_rules: [{ tool: echo, arguments: { text: { glob: 'held*' } } }] } }";

/// The official Rust client, an instance with a boundary, and an operator.
struct Scene {
    agent: RunningService<RoleClient, ()>,
    operator: Operator,
    files: Upstream,
    reeve: Reeve,
    rig: Rig,
}

impl Scene {
    async fn new() -> Self {
        let rig = Rig::new();
        let files = rig.fixture("files").stdio();
        rig.configure(&[&files], json!({"advisor": {"enabled": true}, "boundary": "boundary.yaml"}));
        rig.policy(POLICY);
        let most =
            "version: 1\ntool_policies: { files: { rules: [{ allow: { tool: { any: [sum, echo] } } }] } }";
        rig.write("boundary.yaml", most);
        let (operator, reeve) = (Operator::at(&rig), rig.serve().await);
        let config = StreamableHttpClientTransportConfig::with_uri(reeve.url("/mcp"));
        let transport = StreamableHttpClientTransport::with_client(http::agent(None), config);
        Scene {
            agent: in_time("the handshake", ().serve(transport)).await.unwrap(),
            operator,
            files,
            reeve,
            rig,
        }
    }

    /// The text of its result.
    fn call(&self, tool: &'static str, arguments: Value) -> JoinHandle<String> {
        let agent: Peer<RoleClient> = self.agent.peer().clone();
        let call =
            CallToolRequestParams::new(tool).with_arguments(serde_json::from_value(arguments).unwrap());
        tokio::spawn(async move {
            in_time(tool, agent.call_tool(call)).await.unwrap().content[0].as_text().unwrap().text.clone()
        })
    }

    fn echo(&self, text: &str) -> JoinHandle<String> {
        self.call("files__echo", json!({"text": text}))
    }

    /// Asks to echo `text`, and waits for the answer.
    async fn propose(&self, text: &str) -> JoinHandle<String> {
        let wish =
            json!({"intent": "to greet", "server": "files", "tool": "echo", "arguments": {"text": text}});
        let taken = self.call("reeve__request_access", wish).await.unwrap();
        self.call("reeve__wait_for_access", json!({"id": taken.split(' ').nth(1).unwrap()}))
    }

    async fn assert_denied(&self, text: &str) {
        let earlier = self.files.calls_of("echo").len();
        assert!(self.echo(text).await.unwrap().starts_with("Denied by policy:"));
        assert_eq!(self.files.calls_of("echo").len(), earlier);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_client_proposes_a_key_approves_and_a_rollback_takes_it_back() {
    let scene = Scene::new().await;
    scene.assert_denied("hello").await;
    scene.operator.sees("1 denied").sees("tools/call echo");

    let answer = scene.propose("hello").await;
    scene.operator.sees("PROPOSAL").presses("w").sees("Proved to stay within it").sees("+ tool_policies:");
    scene.assert_denied("hello").await;
    scene.operator.answers("A always").sees("✓ approved");
    assert!(answer.await.unwrap().contains("approved and in force"));
    assert_eq!(scene.echo("hello").await.unwrap(), "hello");

    scene
        .operator
        .presses("6")
        .sees("Policies in force")
        .sees("version: 1")
        .presses("/hello\r")
        .sees("text: hello");
    scene.operator.presses("7").sees("IN FORCE").presses("j").answers("u roll back");
    scene.operator.sees("Roll back to revision 0?").presses("y").sees("rollback  policy.yaml");
    scene.assert_denied("hello").await;
    assert_eq!(scene.files.pids().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_held_call_runs_once_on_a_yes_and_never_on_a_no() {
    let scene = Scene::new().await;
    let call = scene.echo("held \x1b]0;title\x07\u{202e}once");
    scene.operator.sees("HELD 0:").presses("w").sees("Held call").sees("202e");
    assert!(scene.files.calls_of("echo").is_empty());
    scene.operator.answers("a once").sees("✓ approved once");
    assert!(call.await.unwrap().ends_with("once"));
    assert_eq!(scene.operator.0.bells(), 1);

    let call = scene.echo("held twice");
    scene.operator.sees("held twice").answers("r reject").sees("your reason").presses("ask Ada\r");
    assert!(call.await.unwrap().contains("an operator rejected it: ask Ada"));
    scene.operator.sees("Nothing waits");
    assert_eq!((scene.files.calls_of("echo").len(), scene.operator.0.bells()), (1, 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edited_rule_is_proved_and_shown_before_it_is_approved() {
    let scene = Scene::new().await;
    let answer = scene.propose("hello").await;
    scene.operator.sees("PROPOSAL").presses("w").answers("e edit").sees("Edit the rule");
    // To the end of the text, and a second rule there.
    scene.operator.presses("\x1b>\x05\r      - allow: { tool: echo, arguments: { text: bye }\x13");
    scene
        .operator
        .sees("The rule was not taken")
        .presses(" }\x13")
        .sees("An operator's rule")
        .sees("text: bye");
    scene.assert_denied("bye").await;
    scene.operator.answers("T for").sees("for how long").presses("2h\r");
    assert!(answer.await.unwrap().contains("with changes"));
    assert_eq!(scene.echo("bye").await.unwrap(), "bye");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_is_made_from_a_denial_and_approved_after_its_instance_has_stopped() {
    let scene = Scene::new().await;
    scene.assert_denied("hello").await;
    scene.operator.presses("3").answers("m make a rule").sees("A yes adds");
    scene.reeve.signal(rustix::process::Signal::TERM);
    assert!(scene.reeve.exited().await.success());
    scene.operator.sees("waiting for an instance").answers("A always").sees("✓ approved");

    let reeve = scene.rig.serve().await;
    let client = reeve.client("/mcp").connect().await;
    assert_eq!(client.call("files__echo", json!({"text": "hello"})).await.text(), "hello");
}

#[tokio::test(flavor = "multi_thread")]
async fn curl_in_a_sandbox_asks_at_policy_local_and_its_retry_succeeds() {
    const SCRIPT: &str = r#"
        fetch() { curl -s -o /dev/null -w '%{http_code}\n' http://api.test/issues/7; }
        fetch
        id=$(curl -s http://policy.local/v1/proposals -d "$1" | sed 's/.*"accepted_chunk_ids":\["\([^"]*\)".*/\1/')
        curl -s "http://policy.local/v1/proposals/$id/wait?timeout=60" | grep -o '"policy_reloaded":true'
        fetch"#;
    let (rig, origin) = (Rig::new(), Origin::start(&["api.test"], false, |_| reply(200, &[], "")).await);
    rig.configure(&[], json!({"advisor": {"enabled": true}, "hosts": {"api.test": origin.address}}));
    rig.policy(
        "filesystem_policy: { read_only: [/usr, /bin, /lib, /etc], read_write: [/dev/null] }\n\
         network_policies: { api: { binaries: [{ path: /usr/bin/curl }], endpoints: [\
         { host: api.test, port: 80, protocol: rest, enforcement: enforce, rules: [{ allow: { method: GET, path: / } }] }] } }",
    );
    let endpoint = json!({"host": "api.test", "port": 80, "protocol": "rest", "rules": [{"allow": {"method": "GET", "path": "/issues/7"}}]});
    let rule = json!({"ruleName": "issue", "rule": {"endpoints": [endpoint]}});
    let proposal =
        json!({"intent_summary": "to read the issue", "operations": [{"addRule": rule}]}).to_string();
    let mut run = rig.instance("run");
    run.args(["--name", "box", "--", "sh", "-c", SCRIPT, "sh", &proposal]);
    run.current_dir(rig.write("work/.keep", "").parent().unwrap()).env("PATH", "/usr/bin:/bin");

    let (operator, run) = (Operator::at(&rig), tokio::spawn(programs::run(run)));
    operator.sees("GET /issues/7").sees("/usr/bin/curl").sees("PROPOSAL");
    operator.presses("5").sees("box").sees("✓ full").presses("w").sees("The agent's proposal");
    origin.assert_untouched();
    operator.answers("t 1 hour");
    let (succeeded, stdout, stderr) = run.await.unwrap();
    assert!(succeeded && stdout == "403\n\"policy_reloaded\":true\n200\n", "{stdout}{stderr}");
    assert_eq!(origin.only().target, "/issues/7");
}
