//! `http://policy.local`, with OpenShell's routes and shapes.

use std::sync::Arc;

use reeve_control::counsel::Asker;
use reeve_policies::json::Json;
use reeve_policies::text::Quoted;
use serde_json::{Value, json};

use super::{MAX_REFUSALS, MAX_WAIT_SECONDS, Progress};
use crate::proposals::Proposal;
use crate::store::Status;
use crate::{Advisor, Error, Result};

const MAX_OPERATIONS: usize = 16;
const GUIDE: &str = include_str!("guide.md");

type Response = (u16, Value);

fn error(status: u16, code: &str, detail: impl ToString) -> Response {
    (status, json!({ "error": code, "detail": detail.to_string() }))
}

impl From<Error> for Response {
    fn from(why: Error) -> Self {
        match why {
            Error::Gone(_) => error(404, "chunk_not_found", why),
            Error::Refused(_) | Error::Stale(_) => error(400, "invalid_proposal", why),
            Error::Full(_) => error(429, "too_many_proposals", why),
            Error::Failed(_) | Error::Short(..) => error(500, "advisor_unavailable", why),
        }
    }
}

impl Advisor {
    pub(crate) async fn serve_api(
        self: Arc<Self>,
        asker: Asker,
        method: String,
        target: String,
        body: Vec<u8>,
    ) -> Response {
        if !self.situation().options.takes_proposals {
            return error(
                404,
                "feature_disabled",
                "proposals are off: the user can set `advisor: { enabled: true }`",
            );
        }
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let number = |key: &str, default: u64, most: u64| {
            let given = url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == key);
            given.and_then(|(_, value)| value.parse().ok()).unwrap_or(default).clamp(1, most)
        };
        let answered = match (method.as_str(), path.split('/').skip(1).collect::<Vec<_>>().as_slice()) {
            ("GET", ["v1", "policy", "current"]) => self.current_policy(&asker).await,
            ("GET", ["v1", "guide"]) => Ok((200, json!({ "format": "markdown", "guide": GUIDE }))),
            ("GET", ["v1", "denials"]) => {
                let denials = self.agents.refusals(&asker, number("last", 10, MAX_REFUSALS as u64) as usize);
                Ok((200, json!({ "denials": denials, "log_available": true })))
            }
            ("POST", ["v1", "proposals"]) => self.take_proposals(&asker, &body).await,
            ("GET", ["v1", "proposals", id]) => {
                self.await_answer(&asker, id, 0).await.map(|progress| (200, status(&progress)))
            }
            ("GET", ["v1", "proposals", id, "wait"]) => {
                self.await_answer(&asker, id, number("timeout", 60, MAX_WAIT_SECONDS)).await.map(|progress| {
                    let mut body = status(&progress);
                    if progress.item.status == Status::Pending {
                        body["timed_out"] = true.into();
                    }
                    (200, body)
                })
            }
            _ => Ok(error(404, "not_found", "there is no such route: GET /v1/guide lists them")),
        };
        answered.unwrap_or_else(Response::from)
    }

    async fn current_policy(self: &Arc<Self>, asker: &Asker) -> Result<Response> {
        let policy = self.situation().of_caller(&asker.caller)?.policy.clone();
        let export = move |_: &Advisor| policy.export().map_err(|error| Error::Failed(error.one_line()));
        let yaml = self.in_turn(asker.owner(), export).await;
        Ok((200, json!({ "format": "yaml", "policy_yaml": yaml.map_err(super::for_agent)? })))
    }

    /// Each operation is a proposal of its own.
    async fn take_proposals(self: &Arc<Self>, asker: &Asker, body: &[u8]) -> Result<Response> {
        let (mut ids, mut refusals) = (Vec::new(), Vec::new());
        for proposal in proposals(body)? {
            match self.submit(asker, proposal).await {
                Ok(id) => ids.push(id),
                Err(why) => refusals.push(why),
            }
        }
        if ids.is_empty() && !refusals.is_empty() {
            return Err(refusals.remove(0));
        }
        let reasons: Vec<_> = refusals.iter().map(Error::to_string).collect();
        let body = json!({
            "status": "submitted",
            "accepted_chunks": ids.len(),
            "rejected_chunks": reasons.len(),
            "rejection_reasons": reasons,
            "accepted_chunk_ids": ids,
        });
        Ok((202, body))
    }
}

fn proposals(body: &[u8]) -> Result<Vec<Proposal>> {
    let body = Json::parse_strict(body);
    let body = body.map_err(|why| Error::Refused(format!("the body is refused: {why}")))?;
    let intent = body.get("intent_summary").and_then(Json::as_str).unwrap_or_default();
    let operations = body
        .get("operations")
        .and_then(Json::as_array)
        .filter(|all| (1..=MAX_OPERATIONS).contains(&all.len()));
    let operations = operations.ok_or_else(|| {
        Error::Refused(format!("`operations` must list from 1 to {MAX_OPERATIONS} operations"))
    })?;
    let proposal = |operation: Json<'_>| {
        let operation = operation.as_object().unwrap_or_default();
        let (section, name, rule) = match operation.iter().collect::<Vec<_>>().as_slice() {
            [("addRule" | "add_rule", add)] => {
                let name = add
                    .get("ruleName")
                    .or(add.get("rule_name"))
                    .or(add.get("rule").and_then(|rule| rule.get("name")));
                ("network_policies", name, add.get("rule").map(|rule| rule.text().to_owned()))
            }
            [("addToolRule", add)] => (
                "tool_policies",
                add.get("server"),
                add.get("rules").map(|rules| format!(r#"{{"rules":{}}}"#, rules.text())),
            ),
            [(other, _)] => {
                return Err(Error::Refused(format!(
                    "{} is not `addRule` or `addToolRule`: a proposal can only add",
                    Quoted(other)
                )));
            }
            _ => return Err(Error::refused("an operation must have one key, `addRule` or `addToolRule`")),
        };
        let (name, rule) = name.and_then(Json::as_str).zip(rule).ok_or_else(|| {
            Error::refused(
                "`addRule` needs `ruleName` and `rule`, and `addToolRule` needs `server` and `rules`",
            )
        })?;
        let wish = format!(r#"{{"{section}":{{{}:{rule}}}}}"#, json!(name));
        Ok(Proposal { name: name.into(), intent: intent.to_string(), wish })
    };
    operations.into_iter().map(proposal).collect()
}

fn status(Progress { item, is_loaded, .. }: &Progress) -> Value {
    let shown = &item.body.shown;
    let findings = shown.findings.iter().map(|finding| format!("{}: {}", finding.code, finding.message));
    let validation: Vec<_> = shown.boundary.detail.iter().cloned().chain(findings).collect();
    let mut body = json!({
        "chunk_id": shown.id,
        "status": if item.status == Status::Superseded { Status::Rejected } else { item.status }.as_str(),
        "rule_name": item.body.rule_name,
        "binary": shown.binary.as_deref().unwrap_or_default(),
        "rejection_reason": item.reason.as_deref().unwrap_or_default(),
        "validation_result": if validation.is_empty() { "no new findings".into() } else { validation.join("\n") },
        "application_error": "",
        "review_token": shown.token,
        "current_effective_policy_hash": item.body.revisions.0,
        "candidate_effective_policy_hash": item.body.revisions.1,
    });
    if item.status == Status::Approved {
        body["policy_reloaded"] = (*is_loaded).into();
    }
    body
}
