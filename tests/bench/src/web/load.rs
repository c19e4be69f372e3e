//! Clients that ask a proxy for the origin's document, and check every answer.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};

use super::origin::{Origin, document};
use super::proxy::{Proxy, Way};
use super::rules::Call;
use crate::http::Connection;
use crate::stats::quantile;
use crate::{Options, usage};

#[derive(Clone, Copy)]
pub(super) enum Manner {
    Unpaced,
    /// This many a second in all. A request that is late counts from when it was due.
    Paced(f64),
    /// Each request on a connection of its own.
    Reconnecting,
}

pub(super) struct Cost {
    pub(super) per_second: f64,
    pub(super) cpu_micros: f64,
    pub(super) p99_micros: f64,
}

/// Fails unless each request reached the origin with the secret and, through Reeve, is in the audit log.
pub(super) fn cost(
    options: &Options,
    origin: &Origin,
    proxy: &Proxy,
    call: &Call,
    manner: Manner,
) -> anyhow::Result<Cost> {
    let is_reeve = !matches!(proxy.way, Way::Reverse(_));
    let earlier = if is_reeve { proxy.stage.audited_calls(call.path)? } else { 0 };
    let mut connections = (0..options.connections).map(|_| proxy.connect()).collect::<Result<Vec<_>, _>>()?;
    let budget = Duration::from_millis(options.millis);
    let mut load = |calls, budget| load(proxy, &mut connections, call, manner, calls, budget);
    let unmeasured = load(options.calls.div_ceil(10), budget / 10)?.len();
    let (start, cpu_before) = (Instant::now(), usage::cpu_time(proxy.pid)?);
    let mut latencies = load(options.calls, budget)?;
    let (elapsed, cpu) = (start.elapsed(), usage::cpu_time(proxy.pid)?.saturating_sub(cpu_before));

    let (made, authorised) = (unmeasured + latencies.len(), origin.take_authorised());
    ensure!(authorised == made, "{made} requests were made, and {authorised} carried the secret");
    if is_reeve {
        let audited = proxy.stage.audited_calls(call.path)? - earlier;
        ensure!(audited == made, "{made} requests were made, and {audited} were audited");
    }
    Ok(Cost {
        per_second: latencies.len() as f64 / elapsed.as_secs_f64(),
        cpu_micros: cpu.as_secs_f64() * 1e6 / latencies.len() as f64,
        p99_micros: quantile(&mut latencies, 0.99),
    })
}

pub(crate) fn ask(connection: &mut Connection, request: &str, expected: &str) -> anyhow::Result<()> {
    connection.send(request.as_bytes())?;
    let (head, mut body) = (connection.head()?, Vec::with_capacity(expected.len()));
    connection.body(&head, &mut body)?;
    ensure!(body == expected.as_bytes(), "{}: {:.300}", head.start, String::from_utf8_lossy(&body));
    Ok(())
}

/// Each connection asks until either bound is reached. Returns the latencies, in microseconds.
fn load(
    proxy: &Proxy,
    connections: &mut [Connection],
    call: &Call,
    manner: Manner,
    calls: u32,
    budget: Duration,
) -> anyhow::Result<Vec<f64>> {
    let (request, expected) = (proxy.request(call), document());
    let (start, count) = (Instant::now(), connections.len() as u32);
    let client = |own: u32, connection: &mut Connection| {
        let mut latencies = Vec::new();
        for made in (0..calls).take_while(|made| *made == 0 || start.elapsed() < budget) {
            let mut began = Instant::now();
            match manner {
                Manner::Unpaced => {}
                Manner::Paced(rate) => {
                    let due = start + Duration::from_secs_f64(f64::from(made * count + own) / rate);
                    thread::sleep(due.saturating_duration_since(began));
                    began = if due < began { due } else { Instant::now() };
                }
                Manner::Reconnecting => *connection = proxy.connect()?,
            }
            ask(connection, &request, &expected)?;
            latencies.push(began.elapsed().as_secs_f64() * 1e6);
        }
        anyhow::Ok(latencies)
    };
    thread::scope(|scope| {
        let clients: Vec<_> =
            (0..).zip(connections).map(|(own, it)| scope.spawn(move || client(own, it))).collect();
        let all =
            clients.into_iter().map(|client| client.join().map_err(|_| anyhow!("a client panicked"))?);
        Ok(all.collect::<anyhow::Result<Vec<_>>>()?.concat())
    })
}
