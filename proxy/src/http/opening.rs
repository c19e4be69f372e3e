//! An agent's connection: to an upstream, or one that Reeve answers by itself.

use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::timeout;

use super::exchange::{Way, exchange_all};
use super::serve::HEAD_TIMEOUT;
use super::sniff::{Kind, Peekable};
use super::tunnel::{HANDSHAKE_TIMEOUT, Tunnel};
use crate::Gateway;
use crate::dial::Stream;
use crate::pipeline::{Denial, Passage};

/// A connection that was accepted, waiting for the agent's end of it.
pub struct Opening(Course);

enum Course {
    Through(Tunnel),
    /// To the advisor's API, or refused. Each request on it is judged like one that came by itself.
    Answered(Arc<Gateway>, Arc<Passage>),
}

impl Opening {
    pub(crate) async fn new(gateway: &Arc<Gateway>, passage: Passage) -> Result<Self, Denial> {
        let passage = Arc::new(passage);
        if !passage.is_to_advisor() {
            match Tunnel::open(gateway, passage.clone()).await {
                Err(denial) if gateway.pipeline.refuses_by_request(&passage, &denial) => {}
                opened => return opened.map(|tunnel| Opening(Course::Through(tunnel))),
            }
        }
        Ok(Opening(Course::Answered(gateway.clone(), passage)))
    }

    /// Carries the agent's bytes until either side is done. After an error, what the agent has read may not be all.
    pub fn carry(self, stream: Stream) -> BoxFuture<'static, io::Result<()>> {
        match self.0 {
            Course::Through(tunnel) => Box::pin(tunnel.carry(stream)),
            // Its refusal is in the audit log already.
            Course::Answered(gateway, passage) => Box::pin(answer(gateway, passage, Peekable::new(stream))),
        }
    }
}

async fn answer(gateway: Arc<Gateway>, passage: Arc<Passage>, mut client: Peekable) -> io::Result<()> {
    let mut kind = timeout(HEAD_TIMEOUT, client.kind()).await??;
    let is_secure = kind == Kind::Tls;
    if is_secure {
        let tls = gateway.authority.tls_for(&passage.place.host).map_err(io::Error::other)?;
        let stream = timeout(HANDSHAKE_TIMEOUT, tls.accept(client)).await??;
        client = Peekable::new(Box::new(stream));
        kind = timeout(HEAD_TIMEOUT, client.kind()).await??;
    }
    if matches!(kind, Kind::Http1 | Kind::Http2) {
        exchange_all(&gateway, Way { passage, is_secure, route: None }, client, kind == Kind::Http2).await;
    }
    Ok(())
}
