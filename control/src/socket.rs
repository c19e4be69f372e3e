//! The Unix socket that carries the control API: `run/INSTANCE.sock` in the state folder.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jsonrpsee::client_transport::ws::{Url, WsTransportClientBuilder};
use jsonrpsee::core::client::{Client, ClientBuilder};
use jsonrpsee::server::{Methods, Server, ServerConfig, serve_with_graceful_shutdown, stop_channel};
use tokio::net::unix::UCred;
use tokio::net::{UnixListener, UnixSocket, UnixStream};

use crate::state::{make_private, names_in};
use crate::{Peer, StateDir};

const MAX_CONNECTIONS: u32 = 100;
const MAX_REQUEST_BYTES: u32 = 1 << 20;
const MAX_RESPONSE_BYTES: u32 = 128 << 20;
/// A subscription whose reader falls this far behind ends, and must be made again.
const CLIENT_BACKLOG: usize = 16_384;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// A listening control socket. Its file goes when it is dropped.
pub struct ControlSocket {
    listener: UnixListener,
    path: PathBuf,
    state: StateDir,
}

impl ControlSocket {
    pub fn bind(state: &StateDir, instance: &str) -> io::Result<Self> {
        let folder = state.run();
        make_private(&folder)?;
        let path = folder.join(format!("{instance}.sock"));
        // Bound under another name: until it listens, it would be taken for a dead instance's and removed.
        let draft = path.with_extension("new");
        let socket = UnixSocket::new_stream()?;
        // Linux creates the file with the socket's own mode. Elsewhere the folder's mode guards it until the next step.
        let _ = rustix::fs::fchmod(&socket, rustix::fs::Mode::from_raw_mode(0o600));
        socket.bind(&Address::of(&draft)?.path)?;
        fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
        let listener = socket.listen(MAX_CONNECTIONS)?;
        fs::rename(&draft, &path)?;
        Ok(ControlSocket { listener, path, state: state.clone() })
    }

    /// Answers this user's connections until it is dropped, each with the methods for its own peer.
    pub async fn serve(self, methods: impl Fn(Peer) -> Methods) {
        let config = ServerConfig::builder()
            .max_connections(MAX_CONNECTIONS)
            .max_request_body_size(MAX_REQUEST_BYTES)
            .max_response_body_size(MAX_RESPONSE_BYTES);
        let services = Server::builder().set_config(config.build()).to_service_builder();
        // Clients often kill `reeve mcp`, and nobody need ever run `reeve ps`.
        let _ = list(&self.state).await;
        let (stop, _running) = stop_channel();
        loop {
            match self.listener.accept().await.map(|(stream, _)| (if_this_user(&stream), stream)) {
                Ok((Some(peer), stream)) => {
                    let service =
                        services.clone().build(methods(Peer::new(peer.uid(), peer.pid())), stop.clone());
                    tokio::spawn(serve_with_graceful_shutdown(stream, service, stop.clone().shutdown()));
                }
                Ok(_) => tracing::warn!("refused another user's connection to the control socket"),
                Err(error) => {
                    tracing::warn!("cannot accept on the control socket: {error}");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        // A file that stays behind is removed by the next `list`.
        let _ = fs::remove_file(&self.path);
    }
}

/// The sockets of running instances. Those that a killed instance left behind are removed.
pub async fn list(state: &StateDir) -> io::Result<Vec<PathBuf>> {
    let folder = state.run();
    let mut live = Vec::new();
    for name in names_in(&folder)?.iter().filter(|name| name.ends_with(".sock")) {
        let path = folder.join(name);
        match dial(&path).await.map_err(|error| error.kind()) {
            Err(io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) => drop(fs::remove_file(&path)),
            _ => live.push(path),
        }
    }
    Ok(live)
}

/// A client for [`crate::ControlClient`]'s methods.
pub async fn connect(path: &Path) -> io::Result<Client> {
    let stream = dial(path).await?;
    if if_this_user(&stream).is_none() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the socket belongs to another user"));
    }
    let url = Url::parse("ws://localhost").map_err(io::Error::other)?;
    let handshake = WsTransportClientBuilder::default()
        .max_response_size(MAX_RESPONSE_BYTES)
        .build_with_stream(url, stream);
    let (sender, receiver) = handshake.await.map_err(io::Error::other)?;
    Ok(ClientBuilder::default()
        .max_buffer_capacity_per_subscription(CLIENT_BACKLOG)
        .build_with_tokio(sender, receiver))
}

async fn dial(path: &Path) -> io::Result<UnixStream> {
    UnixStream::connect(&Address::of(path)?.path).await
}

fn if_this_user(stream: &UnixStream) -> Option<UCred> {
    stream.peer_cred().ok().filter(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}

/// A spelling of a socket's path that fits `sun_path`, which holds about a hundred bytes.
struct Address {
    path: PathBuf,
    _folder: Option<File>,
}

impl Address {
    fn of(path: &Path) -> io::Result<Self> {
        match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) if SocketAddr::from_pathname(path).is_err() => {
                let folder = File::open(folder)?;
                let path = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name);
                Ok(Address { path, _folder: Some(folder) })
            }
            _ => Ok(Address { path: path.to_owned(), _folder: None }),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use jsonrpsee::core::client::{ClientT, SubscriptionClientT};
    use jsonrpsee::core::{RpcResult, SubscriptionResult};
    use jsonrpsee::{RpcModule, rpc_params};
    use serde_json::value::{RawValue, to_raw_value};
    use tokio::sync::Notify;

    use super::*;

    async fn client_of(methods: impl Into<Methods>) -> (Client, tempfile::TempDir) {
        let (folder, methods) = (tempfile::tempdir().unwrap(), methods.into());
        let socket = ControlSocket::bind(&StateDir::new(folder.path()), "a").unwrap();
        let path = socket.path.clone();
        tokio::spawn(socket.serve(move |_| methods.clone()));
        (connect(&path).await.unwrap(), folder)
    }

    #[tokio::test]
    async fn a_response_past_the_limit_is_an_error_and_the_connection_goes_on() {
        let mut methods = RpcModule::new(to_raw_value(&"x".repeat(1 << 20)).unwrap());
        methods
            .register_method("large", |params, mebibyte, _| {
                RpcResult::Ok(vec![mebibyte.clone(); params.one()?])
            })
            .unwrap();
        let (client, _folder) = client_of(methods).await;
        let ask = async |count: usize| client.request::<Box<RawValue>, _>("large", rpc_params![count]).await;
        assert!(ask(128).await.unwrap_err().to_string().contains("max limit of 134217728"));
        // More than the library's own limit, on either side.
        assert!(ask(11).await.unwrap().get().len() > 11 << 20);
    }

    #[tokio::test]
    async fn a_subscription_ends_when_its_reader_is_too_far_behind() {
        let sent = Arc::new(Notify::new());
        let mut methods = RpcModule::from_arc(sent.clone());
        methods.register_method("ping", |_, _, _| true).unwrap();
        let flood = methods.register_subscription("flood", "drop", "stop", async |_, pending, sent, _| {
            let sink = pending.accept().await?;
            for number in 0..=16_384 {
                sink.send(to_raw_value(&number)?).await?;
            }
            sent.notify_one();
            sink.closed().await;
            SubscriptionResult::Ok(())
        });
        flood.unwrap();
        let (client, _folder) = client_of(methods).await;
        let drops = client.subscribe::<u32, _>("flood", rpc_params![], "stop").await.unwrap();
        sent.notified().await;
        // Its answer comes behind all of them.
        client.request::<bool, _>("ping", rpc_params![]).await.unwrap();
        assert_eq!(futures_util::StreamExt::count(drops).await, 16_384);
    }
}
