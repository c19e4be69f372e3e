//! The rate of one large body, and the memory that it takes.

use std::io;
use std::time::Instant;

use anyhow::{Context, ensure};

use super::Legs;
use super::origin::{BLOB, Origin, prose};
use super::proxy::Proxy;
use crate::table::{Row, Table};
use crate::{Options, usage};

/// Moves this many bytes, and returns how many arrived.
type Transfer = fn(&Proxy, usize) -> anyhow::Result<u64>;

pub(crate) fn measure(options: &Options) -> anyhow::Result<Table> {
    let mut rows = Vec::new();
    for (name, legs) in Legs::BOTH {
        let origin = Origin::start(legs)?;
        for (direction, transfer) in [("download", download as Transfer), ("upload", upload)] {
            let case = format!("{} MiB {direction}, {name}", options.mebibytes);
            eprintln!("measuring {case}");
            let runs: anyhow::Result<Vec<_>> =
                (0..options.runs).map(|_| run(options, &origin, transfer)).collect();
            rows.push(Row::of_runs(case.clone(), &runs.context(case)?));
        }
    }
    Ok(Table { title: "One large body", columns: &["MiB a second", "added memory, MiB"], rows })
}

fn run(options: &Options, origin: &Origin, transfer: Transfer) -> anyhow::Result<[f64; 2]> {
    let (proxy, length) = (Proxy::reeve(origin)?, usize::from(options.mebibytes) << 20);
    let (before, start) = (usage::resident_mib(proxy.pid)?, Instant::now());
    let arrived = transfer(&proxy, length)?;
    let rate = f64::from(options.mebibytes) / start.elapsed().as_secs_f64();
    ensure!(arrived == length as u64, "{arrived} of {length} bytes arrived");
    ensure!(origin.take_authorised() == 1, "the request did not carry the secret");
    Ok([rate, usage::peak_resident_mib(proxy.pid)? - before])
}

fn download(proxy: &Proxy, length: usize) -> anyhow::Result<u64> {
    let mut connection = proxy.connect()?;
    connection.send(proxy.request("GET", &format!("{BLOB}{length}"), 0).as_bytes())?;
    let head = connection.head()?;
    connection.body(&head, &mut io::sink())
}

fn upload(proxy: &Proxy, length: usize) -> anyhow::Result<u64> {
    let (mut connection, mut answer) = (proxy.connect()?, Vec::new());
    connection.send(proxy.request("PUT", &format!("{BLOB}{length}"), length).as_bytes())?;
    connection.send_repeated(prose().as_bytes(), length)?;
    let head = connection.head()?;
    connection.body(&head, &mut answer)?;
    ensure!(head.is_success(), "the reply was {}", head.start);
    Ok(str::from_utf8(&answer)?.parse()?)
}
