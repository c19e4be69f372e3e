//! Every live session, and who may use it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::RwLock;
use ring::rand::{SystemRandom, generate};

use super::{Client, Mount, Session, Stream};
use crate::Gateway;
use crate::pipeline::{Caller, Origin, Refusal};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Id(String),
    Sessionless(Caller, Mount),
}

#[derive(Default)]
pub(crate) struct Sessions {
    live: RwLock<HashMap<Key, Arc<Session>>>,
    opened: AtomicU64,
}

/// 192 random bits, as text that is safe in a header.
pub(super) fn unguessable() -> String {
    let bytes: [u8; 24] = generate(&SystemRandom::new()).expect("the kernel has randomness").expose();
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

impl Sessions {
    /// Starts a legacy session, and returns its id. At the cap, the caller's longest-idle session makes room.
    pub(crate) fn open(
        gateway: &Arc<Gateway>,
        caller: &Caller,
        mount: &Mount,
        client: &Arc<Client>,
        stream: Stream,
    ) -> Result<(String, Arc<Session>), Refusal> {
        let sessions = &gateway.sessions;
        let mut live = sessions.live.write();
        let cap = gateway.pipeline.settings().limits.max_sessions;
        let own =
            || live.values().filter(|session| session.legacy.is_some() && session.origin.caller == *caller);
        if live.len() >= cap && own().count() >= cap {
            let idle = own().filter_map(|session| Some((session.idle_since()?, session.clone())));
            let (_, longest) = idle.min_by_key(|(since, _)| *since).ok_or(Refusal::TooMany("sessions"))?;
            live.remove(&longest.key);
            longest.close();
        }
        let label = (sessions.opened.fetch_add(1, Ordering::Relaxed) + 1).to_string();
        let id = unguessable();
        let session = Session::new(
            gateway,
            Key::Id(id.clone()),
            Origin { caller: caller.clone(), session: Some(label) },
            mount.clone(),
            Some((client.clone(), stream)),
        );
        live.insert(session.key.clone(), session.clone());
        Ok((id, session))
    }

    /// An id is not a credential: it works only for the caller and the mount that it was issued to.
    pub(crate) fn find(&self, id: &str, caller: &Caller, mount: &Mount) -> Option<Arc<Session>> {
        self.get(&Key::Id(id.into()), |session| session.origin.caller == *caller && session.mount == *mount)
    }

    /// The state behind all of one caller's requests that have no session.
    pub(crate) fn sessionless(gateway: &Arc<Gateway>, caller: &Caller, mount: &Mount) -> Arc<Session> {
        let key = Key::Sessionless(caller.clone(), mount.clone());
        gateway.sessions.get(&key, |_| true).unwrap_or_else(|| {
            let open = || {
                let origin = Origin { caller: caller.clone(), session: None };
                Session::new(gateway, key.clone(), origin, mount.clone(), None)
            };
            gateway.sessions.live.write().entry(key.clone()).or_insert_with(open).clone()
        })
    }

    /// Touches the session under the lock, so that the sweep cannot end it between the look-up and its use.
    fn get(&self, key: &Key, is_fit: impl Fn(&Session) -> bool) -> Option<Arc<Session>> {
        self.live
            .read()
            .get(key)
            .filter(|session| is_fit(session))
            .inspect(|session| session.touch())
            .cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Session>> {
        self.live.read().values().cloned().collect()
    }

    pub(crate) fn close(&self, session: &Session) {
        let mut live = self.live.write();
        // A caller's next sessionless session has the same key.
        if live.get(&session.key).is_some_and(|listed| std::ptr::eq(&**listed, session)) {
            live.remove(&session.key);
            drop(live);
            session.close();
        }
    }

    pub(crate) fn close_where(&self, should_close: impl Fn(&Session) -> bool) {
        let closing: Vec<_> = self.live.write().extract_if(|_, session| should_close(session)).collect();
        closing.iter().for_each(|(_, session)| session.close());
    }
}
