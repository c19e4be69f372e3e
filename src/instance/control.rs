//! An instance's answers to the control API.

use std::sync::Arc;

use jsonrpsee::PendingSubscriptionSink;
use jsonrpsee::core::{RpcResult, SubscriptionResult, async_trait};
use jsonrpsee::types::ErrorObject;
use reeve_control::{ControlServer, InstanceStatus, RELOAD_REFUSED};
use serde_json::value::RawValue;
use tokio::sync::broadcast::error::RecvError;

use super::Instance;
use super::reload::Reloader;

pub(super) struct Control {
    pub instance: Arc<Instance>,
    pub reloader: Reloader,
}

#[async_trait]
impl ControlServer for Control {
    async fn status(&self) -> RpcResult<InstanceStatus> {
        Ok(self.instance.status())
    }

    async fn reload(&self) -> RpcResult<InstanceStatus> {
        let outcome =
            self.reloader.now().await.unwrap_or_else(|_| Err("too many reloads are waiting".into()));
        outcome.map_err(|why| ErrorObject::owned(RELOAD_REFUSED, why, None::<()>))?;
        Ok(self.instance.status())
    }

    async fn subscribe_events(&self, pending: PendingSubscriptionSink) -> SubscriptionResult {
        let mut records = self.instance.audit.subscribe();
        let sink = pending.accept().await?;
        loop {
            tokio::select! {
                record = records.recv() => match record {
                    Ok(line) => sink.send(RawValue::from_string(line.to_string())?).await?,
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return Ok(()),
                },
                () = sink.closed() => return Ok(()),
            }
        }
    }
}
