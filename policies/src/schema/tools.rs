//! `tool_policies`

use serde::{Deserialize, Serialize};

use super::{Allow, Globs, Matcher, OtherArguments, Text};
use crate::Enforcement;
use crate::yaml::{Map, Spanned};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolPolicy {
    pub enforcement: Option<Spanned<Enforcement>>,
    pub access: Option<Spanned<ToolAccess>>,
    pub rules: Vec<Allow<ToolRule>>,
    pub ask_rules: Vec<Spanned<ToolRule>>,
    pub deny_rules: Vec<Spanned<ToolRule>>,
    pub server_requests: Option<Spanned<Vec<ServerRequest>>>,
    pub server: Option<Spanned<ServerPin>>,
    pub sandboxed: Option<Spanned<bool>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolAccess {
    Full,
}

/// What a server may ask of the client.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ServerRequest {
    Sampling,
    Elicitation,
    Roots,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServerPin {
    Url(Text),
    Command(Vec<String>),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolRule {
    pub method: Option<Globs>,
    pub tool: Option<Globs>,
    pub prompt: Option<Globs>,
    pub uri: Option<Globs>,
    pub arguments: Option<Map<Matcher>>,
    pub other_arguments: Option<Spanned<OtherArguments>>,
}
