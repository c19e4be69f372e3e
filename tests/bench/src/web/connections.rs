//! What a connection costs: a new one in CPU, and an idle one in memory.

use anyhow::{Context, ensure};

use super::Legs;
use super::load::{Manner, ask, cost};
use super::origin::{Origin, document};
use super::proxy::Proxy;
use super::rules::Rules;
use crate::table::Row;
use crate::{Options, usage};

const IDLE: u32 = 10_000;

pub(crate) fn measure(options: &Options) -> anyhow::Result<Vec<Row>> {
    let (origin, call) = (Origin::start(Legs::Tls)?, Rules::Ten.call(true));
    let cpu =
        |proxy: Proxy| anyhow::Ok(cost(options, &origin, &proxy, &call, Manner::Reconnecting)?.cpu_micros);
    let work = "New TLS connection, and one request: CPU, µs";
    let runs = options
        .repeat(work, || Ok([cpu(Proxy::reeve(&origin, Rules::Ten)?)?, cpu(Proxy::nginx(&origin)?)?]))?;
    let mut rows = vec![Row::beside(work, "nginx", runs).at_most(1.0)];

    usage::raise_open_files()?;
    for (name, legs) in Legs::BOTH {
        // A tunnel counts as two sockets, and all callers together may have 16,384.
        let most = if legs == Legs::Tls { IDLE / 2 } else { IDLE };
        let (origin, count) = (Origin::start(legs)?, options.calls.min(most));
        let work = format!("Each of {count} idle connections, {name}: memory, KiB");
        let runs = options.repeat(&work, || idle(&origin, count))?;
        rows.push(Row::alone(work, runs).at_most(30.0));
    }
    Ok(rows)
}

/// Each has made one request.
fn idle(origin: &Origin, count: u32) -> anyhow::Result<f64> {
    let proxy = Proxy::reeve(origin, Rules::Ten)?;
    let (request, expected) = (proxy.request(&Rules::Ten.call(true)), document());
    let before = usage::resident_mib(proxy.pid)?;
    let open = |_| {
        let mut connection = proxy.connect().context("raise `ulimit -n`")?.with_buffer(2048);
        ask(&mut connection, &request, &expected).map(|()| connection)
    };
    let _held = (0..count).map(open).collect::<anyhow::Result<Vec<_>>>()?;
    let audited = proxy.stage.audited_calls(Rules::Ten.call(true).path)?;
    ensure!(
        [origin.take_authorised(), audited] == [count as usize; 2],
        "a request lacks its secret or its record"
    );
    Ok((usage::resident_mib(proxy.pid)? - before) * 1024.0 / f64::from(count))
}
