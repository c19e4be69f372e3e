//! The operator's screen, over every running instance of this user.
//!
//! `link` talks to the instances and `terminal` to the operator. Between them `app` is plain state, with no socket and
//! no clock: it takes updates and keys, and gives frames and orders. Each of `views` is one kind of row for the one
//! `browser`.

mod app;
mod browser;
mod clock;
mod doc;
mod keys;
mod link;
mod reader;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod theme;
mod views;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use reeve_control::StateDir;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::app::{App, Effect};
use crate::clock::Clock;
pub use crate::link::Store;
use crate::link::{Fleet, MAX_UPDATES};
use crate::terminal::Screen;

/// The least time between two frames, however fast things happen.
const FRAME: Duration = Duration::from_millis(20);

pub struct Options {
    pub state: StateDir,
    pub store: Arc<dyn Store>,
    /// A running commentary, shown above the footer.
    pub caption: Option<watch::Receiver<String>>,
}

/// Shows the screen on this process's terminal until the operator quits.
pub async fn run(Options { state, store, caption }: Options) -> io::Result<()> {
    let [terminate, interrupt, hangup] =
        [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].map(signal);
    let (mut terminate, mut interrupt, mut hangup) = (terminate?, interrupt?, hangup?);
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    let zone = TimeZone::system();
    let mut app = App::new(Clock::read(zone.clone()), has_colour);
    let (mut fleet, mut updates) = Fleet::new(state.clone(), store);
    let mut screen = Screen::open()?;
    let (mut batch, mut next_frame, mut is_stale) = (Vec::new(), Instant::now(), true);
    loop {
        tokio::select! {
            // In this order, a flood of updates delays neither a key nor a frame.
            biased;
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
            _ = hangup.recv() => return Ok(()),
            input = screen.input() => app.input(input?),
            () = tokio::time::sleep_until(next_frame.into()), if is_stale => {
                let caption = caption.as_ref().map(|caption| caption.borrow().clone());
                screen.draw(|frame| app.draw(frame, Clock::read(zone.clone()), caption.as_deref()))?;
                app.shown(Instant::now());
                (next_frame, is_stale) = (Instant::now() + FRAME, false);
                continue;
            }
            // This also keeps countdowns and the caption moving.
            () = fleet.due() => fleet.look().await.map_err(|error| {
                io::Error::new(error.kind(), format!("cannot list {}: {error}", state.run().display()))
            })?,
            _ = updates.recv_many(&mut batch, MAX_UPDATES) => batch.drain(..).for_each(|update| app.update(update)),
        }
        is_stale = true;
        for effect in app.effects() {
            match effect {
                Effect::Send(order) => fleet.send(order),
                Effect::Ring => screen.ring()?,
                Effect::Clear => screen.clear()?,
                Effect::Quit => return Ok(()),
            }
        }
    }
}
