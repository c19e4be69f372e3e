//! Tasks across eras. A legacy task is asked for, and `tasks/result` waits for its end. A modern one may come
//! unasked, and `tasks/get` is polled for its questions and its result.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use reeve_policies::json::{Json, JsonBuf, Object};
use reeve_policies::jsonrpc::{Call, Reply};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::relay::Relay;
use super::tasks::Task;
use super::turn::Turn;
use crate::mcp::bridge;
use crate::mcp::protocol::code;
use crate::mcp::upstream::Link;
use crate::pipeline::Refusal;

/// Between two polls, unless the server names an interval; and the bounds on that.
const POLL: Duration = Duration::from_millis(500);
const POLL_BOUNDS: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(30));
/// How long `tasks/get` waits for the questions of a legacy task that says it has some.
const QUESTIONS_TIMEOUT: Duration = Duration::from_secs(1);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
/// The questions that one task may put to a legacy client.
const MAX_QUESTIONS: usize = 1024;

fn about(method: &str, id: &str) -> Call {
    Call::new(method, Some(Object::default().with("taskId", JsonBuf::string(id).as_json()).to_buf()))
}

/// Cancels a task that the client does not know of, if its call is cancelled.
struct Unattended(Option<(Arc<Relay>, String)>);

impl Drop for Unattended {
    fn drop(&mut self) {
        if let (Some((relay, id)), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(timeout(CANCEL_TIMEOUT, async move {
                relay.send(&about("tasks/cancel", &id)).await.is_ok()
            }));
        }
    }
}

impl Relay {
    /// Waits for a task on behalf of a client that expects a plain result.
    pub(super) async fn await_task(
        self: &Arc<Self>,
        handle: Object<'_>,
        link: &Link,
    ) -> Result<Reply, Refusal> {
        let id = self.task_id(&handle)?;
        let mut unattended = Unattended(Some((self.clone(), id.clone())));
        let reply =
            if link.is_modern() { self.poll_to_the_end(&id).await? } else { self.legacy_result(&id).await? };
        unattended.0 = None;
        Ok(reply)
    }

    pub(super) fn hand_task_to_legacy(&self, handle: Object<'_>, link: &Arc<Link>) -> Result<Reply, Refusal> {
        let task = bridge::task_for_legacy(handle);
        Ok(Reply::result(self.adopt_task(Object::default().with("task", task.as_json()), link)?))
    }

    pub(super) fn hand_task_to_modern(&self, handle: Object<'_>, link: &Arc<Link>) -> Result<Reply, Refusal> {
        let kind = JsonBuf::string("task");
        let task = bridge::task_for_modern(handle.get_object("task").unwrap_or_default());
        Ok(Reply::result(self.adopt_task(task.with("resultType", kind.as_json()), link)?))
    }

    /// A legacy client's request about a modern server's task.
    pub(super) async fn on_modern_task(self: &Arc<Self>, task: &Task, call: &Call) -> Result<Reply, Refusal> {
        if call.method == "tasks/result" {
            self.admit(call).await?;
            let reply = self.poll_to_the_end(&task.id).await?;
            let result = reply.outcome.as_ref().ok().and_then(|result| result.as_json().as_object());
            return Ok(result
                .map(|result| Reply::result(bridge::of_task(result, &task.id)))
                .unwrap_or(reply));
        }
        let (mut reply, _) = self.send(call).await?;
        let is_cancel = call.method == "tasks/cancel";
        if is_cancel && reply.outcome.is_ok() {
            (reply, _) = self.send(&about("tasks/get", &task.id)).await?;
        }
        let Ok(status) = &reply.outcome else { return Ok(reply) };
        let mut status = self.open(status)?;
        // A modern server cancels in its own time. A legacy client must be told that it has happened.
        let cancelled = JsonBuf::string("cancelled");
        if is_cancel && matches!(status.get_str("status").as_deref(), Some("working" | "input_required")) {
            status.set("status", cancelled.as_json());
        }
        Ok(Reply::result(bridge::task_for_legacy(status)))
    }

    async fn poll_to_the_end(self: &Arc<Self>, id: &str) -> Result<Reply, Refusal> {
        let mut asked = HashSet::new();
        while asked.len() <= MAX_QUESTIONS {
            let (reply, link) = self.send(&about("tasks/get", id)).await?;
            let Ok(status) = &reply.outcome else { return Ok(reply) };
            let status = self.open(status)?;
            let ending = |key| {
                status
                    .get(key)
                    .map(Json::to_buf)
                    .ok_or_else(|| self.server_fault("its task ended without an outcome"))
            };
            match status.get_str("status").as_deref() {
                Some("completed") => {
                    return Ok(self.fit("tools/call", Reply::result(ending("result")?), &link));
                }
                Some("failed") => return Ok(Reply { outcome: Err(ending("error")?), extra: None }),
                Some("cancelled") => return Ok(Reply::error(code::INTERNAL_ERROR, "The task was cancelled")),
                _ => {}
            }
            match self.put_questions(&status, |key| asked.insert(format!("{key:.256}"))).await? {
                Err(client_error) => return Ok(client_error),
                Ok(answers) if answers.as_json() == Json::EMPTY_OBJECT => {}
                Ok(answers) => {
                    let params =
                        about("tasks/update", id).params().with("inputResponses", answers.as_json()).to_buf();
                    self.send(&Call::new("tasks/update", Some(params))).await?;
                }
            }
            let interval =
                status.get("pollIntervalMs").and_then(|ms| ms.text().parse().ok()).map(Duration::from_millis);
            sleep(interval.unwrap_or(POLL).clamp(POLL_BOUNDS.0, POLL_BOUNDS.1)).await;
        }
        Err(self.server_fault(&format!("its task asked more than {MAX_QUESTIONS} questions")))
    }

    /// A modern client's request about a legacy server's task.
    pub(super) async fn on_legacy_task(
        self: &Arc<Self>,
        turn: &Arc<Turn>,
        task: &Task,
        call: &Call,
    ) -> Result<Reply, Refusal> {
        let done = || Reply::result(Json::EMPTY_OBJECT.to_buf());
        if call.method == "tasks/update" {
            self.admit(call).await?;
            task.questions.answer(&call.params());
            return Ok(done());
        }
        let (reply, _) = self.send(call).await?;
        let status = match (&reply.outcome, call.method.as_str()) {
            (Ok(status), "tasks/get") => bridge::task_for_modern(self.open(status)?),
            (Ok(_), _) => return Ok(done()),
            // Only a legacy server minds being asked to cancel a task that has ended.
            (Err(_), "tasks/cancel") if reply.error_code() == Some(code::INVALID_PARAMS) => return Ok(done()),
            (Err(_), _) => return Ok(reply),
        };
        let (name, detail) = match status.get_str("status").as_deref() {
            Some("completed" | "failed") => match self.legacy_result(&task.id).await?.outcome {
                Ok(result) => ("completed", Some(("result", result))),
                Err(error) => ("failed", Some(("error", error))),
            },
            Some("cancelled") => ("cancelled", None),
            other => {
                if other == Some("input_required") {
                    task.collector.get_or_init(|| collect(turn, task));
                    let _ = timeout(QUESTIONS_TIMEOUT, task.questions.any()).await;
                }
                task.questions.requests().map_or(("working", None), |requests| {
                    ("input_required", Some(("inputRequests", requests)))
                })
            }
        };
        let name = JsonBuf::string(name);
        let mut status = status.with("status", name.as_json());
        status.retain(|key| key != "inputRequests" && key != "resultType");
        detail.iter().for_each(|(key, value)| status.set(*key, value.as_json()));
        Ok(Reply::result(status.to_buf()))
    }

    async fn legacy_result(self: &Arc<Self>, id: &str) -> Result<Reply, Refusal> {
        let (reply, link) = self.send(&about("tasks/result", id)).await?;
        let outcome = reply.outcome.map(bridge::without_task);
        Ok(self.fit("tools/call", Reply { outcome, ..reply }, &link))
    }
}

/// A legacy server holds a task's questions back until `tasks/result` is open, so Reeve keeps one open.
fn collect(turn: &Arc<Turn>, task: &Task) -> AbortOnDropHandle<()> {
    let (relay, call) = (Relay::on_seat(turn, &task.seat, &task.questions), about("tasks/result", &task.id));
    relay.detach();
    AbortOnDropHandle::new(tokio::spawn(async move { drop(relay.send(&call).await) }))
}
