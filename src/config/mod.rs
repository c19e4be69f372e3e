//! `reeve.yaml` and all that it names, loaded and checked as one.
//!
//! `schema` is the file as it is written, `load` the order of work, and most other modules one section each.
//! Any line of a config may hold a secret, so its source is masked and no message repeats a value from it.

mod advisor;
mod boundary;
mod clients;
mod errors;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod inputs;
mod load;
mod loader;
pub(crate) mod location;
mod logins;
mod network;
mod oauth;
mod oidc;
mod operating;
mod optional;
mod outline;
mod own_files;
mod policies;
mod providers;
mod routes;
mod schema;
mod secrets;
mod servers;
mod tampering;
mod timeline;
mod tls;
mod trust;
mod units;
mod workloads;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use jiff::Timestamp;
use reeve_policies::Diagnostic;
use reeve_proxy::credentials::{Provider, Scrubber};
use reeve_proxy::settings::{DialSettings, Limits, Oidc, Route, ServerSettings, Settings};
use rustls::sign::CertifiedKey;

use crate::agents::Agent;
pub(crate) use advisor::Advice;
use clients::Client;
pub(crate) use errors::Errors;
pub(crate) use inputs::Inputs;
use loader::Loader;
pub(crate) use location::Location;
pub(crate) use oauth::{Logins, loopback_of};
pub(crate) use operating::Operating;
pub(crate) use outline::{CredentialOutline, Outline};
pub(crate) use own_files::OwnFiles;
pub(crate) use schema::json_schema;
pub(crate) use secrets::Secrets;
pub(crate) use servers::MAX_SERVER_NAME_CHARS;
use timeline::Timeline;
pub(crate) use timeline::name_of_file;
pub(crate) use trust::Trust;
pub(crate) use units::{Interval, Listen, Size};
pub(crate) use workloads::Run;
use workloads::Workload;

/// The door that a config is loaded for.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Role {
    Http {
        /// From the command line, which wins over the file.
        listen: Option<SocketAddr>,
        /// The real address, once there is a listener.
        bound: Option<SocketAddr>,
    },
    Stdio,
    /// `reeve run`
    Sandbox,
}

pub(crate) struct Config {
    /// As it was asked for, so its port may be 0. `None` over stdio.
    pub listen: Option<SocketAddr>,
    pub identity: Option<Arc<CertifiedKey>>,
    pub max_audit_file_bytes: u64,
    pub secrets: Secrets,
    pub warnings: Vec<Diagnostic>,
    pub own_files: Arc<OwnFiles>,
    pub advice: Advice,
    pub operating: Operating,
    /// The coding agents whose login the config leaves to their preset.
    pub agents: Vec<&'static Agent>,
    servers: Vec<ServerSettings>,
    workloads: Vec<Workload>,
    policy: Arc<Timeline>,
    clients: Vec<Client>,
    oidc: Option<Arc<Oidc>>,
    providers: Vec<Arc<Provider>>,
    routes: BTreeMap<String, Arc<Route>>,
    scrubber: Arc<Scrubber>,
    dial: DialSettings,
    allowed_hosts: Vec<String>,
    allowed_origins: Vec<String>,
    limits: Limits,
}

impl Config {
    pub(crate) fn asks_for_tokens(&self) -> bool {
        !self.clients.is_empty()
    }

    /// What the gateway runs on, without the rules that have expired by `now`.
    pub(crate) fn settings(&self, now: Timestamp) -> Settings {
        Settings {
            servers: self.servers.clone(),
            policy: self.policy.at(now),
            clients: self.clients.iter().map(|client| client.settings(now)).collect(),
            workloads: self.workloads.iter().map(|workload| workload.settings(now)).collect(),
            providers: self.providers.clone(),
            routes: self.routes.clone(),
            scrubber: self.scrubber.clone(),
            dial: self.dial.clone(),
            allowed_hosts: self.allowed_hosts.clone(),
            allowed_origins: self.allowed_origins.clone(),
            limits: self.limits,
            oidc: self.oidc.clone(),
            traces: self.operating.traces.clone(),
            webhook: self.operating.webhook.clone(),
        }
    }
}
