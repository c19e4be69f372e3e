//! Subscriptions, the same for both eras: a legacy server gets `resources/subscribe`, a modern one a
//! `subscriptions/listen` for each topic. What then arrives goes to every session on the channel, to filter.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reeve_policies::json::Json;
use reeve_policies::jsonrpc::{Call, Reply};
use reeve_policies::mcp::Revision;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
use super::inbox::Interest;
use super::link::{HOUSEKEEPING_TIMEOUT, Sending, dress, too_slow};
use super::{Channel, Failure, Hello, Link};
use crate::mcp::protocol::{List, code, key};
use crate::pipeline::Permit;

/// How long a new link waits to hear that it will be told of list changes.
const LISTS_TIMEOUT: Duration = Duration::from_secs(1);
const RELISTEN_BOUNDS: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(30));

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Lists,
    Resource(String),
    Task(String),
}

/// A link's subscriptions. The lock of each is held while the server is asked to start or end it.
#[derive(Default)]
pub(super) struct Subscriptions(Mutex<HashMap<Topic, Arc<tokio::sync::Mutex<Standing>>>>);

#[derive(Default)]
enum Standing {
    #[default]
    Off,
    Subscribed,
    Listening {
        _stream: AbortOnDropHandle<()>,
    },
}

/// A claim on a topic. The subscription lasts, over restarts too, until the last claim is dropped.
pub(crate) struct Watch {
    channel: Arc<Channel>,
    topic: Option<Topic>,
}

impl Channel {
    /// Claims a topic that needs no rule, without waiting for the server.
    pub(crate) fn watch(self: &Arc<Self>, topic: Topic) -> Watch {
        let watch = self.claim(topic.clone());
        if let Some(link) = self.current() {
            tokio::spawn(async move { link.resubscribe(&topic).await });
        }
        watch
    }

    /// Subscribes to the resource that `permit` names. There is a watch only if the server agreed.
    pub(crate) async fn subscribe(
        self: &Arc<Self>,
        link: &Link,
        permit: Permit,
    ) -> Result<(Reply, Option<Watch>), Failure> {
        let call = permit.into_call();
        let topic = Topic::Resource(call.params().get_str("uri").unwrap_or_default().into());
        let watch = self.claim(topic.clone());
        let reply = link.subscribe(&topic, Some(call)).await?;
        let agreed = reply.outcome.is_ok();
        Ok((reply, agreed.then_some(watch)))
    }

    fn claim(self: &Arc<Self>, topic: Topic) -> Watch {
        *self.state.topics.lock().entry(topic.clone()).or_default() += 1;
        Watch { channel: self.clone(), topic: Some(topic) }
    }
}

impl Watch {
    /// Like dropping it, but returns only when the server has been told.
    pub(crate) async fn end(mut self) {
        if let Some(unsubscribe) = self.release() {
            unsubscribe.await;
        }
    }

    fn release(&mut self) -> Option<impl Future<Output = ()> + use<>> {
        let (topic, state) = (self.topic.take()?, self.channel.state.clone());
        let mut topics = state.topics.lock();
        let claims = topics.get_mut(&topic)?;
        *claims -= 1;
        if *claims > 0 {
            return None;
        }
        topics.remove(&topic);
        drop(topics);
        let link = state.current()?;
        let standing = link.subscriptions.0.lock().get(&topic)?.clone();
        Some(async move {
            let mut standing = standing.lock().await;
            let is_claimed = || state.topics.lock().contains_key(&topic);
            if is_claimed() {
                return;
            }
            if let (Standing::Subscribed, Topic::Resource(uri)) = (std::mem::take(&mut *standing), &topic) {
                let _ = link
                    .housekeeping(Call::new("resources/unsubscribe", Some(json!({ "uri": uri }).into())))
                    .await;
            }
            let mut subscriptions = link.subscriptions.0.lock();
            if !is_claimed() {
                subscriptions.remove(&topic);
            }
        })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let (Some(unsubscribe), Ok(runtime)) = (self.release(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(unsubscribe);
        }
    }
}

impl Link {
    /// Makes sure that the server has a topic which is already claimed.
    pub(crate) async fn resubscribe(&self, topic: &Topic) {
        let problem = match self.subscribe(topic, None).await.map(|reply| reply.outcome) {
            Ok(Ok(_)) => return,
            Ok(Err(error)) => error.to_string(),
            Err(failure) => failure.to_string(),
        };
        self.connection.inbox.log("did not take a subscription", &problem);
    }

    /// `original` is the client's own request, which a legacy server gets as it was written.
    async fn subscribe(&self, topic: &Topic, original: Option<Call>) -> Result<Reply, Failure> {
        let done = || Reply::result(Json::EMPTY_OBJECT.to_buf());
        let standing = self.subscriptions.0.lock().entry(topic.clone()).or_default().clone();
        let mut standing = standing.lock().await;
        if !matches!(*standing, Standing::Off) {
            return Ok(done());
        }
        let (filter, patience) = match topic {
            Topic::Resource(uri) if !self.is_modern() => {
                let own = || Call::new("resources/subscribe", Some(json!({ "uri": uri }).into()));
                let reply = self.housekeeping(original.unwrap_or_else(own)).await?;
                if reply.outcome.is_ok() {
                    *standing = Standing::Subscribed;
                }
                return Ok(reply);
            }
            // A legacy server announces the others unasked.
            _ if !self.is_modern() => return Ok(done()),
            Topic::Resource(_) if !self.greeting.offers(&["resources", "subscribe"]) => {
                return Ok(Reply::error(code::METHOD_NOT_FOUND, "The server does not offer subscriptions"));
            }
            Topic::Resource(uri) => (json!({ "resourceSubscriptions": [uri] }), HOUSEKEEPING_TIMEOUT),
            Topic::Task(id) => (json!({ "taskIds": [id] }), HOUSEKEEPING_TIMEOUT),
            Topic::Lists => {
                let changing = List::WATCHED
                    .into_iter()
                    .filter(|l| self.greeting.offers(&[l.capability(), "listChanged"]));
                let filter: serde_json::Map<_, _> =
                    changing.map(|list| (list.filter_key().into(), true.into())).collect();
                if filter.is_empty() {
                    return Ok(done());
                }
                (filter.into(), LISTS_TIMEOUT)
            }
        };
        let (started, start) = oneshot::channel();
        let stream = AbortOnDropHandle::new(tokio::spawn(self.listener(topic, filter).run(started)));
        match timeout(patience, start).await {
            Ok(Ok(Some(refusal))) => return refusal,
            Err(_) if *topic != Topic::Lists => return Err(too_slow()),
            _ => *standing = Standing::Listening { _stream: stream },
        }
        Ok(done())
    }

    fn listener(&self, topic: &Topic, filter: serde_json::Value) -> Listener {
        let mut hello = Hello::clone(&self.hello);
        if let Topic::Task(_) = topic {
            hello.capabilities = json!({ "extensions": { key::TASKS: {} } }).into();
        }
        Listener {
            connection: self.connection.clone(),
            revision: self.greeting.revision,
            hello,
            call: Call::new("subscriptions/listen", Some(json!({ "notifications": filter }).into())),
            is_for_lists: *topic == Topic::Lists,
        }
    }
}

/// One `subscriptions/listen`, opened again whenever it ends.
struct Listener {
    connection: Arc<Connection>,
    revision: Revision,
    hello: Hello,
    call: Call,
    is_for_lists: bool,
}

impl Listener {
    /// `started` gets `None` when the first stream is acknowledged, or else how it was refused.
    async fn run(self, started: oneshot::Sender<Option<Result<Reply, Failure>>>) {
        let inbox = &self.connection.inbox;
        let mut started = Some(started);
        let mut wait = RELISTEN_BOUNDS.0;
        while inbox.is_open() {
            let (acknowledged, acknowledgement) = oneshot::channel();
            let interest = Interest { acknowledged: Some(acknowledged), ..Interest::default() };
            let build = |id| dress(self.call.clone(), id, self.revision, Sending::of(&self.hello));
            let on_acknowledgement = async {
                acknowledgement.await.ok()?;
                wait = RELISTEN_BOUNDS.0;
                match started.take() {
                    Some(started) => drop(started.send(None)),
                    // The lists may have changed while nobody was listening.
                    None if self.is_for_lists => {
                        List::WATCHED
                            .iter()
                            .for_each(|list| drop(inbox.note(Call::new(list.notification(), None), None)));
                    }
                    None => {}
                }
                Some(())
            };
            let (ending, _) = tokio::join!(self.connection.request(interest, build), on_acknowledgement);
            if let Some(started) = started.take() {
                return drop(started.send(Some(ending)));
            }
            sleep(wait).await;
            wait = (wait * 2).min(RELISTEN_BOUNDS.1);
        }
    }
}
