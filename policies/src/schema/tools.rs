//! `tool_policies`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Allow, Globs, Matcher, OtherArguments, Text};
use crate::Enforcement;
use crate::yaml::{Map, Spanned};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolPolicy {
    /// Left out, it is `enforce`.
    pub enforcement: Option<Spanned<Enforcement>>,
    /// `full` allows every method. Asks and denies still apply.
    pub access: Option<Spanned<ToolAccess>>,
    /// What is allowed.
    pub rules: Vec<Allow<ToolRule>>,
    /// What is held until an operator answers.
    pub ask_rules: Vec<Spanned<ToolRule>>,
    /// What is refused, whatever allows it.
    pub deny_rules: Vec<Spanned<ToolRule>>,
    /// What the server may ask of the client. The default is `[elicitation]`.
    pub server_requests: Option<Spanned<Vec<ServerRequest>>>,
    /// Pins what the name stands for. A config that does not fit is refused.
    pub server: Option<Spanned<ServerPin>>,
    /// Refuses a config that runs the server unconfined.
    pub sandboxed: Option<Spanned<bool>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolAccess {
    Full,
}

/// What a server may ask of the client.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ServerRequest {
    Sampling,
    Elicitation,
    Roots,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ServerPin {
    Url(Text),
    Command(Vec<String>),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolRule {
    /// Any method, an extension's too.
    pub method: Option<Globs>,
    /// The tool's name. It implies `method: tools/call`.
    pub tool: Option<Globs>,
    /// The prompt's name. It implies `method: prompts/get`.
    pub prompt: Option<Globs>,
    /// The resource's URI.
    pub uri: Option<Globs>,
    /// Matchers, by key: `a.b`, `files.*.path`, or `**` for every value.
    pub arguments: Option<Map<Matcher>>,
    /// On an allow, `deny` refuses top-level keys that `arguments` does not list.
    pub other_arguments: Option<Spanned<OtherArguments>>,
}
