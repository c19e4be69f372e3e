//! Who is asking.

use std::sync::Arc;

use reeve_control::counsel::Asker;
use reeve_policies::Policy;
use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

use crate::oidc::{Fault, Holder};
use crate::settings::{ClientSettings, Settings, Workload};
use crate::shares::Owner;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Door {
    Http,
    Stdio,
    Proxy,
    Route,
    Sandbox,
}

impl Door {
    pub(super) fn name(self) -> &'static str {
        match self {
            Door::Http => "http",
            Door::Stdio => "stdio",
            Door::Proxy => "proxy",
            Door::Route => "route",
            Door::Sandbox => "sandbox",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Caller {
    pub(crate) door: Door,
    /// Behind [`Door::Sandbox`], a workload.
    client: Option<Arc<str>>,
    /// The token that it showed. When the config's token changes, this is no longer that client.
    token_hash: Option<[u8; 32]>,
    /// Whose JWT it showed instead. The subjects of one client share its policy, and no session.
    holder: Option<Arc<Holder>>,
}

/// A caller, and the label of its session in the audit log. The label is not the session's id, which is secret.
#[derive(Debug, Clone)]
pub(crate) struct Origin {
    pub(crate) caller: Caller,
    pub(crate) session: Option<String>,
}

impl Caller {
    /// Whoever started the process. They could read the config, so they need no token.
    pub(crate) fn on_stdio(client: Option<&str>) -> Self {
        Caller { door: Door::Stdio, client: client.map(Into::into), token_hash: None, holder: None }
    }

    /// `None` when the config lists clients, and `token` is not one of theirs.
    pub(crate) fn on_http(settings: &Settings, token: Option<&[u8]>) -> Option<Self> {
        if settings.clients.is_empty() {
            return Some(Caller { door: Door::Http, client: None, token_hash: None, holder: None });
        }
        let hash = digest(&SHA256, token?);
        let client = settings.clients.iter().find(|client| client.token_hash.ct_eq(hash.as_ref()).into())?;
        Some(Caller {
            door: Door::Http,
            client: Some(client.name.as_str().into()),
            token_hash: Some(client.token_hash),
            holder: None,
        })
    }

    /// The client that a valid JWT stands for.
    pub(crate) fn holding(settings: &Settings, holder: Holder) -> Result<Self, Fault> {
        let client = Some(holder.client(settings)?.name.as_str().into());
        Ok(Caller { door: Door::Http, client, token_hash: None, holder: Some(holder.into()) })
    }

    /// The supervisor vouches for it.
    pub(crate) fn in_sandbox(workload: &str) -> Self {
        Caller { door: Door::Sandbox, client: Some(workload.into()), token_hash: None, holder: None }
    }

    /// The same caller, at another of the port's doors.
    pub(crate) fn through(self, door: Door) -> Self {
        Caller { door, ..self }
    }

    pub(crate) fn name(&self) -> &str {
        self.client.as_deref().unwrap_or("local")
    }

    pub(crate) fn owner(&self) -> Owner {
        match (&self.holder, &self.client, self.door) {
            (Some(holder), ..) => Owner::Subject(holder.subject.clone()),
            (_, None, _) | (.., Door::Stdio) => Owner::Sole,
            (_, Some(workload), Door::Sandbox) => Owner::Sandbox(workload.clone()),
            (_, Some(client), _) => Owner::Client(client.clone()),
        }
    }

    pub(crate) fn has_shown_a_token(&self) -> bool {
        self.token_hash.is_some() || self.holder.is_some()
    }

    pub(crate) fn subject(&self) -> Option<&str> {
        self.holder.as_ref().map(|holder| &*holder.subject)
    }

    pub(crate) fn asker(&self, binary: Option<String>) -> Asker {
        Asker { caller: self.name().into(), subject: self.subject().map(Into::into), binary }
    }

    /// Whether the JWT that it was identified by has expired since, or lost its key.
    pub(crate) fn has_expired(&self) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.has_expired())
    }

    /// Returns when that happens, and so never for a caller without one.
    pub(crate) fn expiry(&self) -> impl Future<Output = ()> + use<> {
        let holder = self.holder.clone();
        async move {
            let Some(holder) = holder else { return std::future::pending().await };
            Box::pin(holder.expiry()).await;
        }
    }

    /// `None` if these settings would not let this caller in.
    pub(crate) fn policy<'s>(&self, settings: &'s Settings) -> Option<&'s Arc<Policy>> {
        match self.client {
            Some(_) if self.door == Door::Sandbox => self.workload(settings).map(|workload| &workload.policy),
            Some(_) => self.settings(settings).map(|client| &client.policy),
            None => (self.door == Door::Stdio || settings.clients.is_empty()).then_some(&settings.policy),
        }
    }

    /// The providers whose placeholders it may use. `None` for a caller with no name, which has all.
    pub(crate) fn providers<'s>(&self, settings: &'s Settings) -> Option<&'s [String]> {
        self.client.as_ref()?;
        let of_workload = self.workload(settings).map(|workload| &workload.providers);
        Some(
            of_workload
                .or(self.settings(settings).map(|client| &client.providers))
                .map_or(&[], Vec::as_slice),
        )
    }

    fn workload<'s>(&self, settings: &'s Settings) -> Option<&'s Workload> {
        let name = self.client.as_deref().filter(|_| self.door == Door::Sandbox)?;
        settings.workloads.iter().find(|workload| workload.name == name)
    }

    pub(super) fn settings<'s>(&self, settings: &'s Settings) -> Option<&'s ClientSettings> {
        let name = self.client.as_deref().filter(|_| self.door != Door::Sandbox)?;
        if let Some(holder) = &self.holder {
            return holder.client(settings).ok().filter(|client| client.name == name);
        }
        let is_it = |client: &&ClientSettings| self.token_hash.is_none_or(|hash| hash == client.token_hash);
        settings.clients.iter().find(|client| client.name == name).filter(is_it)
    }
}
