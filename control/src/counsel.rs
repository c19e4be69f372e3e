//! What the data path asks of the advisor. Nothing here can approve: that takes the control socket.

use std::pin::Pin;
use std::sync::Arc;

use serde_json::Value;

use crate::Event;

pub type Later<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// The tools that Reeve itself adds to a list.
pub const REQUEST_TOOL: &str = "reeve__request_access";
pub const WAIT_TOOL: &str = "reeve__wait_for_access";
/// The host of the agents' API, which is served on port 80.
pub const API_HOST: &str = "policy.local";
/// The most that an agent may send to that API or to those tools at once.
pub const MAX_PROPOSAL_BYTES: usize = 64 << 10;

/// A request that was refused, or is to be held. No secret is in it.
#[derive(Debug, Clone)]
pub struct Attempt {
    pub event: Event,
    /// As `reeve explain --requests` reads it. None for a refusal that no rule is to be drafted for.
    pub request: Option<String>,
}

/// How a held call leaves the queue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ruling {
    /// By its id.
    Approved(String),
    /// The policy has changed, and decides it without an operator.
    Moot,
    Refused {
        id: Option<String>,
        reason: String,
    },
}

/// An agent, as its door has identified it.
#[derive(Debug, Clone)]
pub struct Asker {
    pub caller: String,
    pub subject: Option<String>,
    pub binary: Option<String>,
}

impl Asker {
    /// As [`Pending::owner`](crate::Pending::owner).
    pub fn owner(&self) -> (&str, Option<&str>) {
        (&self.caller, self.subject.as_deref())
    }
}

/// A tool as its server lists it.
#[derive(Debug, Clone, Copy)]
pub struct Definition<'a> {
    pub name: &'a str,
    pub json: &'a str,
    /// Of MCP, as the date that names it. An older one has fewer members.
    pub revision: &'static str,
}

/// How a tool stood to its pin when it was last listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pinning {
    Unpinned,
    Kept,
    Broken,
}

/// The cause names the operator's files, and so is only in the log.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("the tools' pins cannot be checked, since Reeve's state database cannot be used")]
pub struct Unchecked;

pub trait Counsel: Send + Sync {
    /// Whether `advisor.enabled` is set.
    fn takes_proposals(&self) -> bool;

    /// Never waits.
    fn refused(self: Arc<Self>, attempt: Attempt);

    /// Dropping the future says that the client has given up. Two requests with one `identity` are the same request.
    fn hold(self: Arc<Self>, attempt: Attempt, identity: [u8; 32]) -> Later<Ruling>;

    fn pinning(self: Arc<Self>, server: &str, tool: &str) -> Later<Result<Pinning, Unchecked>>;

    /// Pins the tools that are new. Says of each, in order, whether it may be shown and called.
    fn vet(self: Arc<Self>, server: &str, tools: &[Definition<'_>]) -> Later<Result<Vec<bool>, Unchecked>>;

    /// The definitions of [`REQUEST_TOOL`] and [`WAIT_TOOL`].
    fn tools(&self) -> Vec<Value>;

    /// The text of the tool's result. An `Err` is shown to the model as a failed call.
    fn call_tool(self: Arc<Self>, asker: Asker, tool: &str, arguments: &str)
    -> Later<Result<String, String>>;

    /// A request to [`API_HOST`]: its status and its body.
    fn serve(self: Arc<Self>, asker: Asker, method: &str, target: &str, body: &[u8]) -> Later<(u16, Value)>;
}
