//! The official SDKs' clients, against the reference servers from npm.
//!
//! Each client carries out a plan and makes a report. The plan is `{url | command, modern, calls: [{name,
//! arguments}]}`. The report is `{revision, tools: [name], results: [{failed, text}]}`.

mod rust;
mod transparency;

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::programs::{self, installed, node};
use crate::support::{Door, LEGACY, MODERN, Process, Rig, Route, Upstream};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Sdk {
    TypeScript1,
    TypeScript2,
    Python,
    Rust,
}

impl Sdk {
    pub(crate) async fn carry_out(self, plan: &Value) -> Value {
        let mut command = match self {
            Sdk::Rust => return rust::carry_out(plan).await,
            Sdk::TypeScript1 => programs::script("client-v1"),
            Sdk::TypeScript2 => programs::script("client-v2"),
            Sdk::Python => {
                let mut python = Command::new(installed("python/.venv/bin/python"));
                python.arg(installed("python/client.py"));
                python
            }
        };
        command.arg(plan.to_string());
        let (succeeded, stdout, stderr) = programs::run(command).await;
        assert!(succeeded, "{stderr:.6000}");
        stdout.parse().unwrap()
    }
}

fn reference_server(package: &str) -> std::path::PathBuf {
    installed(&format!("node/node_modules/@modelcontextprotocol/{package}/dist/index.js"))
}

fn filesystem(rig: &Rig) -> Upstream {
    rig.write("files/docs/a.txt", "public words");
    rig.write("files/private.txt", "private words");
    Upstream::other(
        "files",
        json!({"command": [node(), reference_server("server-filesystem"), rig.path("files")]}),
    )
}

/// `server-everything` on one of its transports, and its process if it listens.
async fn everything(transport: &str) -> (Upstream, Option<Process>) {
    let script = reference_server("server-everything");
    if transport == "stdio" {
        let entry =
            json!({"command": [node(), script, "stdio"], "env": {"TOKEN": "reeve:resolve:env:TOKEN"}});
        return (Upstream::other("everything", entry), None);
    }
    let mut command = Command::new(node());
    command.arg("--import").arg(installed("node/dist/loopback.js")).arg(script).arg(transport);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("TOKEN", SECRET);
    let process = Process::spawn(command.stdin(Stdio::null()).stdout(Stdio::null()));
    let url = process.listening().await + if transport == "sse" { "/sse" } else { "/mcp" };
    (Upstream::other("everything", json!({"url": url})), Some(process))
}

const SECRET: &str = "a-secret-in-the-environment";

/// What a call must come to: whether it fails, and some of its text.
type Expected = (bool, &'static str);
const DENIAL: Expected = (true, "Denied by policy:");

/// Each server's calls, and what they must come to.
fn calls(rig: &Rig, server: &str) -> Vec<(&'static str, Value, Expected)> {
    let path = |path| rig.path("files").join(path);
    match server {
        "files" => vec![
            ("read_text_file", json!({"path": path("docs/a.txt")}), (false, "public words")),
            ("read_text_file", json!({"path": path("private.txt")}), DENIAL),
            ("read_text_file", json!({"path": path("docs/../private.txt")}), DENIAL),
            ("write_file", json!({"path": path("docs/new.txt"), "content": "x"}), DENIAL),
        ],
        _ => vec![
            ("get-sum", json!({"a": 1, "b": 2}), (false, "is 3")),
            ("get-sum", json!({"a": 200, "b": 2}), DENIAL),
            ("get-env", json!({}), (false, r#""TOKEN": "reeve:resolve:env:TOKEN""#)),
            ("trigger-sampling-request", json!({"prompt": "Well?"}), (false, "sampled")),
            ("echo", json!({"message": "hi"}), DENIAL),
        ],
    }
}

async fn check(sdk: Sdk, era: &str, door: Door, route: Route, transport: &str) {
    let rig = Rig::new();
    let (files, (everything, _process)) = (filesystem(&rig), everything(transport).await);
    let provider =
        json!({"credentials": {"TOKEN": {"file": rig.write("token", SECRET)}}, "servers": ["everything"]});
    // On a loaded machine Node can take longer to start than a merged list waits by default.
    rig.configure(
        &[&files, &everything],
        json!({"providers": {"p": provider}, "limits": {"list_timeout": "25s"}}),
    );
    rig.policy(&format!(
        "tool_policies:
  files:
    rules:
      - allow: {{ tool: read_text_file, arguments: {{ path: {{ under: {} }} }} }}
  everything:
    server_requests: [sampling]
    rules:
      - allow: {{ tool: get-sum, arguments: {{ a: {{ max: 100 }} }} }}
      - allow: {{ tool: {{ any: [get-env, trigger-sampling-request] }} }}",
        json!(rig.path("files/docs")),
    ));
    let reeve = if door == Door::Http { Some(rig.serve().await) } else { None };

    let connections: &[&[&str]] = match route {
        Route::Merged => &[&["files", "everything"]],
        Route::Single => &[&["files"], &["everything"]],
    };
    for servers in connections {
        let single = (route == Route::Single).then_some(servers[0]);
        let mut plan = json!({"modern": era == MODERN, "calls": []});
        if let Some(reeve) = &reeve {
            plan["url"] =
                reeve.url(&single.map_or("/mcp".to_owned(), |server| format!("/mcp/{server}"))).into();
        } else {
            let mut command = rig.instance("mcp");
            command.args(single.iter().flat_map(|server| ["--server", server]));
            let words = [command.get_program()].into_iter().chain(command.get_args());
            plan["command"] = words.map(|word| word.to_str().unwrap()).collect();
        }

        let (mut tools, mut expectations) = (Vec::new(), Vec::new());
        for server in *servers {
            for (tool, arguments, expected) in calls(&rig, server) {
                let name = if single.is_some() { tool.to_owned() } else { format!("{server}__{tool}") };
                plan["calls"].as_array_mut().unwrap().push(json!({"name": name, "arguments": arguments}));
                tools.extend((expected != DENIAL).then_some(name));
                expectations.push(expected);
            }
        }
        assert_report(&sdk.carry_out(&plan).await, era, tools, &expectations);
    }
    assert!(!rig.path("files/docs/new.txt").exists());
}

fn assert_report(report: &Value, era: &str, mut tools: Vec<String>, expectations: &[Expected]) {
    assert_eq!(report["revision"], era);
    let mut listed: Vec<String> = serde_json::from_value(report["tools"].clone()).unwrap();
    listed.sort();
    tools.sort();
    assert_eq!(listed, tools);
    for (index, &(failed, text)) in expectations.iter().enumerate() {
        let result = &report["results"][index];
        assert!(
            result["failed"] == failed && result["text"].as_str().unwrap().contains(text),
            "{text}: {result}"
        );
    }
    assert!(!report.to_string().contains(SECRET) && !report.to_string().contains("private words"));
}

macro_rules! clients {
    ($($name:ident: $sdk:ident, $era:ident;)+) => {
        $(mod $name {
            use super::*;

            #[tokio::test]
            async fn merged_http_to_stdio() {
                check(Sdk::$sdk, $era, Door::Http, Route::Merged, "stdio").await;
            }

            #[tokio::test]
            async fn merged_stdio_to_sse() {
                check(Sdk::$sdk, $era, Door::Stdio, Route::Merged, "sse").await;
            }

            #[tokio::test]
            async fn single_http_to_http() {
                check(Sdk::$sdk, $era, Door::Http, Route::Single, "streamableHttp").await;
            }

            #[tokio::test]
            async fn single_stdio_to_stdio() {
                check(Sdk::$sdk, $era, Door::Stdio, Route::Single, "stdio").await;
            }
        })+
    };
}

clients! {
    typescript_1: TypeScript1, LEGACY;
    typescript_2_legacy: TypeScript2, LEGACY;
    typescript_2_modern: TypeScript2, MODERN;
    python_legacy: Python, LEGACY;
    python_modern: Python, MODERN;
    rust_legacy: Rust, LEGACY;
    rust_modern: Rust, MODERN;
}
