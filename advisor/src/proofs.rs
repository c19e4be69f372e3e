//! Whose turn it is at the prover.

use std::sync::Arc;

use reeve_control::Turns;
use tokio::sync::Semaphore;

use crate::{Owner, key};

/// How many proofs agents can have running at once.
const MAX_PROOFS: usize = 2;

pub(crate) struct Proofs {
    own: Turns<Owner>,
    all: Arc<Semaphore>,
}

impl Default for Proofs {
    fn default() -> Self {
        Proofs { own: Turns::new(1), all: Semaphore::new(MAX_PROOFS).into() }
    }
}

impl Proofs {
    /// Each caller holds or waits for one at a time, so its backlog delays only itself.
    pub(crate) async fn turn(&self, owner: (&str, Option<&str>)) -> impl Send + use<> {
        (self.own.take(key(owner)).await, self.all.clone().acquire_owned().await)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_callers_backlog_of_proofs_does_not_delay_another() {
        let proofs = Proofs::default();
        let mut turns =
            ["noisy", "noisy", "quiet", "third"].map(|it| Box::pin(proofs.turn(("staff", Some(it)))));
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        let taken = turns.each_mut().map(|turn| turn.as_mut().poll(&mut context));
        assert_eq!(taken.each_ref().map(|turn| turn.is_ready()), [true, false, true, false]);
        drop(taken);
        assert!(turns[1].as_mut().poll(&mut context).is_ready());
    }
}
