//! This user's running instances.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use jsonrpsee::core::client::{Client, Error as RpcError};
use reeve_control::{DeskClient, StateDir, socket};
use tokio::time::timeout;

/// An instance that is suspended must not hold up an approval. It catches up by itself when it runs again.
const PEER_PATIENCE: Duration = Duration::from_millis(500);
/// Longer than a proof may take.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(15);

/// Those that answer in time, and the sockets of the others.
pub(super) async fn connect(
    state: &StateDir,
    except: Option<&str>,
    patience: Duration,
) -> (Vec<Client>, Vec<PathBuf>) {
    let mut sockets = socket::list(state).await.unwrap_or_default();
    sockets.retain(|path| path.file_stem().and_then(|name| name.to_str()) != except);
    let connections = join_all(sockets.iter().map(|path| timeout(patience, socket::connect(path)))).await;
    let (mut clients, mut silent) = (Vec::new(), Vec::new());
    for (path, connection) in sockets.into_iter().zip(connections) {
        match connection {
            Ok(Ok(client)) => clients.push(client),
            _ => silent.push(path),
        }
    }
    (clients, silent)
}

/// Returns once the others have taken up what has just been answered. `summary` is told of each that has not.
pub(crate) async fn catch_up(state: &StateDir, except: Option<&str>, summary: &mut String) {
    let (clients, _) = connect(state, except, PEER_PATIENCE).await;
    for outcome in join_all(clients.iter().map(|client| timeout(CATCH_UP_TIMEOUT, client.catch_up()))).await {
        let why = match &outcome {
            Ok(Err(RpcError::Call(error))) => error.message(),
            Err(_) => "it gave no answer in time",
            // One that has ended meanwhile enforces nothing.
            Ok(_) => continue,
        };
        *summary += &format!("; another instance has not followed: {why}");
    }
}
