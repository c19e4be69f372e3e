//! How Reeve bears up: its tail latency while it reloads and proves, and its use of a second core.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::{Value, json};

use super::Legs;
use super::load::{Manner, cost};
use super::origin::Origin;
use super::proxy::{Proxy, furnish};
use super::rules::Rules;
use crate::Options;
use crate::stage::Stage;
use crate::table::Row;

const RULES: usize = 100;
const RELOAD_EVERY: Duration = Duration::from_millis(200);
/// A run of the usual length has five reloads, and one slow one decides its p99.
const LONGER: u64 = 5;

/// Starts a proxy for so many cores.
type Start = fn(&Origin, usize) -> anyhow::Result<Proxy>;

pub(crate) fn measure(options: &Options) -> anyhow::Result<Vec<Row>> {
    let (origin, work) = (Origin::start(Legs::Plain)?, "p99 at half of peak, with reloads and proofs, µs");
    let long = Options { millis: options.millis * LONGER, ..options.clone() };
    let mut rows =
        vec![Row::beside(work, "nginx", options.repeat(work, || tails(&long, &origin))?).at_most(2.0)];
    let allowed = sched_getaffinity(None)?;
    let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)).take(2).collect();
    if cores.len() == 2 {
        let crowd = options.crowded();
        let work = |options: &Options| {
            format!("REST requests a second on {} connections, two cores", options.connections)
        };
        let reeve = |origin: &Origin, _| Proxy::reeve(origin, Rules::Ten);
        let nginx = |origin: &Origin, cores| Proxy::nginx_with(cores, origin);
        let rates = |options, proxy: Start| {
            anyhow::Ok([rate_on(options, &cores, proxy)?, rate_on(options, &cores[..1], proxy)?])
        };
        let runs = options.repeat(&work(&crowd), || Ok([rates(&crowd, reeve)?, rates(&crowd, nginx)?]))?;
        rows.push(Row::beside(work(&crowd), "on one", runs.iter().map(|[own, _]| *own)).at_least(1.7));
        let gains = runs.iter().map(|both| both.map(|[two, one]| two / one));
        rows.push(Row::beside("The same: two cores over one", "nginx, a worker for each", gains));
        rows.push(Row::beside(
            work(options),
            "on one",
            options.repeat(&work(options), || rates(options, reeve))?,
        ));
    }
    Ok(rows)
}

/// Reeve goes on reloading while nginx is measured, so that both have the same neighbours.
fn tails(options: &Options, origin: &Origin) -> anyhow::Result<[f64; 2]> {
    let (stage, call) = (Stage::new()?, Rules::Ten.call(true));
    let mut config = furnish(&stage, origin, Rules::OnOneEndpoint(RULES), 1)?;
    config["boundary"] = "boundary.yaml".into();
    stage.write("reeve.yaml", config)?;
    let mut boundary = Rules::Ten.policy(origin.legs.port());
    boundary["network_policies"]["api"]["endpoints"][0]["rules"] = ["GET", "PUT"]
        .iter()
        .map(|method| json!({"allow": {"method": method, "path": "/repos/**"}}))
        .collect();
    stage.write("boundary.yaml", boundary)?;
    let (reeve, nginx) = (Proxy::serve(stage, origin)?.confirmed(origin, Rules::Ten)?, Proxy::nginx(origin)?);

    let half = Manner::Paced(cost(options, origin, &reeve, &call, Manner::Unpaced)?.per_second / 2.0);
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let reloading = scope.spawn(|| reload_until(&reeve, origin, &is_done));
        let [own, other] = [&reeve, &nginx].map(|proxy| cost(options, origin, proxy, &call, half));
        is_done.store(true, Ordering::Relaxed);
        reloading.join().map_err(|_| anyhow!("the reloads panicked"))??;
        Ok([own?.p99_micros, other?.p99_micros])
    })
}

/// Each reload brings a policy that is new, and so has to be proved.
fn reload_until(reeve: &Proxy, origin: &Origin, is_done: &AtomicBool) -> anyhow::Result<()> {
    let pid = rustix::process::Pid::from_raw(reeve.pid.cast_signed()).context("no process")?;
    for round in (1..).take_while(|round| *round == 1 || !is_done.load(Ordering::Relaxed)) {
        reeve.stage.replace("policy.yaml", Rules::OnOneEndpoint(RULES + round).policy(origin.legs.port()))?;
        rustix::process::kill_process(pid, rustix::process::Signal::HUP)?;
        thread::sleep(RELOAD_EVERY);
    }
    let status = |_: &str| reeve.stage.reeve(&["ps", "--output=json"]).ok()?.parse::<Value>().ok();
    let status = reeve.stage.wait_for("reeve", |log| status(log).filter(|it| it[0]["reloads"] != 0))?;
    ensure!(status[0]["reload_error"].is_null(), "a reload failed: {status}");
    Ok(())
}

/// Clients, proxy and origin all inherit the cores of the thread that starts them.
fn rate_on(options: &Options, cores: &[usize], start: Start) -> anyhow::Result<f64> {
    let pinned = || {
        let mut set = CpuSet::new();
        cores.iter().for_each(|core| set.set(*core));
        sched_setaffinity(None, &set)?;
        let origin = Origin::start(Legs::Plain)?;
        let proxy = start(&origin, cores.len())?;
        Ok(cost(options, &origin, &proxy, &Rules::Ten.call(true), Manner::Unpaced)?.per_second)
    };
    thread::scope(|scope| scope.spawn(pinned).join()).map_err(|_| anyhow!("the run panicked"))?
}
