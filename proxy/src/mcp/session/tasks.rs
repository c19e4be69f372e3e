//! Tasks: who owns each, and the requests about them. A session reaches only the tasks that its own calls made,
//! since all callers are one and the same to a server.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, Weak};

use futures_util::future::join_all;
use parking_lot::Mutex;
use reeve_policies::json::{Json, JsonBuf, Object};
use reeve_policies::jsonrpc::{Call, MAX_NAME_BYTES, Message, Reply};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::parking::Questions;
use super::registry::unguessable;
use super::relay::Relay;
use super::seat::Seat;
use super::turn::Turn;
use super::{Client, Mount, Session};
use crate::mcp::bridge::{self, rename_tasks};
use crate::mcp::protocol::{dig, key};
use crate::mcp::upstream::{Link, Topic, Watch};
use crate::pipeline::Refusal;

/// The tasks that one session remembers, and the bytes of results that it holds for them. The oldest go first.
const MAX_TASKS: usize = 1024;
const MAX_HELD_BYTES: usize = 64 << 20;
const PAGE_SIZE: usize = 50;

/// A task that runs on a server.
pub(super) struct Task {
    pub(super) id: String,
    pub(super) seat: Arc<Seat>,
    pub(super) client: Arc<Client>,
    pub(super) is_modern: bool,
    /// For a modern client of a legacy server: the server's requests, and the `tasks/result` that draws them out.
    pub(super) questions: Arc<Questions>,
    pub(super) collector: OnceLock<AbortOnDropHandle<()>>,
    /// Legacy progress outlives the request: its link, our token there, and the client's.
    progress: Option<(Weak<Link>, u64, JsonBuf)>,
}

#[derive(Clone)]
enum Entry {
    Running(Arc<Task>),
    /// The client asked for a task and the answer came at once, so Reeve holds it: status, and result.
    Settled(Arc<(JsonBuf, JsonBuf)>),
}

/// By the id that the client knows, oldest first.
#[derive(Default)]
pub(super) struct Tasks(Mutex<VecDeque<(String, Entry)>>);

impl Tasks {
    fn add(&self, id: String, entry: Entry) {
        let size = |(_, entry): &(String, Entry)| {
            if let Entry::Settled(held) = entry { held.1.text().len() } else { 0 }
        };
        let mut tasks = self.0.lock();
        tasks.retain(|(known, _)| *known != id);
        tasks.push_back((id, entry));
        while tasks.len() > MAX_TASKS
            || tasks.len() > 1 && tasks.iter().map(size).sum::<usize>() > MAX_HELD_BYTES
        {
            tasks.pop_front();
        }
    }

    fn get(&self, id: &str) -> Option<Entry> {
        self.0.lock().iter().rev().find(|(known, _)| known == id).map(|(_, entry)| entry.clone())
    }

    fn find(&self, seat: &Seat, is_it: impl Fn(&Task) -> bool) -> Option<Arc<Task>> {
        self.0.lock().iter().rev().find_map(|(_, entry)| match entry {
            Entry::Running(task) if std::ptr::eq(&*task.seat, seat) && is_it(task) => Some(task.clone()),
            _ => None,
        })
    }

    /// By the server's own id.
    pub(super) fn at(&self, seat: &Seat, id: &str) -> Option<Arc<Task>> {
        self.find(seat, |task| task.id == id)
    }

    pub(super) fn progress_token(&self, seat: &Seat, number: u64) -> Option<JsonBuf> {
        let is_it = |(link, own, _): &(Weak<Link>, u64, JsonBuf)| {
            *own == number && link.upgrade().is_some_and(|l| l.is_open())
        };
        Some(self.find(seat, |task| task.progress.as_ref().is_some_and(is_it))?.progress.clone()?.2)
    }

    /// Only a modern server's notifications hold all that a modern client expects. Other tasks are polled.
    pub(super) async fn watch(&self, id: &str) -> Option<Watch> {
        let Entry::Running(task) = self.get(id)? else { return None };
        let link = task.seat.channel.link().await.ok().filter(|_| task.is_modern)?;
        let topic = Topic::Task(task.id.clone());
        let watch = task.seat.channel.watch(topic.clone());
        link.resubscribe(&topic).await;
        Some(watch)
    }

    pub(super) fn retain_on(&self, keep: impl Fn(&Seat) -> bool) {
        self.0
            .lock()
            .retain(|(_, entry)| if let Entry::Running(task) = entry { keep(&task.seat) } else { true });
    }
}

impl Session {
    /// Two servers may use one id, so on the merged mount it carries the server's name.
    pub(super) fn public_task_id<'a>(&self, server: &str, id: &'a str) -> Cow<'a, str> {
        if self.mount == Mount::Merged { format!("{server}:{id}").into() } else { id.into() }
    }

    pub(super) fn publish_task_ids(&self, server: &str, json: JsonBuf) -> JsonBuf {
        if self.mount == Mount::Merged {
            rename_tasks(json, |id| self.public_task_id(server, id).into())
        } else {
            json
        }
    }

    pub(super) fn restore_related_task(&self, server: &str, json: JsonBuf) -> JsonBuf {
        let own =
            |id: &str| id.strip_prefix(server).and_then(|id| id.strip_prefix(':')).unwrap_or(id).to_owned();
        if self.mount == Mount::Merged { rename_tasks(json, own) } else { json }
    }

    /// A reply for a legacy client that expects a task. It still reads as the plain result that it is.
    pub(super) fn settled_task(&self, reply: Reply) -> Reply {
        let Some(result) = reply.outcome.as_ref().ok().and_then(|result| result.as_json().as_object()) else {
            return reply;
        };
        let (id, now) = (unguessable(), jiff::Timestamp::now());
        let status = if result.get("isError") == Some(Json::TRUE) { "failed" } else { "completed" };
        let mut task =
            json!({ "taskId": id, "status": status, "createdAt": now, "lastUpdatedAt": now, "ttl": null });
        let first = result
            .get("content")
            .and_then(Json::as_array)
            .and_then(|blocks| blocks.first()?.get("text")?.as_str());
        if let Some(text) = first.filter(|_| status == "failed") {
            task["statusMessage"] = format!("{text:.1000}").into();
        }
        let task = JsonBuf::from(task);
        let held = bridge::of_task(result.clone(), &id);
        let outcome = Ok(result.with("task", task.as_json()).to_buf());
        self.tasks.add(id, Entry::Settled(Arc::new((task, held))));
        Reply { outcome, ..reply }
    }

    pub(super) fn hear_task(&self, seat: &Seat, mut note: Call) {
        let params = note.params();
        let Some(id) = params.get_str("taskId").map(String::from) else { return };
        let task = self.tasks.at(seat, &id);
        let is_for_client = match (&self.legacy, note.method == "notifications/tasks", &task) {
            // A server of the session's own may report on a task before the reply that announces it.
            (Some(_), false, _) => task.is_some() || !seat.channel.is_shared(),
            (None, true, Some(task)) => {
                params.case_variant_of(&["inputRequests"]).is_none()
                    && self.judge_questions(seat, &params, &task.client).is_ok()
            }
            _ => false,
        };
        if is_for_client {
            note.params = note.params.map(|params| self.publish_task_ids(seat.server(), params));
            self.subscriptions.tell_of_task(&self.public_task_id(seat.server(), &id), &note);
            self.tell(&Message::Notification(note), None);
        }
    }
}

impl Relay {
    pub(super) fn task_id(&self, handle: &Object<'_>) -> Result<String, Refusal> {
        let id =
            handle.get("taskId").or_else(|| dig(handle.get("task")?, &["taskId"])).and_then(Json::as_str);
        id.filter(|id| id.len() <= MAX_NAME_BYTES)
            .map(Into::into)
            .ok_or_else(|| self.server_fault("its task has no usable id"))
    }

    /// Makes the session the owner of the task in a server's result, and returns that result for the client.
    pub(super) fn adopt_task(&self, handle: Object<'_>, link: &Arc<Link>) -> Result<JsonBuf, Refusal> {
        let id = self.task_id(&handle)?;
        let token = self.target().and_then(|target| target.progress_token);
        let task = Task {
            id: id.clone(),
            seat: self.seat.clone(),
            client: self.client.clone(),
            is_modern: link.is_modern(),
            questions: self.questions.clone(),
            collector: OnceLock::new(),
            progress: token.map(|token| (Arc::downgrade(link), self.number.load(Ordering::Relaxed), token)),
        };
        self.session
            .tasks
            .add(self.session.public_task_id(self.seat.server(), &id).into(), Entry::Running(task.into()));
        Ok(self.session.publish_task_ids(self.seat.server(), handle.to_buf()))
    }
}

impl Turn {
    pub(super) async fn on_task(self: &Arc<Self>, call: Call) -> Result<Reply, Refusal> {
        if self.client.is_modern() && !self.client.has_tasks_extension() {
            return Err(Refusal::MissingCapability(key::TASKS));
        }
        let entry = call.params().get_str("taskId").and_then(|id| self.session.tasks.get(&id));
        let task = match (entry, call.method.as_str()) {
            (Some(Entry::Running(task)), _) => task,
            (Some(Entry::Settled(held)), "tasks/get") => return Ok(Reply::result(held.0.clone())),
            (Some(Entry::Settled(held)), "tasks/result") => return Ok(Reply::result(held.1.clone())),
            (Some(Entry::Settled(_)), _) => return Err(self.bad_params(&call, "The task has already ended")),
            (None, _) => return Err(self.bad_params(&call, "Task not found")),
        };
        let relay = Relay::on_seat(self, &task.seat, &task.questions);
        relay.aim(self, &call);
        let params = call.params().with("taskId", JsonBuf::string(&task.id).as_json()).to_buf();
        let call = Call { params: Some(params), ..call };
        relay.judge_answers(&call.params())?;
        let reply = match (self.client.is_modern(), task.is_modern) {
            (false, true) => relay.on_modern_task(&task, &call).await?,
            (true, false) => relay.on_legacy_task(self, &task, &call).await?,
            _ => {
                let (reply, _) = relay.send(&call).await?;
                if let (Ok(result), true) = (&reply.outcome, task.is_modern) {
                    relay.judge_questions(&relay.open(result)?)?;
                }
                reply
            }
        };
        let outcome = reply.outcome.map(|result| self.session.publish_task_ids(task.seat.server(), result));
        Ok(Reply { outcome, ..reply })
    }

    /// Built from the session's own tasks, so it can never show another's. Those that a server has dropped are
    /// left out.
    pub(super) async fn list_tasks(self: &Arc<Self>, call: Call) -> Result<Reply, Refusal> {
        if let Some(server) = self.session.mount.server() {
            Relay::new(self, server, &call.method)?.admit(&call).await?;
        }
        let ids: Vec<String> = self.session.tasks.0.lock().iter().map(|(id, _)| id.clone()).collect();
        let start =
            call.params().get_str("cursor").map_or(Some(0), |cursor| ids.iter().position(|id| *id == cursor));
        let rest = &ids[start.ok_or_else(|| self.bad_params(&call, "Invalid cursor"))?..];
        let get = |id: &String| self.on_task(Call::new("tasks/get", Some(json!({ "taskId": id }).into())));
        let statuses = join_all(rest.iter().take(PAGE_SIZE).map(get).collect::<Vec<_>>()).await;
        let tasks =
            JsonBuf::array(statuses.iter().flatten().flat_map(|reply| &reply.outcome).map(JsonBuf::as_json));
        let cursor = rest.get(PAGE_SIZE).map(|id| JsonBuf::string(id));
        let mut result = Object::default().with("tasks", tasks.as_json());
        cursor.iter().for_each(|cursor| result.set("nextCursor", cursor.as_json()));
        Ok(Reply::result(result.to_buf()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_is_forgotten_past_their_number_and_their_size() {
        for (bytes, kept) in [(0, 1024), (1 << 20, 63)] {
            let result = Entry::Settled(Arc::new((JsonBuf::string(""), JsonBuf::string(&"x".repeat(bytes)))));
            let tasks = Tasks::default();
            (0..=kept).for_each(|id| tasks.add(id.to_string(), result.clone()));
            assert_eq!(["0", "1"].map(|id| tasks.get(id).is_some()), [false, true]);
        }
    }
}
