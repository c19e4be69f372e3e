//! The MCP gateway. `session` faces clients, `upstream` faces servers, and `bridge` translates between revisions.

mod bridge;
pub(crate) mod headers;
pub(crate) mod protocol;
pub(crate) mod session;
pub(crate) mod upstream;
