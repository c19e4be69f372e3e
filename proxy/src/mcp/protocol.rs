//! MCP's vocabulary: keys, error codes, log levels and the kinds of list.

use reeve_policies::Listed;
use reeve_policies::json::{Json, JsonBuf, Object};
use serde_json::json;

/// Keys of `_meta`, and of `capabilities.extensions`.
pub(crate) mod key {
    pub(crate) const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub(crate) const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub(crate) const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
    pub(crate) const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
    pub(crate) const TASKS: &str = "io.modelcontextprotocol/tasks";
    pub(crate) const PROGRESS_TOKEN: &str = "progressToken";
    /// On a merged list: the servers that are missing from it, each with the cause.
    pub(crate) const UNAVAILABLE: &str = "reeve/unavailable";
}

pub(crate) mod code {
    pub(crate) use reeve_policies::jsonrpc::{INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND};

    pub(crate) const LEGACY_RESOURCE_NOT_FOUND: i64 = -32002;
    pub(crate) const LEGACY_URL_ELICITATION_REQUIRED: i64 = -32042;
    pub(crate) const HEADER_MISMATCH: i64 = -32020;
    pub(crate) const MISSING_CAPABILITY: i64 = -32021;
    pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;
}

/// In one `inputRequests`.
pub(crate) const MAX_QUESTIONS: usize = 64;

/// The methods that a server may answer with questions of its own.
pub(crate) fn may_need_input(method: &str) -> bool {
    matches!(method, "tools/call" | "prompts/get" | "resources/read")
}

/// What a server may ask of a client: the capability, and the method that needs it.
pub(crate) const ASKS: [(&str, &str); 3] =
    [("sampling", "sampling/createMessage"), ("elicitation", "elicitation/create"), ("roots", "roots/list")];

/// Reeve's own `serverInfo` or `clientInfo`.
pub(crate) fn own_info() -> JsonBuf {
    json!({ "name": "reeve", "title": "Reeve", "version": env!("CARGO_PKG_VERSION") }).into()
}

/// The value at a path of keys.
pub(crate) fn dig<'a>(json: Json<'a>, path: &[&str]) -> Option<Json<'a>> {
    path.iter().try_fold(json, |json, key| json.get(key))
}

/// Writes `object` out with the member `name`, itself an object, edited. A member left empty is dropped.
pub(crate) fn with_member<'a>(
    object: Object<'a>,
    name: &'static str,
    edit: impl FnOnce(&mut Object<'a>),
) -> JsonBuf {
    let mut member = object.get_object(name).unwrap_or_default();
    edit(&mut member);
    let written = member.to_buf();
    let mut object = object.with(name, written.as_json());
    if member.is_empty() {
        object.remove(name);
    }
    object.to_buf()
}

/// The task that a message's `params` say it belongs to.
pub(crate) fn related_task(params: &Object<'_>) -> Option<String> {
    Some(dig(params.get("_meta")?, &[key::RELATED_TASK, "taskId"])?.as_str()?.into_owned())
}

/// A log level; the more severe is the greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Level(usize);

impl Level {
    const NAMES: [&str; 8] =
        ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    pub(crate) const DEBUG: Level = Level(0);

    pub(crate) fn parse(json: Json<'_>) -> Option<Level> {
        let name = json.as_str()?;
        Self::NAMES.iter().position(|known| *known == name).map(Level)
    }

    pub(crate) fn to_json(self) -> JsonBuf {
        JsonBuf::string(Self::NAMES[self.0])
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl List {
    pub(crate) const ALL: [List; 4] = [List::Tools, List::Prompts, List::Resources, List::Templates];
    /// Those with a list-changed notification of their own.
    pub(crate) const WATCHED: [List; 3] = [List::Tools, List::Prompts, List::Resources];

    pub(crate) fn of_method(method: &str) -> Option<List> {
        Self::ALL.into_iter().find(|list| list.method() == method)
    }

    pub(crate) fn of_notification(method: &str) -> Option<List> {
        Self::WATCHED.into_iter().find(|list| list.notification() == method)
    }

    pub(crate) fn method(self) -> &'static str {
        match self {
            List::Tools => "tools/list",
            List::Prompts => "prompts/list",
            List::Resources => "resources/list",
            List::Templates => "resources/templates/list",
        }
    }

    /// The member of the result that holds the items.
    pub(crate) fn member(self) -> &'static str {
        if self == List::Templates { "resourceTemplates" } else { self.capability() }
    }

    /// The member of an item that rules speak of.
    pub(crate) fn name_key(self) -> &'static str {
        match self {
            List::Tools | List::Prompts => "name",
            List::Resources => "uri",
            List::Templates => "uriTemplate",
        }
    }

    pub(crate) fn capability(self) -> &'static str {
        match self {
            List::Tools => "tools",
            List::Prompts => "prompts",
            List::Resources | List::Templates => "resources",
        }
    }

    pub(crate) fn notification(self) -> &'static str {
        match self {
            List::Tools => "notifications/tools/list_changed",
            List::Prompts => "notifications/prompts/list_changed",
            List::Resources | List::Templates => "notifications/resources/list_changed",
        }
    }

    /// The switch for this list in a `subscriptions/listen` filter.
    pub(crate) fn filter_key(self) -> &'static str {
        match self {
            List::Tools => "toolsListChanged",
            List::Prompts => "promptsListChanged",
            List::Resources | List::Templates => "resourcesListChanged",
        }
    }

    pub(crate) fn item(self, name: &str) -> Listed<'_> {
        match self {
            List::Tools => Listed::Tool(name),
            List::Prompts => Listed::Prompt(name),
            List::Resources => Listed::Resource(name),
            List::Templates => Listed::Template(name),
        }
    }
}
