//! `reeve.yaml` and all that it names, loaded and checked as one.
//!
//! Any line of a config may hold a secret, so its source is masked and no message repeats a value from it.

mod advisor;
mod boundary;
mod clients;
mod inputs;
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
mod units;
mod workloads;

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt};

use jiff::Timestamp;
use reeve_control::StateDir;
use reeve_control::audit::DEFAULT_MAX_FILE_BYTES;
use reeve_policies::Diagnostic;
use reeve_policies::schema::Profile;
use reeve_policies::yaml::Spanned;
use reeve_proxy::credentials::{Provider, Scrubber, mentions_placeholder};
use reeve_proxy::settings::{DialSettings, Limits, Oidc, Route, ServerSettings, Settings, Transport};
use rustls::sign::CertifiedKey;

use crate::agents::Agent;
use crate::sandboxes::Sandboxes;
pub(crate) use advisor::Advice;
use clients::Client;
pub(crate) use inputs::Inputs;
pub(crate) use location::Location;
pub(crate) use oauth::{Logins, loopback_of};
pub(crate) use operating::Operating;
pub(crate) use outline::{CredentialOutline, Outline};
pub(crate) use own_files::OwnFiles;
use policies::Parts;
pub(crate) use schema::json_schema;
use schema::{File, Text};
pub(crate) use secrets::Secrets;
use timeline::Timeline;
pub(crate) use timeline::name_of_file;
pub(crate) use units::{Interval, Listen, Size};
pub(crate) use workloads::Run;
use workloads::Workload;

const DEFAULT_LISTEN: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 7411);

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
    routes: HashMap<String, Arc<Route>>,
    scrubber: Arc<Scrubber>,
    dial: DialSettings,
    allowed_hosts: Vec<String>,
    allowed_origins: Vec<String>,
    limits: Limits,
}

/// One error or more. Displays each with its source line.
#[derive(Debug)]
pub(crate) struct Errors(Vec<Diagnostic>);

/// One attempt at loading.
struct Loader<'a> {
    location: &'a Location,
    /// Where relative paths begin.
    folder: &'a Path,
    role: Role,
    /// `None` where the policies are only looked at, and not put in force.
    state: Option<&'a StateDir>,
    /// `None` where the policies are wanted without their approved rules.
    approved_in: Option<&'a StateDir>,
    inputs: &'a mut Inputs,
    earlier: &'a Secrets,
    secrets: Secrets,
    /// By provider.
    profiles: Vec<(String, Arc<Profile>)>,
    policies: Vec<(Parts, Arc<Timeline>)>,
    warnings: Vec<Diagnostic>,
}

impl Config {
    pub(crate) fn asks_for_tokens(&self) -> bool {
        !self.clients.is_empty()
    }

    /// Blocks, since it may run credentials' commands. Whatever the outcome, `inputs` gains the files behind it.
    pub(crate) fn load(
        location: &Location,
        role: Role,
        sandboxes: &Arc<Sandboxes>,
        earlier: &Secrets,
        inputs: &mut Inputs,
    ) -> Result<Self, Errors> {
        let mut file = location.read(inputs, Some(&sandboxes.state))?;
        let warnings = file.leave_out_unsupplied()?;
        let agents = location.add_logins(&mut file)?;
        let loader = Loader::new(location, role, Some(&sandboxes.state), earlier, inputs);
        Ok(Config { agents, ..Loader { warnings, ..loader }.config(&file, sandboxes)? })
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

impl<'a> Loader<'a> {
    fn new(
        location: &'a Location,
        role: Role,
        state: Option<&'a StateDir>,
        earlier: &'a Secrets,
        inputs: &'a mut Inputs,
    ) -> Self {
        let (secrets, profiles, policies, warnings) = Default::default();
        Loader {
            location,
            folder: location.folder(),
            role,
            state,
            approved_in: state,
            inputs,
            earlier,
            secrets,
            profiles,
            policies,
            warnings,
        }
    }

    /// Policies and addresses come before secrets, so that a slip in them is told before any command is run.
    fn config(mut self, file: &File, sandboxes: &Arc<Sandboxes>) -> Result<Config, Errors> {
        let listen = self.listen(file)?;
        let identity =
            file.tls.as_ref().filter(|_| listen.is_some()).map(|tls| self.identity(tls)).transpose()?;
        let extra_roots =
            file.upstream_ca.as_ref().map(|file| self.roots(file)).transpose()?.unwrap_or_default();
        let mut dial = DialSettings { extra_roots, hosts: network::hosts(&file.hosts)?, parent: None };
        let allowed_hosts =
            file.allowed_hosts.iter().map(network::host_name).collect::<Result<Vec<_>, _>>()?;
        let allowed_origins = file.allowed_origins.iter().map(network::origin).collect::<Result<_, _>>()?;
        self.read_profiles(file)?;
        let policy = self.main_policy(file)?;
        let workloads = self.workloads(file, &policy)?;
        let boundaries = self.prove(file)?;
        let advice = self.advice(file, boundaries)?;
        let oidc = oidc::oidc(file)?;
        let clients = self.clients(file)?;
        let own_files = Arc::new(self.own_files(file));
        let (credentials, providers) = self.providers(file)?;
        let operating = self.operating(file, &credentials)?;
        let routes = routes::routes(&file.routes, &credentials)?;
        dial.parent = file.upstream_proxy.as_ref().map(|it| self.parent(it, &credentials)).transpose()?;
        let mut servers = Vec::new();
        for (name, written) in file.servers.iter() {
            let confinement = self.confinement(name, written, &workloads, &own_files, sandboxes)?;
            let masked = written.is_sandboxed().then(|| workloads::unrevealed(file, &credentials));
            let server = self.server(name, written, masked.as_ref().unwrap_or(&credentials), confinement)?;
            if let (Transport::Http(remote), Some(url), Role::Http { bound, .. }) =
                (&server.transport, &written.url, self.role)
                && bound.or(listen).is_some_and(|own| {
                    network::reaches(remote.url.expose(), own, &dial.hosts, &allowed_hosts)
                })
            {
                let error = Diagnostic::error(
                    "this is Reeve's own listener, so every call would go round in a circle",
                );
                return Err(error.at(url).help("give the server's own address").into());
            }
            servers.push(server);
        }
        self.check_fit(file, &servers)?;
        tampering::check_unchanged(&sandboxes.state, self.inputs, &[], &own_files.keys)?;
        self.secrets.retire(self.earlier);
        Ok(Config {
            listen,
            identity,
            max_audit_file_bytes: file.audit.max_file_bytes.map_or(DEFAULT_MAX_FILE_BYTES, |size| size.0),
            scrubber: self.secrets.scrubber(),
            secrets: self.secrets,
            warnings: self.warnings,
            own_files,
            advice,
            operating,
            oidc,
            agents: Vec::new(),
            servers,
            workloads,
            policy,
            clients,
            providers,
            routes,
            dial,
            allowed_hosts,
            allowed_origins,
            limits: limits(&file.limits),
        })
    }

    fn listen(&self, file: &File) -> Result<Option<SocketAddr>, Diagnostic> {
        let Role::Http { listen: flag, .. } = self.role else { return Ok(None) };
        let written = file.listen.as_ref().filter(|_| flag.is_none()).map(|listen| listen.with(listen.0));
        let listen = written.unwrap_or_else(|| Spanned::unplaced(flag.unwrap_or(DEFAULT_LISTEN.into())));
        let missing = match (&file.clients, &file.tls) {
            _ if network::is_loopback(listen.value) => return Ok(Some(listen.value)),
            (Some(_), Some(_)) => return Ok(Some(listen.value)),
            (None, Some(_)) => "`clients`",
            (Some(_), None) => "`tls`",
            (None, None) => "`clients` and `tls`",
        };
        Err(Diagnostic::error(format!(
            "listening on {}, which is not loopback, needs {missing}",
            listen.value
        ))
        .at(&listen)
        .help("other machines could otherwise call the tools or read the tokens; or listen on 127.0.0.1"))
    }

    /// Relative to the config's folder, or with `~/` to the user's home.
    fn path(&self, text: &Text) -> Result<PathBuf, Diagnostic> {
        if text.is_empty() || mentions_placeholder(text) {
            return Err(Diagnostic::error("expected a path").at(text));
        }
        match text.strip_prefix("~/") {
            None => Ok(self.folder.join(&text.value)),
            Some(rest) => Ok(env::home_dir()
                .ok_or_else(|| Diagnostic::error("there is no home folder").at(text))?
                .join(rest)),
        }
    }

    /// A program and its arguments. A program with a `/` in its name is a path like any other.
    fn command(&self, written: &Spanned<Vec<Text>>) -> Result<Vec<String>, Diagnostic> {
        let Some(program) = written.first().filter(|program| !program.is_empty()) else {
            return Err(Diagnostic::error("a command needs a program")
                .at(written)
                .help("write `[PROGRAM, ARGUMENT]`"));
        };
        check_words(written.iter())?;
        let mut command: Vec<String> = written.iter().map(|word| word.value.clone()).collect();
        if program.contains('/') {
            command[0] = self.path(program)?.components().as_path().display().to_string();
        }
        Ok(command)
    }
}

fn check_words<'a>(words: impl Iterator<Item = &'a Text>) -> Result<(), Diagnostic> {
    for word in words {
        if mentions_placeholder(word) {
            return Err(Diagnostic::error(
                "a placeholder cannot be in a command, which every user of the machine can read",
            )
            .at(word)
            .help("pass the secret in the server's `env`"));
        }
        if word.contains('\0') {
            return Err(Diagnostic::error("a command cannot hold a NUL character").at(word));
        }
    }
    Ok(())
}

fn limits(written: &schema::Limits) -> Limits {
    let default = Limits::default();
    let bytes = |size: units::Size| size.0.try_into().unwrap_or(usize::MAX);
    Limits {
        max_message_bytes: written.max_message_bytes.map_or(default.max_message_bytes, bytes),
        max_buffered_bytes: written.max_buffered_bytes.map_or(default.max_buffered_bytes, bytes),
        max_sessions: written.max_sessions.map_or(default.max_sessions, |count| count.0),
        max_children: written.max_children.map_or(default.max_children, |count| count.0),
        idle_timeout: written.idle_timeout.map_or(default.idle_timeout, |time| time.0),
        start_timeout: written.start_timeout.map_or(default.start_timeout, |time| time.0),
        list_timeout: written.list_timeout.map_or(default.list_timeout, |time| time.0),
    }
}

impl Errors {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }

    /// For a log, or a status.
    pub(crate) fn one_line(&self) -> String {
        self.0.iter().map(Diagnostic::one_line).collect::<Vec<_>>().join("; ")
    }
}

impl From<Diagnostic> for Errors {
    fn from(error: Diagnostic) -> Self {
        Errors(vec![error])
    }
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n\n"))
    }
}
