//! The two tools that Reeve adds to every list while it takes proposals.

use std::sync::Arc;

use reeve_control::counsel::{Asker, REQUEST_TOOL, WAIT_TOOL};
use reeve_control::{Author, BoundaryResult};
use reeve_policies::pattern::escape;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Progress;
use crate::proposals::Proposal;
use crate::store::Status;
use crate::{Advisor, Error, Result};

/// Short of the 60 s after which most clients give up on a call.
const DEFAULT_WAIT_SECONDS: u64 = 50;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    #[serde(default)]
    intent: String,
    server: Option<String>,
    tool: Option<String>,
    arguments: Option<Box<RawValue>>,
    method: Option<String>,
    url: Option<String>,
    policy: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wait {
    id: String,
    timeout_seconds: Option<u64>,
}

pub(crate) fn tools() -> Vec<Value> {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let request = json!({
        "name": REQUEST_TOOL,
        "description": "Ask the operator to allow something that Reeve's policy has refused. Ask for the least that the task \
            needs. Give `server` and `tool`, or `method` and `url`, or `policy`. Returns an id to wait for.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "intent": text("Why the task needs it, for the operator to read"),
                "server": text("The MCP server's name"),
                "tool": text("The tool's name"),
                "arguments": {
                    "type": "object",
                    "description": "Limits on the tool's arguments: for each, an exact value or a matcher such as \
                        {\"under\": \"/srv/docs\"} or {\"any\": [\"a\", \"b\"]}",
                },
                "method": text("An HTTP method"),
                "url": text("A URL. In its path, * stands for one segment and ** for any"),
                "policy": text("Allow rules as YAML, under network_policies or tool_policies"),
            },
            "required": ["intent"],
        },
    });
    let wait = json!({
        "name": WAIT_TOOL,
        "description": format!("Wait for the operator's answer to a request made with {REQUEST_TOOL}."),
        "inputSchema": {
            "type": "object",
            "properties": {
                "id": text("The request's id"),
                "timeout_seconds": { "type": "integer", "minimum": 0, "maximum": super::MAX_WAIT_SECONDS },
            },
            "required": ["id"],
        },
    });
    vec![request, wait]
}

impl Request {
    fn into_proposal(self) -> Result<Proposal> {
        let (name, wish) = match (self.tool, self.method, self.url, self.policy) {
            (Some(tool), None, None, None) => {
                let (server, tool) = match (&self.server, tool.split_once("__")) {
                    (Some(server), Some((prefix, own))) if server == prefix => (prefix, own),
                    (Some(server), _) => (server.as_str(), tool.as_str()),
                    (None, merged) => merged.ok_or_else(|| Error::refused("`tool` needs a `server`"))?,
                };
                let arguments =
                    self.arguments.map(|it| format!(r#","arguments":{}"#, it.get())).unwrap_or_default();
                let allow = format!(r#"{{"allow":{{"tool":{}{arguments}}}}}"#, json!(escape(tool)));
                (
                    format!("{server}: {tool}"),
                    format!(r#"{{"tool_policies":{{{}:{{"rules":[{allow}]}}}}}}"#, json!(server)),
                )
            }
            _ if self.server.is_some() || self.arguments.is_some() => {
                return Err(Error::refused("`server` and `arguments` go with `tool` alone"));
            }
            (None, Some(method), Some(url), None) => {
                let url = url::Url::parse(&url)
                    .map_err(|why| Error::Refused(format!("`url` is not valid: {why}")))?;
                if url.query().is_some() {
                    return Err(Error::refused(
                        "`url` takes no query: leave it out, or give `policy` a rule with `query`",
                    ));
                }
                let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
                let rules = json!([{ "allow": { "method": method, "path": url.path() } }]);
                let endpoint = json!({ "host": host, "port": url.port_or_known_default(), "protocol": "rest", "rules": rules });
                (
                    host.into(),
                    json!({ "network_policies": { host: { "endpoints": [endpoint] } } }).to_string(),
                )
            }
            (None, None, None, Some(policy)) => ("proposal".into(), policy),
            _ => return Err(Error::refused("give `server` and `tool`, or `method` and `url`, or `policy`")),
        };
        Ok(Proposal { name, intent: self.intent, wish })
    }
}

impl Advisor {
    pub(crate) async fn run_tool(
        self: Arc<Self>,
        asker: Asker,
        tool: String,
        arguments: String,
    ) -> Result<String, String> {
        let invalid = |why: serde_json::Error| Error::Refused(format!("the arguments are not valid: {why}"));
        let progress = async {
            if tool == WAIT_TOOL {
                let Wait { id, timeout_seconds } = serde_json::from_str(&arguments).map_err(invalid)?;
                return self.await_answer(&asker, &id, timeout_seconds.unwrap_or(DEFAULT_WAIT_SECONDS)).await;
            }
            let request: Request = serde_json::from_str(&arguments).map_err(invalid)?;
            let id = self.submit(&asker, request.into_proposal()?).await?;
            self.await_answer(&asker, &id, 0).await
        };
        let Progress { item, is_loaded, has_ended } =
            progress.await.map_err(|why| format!("The request was not taken: {why}."))?;
        let (id, shown) = (item.id(), &item.body.shown);
        match (item.status, shown.boundary.result) {
            (Status::Approved, _) if has_ended => Err(format!(
                "Request {id} was approved, and has since expired or been taken back. Ask again if you need it."
            )),
            (Status::Approved, _) if !is_loaded => Ok(format!(
                "Request {id} is approved, but not in force yet. Tell the user if it stays refused."
            )),
            (Status::Approved, _) if shown.author == Author::Operator => Ok(format!(
                "Request {id} is approved, with changes, and in force. Try again. The rule is:\n{}",
                shown.rule.as_deref().unwrap_or_default()
            )),
            (Status::Approved, _) => Ok(format!("Request {id} is approved and in force. Try again.")),
            (Status::Pending, BoundaryResult::ExceedsBoundary) => Ok(format!(
                "Request {id} is pending, but cannot be approved as it is: {}. Ask for less.",
                shown.boundary.detail.as_deref().unwrap_or_default()
            )),
            (Status::Pending, _) => Ok(format!(
                "Request {id} is pending. Call {WAIT_TOOL} with {} for the operator's answer.",
                json!({ "id": id })
            )),
            (Status::Rejected | Status::Superseded, _) => {
                let reason = item
                    .reason
                    .as_deref()
                    .filter(|reason| !reason.is_empty())
                    .unwrap_or("no reason was given");
                Err(format!("Request {id} is rejected: {reason}"))
            }
        }
    }
}
