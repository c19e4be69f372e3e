//! The fixture server, alone or behind Reeve.

use serde_json::json;

use super::client::Client;
use super::transport::{Http, Stdio, Transport};
use crate::stage::{PLACEHOLDER, Stage, built, free_address, tools};

pub(crate) const SERVER_PROGRAM: &str = "mcp-fixture";
/// The most that the policy lets `repeat` be asked for.
pub(super) const MAX_TIMES: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wire {
    Stdio,
    Http,
}

/// A client of the server itself.
pub(super) fn direct(stage: &mut Stage, revision: &str, wire: Wire) -> anyhow::Result<Client> {
    let child = stage.spawn(&built(SERVER_PROGRAM)?, &server_args(revision, wire))?;
    let transport: Box<dyn Transport> = match wire {
        Wire::Stdio => Box::new(Stdio::of(child)?),
        Wire::Http => Box::new(Http::connect(stage.address_of(SERVER_PROGRAM)?)?),
    };
    Client::connect(transport, revision, "")
}

/// A client of Reeve's merged route, with the server behind it, and Reeve's process id.
pub(super) fn through_reeve(
    stage: &mut Stage,
    revision: &str,
    door: Wire,
    wire: Wire,
) -> anyhow::Result<(Client, u32)> {
    configure(stage, revision, wire)?;
    let (pid, transport): (_, Box<dyn Transport>) = match door {
        Wire::Stdio => {
            let child = stage.spawn(&built("reeve")?, &["mcp", "--config=reeve.yaml"])?;
            (child.id(), Box::new(Stdio::of(child)?))
        }
        Wire::Http => {
            let (pid, address) = stage.serve()?;
            (pid, Box::new(Http::connect(address)?))
        }
    };
    Ok((Client::connect(transport, revision, "server__")?, pid))
}

/// A client of `supergateway --stateful`, with the server behind it, and its process id.
pub(super) fn through_supergateway(stage: &mut Stage, revision: &str) -> anyhow::Result<(Client, u32)> {
    // It has no flag for the address, and would listen on all.
    const ON_LOOPBACK: &str = "--import=data:text/javascript,import { Server } from 'node:http'; \
        const { listen } = Server.prototype; \
        Server.prototype.listen = function (port, ready) { return listen.call(this, port, '127.0.0.1', ready) }";
    let (address, script) = (free_address()?, tools().join("peers/node_modules/supergateway/dist/index.js"));
    let server = format!(
        "--stdio=exec '{}' {}",
        built(SERVER_PROGRAM)?.display(),
        server_args(revision, Wire::Stdio).join(" ")
    );
    let (script, port) = (script.to_string_lossy(), format!("--port={}", address.port()));
    let args = [
        ON_LOOPBACK,
        &script,
        &server,
        &port,
        "--outputTransport=streamableHttp",
        "--stateful",
        "--logLevel=none",
    ];
    let pid = stage.spawn("node".as_ref(), &args)?.id();
    let transport = stage.wait_for("node", |_| Http::connect(address.to_string()).ok())?;
    Ok((Client::connect(Box::new(transport), revision, "")?, pid))
}

fn server_args(revision: &str, wire: Wire) -> [&str; 5] {
    let transport = if wire == Wire::Http { "http" } else { "stdio" };
    ["--revisions", revision, "--transport", transport, "--json-replies"]
}

pub(super) fn configure(stage: &mut Stage, revision: &str, wire: Wire) -> anyhow::Result<()> {
    let (program, args) = (built(SERVER_PROGRAM)?, server_args(revision, wire));
    let server = match wire {
        Wire::Stdio => {
            let command = [&[&*program.to_string_lossy()], &args[..]]
                .concat()
                .into_iter()
                .collect::<serde_json::Value>();
            json!({"command": command, "env": {"TOKEN": PLACEHOLDER}})
        }
        Wire::Http => {
            stage.spawn(&program, &args)?;
            let url = format!("http://{}/mcp", stage.address_of(SERVER_PROGRAM)?);
            json!({"url": url, "headers": {"Authorization": format!("Bearer {PLACEHOLDER}")}})
        }
    };
    let provider = json!({"credentials": {"TOKEN": {"env": "BENCH_TOKEN"}}, "servers": ["server"]});
    let config = json!({"version": 1, "policy": "policy.yaml", "servers": {"server": server}, "providers": {"p": provider}});
    let rules = json!([
        {"allow": {"tool": "repeat", "arguments": {"text": {"under": "/srv/docs"}, "times": {"max": MAX_TIMES}}}},
        {"allow": {"tool": "echo"}},
    ]);
    stage.write("reeve.yaml", config)?;
    stage.write("policy.yaml", json!({"version": 1, "tool_policies": {"server": {"rules": rules}}}))
}
