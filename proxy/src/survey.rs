//! Asks a server what it offers, for the operator. No policy filters this, and no agent can ask for it.

use futures_util::future::BoxFuture;
use reeve_policies::json::{Json, JsonBuf};
use reeve_policies::mcp::Revision;

use crate::Gateway;
use crate::mcp::protocol::List;
use crate::mcp::upstream::{Failure, Hello, Sharing};
use crate::oauth::LoginNeeded;
use crate::shares::Owner;

/// Scrubbed, like all that a server sends.
pub struct Offer {
    pub tools: Vec<JsonBuf>,
    pub has_prompts: bool,
    pub has_resources: bool,
}

/// Why there is no [`Offer`].
#[derive(Debug, thiserror::Error)]
pub enum Unlisted {
    #[error("{0}")]
    LoginNeeded(LoginNeeded),
    #[error("{0}")]
    Unstarted(String),
    /// It may hold the server's words.
    #[error("{0}")]
    Other(String),
}

impl Gateway {
    /// Starts the server, lists its tools, and stops it again. No tool is called.
    pub fn survey<'a>(&'a self, server: &'a str) -> BoxFuture<'a, Result<Offer, Unlisted>> {
        Box::pin(self.offer_of(server))
    }

    async fn offer_of(&self, server: &str) -> Result<Offer, Unlisted> {
        let upstream =
            self.upstream(server).ok_or_else(|| Unlisted::Other("it is not in the config".into()))?;
        // Some tools are offered only to a client that can be asked things, as a policy by default lets it be.
        let capabilities = Json::parse(br#"{"elicitation":{}}"#).unwrap_or(Json::EMPTY_OBJECT).to_buf();
        let hello = Hello { revision: Revision::LATEST_LEGACY, info: None, capabilities, params: None };
        let channel = upstream.channel(hello, Sharing::Private, Owner::Sole);
        let offer = async {
            let link = channel.link().await?;
            let offers = |capability| link.greeting.offers(&[capability]);
            let tools = if offers("tools") { link.read_list(List::Tools).await? } else { Vec::new() };
            Ok(Offer { tools, has_prompts: offers("prompts"), has_resources: offers("resources") })
        };
        offer.await.map_err(|failure| match failure {
            Failure::LoginNeeded(login) => Unlisted::LoginNeeded(login),
            Failure::Unstarted(why) => Unlisted::Unstarted(why),
            other => Unlisted::Other(other.to_string()),
        })
    }
}
