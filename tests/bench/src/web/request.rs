//! The CPU that one request costs: beside other proxies, with a large policy, and with a body to inspect.

use std::time::Instant;

use super::Legs;
use super::load::{Manner, cost};
use super::origin::Origin;
use super::proxy::{Proxy, furnish};
use super::rules::Rules;
use crate::Options;
use crate::stage::Stage;
use crate::table::Row;

pub(crate) fn measure(options: &Options) -> anyhow::Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (name, legs) in Legs::BOTH {
        let (origin, work) = (Origin::start(legs)?, format!("REST request, {name}: CPU, µs"));
        let runs = |options: &Options| {
            options.repeat(&work, || Ok([reeve(options, &origin, Rules::Ten)?, nginx(options, &origin)?]))
        };
        rows.push(Row::beside(&work, "nginx", runs(options)?).at_most(1.25));
        let crowd = options.crowded();
        rows.push(Row::beside(
            format!("The same on {} connections", crowd.connections),
            "nginx",
            runs(&crowd)?,
        ));
    }
    let origin = Origin::start(Legs::Plain)?;
    for (name, rules) in [("GraphQL", Rules::Graphql), ("JSON-RPC", Rules::JsonRpc), ("MCP", Rules::Mcp)] {
        let work = format!("{name} request of 1 KiB, inspected: CPU, µs");
        let runs =
            options.repeat(&work, || Ok([reeve(options, &origin, rules)?, nginx(options, &origin)?]))?;
        rows.push(Row::beside(work, "nginx, REST", runs).at_most(2.0));
    }
    Ok(rows)
}

pub(crate) fn measure_large(options: &Options) -> anyhow::Result<Vec<Row>> {
    let (origin, count, mut rows) = (Origin::start(Legs::Plain)?, options.rules as usize, Vec::new());
    let hosts = format!("over {} hosts", count / 10);
    for (place, rules) in [("on one endpoint", Rules::OnOneEndpoint(count)), (&hosts, Rules::TenAHost(count))]
    {
        let work = format!("REST request, {count} rules {place}: CPU, µs");
        let runs = options.repeat(&work, || {
            let stage = Stage::new()?;
            furnish(&stage, &origin, rules, 1)?;
            let start = Instant::now();
            let proxy = Proxy::serve(stage, &origin)?;
            let ready = start.elapsed().as_secs_f64() * 1e3;
            let large = cpu(options, &origin, &proxy.confirmed(&origin, rules)?, rules)?;
            Ok(([large, reeve(options, &origin, Rules::Ten)?], ready))
        })?;
        rows.push(Row::beside(work, "10 rules", runs.iter().map(|run| run.0)).at_most(1.1));
        let work = format!("Start of `reeve serve`, {count} rules {place}, ms");
        rows.push(Row::alone(work, runs.iter().map(|run| run.1)).at_most(1000.0));
    }
    Ok(rows)
}

pub(crate) fn beside_mitmproxy(options: &Options) -> anyhow::Result<Row> {
    let (origin, work) = (Origin::start(Legs::Plain)?, "REST request, plain: CPU, µs");
    let runs = options.repeat(work, || {
        Ok([
            reeve(options, &origin, Rules::Ten)?,
            cpu(options, &origin, &Proxy::mitmproxy(&origin)?, Rules::Ten)?,
        ])
    })?;
    Ok(Row::beside(work, "mitmproxy", runs))
}

fn reeve(options: &Options, origin: &Origin, rules: Rules) -> anyhow::Result<f64> {
    cpu(options, origin, &Proxy::reeve(origin, rules)?, rules)
}

fn nginx(options: &Options, origin: &Origin) -> anyhow::Result<f64> {
    cpu(options, origin, &Proxy::nginx(origin)?, Rules::Ten)
}

fn cpu(options: &Options, origin: &Origin, proxy: &Proxy, rules: Rules) -> anyhow::Result<f64> {
    Ok(cost(options, origin, proxy, &rules.call(true), Manner::Unpaced)?.cpu_micros)
}
