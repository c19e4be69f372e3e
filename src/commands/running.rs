//! Finds the running instances, for `ps`, `exec` and `stop`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use reeve_control::{ControlClient, InstanceStatus, Mode, StateDir, socket};
use reeve_policies::text::{Quoted, closest};
use serde::Serialize;
use tokio::net::UnixStream;
use tokio::task::JoinSet;

use crate::failure::Failure;
use crate::sandboxes::door;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Serialize)]
pub(super) struct Listed {
    #[serde(flatten)]
    pub status: InstanceStatus,
    pub socket: String,
}

/// The instance with this id, or the `reeve run` whose sandbox has this name.
pub(super) async fn find(state: &StateDir, name: &str) -> Result<Listed, Failure> {
    let names = |Listed { status, .. }: &Listed| {
        let own = status
            .sandboxes
            .iter()
            .map(|sandbox| sandbox.name.clone())
            .filter(|name| !name.starts_with("server:"));
        own.chain([status.id.clone()]).collect::<Vec<_>>()
    };
    let instances = ask_all(state).await?;
    let known: Vec<String> = instances.iter().flat_map(names).collect();
    instances.into_iter().find(|listed| names(listed).iter().any(|own| own == name)).ok_or_else(|| {
        let help = closest(name, known.iter().map(String::as_str))
            .map_or("see `reeve ps`".into(), |it| format!("did you mean `{it}`?"));
        Failure::input(format_args!("nothing named {} is running: {help}", Quoted(name)))
    })
}

pub(super) async fn enter_sandbox(
    state: &StateDir,
    name: &str,
    variables: &[(String, String)],
) -> Result<UnixStream, Failure> {
    let Listed { status, .. } = find(state, name).await?;
    if status.mode != Mode::Run {
        return Err(Failure::input(format_args!("{} is not a sandbox of `reeve run`", Quoted(name))));
    }
    let entered = door::enter(state, &status.id, variables).await;
    entered.map_err(|error| match error.kind() {
        std::io::ErrorKind::InvalidInput => Failure::input(error),
        _ => Failure::runtime(format_args!("cannot reach the sandbox: {error}")).unconfined(),
    })
}

/// Oldest first. One that does not answer is logged and left out.
pub(super) async fn ask_all(state: &StateDir) -> anyhow::Result<Vec<Listed>> {
    let sockets =
        socket::list(state).await.with_context(|| format!("cannot list {}", state.run().display()))?;
    let answers: JoinSet<_> = sockets.into_iter().map(ask).collect();
    let mut instances: Vec<Listed> = answers.join_all().await.into_iter().flatten().collect();
    instances.sort_by_key(|listed| listed.status.started);
    Ok(instances)
}

async fn ask(path: PathBuf) -> Option<Listed> {
    let status = async { anyhow::Ok(socket::connect(&path).await?.status().await?) };
    let answer = tokio::time::timeout(ANSWER_TIMEOUT, status).await.map_err(anyhow::Error::from).flatten();
    let socket = path.display().to_string();
    let status = answer
        .inspect_err(|error| tracing::warn!("the instance at {socket} does not answer: {error}"))
        .ok()?;
    Some(Listed { status, socket })
}
