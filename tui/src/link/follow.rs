//! One instance's status, decisions and queue, for as long as it runs.

use std::convert::Infallible;
use std::error::Error;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jsonrpsee::core::ClientError;
use jsonrpsee::core::client::Client;
use reeve_control::audit::{self, Record};
use reeve_control::{ControlClient, DeskClient, LiveEvent, StateDir, socket};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{Outbox, Update};

const STATUS_INTERVAL: Duration = Duration::from_millis(500);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(200);
/// How much of the end of an instance's audit log is shown on finding it.
const BACKLOG_BYTES: u64 = 1 << 20;

/// Why a link broke.
type Broken = Box<dyn Error + Send + Sync>;

fn late() -> Broken {
    format!("it has said nothing for {ANSWER_TIMEOUT:?}").into()
}

pub(super) async fn run(
    state: StateDir,
    path: PathBuf,
    outbox: Outbox,
    publish: watch::Sender<Option<Arc<Client>>>,
) {
    let mut last_seq = None;
    loop {
        let why: Broken = match timeout(ANSWER_TIMEOUT, socket::connect(&path)).await {
            Ok(Ok(client)) => {
                let client = Arc::new(client);
                publish.send_replace(Some(client.clone()));
                let Err(why) = tokio::try_join!(
                    statuses(&client, &outbox),
                    decisions(&client, &outbox, &state, &mut last_seq),
                    queues(&client, &outbox),
                );
                publish.send_replace(None);
                why
            }
            Ok(Err(error)) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                break;
            }
            Ok(Err(error)) => error.into(),
            Err(_) => late(),
        };
        // An instance that stops breaks its link first, and that is no news.
        sleep(RETRY).await;
        if path.exists() {
            outbox.send(Update::Silent(why.to_string())).await;
        }
    }
    outbox.send(Update::Gone).await;
}

async fn statuses(client: &Client, outbox: &Outbox) -> Result<Infallible, Broken> {
    loop {
        let status = timeout(ANSWER_TIMEOUT, client.status()).await.map_err(|_| late())??;
        outbox.send(Update::Status(status.into())).await;
        sleep(STATUS_INTERVAL).await;
    }
}

async fn decisions(
    client: &Client,
    outbox: &Outbox,
    state: &StateDir,
    last_seq: &mut Option<u64>,
) -> Result<Infallible, Broken> {
    // A subscription ends when its reader falls far behind, and is made again.
    loop {
        let mut records = client.subscribe_events().await?;
        if last_seq.is_none() {
            // A log that cannot be read costs only the past: the status says what is wrong with it.
            let past = audit::recent(state, &outbox.instance, BACKLOG_BYTES).unwrap_or_default();
            *last_seq = past.last().map(|record| record.seq);
            let past = past.iter().filter_map(|record| serde_json::from_str(&record.line).ok());
            outbox.send(Update::Backlog(past.collect())).await;
        }
        while let Some(record) = records.next().await {
            let record = record?;
            let (seq, decision) = match serde_json::from_str::<LiveEvent>(record.get()) {
                Ok(decision) => (decision.seq, Some(decision)),
                Err(_) => (serde_json::from_str::<Record>(record.get())?.seq, None),
            };
            let expected = last_seq.map_or(seq, |last| last + 1);
            if seq < expected {
                continue;
            }
            *last_seq = Some(seq);
            if seq > expected {
                outbox.send(Update::Missed(seq - expected)).await;
            }
            if let Some(decision) = decision {
                outbox.send(Update::Decision(decision.into())).await;
            }
        }
        sleep(RETRY).await;
    }
}

/// A queue that cannot be read costs neither the decisions nor the status.
async fn queues(client: &Client, outbox: &Outbox) -> Result<Infallible, Broken> {
    loop {
        if let Ok(mut queues) = client.subscribe_pending().await {
            while let Some(queue) = queues.next().await {
                outbox.send(Update::Queue(Ok(queue?))).await;
            }
        }
        // A subscription that ends does not say why.
        match client.pending().await {
            Err(ClientError::Call(why)) => outbox.send(Update::Queue(Err(why.message().to_owned()))).await,
            other => drop(other?),
        }
        sleep(STATUS_INTERVAL).await;
    }
}
