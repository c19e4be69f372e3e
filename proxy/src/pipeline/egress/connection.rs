//! Permits for connections.

use std::sync::Arc;

use reeve_control::Event;
use reeve_policies::json::JsonBuf;
use reeve_policies::network::{Connection, Transport};
use reeve_policies::{Request, decide};

use super::{Denial, Lease, Passage, heed, middleware, protocol};
use crate::dial::{Dialler, Naming, Vetted};
use crate::pipeline::{Door, Pipeline};
use crate::settings::Settings;

const CONNECT: &str = "CONNECT";
/// The audit log's method for bytes that are relayed unread.
const RELAY: &str = "RELAY";

/// What a connection may carry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Carriage {
    /// HTTP alone.
    Inspected,
    /// HTTP, which is read, or other bytes.
    Either,
    /// `tls: skip`
    SkipTls,
    Tcp,
}

pub(crate) struct ConnectionPermit {
    pub(crate) passage: Arc<Passage>,
    carriage: Carriage,
    vetted: Vetted,
    lease: Lease,
}

impl ConnectionPermit {
    pub(crate) fn carriage(&self) -> Carriage {
        self.carriage
    }

    pub(crate) fn vetted(&self) -> &Vetted {
        &self.vetted
    }
}

fn carriage(connection: &Connection<'_>) -> Carriage {
    match connection.endpoint().transport {
        Transport::Tcp => Carriage::Tcp,
        Transport::SkipTls => Carriage::SkipTls,
        Transport::Terminated if connection.is_inspected() => Carriage::Inspected,
        Transport::Terminated => Carriage::Either,
    }
}

/// With `raw`, or on an endpoint that is never read, it is the relaying of unread bytes that is judged.
fn examine<'s>(
    settings: &'s Settings,
    passage: &Passage,
    raw: bool,
    event: &mut Event,
) -> Result<Connection<'s>, Denial> {
    let (policy, destination) = (passage.policy(settings)?, &passage.destination());
    heed(event, decide(policy, &Request::Connect { destination, raw }), None)?;
    let connection = policy.connection(destination)?;
    event.protocol = protocol(connection.endpoint());
    if raw || connection.is_opaque() {
        passage.site(settings, connection.endpoint(), None, false).check_unread()?;
        middleware::check_unread(policy, &passage.place.host, "bytes that are not HTTP")?;
    }
    Ok(connection)
}

impl Pipeline {
    pub(crate) async fn admit_connection(
        &self,
        dialler: &Dialler,
        passage: Arc<Passage>,
    ) -> Result<ConnectionPermit, Denial> {
        let (lease, settings) = self.lease();
        let mut event = passage.event(&settings, CONNECT, None);
        let outcome = async {
            let connection = examine(&settings, &passage, false, &mut event)?;
            let naming = Naming::Agent(&connection.endpoint().reach);
            Ok((carriage(&connection), passage.vet(dialler, passage.policy(&settings)?, naming).await?))
        };
        let outcome = outcome.await;
        let is_put_off = outcome.as_ref().is_err_and(|denial| self.refuses_by_request(&passage, denial));
        event.deferred = is_put_off;
        let for_draft = || {
            (!is_put_off)
                .then(|| passage.as_data(&[("connect", JsonBuf::string(&passage.place.to_string()))]))
        };
        let ((carriage, vetted), _) = self.conclude_with(event, outcome, for_draft)?;
        Ok(ConnectionPermit { passage, carriage, vetted, lease })
    }

    /// Whether a refused connection is to be accepted, and its requests refused instead. A program in a sandbox
    /// would otherwise get an error number, and never hear how to ask. The request also makes a narrower draft.
    pub(crate) fn refuses_by_request(&self, passage: &Passage, denial: &Denial) -> bool {
        passage.caller.door == Door::Sandbox
            && [80, 443].contains(&passage.place.port)
            && denial.is_by_rules()
            && self.counsel.takes_proposals()
    }

    /// Judges bytes that turned out not to be HTTP.
    pub(crate) fn admit_relay(&self, permit: &ConnectionPermit) -> Result<(), Denial> {
        let (event, outcome) = judge_relay(&self.settings(), permit);
        self.conclude(event, outcome).map(drop)
    }

    /// Returns when a reload has taken away the permission to relay.
    pub(crate) async fn relay_revoked(&self, permit: &ConnectionPermit) -> Denial {
        self.until_refused(&permit.lease, |settings| judge_relay(settings, permit)).await
    }
}

fn judge_relay(settings: &Settings, permit: &ConnectionPermit) -> (Event, Result<(), Denial>) {
    let ConnectionPermit { passage, vetted, .. } = permit;
    let mut event = passage.event(settings, RELAY, None);
    let outcome = examine(settings, passage, true, &mut event)
        .and_then(|_| Ok(vetted.check(passage.policy(settings)?, passage.destination())?));
    (event, outcome)
}
