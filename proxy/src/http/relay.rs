//! Bytes that are passed on unread, for as long as the policy allows that.

use std::io;

use reeve_policies::Host;
use tokio::io::{AsyncWriteExt, copy_bidirectional_with_sizes};

use super::sniff::{Kind, Peekable};
use super::tunnel::{Tunnel, sniff};
use crate::dial::Stream;
use crate::pipeline::{Carriage, Denial};

const BUFFER_BYTES: usize = 32 << 10;
/// A fatal TLS alert: access denied.
const ACCESS_DENIED: [u8; 7] = [0x15, 0x03, 0x03, 0x00, 0x02, 0x02, 49];

impl Tunnel {
    pub(super) async fn relay(&self, mut client: Peekable, server: Stream) -> io::Result<()> {
        let mut server = Peekable::new(server);
        let copying = async {
            if self.permit.carriage() == Carriage::SkipTls
                && sniff(&mut client, async { server.read_ahead().await.map(drop) }).await? == Kind::Tls
                && let Err(denial) = self.check_hello(&mut client).await
            {
                self.deny(denial);
                return client.write_all(&ACCESS_DENIED).await;
            }
            copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER_BYTES, BUFFER_BYTES)
                .await
                .map(drop)
        };
        tokio::select! {
            biased;
            _ = self.gateway.pipeline.relay_revoked(&self.permit) => Err(io::Error::other("it is no longer allowed")),
            () = self.permit.passage.caller.expiry() => Err(io::Error::other("its caller's token has expired")),
            outcome = copying => outcome,
        }
    }

    async fn check_hello(&self, client: &mut Peekable) -> Result<(), Denial> {
        match tokio::time::timeout(super::tunnel::HANDSHAKE_TIMEOUT, client.server_name()).await {
            Ok(Ok(name)) => self.check_name(name.as_deref()),
            _ => Err(Denial::malformed("the TLS handshake does not start with a readable ClientHello")),
        }
    }

    /// One address may serve many names, and only this one was allowed.
    pub(super) fn check_name(&self, name: Option<&str>) -> Result<(), Denial> {
        let place = &self.permit.passage.place;
        match name.is_none_or(|name| Host::parse(name).is_ok_and(|host| host == place.host)) {
            true => Ok(()),
            false => Err(Denial::wrong_authority(format!(
                "the TLS handshake names a host other than `{}`",
                place.host
            ))),
        }
    }
}
