//! Reeve's own logs, on stderr.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

/// Lines that may wait for stderr's reader.
const MAX_WAITING: usize = 1024;
/// How long they may keep Reeve from exiting.
const LAST_CALL: Duration = Duration::from_secs(1);

static QUEUE: Mutex<Option<SyncSender<Vec<u8>>>> = Mutex::new(None);
static DROPPED: AtomicUsize = AtomicUsize::new(0);
static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

/// Libraries stay silent: they would log headers and bodies unscrubbed.
pub(crate) fn start(level: LevelFilter, sandbox: LevelFilter, format: Format) {
    let is_json = format == Format::Json;
    IS_JSON.store(is_json, Ordering::Relaxed);
    let text = tracing_subscriber::fmt::layer()
        .with_writer(|| Stderr)
        .with_ansi(crate::output::has_colour(&io::stderr()))
        .with_target(false)
        .log_internal_errors(false);
    let targets = Targets::new().with_target("reeve", level).with_target("reeve_sandbox", sandbox);
    tracing_subscriber::registry()
        .with(if is_json { Json.boxed() } else { text.boxed() })
        .with(targets)
        .init();
}

/// The line for a message that goes straight to stderr, if the logs are JSON.
pub(crate) fn if_json(level: &str, message: &str) -> Option<String> {
    IS_JSON.load(Ordering::Relaxed).then(|| json(level, Map::from_iter([("message".into(), message.into())])))
}

fn json(level: &str, mut fields: Map<String, Value>) -> String {
    fields.insert("time".into(), format!("{:.6}", jiff::Timestamp::now()).into());
    fields.insert("level".into(), level.to_ascii_lowercase().into());
    reeve_control::audit::ascii(&Value::from(fields).to_string()).into_owned()
}

/// One object a line.
struct Json;

impl<S: Subscriber> Layer<S> for Json {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Map::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            fields.insert(field.name().into(), format!("{value:?}").into());
        });
        let _ = Stderr.write_all((json(event.metadata().level().as_str(), fields) + "\n").as_bytes());
    }
}

/// While it lives, a thread writes the logs, so that no request waits for a stderr that nobody reads.
pub(crate) struct Queued {
    /// Disconnects when the thread is done.
    done: Receiver<()>,
}

pub(crate) fn queue() -> Queued {
    let (sender, lines) = mpsc::sync_channel::<Vec<u8>>(MAX_WAITING);
    let (running, done) = mpsc::channel();
    let writer = std::thread::Builder::new().name("logs".into()).spawn(move || {
        let _running = running;
        for line in lines {
            let _ = io::stderr().write_all(&line);
            if let dropped @ 1.. = DROPPED.swap(0, Ordering::Relaxed) {
                let notice = format!("{dropped} log lines were dropped while stderr was not read");
                let _ = writeln!(io::stderr(), "{}", if_json("warn", &notice).unwrap_or(notice));
            }
        }
    });
    *QUEUE.lock() = writer.is_ok().then_some(sender);
    Queued { done }
}

impl Drop for Queued {
    fn drop(&mut self) {
        QUEUE.lock().take();
        let _ = self.done.recv_timeout(LAST_CALL);
    }
}

/// Gets each event as one write.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let is_queued = QUEUE.lock().as_ref().map(|queue| queue.try_send(line.to_vec()).is_ok());
        match is_queued {
            Some(is_queued) => drop(DROPPED.fetch_add(usize::from(!is_queued), Ordering::Relaxed)),
            // `reeve run` may have the terminal in raw mode, where a new line does not start at the left by itself.
            None if io::stderr().is_terminal() => io::stderr().write_all(&[line, b"\r"].concat())?,
            None => io::stderr().write_all(line)?,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
