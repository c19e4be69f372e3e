//! The operator's half of the control API: the approval queue, the policies and their history.
//!
//! An error's message is fit to show. Its code is one of [`code`]. An answer's `by` may be left out: it is who the
//! caller says that it acts for, and is recorded beside what the kernel says of the caller.

use jsonrpsee::core::{RpcResult, SubscriptionResult};
use jsonrpsee::proc_macros::rpc;

use crate::{Answered, EffectivePolicy, Event, Pending, Revision, Term};

pub mod code {
    /// There is no such item, or it has been answered.
    pub const GONE: i32 = 2;
    /// The item is no longer what was shown. Show it again.
    pub const STALE: i32 = 3;
    /// It cannot be done: past the boundary, a rule that does not load, a term that the item does not take.
    pub const REFUSED: i32 = 4;
    /// The store or the prover failed, and nothing has changed.
    pub const FAILED: i32 = 5;
}

#[rpc(server, client, namespace = "reeve")]
pub trait Desk {
    /// The queue, oldest first.
    #[method(name = "pending")]
    async fn pending(&self) -> RpcResult<Vec<Pending>>;

    /// The whole queue: at once, and again when it has changed. A slow subscriber skips to the latest.
    #[subscription(name = "subscribePending" => "queue", unsubscribe = "unsubscribePending", item = Vec<Pending>)]
    async fn subscribe_pending(&self) -> SubscriptionResult;

    /// One item, with the whole of its request.
    #[method(name = "show")]
    async fn show(&self, id: String) -> RpcResult<Pending>;

    /// Answers once the yes is in force. `token` is that of the item as it was shown.
    #[method(name = "approve")]
    async fn approve(&self, id: String, token: String, term: Term, by: Option<String>)
    -> RpcResult<Answered>;

    /// The reason reaches the agent.
    #[method(name = "reject")]
    async fn reject(&self, id: String, reason: String, by: Option<String>) -> RpcResult<Answered>;

    /// Replaces the item's `rule` and proves it again. It approves nothing: show the result first. A rule that
    /// could not be approved is refused, and the item stays as it was.
    #[method(name = "amend")]
    async fn amend(&self, id: String, rule: String) -> RpcResult<Pending>;

    /// Puts the narrowest rule for a refusal in the queue, or finds the draft that covers it.
    #[method(name = "draft")]
    async fn draft(&self, refusal: Event) -> RpcResult<Pending>;

    /// Takes up what was answered elsewhere, and returns once that is in force here too.
    #[method(name = "catchUp")]
    async fn catch_up(&self) -> RpcResult<()>;

    #[method(name = "policies")]
    async fn policies(&self) -> RpcResult<Vec<EffectivePolicy>>;

    /// Of all this instance's policies, newest first.
    #[method(name = "history")]
    async fn history(&self) -> RpcResult<Vec<Revision>>;

    /// Makes the approved rules what they were at `revision`, as a new revision, under the same proof as an approval.
    #[method(name = "rollback")]
    async fn rollback(&self, policy: String, revision: u64, by: Option<String>) -> RpcResult<Revision>;
}
