//! What one process knows of an account. A token gets in only by [`Held::adopt`], which first teaches it to the
//! scrubbers, so none is ever sent that would not be hidden on its way back.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use ring::digest::{Digest, SHA256, digest};
use tokio::time::Instant;

use crate::credentials::{Scrubber, Secret};
use crate::oauth::store::{Record, Session, Store};
use crate::oauth::{Access, Terms, Trouble};

/// How long the store goes unread while all is well, and so how soon a login or a logout takes effect.
pub(super) const REREAD: Duration = Duration::from_secs(1);
/// How many of an account's tokens are still scrubbed.
const MAX_KNOWN: usize = 64;

#[derive(Default)]
pub(super) struct Held {
    pub(super) record: Option<Record>,
    /// The store lacks `record`, and has not changed since it would not take it.
    pub(super) is_unstored: bool,
    /// The newest token that was obtained under these terms.
    pub(super) access: Option<Arc<Access>>,
    /// The last failure to renew, and when it was.
    pub(super) failed: Option<(Instant, Trouble)>,
    /// The token that an upstream last turned down, and when.
    pub(super) doubted: Option<(Instant, Arc<Access>)>,
    pub(super) known: VecDeque<Secret>,
    scrubbers: Vec<Weak<Scrubber>>,
    /// When the store was last read, and what it held.
    read: Option<(Instant, Digest)>,
}

impl Held {
    pub(super) fn login(&self) -> Option<(&Record, &Session)> {
        self.record.as_ref().and_then(|record| Some((record, record.login.as_ref()?)))
    }

    /// Takes over what has changed in the store. A record that could not be written there is thus kept.
    pub(super) fn follow(&mut self, store: &Store, terms: &Terms, max_age: Duration) -> Result<(), Trouble> {
        if self.read.is_some_and(|(at, _)| at.elapsed() < max_age) {
            return Ok(());
        }
        let bytes = store.bytes().map_err(Trouble::Other)?;
        let content = digest(&SHA256, &bytes);
        if self.read.is_none_or(|(_, known)| known.as_ref() != content.as_ref()) {
            self.adopt(store.parse(&bytes).map_err(Trouble::Other)?, terms);
        }
        self.read = Some((Instant::now(), content));
        Ok(())
    }

    pub(super) fn adopt(&mut self, record: Option<Record>, terms: &Terms) {
        let secrets = record.iter().flat_map(|record| {
            let client = record.login.as_ref().and_then(|login| login.client.secret.as_ref());
            [client, record.refresh_token.as_ref(), Some(&record.access.token)].into_iter().flatten()
        });
        for secret in secrets {
            self.known.retain(|known| known != secret);
            self.known.push_front(secret.clone());
        }
        self.known.truncate(MAX_KNOWN);
        self.teach(terms);
        let access = record.as_ref().filter(|it| it.asked == terms.asked()).map(|it| it.access.clone());
        // Only a login is withdrawn. Any other token is as good as it was.
        if access.as_ref() != self.access.as_deref() && (access.is_some() || terms.is_login()) {
            (self.access, self.failed) = (access.map(Arc::new), None);
        }
        (self.record, self.is_unstored) = (record, false);
    }

    pub(super) fn add_scrubber(&mut self, scrubber: &Arc<Scrubber>, terms: &Terms) {
        self.scrubbers.push(Arc::downgrade(scrubber));
        self.teach(terms);
    }

    /// For words of a server or an issuer, which know the tokens.
    pub(super) fn scrub(&self, text: &str) -> String {
        let scrubbers = self.scrubbers.iter().filter_map(Weak::upgrade);
        scrubbers.fold(text.into(), |text, scrubber| scrubber.scrub_text(&text).into_owned())
    }

    fn teach(&mut self, terms: &Terms) {
        self.scrubbers.retain(|scrubber| scrubber.strong_count() > 0);
        for scrubber in self.scrubbers.iter().filter_map(Weak::upgrade).filter(|_| !self.known.is_empty()) {
            scrubber.learn(&terms.name, &terms.label, self.known.iter());
        }
    }
}
