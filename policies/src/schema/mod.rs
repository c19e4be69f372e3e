//! A policy file as it is written. Nothing here is checked beyond its shape; `load` does the rest.

mod network;
mod profile;
mod rule;
mod tools;

use schemars::JsonSchema;
use serde::Deserialize;

pub use network::*;
pub use profile::*;
pub use rule::*;
pub use tools::*;

use crate::yaml::{Map, RawJson, Spanned};

/// Text and its place.
pub type Text = Spanned<String>;

/// What is allowed. All else is refused.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Reeve policy")]
pub struct Document {
    #[schemars(extend("const" = 1))]
    pub version: Spanned<u32>,
    /// Files, relative to this one, and `preset:NAME`.
    #[serde(default)]
    pub include: Vec<Text>,
    /// What a sandbox may read and write.
    pub filesystem_policy: Option<Filesystem>,
    /// What to do on a kernel that lacks a protection.
    #[serde(default)]
    pub landlock: Landlock,
    /// Who a sandbox runs as.
    #[serde(default)]
    pub process: Process,
    /// Which programs may reach which hosts, and with what requests. The keys are names of your own.
    #[serde(default)]
    pub network_policies: Map<NetworkPolicy>,
    /// What rewrites a request's body on its way out.
    #[serde(default)]
    pub network_middlewares: Map<Middleware>,
    /// What may be asked of each MCP server, by its name in the config.
    #[serde(default)]
    pub tool_policies: Map<ToolPolicy>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Filesystem {
    /// Whether the working folder is writable.
    pub include_workdir: Option<Spanned<bool>>,
    /// Paths that start with `/`, `~/` or `${workdir}/`. Each covers all that is below it.
    pub read_only: Vec<Text>,
    /// As `read_only`, and writable.
    pub read_write: Vec<Text>,
    /// Paths to hide inside a grant.
    pub deny: Vec<Text>,
    /// Paths to make read-only inside a grant. The default is git's hooks, and editors' and agents' settings.
    pub protect: Option<Spanned<Vec<Text>>>,
    /// The sockets that may be connected to.
    pub unix_sockets: Vec<Text>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Landlock {
    /// With `hard_requirement`, a missing protection stops the run.
    pub compatibility: Option<Spanned<Compatibility>>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Compatibility {
    #[default]
    BestEffort,
    HardRequirement,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Process {
    /// `sandbox`, or a number.
    pub run_as_user: Option<Text>,
    /// `sandbox`, or a number.
    pub run_as_group: Option<Text>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Middleware {
    pub name: Option<String>,
    /// Which one: `openshell/regex`.
    pub middleware: Text,
    /// The hosts that it applies to.
    pub endpoints: Spanned<HostSelector>,
    #[serde(default)]
    pub order: Spanned<i32>,
    #[serde(default)]
    pub config: Map<RawJson>,
    /// What becomes of a request that it cannot read.
    #[serde(default)]
    pub on_error: OnError,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostSelector {
    pub include: Vec<Text>,
    #[serde(default)]
    pub exclude: Vec<Text>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    #[default]
    FailClosed,
    FailOpen,
}
