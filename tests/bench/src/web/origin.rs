//! The server behind the proxy, in this process, with a thread for each connection.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::Context;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::Legs;
use super::texts::{Text, Texts, words};
use super::tls::Identity;
use crate::http::Connection;
use crate::stage::SECRET;

/// Answered with the request's `Authorization`.
pub(super) const ECHO: &str = "/repos/acme/app/echo";
/// `GET BLOB/N.EXTENSION` gives N bytes of that [`Text`], and `PUT BLOB/N` answers with how many it was given.
pub(super) const BLOB: &str = "/repos/acme/app/blobs/";

pub(crate) struct Origin {
    pub(crate) address: SocketAddr,
    pub(super) legs: Legs,
    pub(crate) identity: Identity,
    pub(super) authorised: Arc<AtomicUsize>,
}

/// The answer to any other path: 1 KiB of JSON.
pub(crate) fn document() -> String {
    format!(r#"{{"body":"{}"}}"#, &words()[..1013])
}

impl Origin {
    /// It serves until this process ends.
    pub(crate) fn start(legs: Legs) -> anyhow::Result<Self> {
        let (listener, identity) = (TcpListener::bind("127.0.0.1:0")?, Identity::new()?);
        let tls = (legs == Legs::Tls).then(|| identity.server()).transpose()?;
        let origin = Origin { address: listener.local_addr()?, legs, identity, authorised: Arc::default() };
        let (authorised, texts) =
            (origin.authorised.clone(), Arc::new(Text::all().context("cannot read the manual")?));
        thread::spawn(move || {
            for socket in listener.incoming().map_while(Result::ok) {
                let (tls, authorised, texts) = (tls.clone(), authorised.clone(), texts.clone());
                thread::spawn(move || serve(socket, tls, &authorised, &texts));
            }
        });
        Ok(origin)
    }

    /// How many requests have carried the real secret since this was last asked.
    pub(crate) fn take_authorised(&self) -> usize {
        self.authorised.swap(0, Ordering::SeqCst)
    }
}

fn serve(
    socket: TcpStream,
    tls: Option<Arc<ServerConfig>>,
    authorised: &AtomicUsize,
    texts: &Texts,
) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let mut connection = match tls {
        Some(config) => Connection::over(StreamOwned::new(ServerConnection::new(config)?, socket)),
        None => Connection::over(socket),
    };
    let head_of =
        |kind, length| format!("HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\n\r\n");
    let document = document();
    loop {
        let head = connection.head()?;
        let received = connection.body(&head, &mut io::sink())?;
        let authorization = head.header("authorization").unwrap_or_default();
        authorised.fetch_add(usize::from(authorization.ends_with(SECRET)), Ordering::SeqCst);
        let path = head.start.split(' ').nth(1).unwrap_or_default();
        let body = match path.strip_prefix(BLOB) {
            Some(name) if head.start.starts_with("GET") => {
                let (length, extension) = name.split_once('.').unwrap_or_default();
                let text = texts.get(extension).context("no such text")?;
                connection.send(head_of("application/octet-stream", length.parse()?).as_bytes())?;
                // It ends with the credential, so that the client can tell whether the search went on to the end.
                connection.send_repeated(text, length.parse::<usize>()? - authorization.len())?;
                connection.send(authorization.as_bytes())?;
                continue;
            }
            Some(_) => &received.to_string(),
            None if path == ECHO => authorization,
            None => &document,
        };
        connection.send((head_of("application/json", body.len()) + body).as_bytes())?;
    }
}
