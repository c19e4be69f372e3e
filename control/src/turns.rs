//! A queue for each caller. Put before a queue that all share, it keeps one caller's backlog out of that.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Turns<Owner> {
    at_once: usize,
    queues: Mutex<HashMap<Owner, Weak<Semaphore>>>,
}

impl<Owner: Eq + Hash> Turns<Owner> {
    pub fn new(at_once: usize) -> Self {
        Turns { at_once, queues: Mutex::default() }
    }

    /// One owner's turns come in the order in which it asked.
    pub async fn take(&self, owner: Owner) -> OwnedSemaphorePermit {
        self.queue(owner).acquire_owned().await.expect("it is never closed")
    }

    fn queue(&self, owner: Owner) -> Arc<Semaphore> {
        let mut queues = self.queues.lock();
        queues.get(&owner).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::new(Semaphore::new(self.at_once));
            queues.retain(|_, queue| queue.strong_count() > 0);
            queues.insert(owner, Arc::downgrade(&queue));
            queue
        })
    }
}
