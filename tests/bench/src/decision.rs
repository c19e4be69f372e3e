//! What one decision costs as a policy grows. The requests are already parsed.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{anyhow, ensure};
use reeve_policies::json::Json;
use reeve_policies::jsonrpc::Call;
use reeve_policies::network::{Address, Caller, Destination, Head};
use reeve_policies::{Host, Policy, Request, Verdict, decide, mcp};

use crate::Options;
use crate::stats::quantile;
use crate::table::Row;

const SMALL: usize = 10;
/// How many of a policy's rules the requests are spread over, and how many decisions make a round.
const SPREAD: usize = 100;

/// The nanoseconds of a decision.
type Cost = anyhow::Result<f64>;
/// Takes the number of rules, and of rounds.
type Case = fn(usize, u32) -> Cost;

pub(crate) fn measure(options: &Options) -> anyhow::Result<Vec<Row>> {
    let cases: [(&str, Case); 4] = [
        ("REST allowed", |size, rounds| rest(size, size, Verdict::Allow, rounds)),
        ("REST denied", |size, rounds| rest(size, size, Verdict::Deny, rounds)),
        ("REST, 10 a host", |size, rounds| rest(size, SMALL, Verdict::Allow, rounds)),
        ("a tool call", tool_call),
    ];
    let (mut rows, rounds) = (Vec::new(), options.calls.div_ceil(10));
    for (name, case) in cases {
        let work = format!("One decision among {} rules, {name}, ns", options.rules);
        let runs =
            options.repeat(&work, || Ok([case(options.rules as usize, rounds)?, case(SMALL, rounds)?]))?;
        rows.push(Row::beside(work, "10 rules", runs));
    }
    Ok(rows)
}

/// The rules that the requests are for.
fn chosen(size: usize) -> impl Iterator<Item = usize> {
    (0..size).step_by(size.div_ceil(SPREAD))
}

fn rest(size: usize, per_host: usize, expected: Verdict, rounds: u32) -> Cost {
    let mut yaml =
        "version: 1\nnetwork_policies:\n  n:\n    binaries: [{ path: /usr/bin/gh }]\n    endpoints:\n"
            .to_owned();
    for n in 0..size {
        if n % per_host == 0 {
            let keys = ["port: 443", "protocol: rest", "enforcement: enforce", "rules:"].join("\n      ");
            yaml += &format!("    - host: api{}.example.com\n      {keys}\n", n / per_host);
        }
        yaml += &format!("      - allow: {{ method: PUT, path: '/repos/*/app{n}/contents/**' }}\n");
    }
    let folder = if expected == Verdict::Allow { "contents" } else { "hooks" };
    let mut places = Vec::new();
    for n in chosen(size) {
        let host = Host::parse(&format!("api{}.example.com", n / per_host)).map_err(|why| anyhow!(why))?;
        places.push((host, format!("/repos/acme/app{n}/{folder}/docs/a.md")));
    }
    let caller = Some(Caller { binary: "/usr/bin/gh", ancestors: &[] });
    let headers: &[(&str, &[u8])] =
        &[("accept", b"*/*"), ("user-agent", b"gh"), ("content-type", b"application/json")];
    let parts: Vec<_> = places
        .iter()
        .map(|(host, target)| {
            (
                Destination { host, port: 443, address: Address::Unchecked, caller },
                Head { method: "PUT", target, headers },
            )
        })
        .collect();
    let requests: Vec<_> =
        parts.iter().map(|(destination, head)| Request::Http { destination, head, body: None }).collect();
    time(&yaml, &requests, expected, rounds)
}

fn tool_call(size: usize, rounds: u32) -> Cost {
    let mut yaml = "version: 1\ntool_policies:\n  s:\n    rules:\n".to_owned();
    yaml.extend(
        (0..size).map(|n| {
            format!("    - allow: {{ tool: t{n}, arguments: {{ path: {{ under: /srv/docs }} }} }}\n")
        }),
    );
    let mut calls = Vec::new();
    for n in chosen(size) {
        let params = format!(r#"{{"name":"t{n}","arguments":{{"path":"/srv/docs/a.md","head":10}}}}"#);
        calls.push(Call::new("tools/call", Some(Json::parse(params.as_bytes())?.to_buf())));
    }
    let read = calls.iter().map(mcp::Request::of).collect::<Result<Vec<_>, _>>()?;
    let requests: Vec<_> = read.iter().map(|request| Request::Client { server: "s", request }).collect();
    time(&yaml, &requests, Verdict::Allow, rounds)
}

/// The median of many short rounds, so that on a busy machine most of them are not interrupted.
fn time(yaml: &str, requests: &[Request<'_>], expected: Verdict, rounds: u32) -> Cost {
    let policy = Policy::from_yaml(yaml)?.policy;
    let round = |_| {
        let start = Instant::now();
        for request in requests.iter().cycle().take(SPREAD) {
            ensure!(decide(&policy, black_box(request)).verdict() == expected, "a wrong decision");
        }
        Ok(start.elapsed().as_secs_f64() * 1e9 / SPREAD as f64)
    };
    let mut rounds = (0..rounds).map(round).collect::<anyhow::Result<Vec<_>>>()?;
    Ok(quantile(&mut rounds, 0.5))
}
