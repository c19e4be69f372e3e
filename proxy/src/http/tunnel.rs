//! What happens inside a connection, whether it came by CONNECT or from a sandbox.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use rustls::server::Acceptor;
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};
use tokio_rustls::LazyConfigAcceptor;

use super::exchange::{Way, exchange_all};
use super::serve::HEAD_TIMEOUT;
use super::sniff::{Kind, Peekable};
use super::{serve, turn_away};
use crate::Gateway;
use crate::dial::Stream;
use crate::http1::LINGER;
use crate::pipeline::{Carriage, ConnectionPermit, Denial, Passage};

pub(super) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client may be silent before the server is dialled, to hear whether it speaks first.
const CLIENT_FIRST: Duration = Duration::from_millis(100);
/// How long the rest of a first line is waited for, where bytes other than HTTP are allowed.
const FIRST_LINE_TIMEOUT: Duration = Duration::from_secs(1);

/// A connection that was allowed and is in the audit log, waiting for the agent's end of it.
pub(super) struct Tunnel {
    pub(super) gateway: Arc<Gateway>,
    pub(super) permit: ConnectionPermit,
    /// Already open, if the endpoint's bytes are never read.
    upstream: parking_lot::Mutex<Option<Stream>>,
}

impl Tunnel {
    pub(super) async fn open(gateway: &Arc<Gateway>, passage: Arc<Passage>) -> Result<Self, Denial> {
        let dialler = gateway.dialler();
        let permit = gateway.pipeline.admit_connection(&dialler, passage).await?;
        let upstream = match permit.carriage() {
            Carriage::Inspected | Carriage::Either => None,
            Carriage::SkipTls | Carriage::Tcp => {
                Some(dialler.stream(permit.vetted(), false).await.map_err(Denial::unreachable)?)
            }
        };
        Ok(Tunnel { gateway: gateway.clone(), permit, upstream: upstream.into() })
    }

    /// Carries the agent's bytes until either side is done: TLS, HTTP, or whatever else the endpoint allows.
    pub(super) async fn carry(self, stream: Stream) -> io::Result<()> {
        let (client, upstream) = (Peekable::new(stream), self.upstream.lock().take());
        let outcome = match upstream {
            Some(server) => self.relay(client, server).await,
            None => Box::pin(self.read(client)).await,
        };
        outcome.inspect_err(|error| {
            tracing::debug!("a connection to {} ended: {error}", self.permit.passage.place)
        })
    }

    async fn read(&self, mut client: Peekable) -> io::Result<()> {
        let (mut is_secure, mut fault) = (false, None);
        let (mut kind, mut server) = self.listen(&mut client, false).await?;
        if kind == Kind::Tls {
            let agreed;
            (client, agreed, fault) = timeout(HANDSHAKE_TIMEOUT, self.end_tls(client)).await??;
            is_secure = true;
            (kind, server) = match agreed {
                Some(kind) => (kind, None),
                None if fault.is_some() => (Kind::Http1, None),
                None => self.listen(&mut client, true).await?,
            };
        }
        if !matches!(kind, Kind::Http1 | Kind::Http2) {
            return self.pass_unread(client, server, is_secure).await;
        }
        let (gateway, way) =
            (&self.gateway, Way { passage: self.permit.passage.clone(), is_secure, route: None });
        let is_h2 = kind == Kind::Http2;
        match fault {
            None => exchange_all(gateway, way, client, is_h2).await,
            Some(denial) => {
                let lapse = gateway.lapse(&way.passage.caller);
                serve(client, is_h2, lapse, |it| std::future::ready(turn_away(it, &denial))).await
            }
        }
        Ok(())
    }

    /// What the client speaks. If the server turned out to speak first, its connection comes too.
    async fn listen(&self, client: &mut Peekable, is_secure: bool) -> io::Result<(Kind, Option<Stream>)> {
        if self.permit.carriage() == Carriage::Inspected {
            return Ok((timeout(HEAD_TIMEOUT, client.kind()).await??, None));
        }
        let mut greeter = None;
        let greeting = async {
            sleep(CLIENT_FIRST).await;
            if let Ok(server) = self.gateway.dialler().stream(self.permit.vetted(), is_secure).await {
                let mut server = Peekable::new(server);
                if server.read_ahead().await.unwrap_or(false) {
                    greeter = Some(Box::new(server) as Stream);
                    return Ok(());
                }
            }
            sleep(HEAD_TIMEOUT).await;
            Err(io::ErrorKind::TimedOut.into())
        };
        Ok((sniff(client, greeting).await?, greeter))
    }

    /// The stream inside, the HTTP that was agreed on if any, and why its requests are all refused if they are.
    async fn end_tls(&self, client: Peekable) -> io::Result<(Peekable, Option<Kind>, Option<Denial>)> {
        let handshake = LazyConfigAcceptor::new(Acceptor::default(), client).await?;
        let hello = handshake.client_hello();
        let fault = self.check_name(hello.server_name()).err().map(|denial| self.deny(denial));
        let tls = self.gateway.authority.tls_for(&self.permit.passage.place.host).map_err(|error| {
            self.deny(Denial::new("ca_unavailable", error.to_string()));
            io::Error::other(error)
        })?;
        let mut config = tls.config_for(&hello);
        if hello
            .alpn()
            .is_some_and(|mut offered| !offered.any(|it| config.alpn_protocols.iter().any(|own| own == it)))
        {
            let mut any = ServerConfig::clone(&config);
            any.alpn_protocols.clear();
            config = Arc::new(any);
        }
        let stream = handshake.into_stream(config).await.inspect_err(|error| {
            let place = &self.permit.passage.place;
            self.gateway.pipeline.warn(format_args!(
                "a client broke off TLS for {place} ({error}); it must trust the certificate that `reeve ca` prints"
            ));
        })?;
        let agreed =
            stream.get_ref().1.alpn_protocol().map(|it| if it == b"h2" { Kind::Http2 } else { Kind::Http1 });
        Ok((Peekable::new(Box::new(stream)), agreed, fault))
    }

    async fn pass_unread(
        &self,
        mut client: Peekable,
        server: Option<Stream>,
        is_secure: bool,
    ) -> io::Result<()> {
        if let Err(denial) = self.gateway.pipeline.admit_relay(&self.permit) {
            let (head, body) = denial.response(None).into_parts();
            let head =
                format!("HTTP/1.1 {}\r\ncontent-type: application/json\r\nconnection: close", head.status);
            client
                .write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
                .await?;
            client.shutdown().await?;
            return timeout(LINGER, tokio::io::copy(&mut client, &mut tokio::io::sink())).await?.map(drop);
        }
        let server = match server {
            Some(server) => server,
            None => self
                .gateway
                .dialler()
                .stream(self.permit.vetted(), is_secure)
                .await
                .map_err(io::Error::other)?,
        };
        self.relay(client, server).await
    }

    pub(super) fn deny(&self, denial: Denial) -> Denial {
        self.gateway.pipeline.deny(&self.permit.passage, "CONNECT", None, denial)
    }
}

/// What the client speaks, unless `greeting`, the server's first bytes, comes before the client's.
pub(super) async fn sniff(
    client: &mut Peekable,
    greeting: impl Future<Output = io::Result<()>>,
) -> io::Result<Kind> {
    if !client.has_spoken() {
        tokio::select! {
            biased;
            read = client.read_ahead() => if !read? { return Ok(Kind::Other) },
            greeted = greeting => return greeted.map(|()| Kind::Other),
        }
    }
    timeout(FIRST_LINE_TIMEOUT, client.kind()).await.unwrap_or(Ok(Kind::Other))
}
