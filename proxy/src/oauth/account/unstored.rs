//! Tokens that the disk would not take. The file then holds a refresh token that is spent, so they are written later.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::Account;
use crate::oauth::store::{Locked, Record};

const RETRY: Duration = Duration::from_secs(1);

impl Account {
    /// The record is used whether or not it can be stored now.
    pub(super) fn keep(self: &Arc<Self>, locked: &Locked<'_>, record: Record) {
        let written = locked.write(&record);
        let mut held = self.held.lock();
        let was_unstored = held.is_unstored;
        held.adopt(Some(record), &self.terms);
        held.is_unstored = written.is_err();
        if let Some(why) = written.err().filter(|_| !was_unstored) {
            tracing::warn!(
                "{why}; the tokens of {} are lost if this instance stops before it can be",
                self.terms.name
            );
            let account = self.clone();
            tokio::spawn(async move {
                while account.held.lock().is_unstored {
                    sleep(RETRY).await;
                    account.store_again().await;
                }
            });
        }
    }

    /// A login, a logout or another instance's renewal since then takes their place.
    pub(super) async fn store_again(&self) {
        if !self.held.lock().is_unstored {
            return;
        }
        let Ok(locked) = self.store.lock().await else { return };
        let Ok(mut held) = self.held(Duration::ZERO) else { return };
        held.is_unstored =
            held.is_unstored && held.record.as_ref().is_some_and(|it| locked.write(it).is_err());
    }
}
