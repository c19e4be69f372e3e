//! The ports of a sandbox that `--publish` brings out.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use reeve_sandbox::Sandbox;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

/// Over all ports. Half of the streams that the init takes, so that `reeve exec` and `reeve stop` still get theirs.
const MAX_CONNECTIONS: usize = 4096;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Joins each listener's clients to its port inside. It returns only if there is none.
pub(crate) async fn publish(ports: &[(TcpListener, u16)], sandbox: &Sandbox) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    join_all(ports.iter().map(|(listener, inside)| serve(listener, *inside, sandbox, &room))).await;
}

async fn serve(listener: &TcpListener, inside: u16, sandbox: &Sandbox, room: &Arc<Semaphore>) {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let Ok(place) = room.clone().try_acquire_owned() else { continue };
        let _ = client.set_nodelay(true);
        let joined = sandbox.dial(inside, client);
        tokio::spawn(async move {
            let _place = place;
            joined.await
        });
    }
}
