//! The calls that wait, and the approvals that wait for a retry.

use std::sync::Arc;
use std::time::Duration;

use reeve_control::Pending;
use reeve_control::counsel::Ruling;
use tokio::sync::oneshot;
use tokio::time::Instant;

/// For each caller.
const MAX_CALLS: usize = 64;
const MAX_BYTES: usize = 128 << 20;
/// How long a call stays once its client has given up, and how long a yes then waits for the retry.
const GRACE: Duration = Duration::from_secs(600);

pub(super) type Identity = [u8; 32];

#[derive(Default)]
pub(crate) struct Calls {
    pub(super) waiting: Vec<Call>,
    passes: Vec<Pass>,
}

pub(super) struct Call {
    /// Without its request.
    pub(super) shown: Pending,
    pub(super) request: Arc<str>,
    identity: Identity,
    client: Client,
    pub(super) is_listed: bool,
    /// The rule for "always" is still being made and proved.
    pub(super) is_proving: bool,
    /// An operator's answer is under way, and no other is taken.
    pub(super) is_claimed: bool,
}

enum Client {
    Waiting(oneshot::Sender<Ruling>),
    GoneSince(Instant),
}

/// Lets one identical request through.
struct Pass {
    identity: Identity,
    id: String,
    since: Instant,
}

/// What becomes of a request that arrives.
pub(super) enum Arrival {
    /// By the id that was approved.
    Passes(String),
    /// It is the retry of one whose client had given up, and takes its place.
    Rejoins(String),
    Waits(String),
    NoRoom,
}

impl Call {
    /// With at most `bytes` of its request.
    pub(super) fn show(&self, bytes: usize) -> Pending {
        Pending {
            request: Some(self.request[..self.request.floor_char_boundary(bytes)].into()),
            ..self.shown.clone()
        }
    }
}

impl Calls {
    pub(crate) fn listed(&mut self, bytes: usize) -> impl Iterator<Item = Pending> {
        self.sweep();
        self.waiting.iter().filter(|call| call.is_listed).map(move |call| call.show(bytes))
    }

    pub(super) fn find(&mut self, id: &str) -> Option<&mut Call> {
        self.sweep();
        self.waiting.iter_mut().find(|call| call.shown.id == id)
    }

    fn sweep(&mut self) {
        self.waiting
            .retain(|call| !matches!(call.client, Client::GoneSince(then) if then.elapsed() >= GRACE));
        self.passes.retain(|pass| pass.since.elapsed() < GRACE);
    }

    pub(super) fn arrive(
        &mut self,
        shown: Pending,
        request: Arc<str>,
        identity: Identity,
        client: oneshot::Sender<Ruling>,
    ) -> Arrival {
        self.sweep();
        if let Some(at) = self.passes.iter().position(|pass| pass.identity == identity) {
            return Arrival::Passes(self.passes.remove(at).id);
        }
        let client = Client::Waiting(client);
        if let Some(call) =
            self.waiting.iter_mut().find(|call| call.identity == identity && call.shown.abandoned)
        {
            (call.client, call.shown.abandoned, call.shown.deadline) = (client, false, shown.deadline);
            call.shown.count += 1;
            return Arrival::Rejoins(call.shown.id.clone());
        }
        if !self.make_room(&shown) {
            return Arrival::NoRoom;
        }
        let id = shown.id.clone();
        self.waiting.push(Call {
            shown,
            request,
            identity,
            client,
            is_listed: false,
            is_proving: true,
            is_claimed: false,
        });
        Arrival::Waits(id)
    }

    /// A caller's own abandoned calls give way to its new one. Nobody else's ever do.
    fn make_room(&mut self, new: &Pending) -> bool {
        loop {
            let own = self.waiting.iter().enumerate().filter(|(_, call)| call.shown.owner() == new.owner());
            let bytes: usize = own.clone().map(|(_, call)| call.request.len()).sum();
            if own.clone().count() < MAX_CALLS && bytes + new.request_bytes <= MAX_BYTES {
                return true;
            }
            match { own }.find(|(_, call)| call.shown.abandoned && !call.is_claimed) {
                Some((at, _)) => drop(self.waiting.remove(at)),
                None => return false,
            }
        }
    }

    pub(super) fn abandon(&mut self, id: &str) {
        if let Some(call) = self.find(id) {
            (call.client, call.shown.abandoned, call.shown.deadline) =
                (Client::GoneSince(Instant::now()), true, None);
        }
    }

    /// Takes a call out of the queue. Gives its identity and whether its client heard, or None if it had left already.
    pub(super) fn answer(&mut self, id: &str, ruling: Ruling) -> Option<(Identity, bool)> {
        let call = self.waiting.remove(self.waiting.iter().position(|call| call.shown.id == id)?);
        let was_heard = match call.client {
            Client::Waiting(client) => client.send(ruling).is_ok(),
            Client::GoneSince(_) => false,
        };
        Some((call.identity, was_heard))
    }

    pub(super) fn let_retry(&mut self, identity: Identity, id: &str) {
        self.passes.push(Pass { identity, id: id.into(), since: Instant::now() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arrive(calls: &mut Calls, caller: &str, number: u8) -> Arrival {
        let shown = Pending { id: format!("{caller}{number}"), caller: caller.into(), ..Pending::default() };
        calls.arrive(shown, "".into(), [number; 32], oneshot::channel().0)
    }

    #[tokio::test(start_paused = true)]
    async fn a_caller_displaces_only_its_own_abandoned_calls() {
        let mut calls = Calls::default();
        arrive(&mut calls, "other", 200);
        calls.abandon("other200");
        (0..64).for_each(|number| assert!(matches!(arrive(&mut calls, "flood", number), Arrival::Waits(_))));
        assert!(matches!(arrive(&mut calls, "flood", 64), Arrival::NoRoom));
        calls.abandon("flood7");
        assert!(matches!(arrive(&mut calls, "flood", 64), Arrival::Waits(_)));
        assert!(calls.find("flood7").is_none() && calls.find("other200").is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn a_pass_is_for_one_retry_and_does_not_last() {
        let mut calls = Calls::default();
        calls.let_retry([1; 32], "a");
        calls.let_retry([2; 32], "b");
        assert!(matches!(arrive(&mut calls, "x", 1), Arrival::Passes(id) if id == "a"));
        assert!(matches!(arrive(&mut calls, "x", 1), Arrival::Waits(_)));
        tokio::time::advance(GRACE).await;
        assert!(matches!(arrive(&mut calls, "x", 2), Arrival::Waits(_)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_callers_calls_have_room_for_128_mebibytes() {
        let (mut calls, request) = (Calls::default(), Arc::<str>::from("x".repeat(16 << 20)));
        let waits = |number: &u8| {
            let shown = Pending { request_bytes: request.len(), ..Pending::default() };
            matches!(
                calls.arrive(shown, request.clone(), [*number; 32], oneshot::channel().0),
                Arrival::Waits(_)
            )
        };
        assert_eq!((0..64).take_while(waits).count(), 8);
    }
}
