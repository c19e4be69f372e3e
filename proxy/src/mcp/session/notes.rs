//! Notifications, in both directions.

use std::sync::Arc;

use reeve_policies::json::JsonBuf;
use reeve_policies::jsonrpc::{Call, Message};
use reeve_policies::{Request, Verdict, decide};

use super::Session;
use super::relay::Relay;
use super::seat::Seat;
use crate::mcp::protocol::{Level, List, key, with_member};
use crate::mcp::upstream::{Channel, Room};
use crate::pipeline::Refusal;

impl Session {
    /// A server's notification, during the call of `relay` or outside any.
    pub(super) fn hear(&self, seat: &Seat, mut note: Call, relay: Option<&Relay>) {
        // A subscription or a task that outlives its server's entry in the policy must not keep it talking.
        if !note.method.starts_with("notifications/") || !self.policy().knows_server(seat.server()) {
            return;
        }
        if note.params().get_object("_meta").is_some_and(|meta| meta.has(key::SUBSCRIPTION_ID)) {
            note.params =
                Some(with_member(note.params(), "_meta", |meta| meta.retain(|k| k != key::SUBSCRIPTION_ID)));
        }
        if let Some(list) = List::of_notification(&note.method) {
            return self.hear_change(list, note);
        }
        match note.method.as_str() {
            "notifications/resources/updated" => return self.hear_update(seat, note),
            "notifications/cancelled" => return self.hear_cancellation(seat, &note),
            "notifications/tasks" | "notifications/tasks/status" => return self.hear_task(seat, note),
            "notifications/progress" => {
                let Some(token) = self.progress_token(seat, &note, relay) else { return };
                let params = note.params().with(key::PROGRESS_TOKEN, token.as_json()).to_buf();
                note.params =
                    Some(relay.iter().fold(params, |params, relay| relay.after_own_progress(params)));
            }
            "notifications/message" if !self.wants_log(&note, relay) => return,
            "notifications/elicitation/complete" if self.legacy.is_none() => return,
            _ => {}
        }
        note.params = note.params.map(|params| self.publish_task_ids(seat.server(), params));
        self.tell(&Message::Notification(note), relay);
    }

    fn progress_token(&self, seat: &Seat, note: &Call, relay: Option<&Relay>) -> Option<JsonBuf> {
        match relay {
            Some(relay) => relay.target()?.progress_token,
            None => {
                self.tasks.progress_token(seat, note.params().get(key::PROGRESS_TOKEN)?.text().parse().ok()?)
            }
        }
    }

    /// A legacy client gets every log until it sets a level. A modern one gets none unless its request has one.
    fn wants_log(&self, note: &Call, relay: Option<&Relay>) -> bool {
        let wanted = match &self.legacy {
            Some(legacy) => Some(legacy.level.lock().unwrap_or(Level::DEBUG)),
            None => relay.and_then(Relay::level),
        };
        wanted.is_some_and(|wanted| {
            note.params().get("level").and_then(Level::parse).is_none_or(|level| level >= wanted)
        })
    }

    /// Sends a message on the stream of the call that it belongs to. A legacy client can get it on another.
    pub(super) fn tell(&self, message: &Message, relay: Option<&Relay>) -> bool {
        if relay.and_then(Relay::target).is_some_and(|target| target.turn.outlet.offer(message)) {
            return true;
        }
        let Some(stream) = self.stream() else { return false };
        let on_any_call = || self.turns.lock().by_id.values().any(|turn| turn.outlet.offer(message));
        (!stream.is_attached() && on_any_call()) || stream.outlet.offer(message)
    }

    /// What to wait for, if the client is behind on the stream that [`Session::tell`] would use.
    pub(super) fn room(&self, relay: Option<&Relay>) -> Option<Room> {
        let of_call = relay.and_then(Relay::target).and_then(|target| target.turn.outlet.room());
        of_call.or_else(|| self.stream().filter(|stream| stream.is_attached())?.outlet.room())
    }

    /// A client's notification goes to each server that is running for it and whose policy allows it.
    pub(super) fn notify_servers(&self, note: &Call) -> Result<(), Refusal> {
        let policy = self.policy();
        // A server that may not ask for roots was never told that the client has any.
        let is_concerned = |seat: &&Arc<Seat>| {
            let asking = Request::Server { server: seat.server(), method: "roots/list" };
            note.method != "notifications/roots/list_changed"
                || decide(&policy, &asking).verdict() == Verdict::Allow
        };
        let notify = |seat: &Arc<Seat>| self.notify_server(&seat.channel, note.clone());
        let outcomes: Vec<_> = self.seats().iter().filter(is_concerned).map(notify).collect();
        if self.mount.server().is_some() { outcomes.into_iter().collect() } else { Ok(()) }
    }

    pub(super) fn notify_server(&self, channel: &Channel, note: Call) -> Result<(), Refusal> {
        let permit = self.gateway.pipeline.admit(&self.origin, &channel.upstream().name, note, None)?;
        // Across eras there is no common notification, and on a shared child it would speak for every client.
        let link = channel
            .current()
            .filter(|link| link.is_modern() == self.legacy.is_none() && !channel.is_shared());
        if let Some(link) = link {
            link.notify(permit);
        }
        Ok(())
    }
}
