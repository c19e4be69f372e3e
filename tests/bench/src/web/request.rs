//! The CPU that one REST request costs, beside nginx as a reverse proxy.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};

use super::Legs;
use super::origin::{Origin, document};
use super::proxy::Proxy;
use crate::http::Connection;
use crate::table::{Row, Table};
use crate::{Options, usage};

const CONNECTIONS: usize = 16;
const PATH: &str = "/repos/acme/app/issues/1";

struct Cost {
    /// With those of the warm-up.
    requests: usize,
    per_second: f64,
    cpu_micros: f64,
}

pub(crate) fn measure(options: &Options) -> anyhow::Result<Table> {
    let mut rows = Vec::new();
    for (case, legs) in Legs::BOTH {
        eprintln!("measuring REST requests, {case}");
        let origin = Origin::start(legs)?;
        let runs: anyhow::Result<Vec<_>> = (0..options.runs).map(|_| compare(options, &origin)).collect();
        rows.push(Row::of_runs(case.to_owned(), &runs.context(case)?));
    }
    let columns = &["nginx, a second", "Reeve, a second", "nginx's CPU, µs", "Reeve's CPU, µs"];
    Ok(Table { title: "REST requests", columns, rows })
}

fn compare(options: &Options, origin: &Origin) -> anyhow::Result<[f64; 4]> {
    let nginx = cost(options, origin, &Proxy::nginx(origin)?)?;
    let proxy = Proxy::reeve(origin)?;
    let reeve = cost(options, origin, &proxy)?;
    let (made, audited) = (reeve.requests, proxy.stage.audited_calls(PATH)?);
    ensure!(audited == made, "{made} requests were made, and {audited} were audited");
    Ok([nginx.per_second, reeve.per_second, nginx.cpu_micros, reeve.cpu_micros])
}

fn cost(options: &Options, origin: &Origin, proxy: &Proxy) -> anyhow::Result<Cost> {
    let mut connections = (0..CONNECTIONS).map(|_| proxy.connect()).collect::<Result<Vec<_>, _>>()?;
    let (request, budget) = (proxy.request("GET", PATH, 0), Duration::from_millis(options.millis));
    let unmeasured = load(&mut connections, &request, options.calls.div_ceil(10), budget / 10)?;
    let (start, cpu_before) = (Instant::now(), usage::cpu_time(proxy.pid)?);
    let measured = load(&mut connections, &request, options.calls, budget)?;
    let (elapsed, cpu) = (start.elapsed(), usage::cpu_time(proxy.pid)? - cpu_before);

    let (requests, authorised) = (unmeasured + measured, origin.take_authorised());
    ensure!(authorised == requests, "{requests} requests were made, and {authorised} carried the secret");
    Ok(Cost {
        requests,
        per_second: measured as f64 / elapsed.as_secs_f64(),
        cpu_micros: cpu.as_secs_f64() * 1e6 / measured as f64,
    })
}

/// Each connection asks until either bound is reached, and checks every answer. Returns how many there were.
fn load(
    connections: &mut [Connection],
    request: &str,
    calls: u32,
    budget: Duration,
) -> anyhow::Result<usize> {
    let expected = document();
    let start = Instant::now();
    let ask = |connection: &mut Connection| {
        let (mut made, mut body) = (0, Vec::new());
        while made == 0 || made < calls as usize && start.elapsed() < budget {
            connection.send(request.as_bytes())?;
            let head = connection.head()?;
            body.clear();
            connection.body(&head, &mut body)?;
            ensure!(head.is_success() && body == expected.as_bytes(), "a wrong answer: {}", head.start);
            made += 1;
        }
        Ok(made)
    };
    thread::scope(|scope| {
        let clients: Vec<_> = connections.iter_mut().map(|it| scope.spawn(|| ask(it))).collect();
        clients.into_iter().map(|client| client.join().map_err(|_| anyhow!("a client panicked"))?).sum()
    })
}
