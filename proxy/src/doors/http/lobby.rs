//! Whose each connection is. Until a request on it says, it is a stranger's, and strangers have one share in all.
//! When that is used up the oldest gives way, so silent connections cannot keep a caller out.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::lanes::Seat;
use crate::pipeline::{Caller, Refusal};
use crate::shares::{Owner, Shares, Tab};

pub(super) struct Lobby {
    shares: Arc<Shares>,
    /// By number, which is the order in which they came.
    strangers: Mutex<BTreeMap<u64, (Tab, oneshot::Sender<()>)>>,
}

/// One of the port's connections, which a drain waits for. A tunnel keeps its connection's.
pub(super) struct Slot {
    lobby: Arc<Lobby>,
    number: u64,
    tab: OnceLock<Tab>,
    _held: (OwnedSemaphorePermit, Seat),
}

impl Lobby {
    pub(super) fn new(shares: Arc<Shares>) -> Arc<Self> {
        Arc::new(Lobby { shares, strangers: Mutex::default() })
    }

    /// The receiver gets a value if the connection has to give way.
    pub(super) fn enter(
        self: &Arc<Self>,
        number: u64,
        open: OwnedSemaphorePermit,
        seat: Seat,
    ) -> (Slot, oneshot::Receiver<()>) {
        let (dismiss, dismissed) = oneshot::channel();
        let mut strangers = self.strangers.lock();
        let tab = self.shares.tab(Owner::Strangers, 1).ok().or_else(|| {
            let (_, (tab, dismiss)) = strangers.pop_first()?;
            let _ = dismiss.send(());
            Some(tab)
        });
        strangers.extend(tab.map(|tab| (number, (tab, dismiss))));
        (Slot { lobby: self.clone(), number, tab: OnceLock::new(), _held: (open, seat) }, dismissed)
    }
}

impl Slot {
    /// A connection counts against the first caller that uses it and has room for it.
    pub(super) fn assign(&self, caller: &Caller) -> Result<(), Refusal> {
        if self.tab.get().is_none() {
            let _ = self.tab.set(self.lobby.shares.tab(caller.owner(), 1)?);
            self.leave_lobby();
        }
        Ok(())
    }

    fn leave_lobby(&self) {
        self.lobby.strangers.lock().remove(&self.number);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.leave_lobby();
    }
}
