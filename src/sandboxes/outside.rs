//! Takes what a workload asks for to the pipeline.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reeve_control::{AuditError, AuditLog, Event, Verdict};
use reeve_policies::{Host, Policy};
use reeve_proxy::doors::sandbox::{Egress, Opening, Program};
use reeve_sandbox::{Call, Protection, Refused};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::config::Inputs;

/// How long a new connection waits for an edit to be loaded, before the rules in force judge it.
const EDIT_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Outside {
    egress: Egress,
    name: String,
    audit: Arc<AuditLog>,
    links: Mutex<Links>,
    loaded: watch::Receiver<Inputs>,
}

pub(super) enum Passage {
    Gateway(Program),
    Tunnel(Box<Opening>),
}

/// The programs that a policy names by way of a symlink. Each is resolved once, when a policy first names it.
#[derive(Default)]
struct Links {
    revision: String,
    targets: HashMap<String, Option<String>>,
}

impl Outside {
    pub(super) fn new(
        egress: Egress,
        name: &str,
        audit: Arc<AuditLog>,
        loaded: watch::Receiver<Inputs>,
    ) -> Self {
        let mut links = Links::default();
        egress.policy().inspect(|policy| links.learn(policy));
        Outside { egress, name: name.into(), audit, links: links.into(), loaded }
    }

    pub(super) fn record_missing(&self, protection: &Protection) -> Result<(), AuditError> {
        let reason = format!("best_effort: this protection is not applied: {}", protection.detail);
        let event = self.event("CONFINE", reason);
        self.audit.append(&Event {
            target: Some(protection.name.into()),
            verdict: Verdict::Allow,
            audited: true,
            ..event
        })
    }

    fn event(&self, method: &str, reason: String) -> Event {
        let policy_revision = self.egress.policy().map(|policy| policy.revision().into()).unwrap_or_default();
        Event {
            caller: self.name.clone(),
            door: "sandbox".into(),
            method: method.into(),
            reason,
            policy_revision,
            ..Event::default()
        }
    }

    /// The kernel knows a program by its real path, so the names that lead there are added to its lineage.
    fn with_links(&self, program: reeve_sandbox::Program) -> Program {
        let reeve_sandbox::Program { binary, mut ancestors } = program;
        let mut links = self.links.lock();
        self.egress.policy().inspect(|policy| links.learn(policy));
        let is_running = |target: &String| *target == binary || ancestors.contains(target);
        let names = links.targets.iter().filter(|(_, target)| target.as_ref().is_some_and(is_running));
        let names: Vec<String> = names.map(|(name, _)| name.clone()).collect();
        ancestors.extend(names);
        Program { binary, ancestors }
    }
}

impl reeve_sandbox::Outside for Outside {
    type Passage = Passage;

    async fn judge(&self, call: Call) -> Result<Passage, Refused> {
        let _ = timeout(EDIT_TIMEOUT, self.loaded.clone().wait_for(Inputs::are_current)).await;
        let refusal = match call {
            Call::Gateway { program: Ok(program) } => {
                return Ok(Passage::Gateway(self.with_links(program)));
            }
            Call::Gateway { program: Err(why) } => {
                Event { target: Some("$REEVE_MCP_URL".into()), ..self.event("CONNECT", why) }
            }
            Call::Connect { host, port, program } => {
                let parsed = Host::parse(&host).map_err(|why| format!("the host {why}"));
                match parsed.and_then(|host| Ok((host, program?))) {
                    Ok((host, program)) => {
                        let tunnel = self.egress.connect(self.with_links(program), host, port).await;
                        return tunnel.map(|tunnel| Passage::Tunnel(tunnel.into())).map_err(|denial| {
                            if denial.is_unreachable() { Refused::Unreachable } else { Refused::ByPolicy }
                        });
                    }
                    Err(why) => Event { host: Some(host), port: Some(port), ..self.event("CONNECT", why) },
                }
            }
            Call::RefusedSocket { path } => Event {
                target: Some(path),
                ..self.event("CONNECT", "`unix_sockets` does not list this socket".into())
            },
        };
        // It is refused whether or not that can be recorded.
        let _ = self.audit.append(&refusal);
        Err(Refused::ByPolicy)
    }

    async fn carry(
        &self,
        passage: Passage,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<()> {
        match passage {
            Passage::Gateway(program) => {
                self.egress.serve(program, Box::new(stream)).await;
                Ok(())
            }
            Passage::Tunnel(tunnel) => tunnel.carry(Box::new(stream)).await,
        }
    }
}

impl Links {
    fn learn(&mut self, policy: &Policy) {
        if self.revision == policy.revision() {
            return;
        }
        self.revision = policy.revision().into();
        let binaries = policy.network().endpoints.iter().flat_map(|endpoint| endpoint.binaries.iter());
        for name in binaries.filter_map(|binary| binary.as_literal()).filter(|name| name.starts_with('/')) {
            self.targets.entry(name.into()).or_insert_with(|| {
                std::fs::canonicalize(name)
                    .ok()?
                    .into_os_string()
                    .into_string()
                    .ok()
                    .filter(|target| target != name)
            });
        }
    }
}
