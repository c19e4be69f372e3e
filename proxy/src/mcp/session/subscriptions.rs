//! What a client has subscribed to, by `resources/subscribe` or `subscriptions/listen`, and telling it of changes.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::join_all;
use parking_lot::Mutex;
use reeve_policies::json::{Json, JsonBuf, Object};
use reeve_policies::jsonrpc::{Call, Message, Reply};
use reeve_policies::mcp::{self, Subject};
use reeve_policies::{Policy, Request, Verdict, decide};
use serde_json::json;

use super::relay::Relay;
use super::seat::Seat;
use super::turn::Turn;
use super::{Outlet, Session};
use crate::mcp::protocol::{List, key, with_member};
use crate::mcp::upstream::{Topic, Watch};
use crate::pipeline::Refusal;

/// The resources that a legacy session, or one `subscriptions/listen`, may subscribe to. The same for tasks.
const MAX_TOPICS: usize = 1024;

struct Subscription {
    seat: Arc<Seat>,
    watch: Watch,
}

/// An open `subscriptions/listen`.
struct Listener {
    id: JsonBuf,
    outlet: Outlet,
    lists: Vec<List>,
    resources: HashMap<String, Subscription>,
    tasks: HashMap<String, Watch>,
}

#[derive(Default)]
pub(super) struct Subscriptions {
    /// A legacy session's, by URI.
    standing: Mutex<HashMap<String, Subscription>>,
    listeners: Mutex<HashMap<u64, Listener>>,
}

impl Subscriptions {
    pub(super) fn clear(&self) {
        self.standing.lock().clear();
        self.listeners.lock().clear();
    }

    /// Ends those that `policy` does not allow, or they would be made again whenever their server restarts.
    pub(super) fn revoke(&self, policy: &Policy) {
        let stays =
            |uri: &String, held: &mut Subscription| verdict(policy, &held.seat, uri) == Verdict::Allow;
        self.standing.lock().retain(stays);
        self.listeners.lock().values_mut().for_each(|listener| listener.resources.retain(stays));
    }

    fn broadcast(&self, note: &Call, wants: impl Fn(&Listener) -> bool) {
        self.listeners
            .lock()
            .values()
            .filter(|listener| wants(listener))
            .for_each(|listener| listener.send(note));
    }

    pub(super) fn tell_of_task(&self, id: &str, note: &Call) {
        self.broadcast(note, |listener| listener.tasks.contains_key(id));
    }
}

impl Listener {
    fn send(&self, note: &Call) {
        self.outlet.offer(&Message::Notification(Call {
            params: Some(tagged(note.params(), &self.id)),
            ..note.clone()
        }));
    }
}

fn tagged(params: Object<'_>, id: &JsonBuf) -> JsonBuf {
    with_member(params, "_meta", |meta| meta.set(key::SUBSCRIPTION_ID, id.as_json()))
}

fn verdict(policy: &Policy, seat: &Seat, uri: &str) -> Verdict {
    let request =
        mcp::Request { method: "resources/subscribe", subject: Subject::Resource { uri: uri.into() } };
    decide(policy, &Request::Client { server: seat.server(), request: &request }).verdict()
}

/// A server may report a change to something below the URI that was subscribed to.
fn covers(subscriptions: &HashMap<String, Subscription>, seat: &Seat, uri: &str) -> bool {
    let is_below = |parent: &str| {
        let rest = uri.strip_prefix(parent);
        rest.is_some_and(|rest| rest.is_empty() || parent.ends_with('/') || rest.starts_with(['/', '?', '#']))
    };
    subscriptions
        .iter()
        .any(|(parent, subscription)| std::ptr::eq(&*subscription.seat, seat) && is_below(parent))
}

impl Session {
    pub(super) fn announce_change(&self, list: List) {
        self.hear_change(list, Call::new(list.notification(), None));
    }

    pub(super) fn hear_change(&self, list: List, note: Call) {
        self.subscriptions.broadcast(&note, |listener| listener.lists.contains(&list));
        self.tell(&Message::Notification(note), None);
    }

    /// An update is judged by itself, since it may be of something below the URI that was subscribed to.
    pub(super) fn hear_update(&self, seat: &Seat, note: Call) {
        let Some(uri) = note.params().get_str("uri").map(String::from) else { return };
        if verdict(&self.policy(), seat, &uri) != Verdict::Allow {
            return;
        }
        self.subscriptions.broadcast(&note, |listener| covers(&listener.resources, seat, &uri));
        // A legacy server of the session's own keeps the subscriptions itself, and may send the first update
        // before its reply. A modern one goes on sending until it notices that its stream is closed.
        let is_trusted =
            !seat.channel.is_shared() && seat.channel.current().is_some_and(|link| !link.is_modern());
        if is_trusted || covers(&self.subscriptions.standing.lock(), seat, &uri) {
            self.tell(&Message::Notification(note), None);
        }
    }
}

/// Takes a listener off the session when its request ends.
struct Listening<'a>(&'a Session, u64);

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.subscriptions.listeners.lock().remove(&self.1);
    }
}

impl Turn {
    pub(super) async fn subscribe(self: &Arc<Self>, call: Call) -> Result<Reply, Refusal> {
        let standing = &self.session.subscriptions.standing;
        if standing.lock().len() >= MAX_TOPICS {
            return Err(self.session.refuse(&call.method, Refusal::TooMany("subscriptions")));
        }
        let (reply, subscription) = self.start_subscription(&call).await?;
        standing.lock().extend(subscription);
        Ok(reply)
    }

    pub(super) async fn unsubscribe(self: &Arc<Self>, call: Call) -> Result<Reply, Refusal> {
        let uri = call.params().get_str("uri").unwrap_or_default();
        let standing = &self.session.subscriptions.standing;
        let server = standing.lock().get(uri.as_ref()).map(|known| known.seat.server().to_owned());
        let server = match server {
            Some(server) => server,
            None => self.owners(&call).await?.remove(0),
        };
        Relay::new(self, &server, &call.method)?.admit(&call).await?;
        let known = standing.lock().remove(uri.as_ref());
        if let Some(subscription) = known {
            subscription.watch.end().await;
        }
        Ok(Reply::result(Json::EMPTY_OBJECT.to_buf()))
    }

    async fn start_subscription(
        self: &Arc<Self>,
        call: &Call,
    ) -> Result<(Reply, Option<(String, Subscription)>), Refusal> {
        let mut last = Reply::result(Json::EMPTY_OBJECT.to_buf());
        for server in self.owners(call).await? {
            let relay = Relay::new(self, &server, &call.method)?;
            let (permit, link) = relay.reach(call).await?;
            let subscribed = relay.seat.channel.subscribe(&link, permit).await;
            let (reply, watch) = subscribed.map_err(|failure| relay.unavailable(&failure))?;
            last = relay.fit(&call.method, reply, &link);
            if let Some(watch) = watch {
                let uri = call.params().get_str("uri").unwrap_or_default().into();
                return Ok((last, Some((uri, Subscription { seat: relay.seat.clone(), watch }))));
            }
        }
        Ok((last, None))
    }

    /// Reeve serves the stream itself. It outlasts a server's restart, and carries the policy's changes too.
    pub(super) async fn listen(self: &Arc<Self>, call: Call) -> Result<Reply, Refusal> {
        let Subject::Listen { uris } = self.subject(&call)? else {
            return Err(self.bad_params(&call, "No filter"));
        };
        let filter = call.params().get_object("notifications").unwrap_or_default();
        let task_ids = filter.get("taskIds").and_then(Json::as_array).unwrap_or_default();
        if uris.len().max(task_ids.len()) > MAX_TOPICS {
            return Err(self.session.refuse(&call.method, Refusal::TooMany("subscriptions")));
        }
        if !task_ids.is_empty() && !self.client.has_tasks_extension() {
            return Err(Refusal::MissingCapability(key::TASKS));
        }
        let mut lists: Vec<_> = List::WATCHED
            .into_iter()
            .filter(|list| filter.get(list.filter_key()) == Some(Json::TRUE))
            .collect();
        self.watch_servers(&call, !lists.is_empty()).await?;
        lists.retain(|list| self.session.has_list(*list));
        let mut resources = HashMap::new();
        for uri in &uris {
            let subscribe = Call::new("resources/subscribe", Some(json!({ "uri": uri }).into()));
            resources.extend(self.start_subscription(&subscribe).await?.1);
        }
        let mut tasks = HashMap::new();
        for id in task_ids.into_iter().filter_map(Json::as_str) {
            tasks.extend(self.session.tasks.watch(&id).await.map(|watch| (id.into_owned(), watch)));
        }

        let mut agreed: serde_json::Map<_, _> =
            lists.iter().map(|list| (list.filter_key().into(), true.into())).collect();
        let agreed_uris: Vec<_> = uris.iter().filter(|uri| resources.contains_key(uri.as_ref())).collect();
        for (name, topics) in
            [("resourceSubscriptions", json!(agreed_uris)), ("taskIds", json!(Vec::from_iter(tasks.keys())))]
        {
            agreed.extend((topics != json!([])).then(|| (name.into(), topics)));
        }
        let listener = Listener { id: self.id.clone(), outlet: self.outlet.clone(), lists, resources, tasks };
        let listening = Listening(&self.session, self.session.next_number());
        {
            let mut listeners = self.session.subscriptions.listeners.lock();
            listener.send(&Call::new(
                "notifications/subscriptions/acknowledged",
                Some(json!({ "notifications": agreed }).into()),
            ));
            listeners.insert(listening.1, listener);
        }
        self.session.ending.cancelled().await;
        Ok(Reply::result(tagged(Object::default(), &self.id)))
    }

    /// Judges the listen, and returns once the servers that are up will report changes to their lists.
    async fn watch_servers(self: &Arc<Self>, call: &Call, wants_lists: bool) -> Result<(), Refusal> {
        let mut relays = Vec::new();
        if let Some(server) = self.session.mount.server() {
            relays.push(Relay::new(self, server, &call.method)?);
            relays[0].admit(call).await?;
        } else if wants_lists {
            // Each resource is judged by itself, once its server is known.
            let lists_only = Call::new(&call.method, Some(json!({ "notifications": {} }).into()));
            for server in self.session.servers() {
                let relay = Relay::new(self, &server.name, &call.method)?;
                match relay.admit(&lists_only).await {
                    Ok(_) => relays.push(relay),
                    Err(Refusal::Unaudited) => return Err(Refusal::Unaudited),
                    Err(_) => {}
                }
            }
        }
        if !wants_lists {
            return Ok(());
        }
        self.session.watches_lists.store(true, Ordering::Relaxed);
        self.session.seats().iter().for_each(|seat| seat.watch_lists());
        let patience = self.session.gateway.pipeline.settings().limits.list_timeout;
        let ready = relays.iter().map(|relay| async move {
            if let Ok(link) = relay.seat.channel.link_within(patience).await {
                link.resubscribe(&Topic::Lists).await;
            }
        });
        join_all(ready).await;
        Ok(())
    }
}
