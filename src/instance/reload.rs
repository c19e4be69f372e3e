//! Keeps an instance in step with its files and with the clock.
//!
//! Loading has a thread of its own: it reads files and may run commands, and only a sandbox's new connection waits
//! for it.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{io, thread};

use reeve_control::tells_of_shortage;
use reeve_policies::Diagnostic;
use reeve_proxy::credentials::{Secret, Source};
use tokio::sync::oneshot;

use super::Instance;
use super::writer::Wait;
use crate::config::{Config, Errors, Inputs};

/// How often the files are looked at, and so how long a changed file must stay the same before it is read.
const POLL: Duration = Duration::from_millis(200);
const CHECKPOINT_EVERY: Duration = Duration::from_secs(1);
const TRIM_EVERY: Duration = Duration::from_secs(5);
const MAX_WAITING_REQUESTS: usize = 16;

/// Asks for reloads.
#[derive(Clone)]
pub(super) struct Reloader(SyncSender<Request>);

enum Request {
    /// The operator's own, for which credentials' commands run again.
    Now(oneshot::Sender<Result<(), String>>),
    /// As if a file had changed.
    Soon,
}

impl Reloader {
    pub(super) fn spawn(instance: Arc<Instance>, inputs: Inputs) -> io::Result<Self> {
        let (sender, requests) = mpsc::sync_channel(MAX_WAITING_REQUESTS);
        instance.sandboxes.loaded.send_replace(inputs.clone());
        let runtime = tokio::runtime::Handle::current();
        thread::Builder::new().name("reload".into()).spawn(move || {
            let _runtime = runtime.enter();
            Watcher {
                instance,
                inputs,
                unsettled: false,
                wait: Wait::default(),
                run_commands: false,
                refreshing: None,
            }
            .run(&requests);
        })?;
        Ok(Reloader(sender))
    }

    /// The reload happens whether or not its outcome is awaited. The channel closes if too many are waiting.
    pub(super) fn now(&self) -> oneshot::Receiver<Result<(), String>> {
        let (outcome, receiver) = oneshot::channel();
        let _ = self.0.try_send(Request::Now(outcome));
        receiver
    }

    fn soon(&self) {
        // A full queue has reloads enough.
        let _ = self.0.try_send(Request::Soon);
    }
}

/// What each command printed, if it succeeded.
type Fetched = Vec<(Source, Option<Secret>)>;

struct Watcher {
    instance: Arc<Instance>,
    inputs: Inputs,
    /// A file has changed, and has not been read since.
    unsettled: bool,
    wait: Wait,
    /// The operator has asked for a reload, and the files have not been read whole since.
    run_commands: bool,
    /// Commands run apart from this thread, so that a slow one delays no change of policy.
    refreshing: Option<thread::JoinHandle<Fetched>>,
}

impl Watcher {
    fn run(mut self, requests: &Receiver<Request>) {
        let (mut checkpointed, mut trimmed) = (Instant::now(), Instant::now());
        loop {
            match requests.recv_timeout(POLL) {
                Ok(Request::Now(outcome)) => {
                    // What changed before the request needs no time to settle.
                    self.inputs = Inputs::default();
                    self.run_commands = true;
                    drop(outcome.send(self.reload()));
                }
                Ok(Request::Soon) => self.unsettled = true,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) if self.inputs.changed() => self.unsettled = true,
                Err(RecvTimeoutError::Timeout) if self.wait.goes_on() => {}
                Err(RecvTimeoutError::Timeout) if self.unsettled => drop(self.reload()),
                Err(RecvTimeoutError::Timeout) => self.refresh_commands(),
            }
            if !self.unsettled {
                self.instance.sandboxes.loaded.send_replace(self.inputs.clone());
            }
            self.instance.advisor.end_grants();
            self.instance.advisor.follow_approved();
            if checkpointed.elapsed() >= CHECKPOINT_EVERY {
                checkpointed = Instant::now();
                // It is tried again in a second, and a disk that fails is reported by the next append.
                self.instance.audit.checkpoint().unwrap_or_else(|error| tracing::debug!("{error}"));
            }
            if trimmed.elapsed() >= TRIM_EVERY {
                trimmed = Instant::now();
                reeve_sandbox::trim_heap();
            }
        }
    }

    /// Runs the credentials' commands that are due. Only a new secret is worth a reload.
    fn refresh_commands(&mut self) {
        let Instance { gateway, in_force, .. } = &*self.instance;
        let secrets = &mut in_force.lock().config.secrets;
        if let Some(finished) = self.refreshing.take_if(|thread| thread.is_finished()) {
            for (source, fresh) in finished.join().unwrap_or_default() {
                self.unsettled |= secrets.renew(&source, fresh);
            }
        }
        if self.refreshing.is_some() {
            // A rejection that has come meanwhile is left for the next round.
            return;
        }
        let due = secrets.due(gateway.credential_rejected());
        if !due.is_empty() {
            let run = || due.into_iter().map(|source| (source.clone(), fetch_again(&source))).collect();
            // With no thread to be had, they are still due at the next poll.
            self.refreshing = thread::Builder::new().name("credentials".into()).spawn(run).ok();
        }
    }

    fn reload(&mut self) -> Result<(), String> {
        let Instance { location, role, sandboxes, in_force, .. } = &*self.instance;
        let _steady = self.instance.advisor.steady();
        let mut secrets = in_force.lock().config.secrets.clone();
        if self.run_commands {
            secrets.forget_commands();
            self.refreshing = None;
        }
        let mut settled = std::mem::take(&mut self.inputs);
        let loaded = Config::load(location, *role, sandboxes, &secrets, &mut self.inputs);
        let writer = self.wait.find(self.inputs.paths());
        self.unsettled = self.inputs.changed() || settled.changed() || writer.is_some();
        if let Some(writer) = writer {
            return Err(writer.to_string());
        }
        self.wait = Wait::default();
        if self.unsettled {
            return Err("a file changed while it was read; it is read again once it stays the same".into());
        }
        // A command that keeps failing must not keep a later edit of the policy out.
        let has_run_commands = std::mem::take(&mut self.run_commands);
        let mut in_force = in_force.lock();
        match loaded.and_then(|config| check_live(&in_force.config, config, &self.instance)) {
            Ok(config) => {
                let known: Vec<String> = in_force.config.warnings.iter().map(Diagnostic::one_line).collect();
                let warnings = config.warnings.iter().map(Diagnostic::one_line);
                warnings
                    .filter(|warning| !known.contains(warning))
                    .for_each(|warning| tracing::warn!("{warning}"));
                in_force.config = config;
                in_force.reloads += 1;
                in_force.reload_error = None;
                self.instance.apply(&mut in_force);
                tracing::info!("reloaded; the policy revision is {}", in_force.policy_revision);
                Ok(())
            }
            Err(errors) => {
                let error = errors.one_line();
                let is_repeat =
                    in_force.reload_error.replace(error.clone()).is_some_and(|last| last == error);
                // No file will change when the shortage is over.
                self.unsettled = tells_of_shortage(&error);
                self.run_commands = self.unsettled && has_run_commands;
                if self.unsettled && is_repeat {
                    return Err(error);
                }
                tracing::error!("reload refused, and the last good config stays in force: {error}");
                if in_force.config.operating.webhook.is_some() {
                    drop(in_force);
                    self.instance.advisor.announce_changed_files();
                }
                Err(error)
            }
        }
    }
}

fn fetch_again(source: &Source) -> Option<Secret> {
    let warn = |error: &_| tracing::warn!("a credential's command {error}; its last secret stays in use");
    source.fetch().inspect_err(warn).ok()
}

/// Refuses the whole of a change that only a restart can make: its other parts may count on that one.
fn check_live(running: &Config, new: Config, instance: &Instance) -> Result<Config, Errors> {
    if let Some(run) = &instance.location.run {
        running.check_sandbox(&new, run, &instance.sandboxes)?;
    }
    let change = if new.listen != running.listen {
        "changing `listen`"
    } else if new.operating.metrics != running.operating.metrics {
        "changing `metrics`"
    } else if new.identity.is_some() != running.identity.is_some() {
        "turning `tls` on or off"
    } else if running.asks_for_tokens() && !new.asks_for_tokens() {
        "removing `clients`, which lets every caller in,"
    } else {
        return Ok(new);
    };
    Err(Diagnostic::error(format!("{change} takes a restart"))
        .help("restart Reeve, or undo that change")
        .into())
}

/// Drops each rule as it expires, with no file read first. Never returns.
pub(super) async fn expire_rules(instance: &Instance, reloader: &Reloader) {
    loop {
        let Some(expiry) = instance.in_force.lock().next_expiry else {
            instance.applied.notified().await;
            continue;
        };
        tokio::select! {
            biased;
            () = instance.applied.notified() => continue,
            () = reeve_proxy::clock_reaches(expiry) => {}
        }
        instance.apply(&mut instance.in_force.lock());
        tracing::info!("a rule expired at {expiry}");
        reloader.soon();
    }
}
