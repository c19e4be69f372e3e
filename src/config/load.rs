//! One load of a config, section by section.

use std::sync::Arc;

use reeve_control::audit::DEFAULT_MAX_FILE_BYTES;
use reeve_policies::Diagnostic;
use reeve_proxy::settings::{Limits, Transport};

use super::schema::{self, File};
use super::{
    Config, Errors, Inputs, Loader, Location, Role, Secrets, network, oidc, routes, tampering, units,
    workloads,
};
use crate::sandboxes::Sandboxes;

impl Config {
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
}

impl Loader<'_> {
    /// Policies and addresses come before secrets, so that a slip in them is told before any command is run.
    fn config(mut self, file: &File, sandboxes: &Arc<Sandboxes>) -> Result<Config, Errors> {
        let listen = self.listen(file)?;
        let identity =
            file.tls.as_ref().filter(|_| listen.is_some()).map(|tls| self.identity(tls)).transpose()?;
        let mut dial = self.dial(file)?;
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
