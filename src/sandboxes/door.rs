//! The socket by which `reeve exec` and `reeve stop` reach a sandbox's init: `run/INSTANCE.door` in the state folder.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::Duration;

use reeve_control::StateDir;
use reeve_policies::text::printable;
use reeve_sandbox::{Sandbox, receive, send};
use tokio::net::{UnixListener, UnixStream};

const VET_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Its file goes when it is dropped.
pub(crate) struct Door {
    listener: UnixListener,
    path: PathBuf,
}

impl Door {
    /// The instance's control socket must be there already.
    pub(crate) fn open(state: &StateDir, instance: &str) -> io::Result<Self> {
        let paths = fs::read_dir(state.run())?.flatten().map(|entry| entry.path());
        for abandoned in
            paths.filter(|it| it.extension() == Some("door".as_ref()) && !it.with_extension("sock").exists())
        {
            let _ = fs::remove_file(abandoned);
        }
        let (_folder, address) = address(state, instance)?;
        Ok(Door {
            listener: UnixListener::bind(address)?,
            path: state.run().join(instance).with_extension("door"),
        })
    }

    /// Never returns. A client first gives the variables that it will set, and is told of one that holds a secret.
    pub(crate) async fn serve(&self, sandbox: &Sandbox, is_secret: impl Fn(&str) -> bool) {
        let vet = async |client: &mut UnixStream| {
            let variables: Vec<(String, String)> = receive(client).await?;
            let leak = variables.into_iter().find(|(_, value)| is_secret(value)).map(|(name, _)| name);
            send(client, &leak).await.map(|()| leak.is_none())
        };
        let is_this_user = |client: &UnixStream| {
            client.peer_cred().is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw())
        };
        loop {
            match self.listener.accept().await {
                Ok((mut client, _)) if is_this_user(&client) => {
                    if let Ok(Ok(true)) = tokio::time::timeout(VET_TIMEOUT, vet(&mut client)).await {
                        tokio::spawn(sandbox.admit(client));
                    }
                }
                _ => tokio::time::sleep(ACCEPT_RETRY).await,
            }
        }
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub(crate) async fn enter(
    state: &StateDir,
    instance: &str,
    variables: &[(String, String)],
) -> io::Result<UnixStream> {
    let (_folder, address) = address(state, instance)?;
    let mut stream = UnixStream::connect(address).await?;
    send(&mut stream, &variables).await?;
    match receive::<Option<String>>(&mut stream).await? {
        Some(name) => Err(io::Error::new(io::ErrorKind::InvalidInput, leak_by(&name))),
        None => Ok(stream),
    }
}

pub(crate) fn leak_by(variable: &str) -> String {
    let variable = printable(variable);
    format!(
        "--env {variable} would hand a provider's secret to the workload: leave it out, and it gets a placeholder"
    )
}

/// A socket's address holds about a hundred bytes, and the state folder's path may be longer.
fn address(state: &StateDir, instance: &str) -> io::Result<(File, String)> {
    let folder = File::open(state.run())?;
    let address = format!("/proc/self/fd/{}/{instance}.door", folder.as_raw_fd());
    Ok((folder, address))
}
