//! What one decision costs as a policy grows: `cargo bench -p reeve-policies`.

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use reeve_policies::json::Json;
use reeve_policies::jsonrpc::Call;
use reeve_policies::network::{Address, Caller, Destination, Head};
use reeve_policies::{Host, Policy, Request, Verdict, decide, mcp};

const SIZES: [usize; 3] = [10, 10_000, 100_000];
/// How many of a policy's rules the requests are spread over.
const SPREAD: usize = 100;
/// Many short rounds, so that on a busy machine most of them are not interrupted.
const ROUNDS: usize = 2001;
const DECISIONS_A_ROUND: usize = SPREAD;

fn main() -> Result<(), Box<dyn Error>> {
    println!("{:<32} {:>8} {:>10} {:>12}", "decision", "rules", "load, ms", "median, ns");
    for size in SIZES {
        rest("REST, allowed, one host", size, size, Verdict::Allow)?;
        rest("REST, denied, one host", size, size, Verdict::Deny)?;
        rest("REST, allowed, 10 rules a host", size, 10, Verdict::Allow)?;
        tool_call(size)?;
    }
    Ok(())
}

/// The rules that the requests are for.
fn chosen(size: usize) -> impl Iterator<Item = usize> {
    (0..size).step_by(size.div_ceil(SPREAD))
}

fn rest(name: &str, size: usize, per_host: usize, expected: Verdict) -> Result<(), Box<dyn Error>> {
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
        let host = Host::parse(&format!("api{}.example.com", n / per_host))?;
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
    measure(name, size, &yaml, &requests, expected)
}

fn tool_call(size: usize) -> Result<(), Box<dyn Error>> {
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
    measure("tool call with a path, allowed", size, &yaml, &requests, Verdict::Allow)
}

fn measure(
    name: &str,
    size: usize,
    yaml: &str,
    requests: &[Request<'_>],
    expected: Verdict,
) -> Result<(), Box<dyn Error>> {
    let start = Instant::now();
    let policy = Policy::from_yaml(yaml)?.policy;
    let load = start.elapsed();
    let round = || {
        let start = Instant::now();
        for request in requests.iter().cycle().take(DECISIONS_A_ROUND) {
            assert_eq!(decide(&policy, black_box(request)).verdict(), expected);
        }
        start.elapsed()
    };
    let mut rounds: Vec<Duration> = std::iter::repeat_with(round).take(ROUNDS).collect();
    rounds.sort();
    let median = rounds[ROUNDS / 2].as_nanos() / DECISIONS_A_ROUND as u128;
    println!("{name:<32} {size:>8} {:>10.1} {median:>12}", load.as_secs_f64() * 1e3);
    Ok(())
}
