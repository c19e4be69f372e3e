//! What signals mean to an instance.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::reload::Reloader;

pub(super) struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
}

impl Signals {
    pub(super) fn listen() -> io::Result<Self> {
        Ok(Signals {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: signal(SignalKind::hangup())?,
        })
    }

    /// Reloads at each SIGHUP, and returns at SIGTERM, with true, or at SIGINT.
    pub(super) async fn until_stop(&mut self, reloader: &Reloader) -> bool {
        let is_term = loop {
            tokio::select! {
                _ = self.hangup.recv() => drop(reloader.now()),
                _ = self.terminate.recv() => break true,
                _ = self.interrupt.recv() => break false,
            }
        };
        tracing::info!("stopping");
        is_term
    }

    pub(super) async fn stop(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
