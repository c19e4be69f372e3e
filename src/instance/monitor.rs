//! What the metrics tell of the instance as a whole.

use std::sync::Arc;

use reeve_advisor::Advisor;
use reeve_proxy::{Snapshot, doors};
use tokio::net::TcpListener;

use super::Instance;

impl Instance {
    /// Metrics are counted from this call on, and served by the future.
    pub(crate) fn monitor(self: &Arc<Self>, listener: TcpListener) -> impl Future<Output = ()> + use<> {
        let instance = self.clone();
        doors::monitor::serve(
            self.gateway.clone(),
            listener,
            Arc::new(move || Box::pin(instance.clone().snapshot())),
        )
    }

    async fn snapshot(self: Arc<Self>) -> Snapshot {
        let queue = self.advisor.off_thread(Advisor::pending).await.ok();
        Snapshot {
            status: self.status(),
            pending: queue.map(|queue| queue.iter().map(|item| item.kind).collect()),
        }
    }
}
