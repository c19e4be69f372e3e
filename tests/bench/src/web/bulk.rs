//! The rate of one large body, and the memory that it takes.

use std::io;
use std::time::Instant;

use anyhow::ensure;

use super::origin::{BLOB, Origin};
use super::proxy::{Proxy, furnish};
use super::rules::Rules;
use super::texts::{Text, words};
use super::{HOST, Legs};
use crate::http::{Connection, dial};
use crate::stage::{PLACEHOLDER, SECRET, Stage, built};
use crate::table::Row;
use crate::{Options, usage};

const SECRETS: usize = 20;

pub(crate) fn measure(options: &Options) -> anyhow::Result<Vec<Row>> {
    let (size, length, mut rows) = (options.mebibytes, usize::from(options.mebibytes) << 20, Vec::new());
    for (name, legs) in Legs::BOTH {
        let origin = Origin::start(legs)?;
        let mut memory = Vec::new();
        for text in Text::USUAL {
            let (row, added) = scrubbed(options, &origin, name, text)?;
            rows.push(row.at_least(0.7));
            memory.resize(added.len(), 0.0);
            memory.iter_mut().zip(added).for_each(|(most, added)| *most = added.max(*most));
        }
        rows.push(Row::alone(format!("The most memory that those five added, {name}, MiB"), memory));
        let work = format!("{size} MiB upload, {name}: MiB a second");
        rows.push(Row::alone(&work, options.repeat(&work, || upload(&origin, length))?));
    }
    let (origin, work) =
        (Origin::start(Legs::Plain)?, format!("{size} MiB from inside the sandbox: MiB a second"));
    let runs = options
        .repeat(&work, || Ok([confined(options, &origin)?, served(&origin, length, Text::Words, 1)?.0]))?;
    rows.push(Row::beside(work, "`reeve serve`", runs).at_least(0.8));
    rows.push(scrubbed(options, &origin, "plain", Text::Numbers)?.0);
    Ok(rows)
}

/// The row, and the memory that each run added.
fn scrubbed(options: &Options, origin: &Origin, legs: &str, text: Text) -> anyhow::Result<(Row, Vec<f64>)> {
    let size = options.mebibytes;
    let work = format!("{size} MiB of {} scrubbed for {SECRETS} secrets, {legs}: MiB a second", text.name());
    let served = |secrets| served(origin, usize::from(size) << 20, text, secrets);
    let runs = options.repeat(&work, || Ok([served(SECRETS)?, served(0)?]))?;
    let rates = runs.iter().map(|run| run.map(|(rate, _)| rate));
    Ok((Row::beside(work, "unscrubbed", rates), runs.iter().map(|[(_, added), _]| *added).collect()))
}

/// The rate, and the memory that was added. With no secrets, nothing is searched for.
fn served(origin: &Origin, length: usize, text: Text, secrets: usize) -> anyhow::Result<(f64, f64)> {
    let stage = Stage::new()?;
    furnish(&stage, origin, Rules::Ten, secrets)?;
    let mut proxy = Proxy::serve(stage, origin)?;
    let path = blob(length, text);
    let mut request = proxy.head("GET", &path, 0);
    match secrets {
        0 => request = request.replace(PLACEHOLDER, "none"),
        _ => proxy = proxy.confirmed(origin, Rules::Ten)?,
    }
    let before = usage::resident_mib(proxy.pid)?;
    let rate = download(proxy.connect()?, &request, length)?;
    confirm(origin, &proxy.stage, &path, secrets.min(1))?;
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
    confirm(origin, &stage, &blob(usize::from(options.mebibytes) << 20, Text::Words), 1)?;
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}

/// What runs in the sandbox.
pub(crate) fn download_inside(options: &Options) -> anyhow::Result<f64> {
    let length = usize::from(options.mebibytes) << 20;
    let path = blob(length, Text::Words);
    let request =
        format!("GET {path} HTTP/1.1\r\nhost: {HOST}\r\nauthorization: Bearer {PLACEHOLDER}\r\n\r\n");
    download(Connection::over(dial((HOST, 80))?), &request, length)
}

fn blob(length: usize, text: Text) -> String {
    format!("{BLOB}{length}.{}", text.extension())
}

fn download(mut connection: Connection, request: &str, length: usize) -> anyhow::Result<f64> {
    rate(length, || {
        connection.send(request.as_bytes())?;
        let head = connection.head()?;
        let mut ending = Ending(Vec::new());
        let arrived = connection.body(&head, &mut ending)?;
        let is_hidden = ending.0.iter().all(|byte| *byte == b'*');
        ensure!(is_hidden == request.contains(PLACEHOLDER), "the secret at the body's end was not hidden");
        Ok(arrived)
    })
}

fn upload(origin: &Origin, length: usize) -> anyhow::Result<f64> {
    let proxy = Proxy::reeve(origin, Rules::Ten)?;
    let (mut connection, mut answer, block) = (proxy.connect()?, Vec::new(), words());
    let rate = rate(length, || {
        connection.send(proxy.head("PUT", &format!("{BLOB}{length}"), length).as_bytes())?;
        connection.send_repeated(block.as_bytes(), length)?;
        let head = connection.head()?;
        connection.body(&head, &mut answer)?;
        Ok(str::from_utf8(&answer)?.parse()?)
    })?;
    confirm(origin, &proxy.stage, &format!("{BLOB}{length}"), 1)?;
    Ok(rate)
}

fn confirm(origin: &Origin, stage: &Stage, path: &str, authorised: usize) -> anyhow::Result<()> {
    ensure!(origin.take_authorised() == authorised, "the request did not carry the secret");
    ensure!(stage.audited_calls(path)? == 1, "the request is not in the audit log");
    Ok(())
}

/// Keeps only the last bytes of what it is given.
struct Ending(Vec<u8>);

impl io::Write for Ending {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend(&bytes[bytes.len().saturating_sub(SECRET.len())..]);
        self.0.drain(..self.0.len().saturating_sub(SECRET.len()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `transfer` returns how many bytes arrived.
fn rate(length: usize, transfer: impl FnOnce() -> anyhow::Result<u64>) -> anyhow::Result<f64> {
    let start = Instant::now();
    let arrived = transfer()?;
    ensure!(arrived == length as u64, "{arrived} of {length} bytes arrived");
    Ok((length >> 20) as f64 / start.elapsed().as_secs_f64())
}
