//! `tool_policies`: what a client may ask of each of the gateway's servers, and what they may ask in return.

mod compile;
mod decide;
mod lists;
mod pin;
mod schemas;
mod uri;

use std::collections::BTreeSet;

use serde::Serialize;

pub(crate) use compile::compile;
pub(crate) use decide::{decide_client, decide_server, unknown_server};
pub use lists::Listed;
pub use pin::ServerIdentity;
pub use uri::{TEMPLATE_VALUE, UriPattern};

use crate::arguments::Arguments;
use crate::pattern::Pattern;
use crate::rules::RuleSet;
use crate::schema::ServerRequest;
use crate::{Enforcement, Origin, Span};

pub const CALL_TOOL: &str = "tools/call";
pub const GET_PROMPT: &str = "prompts/get";
pub const READ: &str = "resources/read";
pub const SUBSCRIBE: &str = "resources/subscribe";
pub const UNSUBSCRIBE: &str = "resources/unsubscribe";

/// What keeps a session going and acts on nothing. With [`TASK_METHODS`], these need no rule.
pub const HOUSEKEEPING: [&str; 14] = [
    "initialize",
    "notifications/initialized",
    "server/discover",
    "ping",
    "logging/setLevel",
    "notifications/cancelled",
    "notifications/progress",
    "notifications/roots/list_changed",
    "notifications/tasks/status",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "subscriptions/listen",
];

/// These follow up a task, whose call was judged when it was made.
pub const TASK_METHODS: [&str; 5] =
    ["tasks/get", "tasks/result", "tasks/update", "tasks/cancel", "tasks/list"];

/// A server's own requests, and the entry of `server_requests` that allows each.
pub const SERVER_METHODS: [(&str, ServerRequest); 3] = [
    ("sampling/createMessage", ServerRequest::Sampling),
    ("elicitation/create", ServerRequest::Elicitation),
    ("roots/list", ServerRequest::Roots),
];

/// One server's entries, from every file.
#[derive(Debug, Serialize)]
pub struct Server {
    /// The first entry.
    #[serde(skip)]
    pub origin: Origin,
    pub enforcement: Enforcement,
    /// `access: full` is here as a rule for every method.
    pub rules: RuleSet<ToolMatcher>,
    pub server_requests: BTreeSet<ServerRequest>,
    #[serde(skip)]
    pub server_requests_origin: Option<Origin>,
    pub pin: Option<Pin>,
    pub sandboxed: bool,
    #[serde(skip)]
    pub pin_span: Span,
    #[serde(skip)]
    pub sandboxed_span: Span,
}

/// What a server's name must stand for.
#[derive(Debug, Serialize)]
pub enum Pin {
    Url(Box<UriPattern>),
    Command(Vec<String>),
}

#[derive(Debug, Serialize)]
pub struct ToolMatcher {
    /// With a target, the names of those of its methods that the rule covers.
    pub methods: Vec<Pattern>,
    pub target: Target,
    pub arguments: Arguments,
}

#[derive(Debug, Serialize)]
pub enum Target {
    Any,
    Tools(Vec<Pattern>),
    Prompts(Vec<Pattern>),
    Resources(Vec<UriPattern>),
}

impl ToolMatcher {
    fn keys(&self) -> &[Pattern] {
        match &self.target {
            Target::Tools(names) | Target::Prompts(names) => names,
            Target::Any | Target::Resources(_) => &self.methods,
        }
    }

    fn covers(&self, method: &str) -> bool {
        self.methods.iter().any(|pattern| pattern.matches(method))
    }
}

#[cfg(test)]
mod tests;
