//! How time and memory grow when a job is ten times as large.

use std::process::Stdio;
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::mcp::LEGACY;
use crate::mcp::client::Client;
use crate::mcp::setup::SERVER_PROGRAM;
use crate::mcp::transport::Http;
use crate::stage::{Stage, built};
use crate::table::Row;
use crate::web::Legs;
use crate::web::load::ask;
use crate::web::origin::{Origin, document};
use crate::web::proxy::Proxy;
use crate::web::rules::{Call, Rules};
use crate::{Options, usage};

/// Ten times, and a fifth for noise and for sorting.
const TARGET: f64 = 12.0;
/// Less than this is lost in the allocator's own slack.
const LEAST_MIB: f64 = 0.25;

/// CPU in ms, and added memory in MiB.
type Cost = [f64; 2];
type Job = fn(usize) -> anyhow::Result<Cost>;

pub(crate) fn measure(options: &Options) -> anyhow::Result<Vec<Row>> {
    let (rules, mut rows) = (options.rules as usize, Vec::new());
    let jobs: [(&str, usize, Job); 6] = [
        ("An inspected body of N values", 50 * rules, body),
        ("A tool call and its result of N values", 50 * rules, message),
        ("A first list of N tools", rules, tools),
        ("A reload of N rules", rules, policy),
        ("`audit verify` of N records", 5 * rules, audit),
        ("N sessions opened, used and ended", rules / 5 * 2, sessions),
    ];
    for (name, size, job) in jobs {
        let work = format!("{}: CPU, ms", name.replace('N', &size.to_string()));
        let runs = options.repeat(&work, || Ok([job(size)?, job(size.div_ceil(10))?]))?;
        for (at, work) in [&*work, "The same: added memory, MiB"].into_iter().enumerate() {
            rows.push(
                Row::beside(work, "a tenth", runs.iter().map(|run| run.map(|cost| cost[at]))).at_most(TARGET),
            );
        }
    }
    Ok(rows)
}

fn cost(pid: u32, job: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<Cost> {
    usage::forget_peak(pid)?;
    let (cpu, memory) = (usage::cpu_time(pid)?, usage::resident_mib(pid)?);
    job()?;
    let cpu = usage::cpu_time(pid)?.saturating_sub(cpu).as_secs_f64() * 1e3;
    Ok([cpu, (usage::peak_resident_mib(pid)? - memory).max(LEAST_MIB)])
}

/// An object of so many members, 20 bytes each.
fn values(count: usize) -> Value {
    (0..count).map(|n| (format!("k{n:07}"), 10_000_000 + n)).collect()
}

fn body(size: usize) -> anyhow::Result<Cost> {
    let origin = Origin::start(Legs::Plain)?;
    let (proxy, usual) = (Proxy::reeve(&origin, Rules::JsonRpc)?, Rules::JsonRpc.call(true));
    let mut body: Value = usual.body.parse()?;
    body["params"][0]["data"] = values(size);
    let (mut connection, request) =
        (proxy.connect()?, proxy.request(&Call { body: body.to_string(), ..usual }));
    cost(proxy.pid, || ask(&mut connection, &request, &document()))
}

/// The fixture with so many further tools, as one child for all, and Reeve's process id and address.
fn gateway(tools: usize) -> anyhow::Result<(Stage, u32, String)> {
    let mut stage = Stage::new()?;
    let mut command = vec![built(SERVER_PROGRAM)?.display().to_string()];
    command.extend((0..tools).map(|n| format!("--tool=t{n}")));
    let servers = json!({"server": {"command": command, "shared": true}});
    let limits = json!({"list_timeout": "60s", "max_sessions": 100_000});
    stage.write(
        "reeve.yaml",
        json!({"version": 1, "policy": "policy.yaml", "servers": servers, "limits": limits}),
    )?;
    stage.write("policy.yaml", json!({"version": 1, "tool_policies": {"server": {"access": "full"}}}))?;
    let (pid, address) = stage.serve()?;
    Ok((stage, pid, address))
}

fn greet(address: &str) -> anyhow::Result<Client> {
    Client::greet(Box::new(Http::connect(address.into())?), LEGACY, "server__")
}

fn echo(client: &mut Client, arguments: Value) -> anyhow::Result<()> {
    ensure!(client.call("echo", arguments.clone())?.0 == arguments["text"], "a wrong answer");
    Ok(())
}

fn message(size: usize) -> anyhow::Result<Cost> {
    let (_stage, pid, address) = gateway(0)?;
    let mut client = greet(&address)?;
    echo(&mut client, json!({"text": "warm"}))?;
    let arguments = json!({"text": "some text ".repeat(size / 2), "more": values(size)});
    cost(pid, || echo(&mut client, arguments))
}

fn tools(size: usize) -> anyhow::Result<Cost> {
    let (_stage, pid, address) = gateway(size)?;
    let mut client = greet(&address)?;
    client.request("prompts/list", json!({}))?;
    cost(pid, || {
        let listed = client.request("tools/list", json!({}))?.0["tools"].as_array().map_or(0, Vec::len);
        ensure!(listed >= size, "only {listed} of {size} tools are listed");
        Ok(())
    })
}

fn policy(size: usize) -> anyhow::Result<Cost> {
    let proxy = Proxy::reeve(&Origin::start(Legs::Plain)?, Rules::Ten)?;
    cost(proxy.pid, || {
        proxy.stage.replace("policy.yaml", Rules::OnOneEndpoint(10 + size).policy(80))?;
        proxy.stage.wait_for("reeve", |log| log.contains("reloaded;").then_some(()))
    })
}

/// The process is read every millisecond. Its memory is all that no file backs.
fn audit(size: usize) -> anyhow::Result<Cost> {
    let proxy = Proxy::reeve(&Origin::start(Legs::Plain)?, Rules::Ten)?;
    let (mut connection, denied) = (proxy.connect()?, proxy.request(&Rules::Ten.call(false)));
    for _ in 0..size {
        connection.send(denied.as_bytes())?;
        let head = connection.head()?;
        connection.body(&head, &mut std::io::sink())?;
    }
    let mut verify =
        proxy.stage.command(&built("reeve")?, &["audit", "verify"]).stdout(Stdio::null()).spawn()?;
    let mut cost = [0.0, LEAST_MIB];
    loop {
        // An ended process keeps its CPU time until it is waited for.
        let memory = usage::anonymous_mib(verify.id());
        cost[0] = usage::cpu_time(verify.id()).map_or(cost[0], |cpu| cost[0].max(cpu.as_secs_f64() * 1e3));
        let Ok(memory) = memory else { break };
        cost[1] = cost[1].max(memory);
        thread::sleep(Duration::from_millis(1));
    }
    verify.wait()?.success().then_some(cost).context("the audit log does not verify")
}

fn sessions(size: usize) -> anyhow::Result<Cost> {
    usage::raise_open_files()?;
    let (_stage, pid, address) = gateway(0)?;
    let open =
        |_| greet(&address).and_then(|mut client| echo(&mut client, json!({"text": "hi"})).map(|()| client));
    let _warm = open(0)?;
    cost(pid, || {
        (0..size).map(open).collect::<anyhow::Result<Vec<_>>>()?.into_iter().try_for_each(Client::leave)
    })
}
