//! The control API: JSON-RPC over HTTP and WebSocket, on a socket that only its owner can open.

use jsonrpsee::core::{RpcResult, SubscriptionResult};
use jsonrpsee::proc_macros::rpc;
use serde_json::value::RawValue;

use crate::InstanceStatus;

/// The error code of a reload that left the last good files in force.
pub const RELOAD_REFUSED: i32 = 1;

#[rpc(server, client, namespace = "reeve")]
pub trait Control {
    #[method(name = "status")]
    async fn status(&self) -> RpcResult<InstanceStatus>;

    /// Reads the config and all that it names again, and answers once they are in force.
    #[method(name = "reload")]
    async fn reload(&self) -> RpcResult<InstanceStatus>;

    /// Each audit record from now on. A subscriber that falls behind misses some, and sees a gap in `seq`.
    #[subscription(name = "subscribeEvents" => "event", unsubscribe = "unsubscribeEvents", item = Box<RawValue>)]
    async fn subscribe_events(&self) -> SubscriptionResult;
}
