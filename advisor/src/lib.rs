//! The advisor: a refused agent asks, an operator answers, and work goes on.
//!
//! Agents reach it through [`reeve_control::counsel::Counsel`], which can only put things in the queue. The methods of
//! [`Advisor`] itself answer them, and only the control socket and the command line call those. They block.

mod agent;
mod approved;
mod assess;
mod counsel;
mod deadlines;
mod desk;
mod diffs;
mod drafts;
mod files;
mod findings;
mod following;
mod held;
mod learn;
mod pins;
mod proofs;
mod proposals;
mod record;
mod rules;
mod situation;
mod store;
mod text;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard, RwLock};
use reeve_control::{StateDir, code};
use tokio::sync::watch;

pub use approved::approved_rules;
pub use learn::Learner;
pub use situation::{Credential, FileChange, Options, Situation, Standing, Venue};
use store::Store;

pub struct Advisor {
    state: StateDir,
    store: Store,
    venue: Box<dyn Venue>,
    situation: RwLock<Arc<Situation>>,
    held: Mutex<held::Calls>,
    backlog: drafts::Backlog,
    deadlines: deadlines::Deadlines,
    diffs: diffs::Diffs,
    pins: pins::Pins,
    agents: agent::Agents,
    /// Held while a draft or a proposal is compared with the others and added.
    filing: Mutex<()>,
    steady: Mutex<()>,
    /// By policy.
    unfollowed: Mutex<HashMap<String, following::Tried>>,
    proofs: proofs::Proofs,
    changes: watch::Sender<()>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Gone(String),
    #[error("`{0}` is no longer what was shown: look at it again")]
    Stale(String),
    #[error("{0}")]
    Refused(String),
    /// A limit on what one caller may have waiting.
    #[error("{0}")]
    Full(String),
    #[error("{0}")]
    Failed(String),
    /// The machine lacked descriptors, memory or processes, by the system's number for that.
    #[error("{0}")]
    Short(String, i32),
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// A caller, and the subject of its JWT.
type Owner = (String, Option<String>);

fn key((caller, subject): (&str, Option<&str>)) -> Owner {
    (caller.into(), subject.map(Into::into))
}

impl Error {
    /// The control API's.
    pub fn code(&self) -> i32 {
        match self {
            Error::Gone(_) => code::GONE,
            Error::Stale(_) => code::STALE,
            Error::Refused(_) | Error::Full(_) => code::REFUSED,
            Error::Failed(_) | Error::Short(..) => code::FAILED,
        }
    }

    fn shortage(why: &str, os_error: Option<i32>) -> Option<Self> {
        os_error
            .filter(|_| reeve_control::is_shortage(os_error))
            .map(|os_error| Error::Short(why.into(), os_error))
    }

    fn refused(why: impl ToString) -> Self {
        Error::Refused(why.to_string())
    }
}

impl Advisor {
    /// Touches no file until there is something to keep or to look up.
    pub fn new(state: &StateDir, situation: Situation, venue: impl Venue + 'static) -> Arc<Self> {
        let deadlines = deadlines::Deadlines::default();
        deadlines.note(&situation);
        Arc::new(Advisor {
            state: state.clone(),
            store: Store::new(state),
            venue: Box::new(venue),
            situation: RwLock::new(Arc::new(situation)),
            held: Mutex::default(),
            backlog: Default::default(),
            deadlines,
            diffs: Default::default(),
            pins: Default::default(),
            agents: Default::default(),
            filing: Mutex::default(),
            steady: Mutex::default(),
            unfollowed: Mutex::default(),
            proofs: Default::default(),
            changes: watch::Sender::new(()),
        })
    }

    /// Call it on each reload.
    pub fn set_situation(&self, situation: Situation) {
        self.deadlines.note(&situation);
        let situation = Arc::new(situation);
        let before = std::mem::replace(&mut *self.situation.write(), situation.clone());
        self.release_decided_calls(&before, &situation);
        self.changed();
    }

    /// Held from an approval's proof until it is in force. A reload must hold it too, from its first read to its end:
    /// then neither puts in force what the other has not proved.
    pub fn steady(&self) -> MutexGuard<'_, ()> {
        self.steady.lock()
    }

    /// Call it at exit, so that the state database is whole in its one file.
    pub fn close(&self) {
        self.store.close_file();
    }

    /// Signalled when this instance changes the queue. Another instance's changes must be polled for.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Runs one of the blocking methods off the runtime's own threads. It runs to its end even if this is dropped.
    pub async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Advisor) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let advisor = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&advisor)).await;
        done.unwrap_or_else(|_| Err(Error::Failed("the advisor has stopped".into())))
    }

    /// The same, for work that an agent causes and that takes long, as a proof does.
    async fn in_turn<T: Send + 'static>(
        self: &Arc<Self>,
        owner: (&str, Option<&str>),
        work: impl FnOnce(&Advisor) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.proofs.turn(owner).await;
        self.off_thread(move |advisor| {
            let _turn = turn;
            work(advisor)
        })
        .await
    }

    fn situation(&self) -> Arc<Situation> {
        self.situation.read().clone()
    }

    fn changed(&self) {
        self.changes.send_replace(());
    }
}
