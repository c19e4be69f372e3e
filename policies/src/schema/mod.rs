//! A policy file as it is written. Nothing here is checked beyond its shape; `load` does the rest.

mod network;
mod profile;
mod rule;
mod tools;

use serde::Deserialize;

pub use network::*;
pub use profile::*;
pub use rule::*;
pub use tools::*;

use crate::yaml::{Map, RawJson, Spanned};

/// Text and its place.
pub type Text = Spanned<String>;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Document {
    pub version: Spanned<u32>,
    /// Files, relative to this one, and `preset:NAME`.
    #[serde(default)]
    pub include: Vec<Text>,
    pub filesystem_policy: Option<Filesystem>,
    #[serde(default)]
    pub landlock: Landlock,
    #[serde(default)]
    pub process: Process,
    #[serde(default)]
    pub network_policies: Map<NetworkPolicy>,
    #[serde(default)]
    pub network_middlewares: Map<Middleware>,
    /// By server name.
    #[serde(default)]
    pub tool_policies: Map<ToolPolicy>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filesystem {
    pub include_workdir: Option<Spanned<bool>>,
    pub read_only: Vec<Text>,
    pub read_write: Vec<Text>,
    pub deny: Vec<Text>,
    pub protect: Option<Spanned<Vec<Text>>>,
    pub unix_sockets: Vec<Text>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Landlock {
    pub compatibility: Option<Spanned<Compatibility>>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Compatibility {
    #[default]
    BestEffort,
    HardRequirement,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Process {
    pub run_as_user: Option<Text>,
    pub run_as_group: Option<Text>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Middleware {
    pub name: Option<String>,
    pub middleware: Text,
    pub endpoints: Spanned<HostSelector>,
    #[serde(default)]
    pub order: Spanned<i32>,
    #[serde(default)]
    pub config: Map<RawJson>,
    #[serde(default)]
    pub on_error: OnError,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostSelector {
    pub include: Vec<Text>,
    #[serde(default)]
    pub exclude: Vec<Text>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    #[default]
    FailClosed,
    FailOpen,
}
