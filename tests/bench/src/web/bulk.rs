//! The rate of one large body, and the memory that it takes.

use std::io;
use std::time::Instant;

use anyhow::ensure;

use super::origin::{BLOB, Origin, prose};
use super::proxy::{Proxy, furnish};
use super::rules::Rules;
use super::{HOST, Legs};
use crate::http::{Connection, dial};
use crate::stage::{PLACEHOLDER, Stage, built};
use crate::table::Row;
use crate::{Options, usage};

const SECRETS: usize = 20;

pub(crate) fn measure(options: &Options) -> anyhow::Result<Vec<Row>> {
    let (size, length, mut rows) = (options.mebibytes, usize::from(options.mebibytes) << 20, Vec::new());
    for (name, legs) in Legs::BOTH {
        let origin = Origin::start(legs)?;
        let work = format!("{size} MiB scrubbed for {SECRETS} secrets, {name}: MiB a second");
        let runs =
            options.repeat(&work, || Ok([served(&origin, length, SECRETS)?, served(&origin, length, 0)?]))?;
        rows.push(Row::beside(work, "unscrubbed", runs.iter().map(|run| run.map(|it| it.0))).at_least(0.7));
        rows.push(Row::alone("The same: added memory, MiB", runs.iter().map(|[scrubbed, _]| scrubbed.1)));
        let work = format!("{size} MiB upload, {name}: MiB a second");
        rows.push(Row::alone(&work, options.repeat(&work, || upload(&origin, length))?));
    }
    let (origin, work) =
        (Origin::start(Legs::Plain)?, format!("{size} MiB from inside the sandbox: MiB a second"));
    let runs = options.repeat(&work, || Ok([confined(options, &origin)?, served(&origin, length, 1)?.0]))?;
    rows.push(Row::beside(work, "`reeve serve`", runs).at_least(0.8));
    Ok(rows)
}

/// The rate, and the memory that was added. With no secrets, nothing is searched for.
fn served(origin: &Origin, length: usize, secrets: usize) -> anyhow::Result<(f64, f64)> {
    let stage = Stage::new()?;
    furnish(&stage, origin, Rules::Ten, secrets)?;
    let mut proxy = Proxy::serve(stage, origin)?;
    let mut request = proxy.head("GET", &format!("{BLOB}{length}"), 0);
    match secrets {
        0 => request = request.replace(PLACEHOLDER, "none"),
        _ => proxy = proxy.confirmed(origin, Rules::Ten)?,
    }
    let before = usage::resident_mib(proxy.pid)?;
    let rate = download(proxy.connect()?, &request, length)?;
    ensure!(origin.take_authorised() == secrets.min(1), "the request did not carry the secret");
    Ok((rate, usage::peak_resident_mib(proxy.pid)? - before))
}

fn confined(options: &Options, origin: &Origin) -> anyhow::Result<f64> {
    let (stage, own) = (Stage::new()?, std::env::current_exe()?);
    furnish(&stage, origin, Rules::Ten, 1)?;
    let mut policy = Rules::Ten.policy(origin.legs.port());
    policy["filesystem_policy"] = serde_json::json!({"read_only": ["/usr", "/lib", "/etc", own]});
    stage.write("policy.yaml", policy)?;
    let size = format!("--mebibytes={}", options.mebibytes);
    let mut run = stage.command(&built("reeve")?, &["run", "--config=reeve.yaml", "--"]);
    let output = run.arg(own).args([&size, "download"]).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    ensure!(origin.take_authorised() == 1, "the request did not carry the secret");
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}

/// What runs in the sandbox.
pub(crate) fn download_inside(options: &Options) -> anyhow::Result<f64> {
    let length = usize::from(options.mebibytes) << 20;
    let request =
        format!("GET {BLOB}{length} HTTP/1.1\r\nhost: {HOST}\r\nauthorization: Bearer {PLACEHOLDER}\r\n\r\n");
    download(Connection::over(dial((HOST, 80))?), &request, length)
}

fn download(mut connection: Connection, request: &str, length: usize) -> anyhow::Result<f64> {
    rate(length, || {
        connection.send(request.as_bytes())?;
        let head = connection.head()?;
        connection.body(&head, &mut io::sink())
    })
}

fn upload(origin: &Origin, length: usize) -> anyhow::Result<f64> {
    let proxy = Proxy::reeve(origin, Rules::Ten)?;
    let (mut connection, mut answer, block) = (proxy.connect()?, Vec::new(), prose());
    let rate = rate(length, || {
        connection.send(proxy.head("PUT", &format!("{BLOB}{length}"), length).as_bytes())?;
        connection.send_repeated(block.as_bytes(), length)?;
        let head = connection.head()?;
        connection.body(&head, &mut answer)?;
        Ok(str::from_utf8(&answer)?.parse()?)
    })?;
    ensure!(origin.take_authorised() == 1, "the request did not carry the secret");
    Ok(rate)
}

/// `transfer` returns how many bytes arrived.
fn rate(length: usize, transfer: impl FnOnce() -> anyhow::Result<u64>) -> anyhow::Result<f64> {
    let start = Instant::now();
    let arrived = transfer()?;
    ensure!(arrived == length as u64, "{arrived} of {length} bytes arrived");
    Ok((length >> 20) as f64 / start.elapsed().as_secs_f64())
}
