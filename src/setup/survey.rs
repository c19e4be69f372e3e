//! Starts each server of a config to list its tools, and shows how that is going.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use reeve_control::StateDir;
use reeve_proxy::{Offer, Unlisted};

use crate::failure::Failure;
use crate::instance::Start;

const AT_ONCE: usize = 8;
const FRAME: Duration = Duration::from_millis(100);
/// Without a terminal, how often a line says what is still awaited.
const REMINDER: Duration = Duration::from_secs(10);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

/// What a server offers, or why that is not known.
pub(crate) type Listing = Result<Offer, Unlisted>;

/// Each server's name and offer, in the config's order. `done` hears of each as it comes.
pub(crate) fn survey(
    start: Start,
    state: &StateDir,
    patience: Duration,
    done: impl Fn(&str, &Listing),
) -> Result<Vec<(String, Listing)>, Failure> {
    let servers = start.config.settings(jiff::Timestamp::now()).servers;
    let names: Vec<String> = servers.into_iter().map(|server| server.name).collect();
    let mut offers = Vec::new();
    let runtime = crate::runtime::on_this_thread()?;
    let mut progress = Progress::new(&names);
    start.run(runtime, state, async |instance| {
        let ask = |name: String| async {
            let offer = tokio::time::timeout(patience, instance.gateway.survey(&name)).await;
            let late = |_| Err(Unlisted::Other(format!("it did not list its tools within {patience:?}")));
            (name, offer.unwrap_or_else(late))
        };
        let mut answers = stream::iter(names.clone()).map(ask).buffer_unordered(AT_ONCE);
        loop {
            match tokio::time::timeout(FRAME, answers.next()).await {
                Ok(Some((name, offer))) => {
                    progress.finish(&name);
                    done(&name, &offer);
                    offers.push((name, offer));
                }
                Ok(None) => return Ok(()),
                Err(_) => progress.draw(),
            }
        }
    })?;
    if offers.len() < names.len() {
        return Err(Failure::runtime("interrupted"));
    }
    offers.sort_by_key(|(name, _)| names.iter().position(|it| it == name));
    Ok(offers)
}

/// One line on stderr, which a terminal shows in place. A config's names are safe to print.
struct Progress<'a> {
    waiting: Vec<&'a str>,
    total: usize,
    started: Instant,
    reminders: u32,
    is_terminal: bool,
}

impl<'a> Progress<'a> {
    fn new(names: &'a [String]) -> Self {
        let is_terminal =
            io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|it| it != "dumb");
        let waiting = names.iter().map(String::as_str).collect();
        Progress { waiting, total: names.len(), started: Instant::now(), reminders: 0, is_terminal }
    }

    fn draw(&mut self) {
        let (elapsed, Some(first)) = (self.started.elapsed(), self.waiting.first()) else { return };
        let (done, seconds) = (self.total - self.waiting.len(), elapsed.as_secs());
        let line = format!("{done} of {} listed, {seconds} s, waiting for {first}", self.total);
        if self.is_terminal {
            let frame = SPINNER[(elapsed.as_millis() / FRAME.as_millis()) as usize % SPINNER.len()];
            let _ = write!(io::stderr(), "\r\x1b[K{frame} {line}");
        } else if elapsed >= REMINDER * (self.reminders + 1) {
            self.reminders += 1;
            let _ = writeln!(io::stderr(), "{line}");
        }
    }

    fn finish(&mut self, name: &str) {
        self.waiting.retain(|it| *it != name);
        self.clear();
    }

    fn clear(&self) {
        if self.is_terminal {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.clear();
    }
}
