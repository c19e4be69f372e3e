//! What a running instance says of itself.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstanceStatus {
    /// The `instance` of its audit records.
    pub id: String,
    pub pid: u32,
    pub mode: Mode,
    /// The release of Reeve that it runs.
    pub version: String,
    pub started: Timestamp,
    pub config: String,
    /// The real address of the agents' port.
    pub listen: Option<String>,
    /// The base URL of the agents' port.
    pub url: Option<String>,
    /// Of the policy for callers that are not named clients.
    pub policy_revision: String,
    /// How many reloads have taken effect.
    pub reloads: u64,
    /// Why the files on disk are not the ones in force.
    pub reload_error: Option<String>,
    /// Why the audit log cannot be written, while every request is refused for it.
    pub audit_error: Option<String>,
    pub servers: Vec<ServerStatus>,
    #[serde(default)]
    pub sandboxes: Vec<SandboxStatus>,
}

/// The command that started an instance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Serve,
    Mcp,
    Run,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerStatus {
    pub name: String,
    pub transport: String,
    pub state: ServerState,
    pub connections: usize,
    pub restarts: u64,
    /// The MCP revision that the server speaks, once known.
    pub revision: Option<String>,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerState {
    #[default]
    Idle,
    Starting,
    Running,
    Failed,
}

/// The workload of `reeve run`, or a confined server.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxStatus {
    pub name: String,
    pub backend: String,
    pub command: Vec<String>,
    pub protections: Vec<Protection>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protection {
    /// Such as `files` or `network`.
    pub name: String,
    pub enforced: Coverage,
    /// By what means, or why not.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coverage {
    Full,
    Partial,
    None,
}
