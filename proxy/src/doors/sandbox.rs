//! The door for a sandbox, whose supervisor catches connections and knows which program made each.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use reeve_policies::{Host, Policy};

use crate::Gateway;
use crate::dial::{Place, Stream};
pub use crate::http::{AuthorityError, Opening};
use crate::pipeline::{Caller, Passage};
pub use crate::pipeline::{Denial, Program};

/// The way out for one of the settings' [`workloads`](crate::settings::Settings::workloads). Everything is judged
/// by that entry as it is at the time, and refused if it is gone.
#[derive(Clone)]
pub struct Egress {
    gateway: Arc<Gateway>,
    caller: Caller,
}

impl Egress {
    pub fn new(gateway: Arc<Gateway>, workload: &str) -> Self {
        Egress { gateway, caller: Caller::in_sandbox(workload) }
    }

    /// Decides a connection, and records that. Hand the workload's stream to [`Opening::carry`].
    pub fn connect(&self, program: Program, host: Host, port: u16) -> BoxFuture<'_, Result<Opening, Denial>> {
        let passage =
            Passage { caller: self.caller.clone(), program: Some(program), place: Place { host, port } };
        Box::pin(Opening::new(&self.gateway, passage))
    }

    /// Serves the agents' port (`/mcp`, `/routes` and the forward proxy) on one of the workload's connections.
    pub fn serve(&self, program: Program, stream: Stream) -> BoxFuture<'static, ()> {
        Box::pin(super::http::serve_vouched(self.gateway.clone(), self.caller.clone(), program, stream))
    }

    /// The policy in force.
    pub fn policy(&self) -> Option<Arc<Policy>> {
        self.caller.policy(&self.gateway.pipeline.settings()).cloned()
    }

    /// It knows every secret of the config, and not only this sandbox's.
    pub fn scrubber(&self) -> Arc<crate::credentials::Scrubber> {
        self.gateway.pipeline.settings().scrubber.clone()
    }

    /// The certificate that the workload must trust, as PEM.
    pub fn ca_certificate(&self) -> Result<String, AuthorityError> {
        self.gateway.authority.certificate_alone()
    }

    /// The variables of the workload's providers, each with its placeholder.
    pub fn placeholders(&self) -> Vec<(String, String)> {
        let settings = self.gateway.pipeline.settings();
        let held = self.caller.providers(&settings).unwrap_or_default();
        let providers = settings.providers.iter().filter(|provider| held.contains(&provider.name));
        providers.flat_map(|provider| provider.variables()).collect()
    }
}

#[cfg(test)]
impl Egress {
    pub(crate) fn gateway(&self) -> &Arc<Gateway> {
        &self.gateway
    }
}
