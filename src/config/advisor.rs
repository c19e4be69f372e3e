//! The `advisor` and `approvals` sections, and all else that the advisor must know of a config.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use reeve_advisor::{Credential, Options, Situation, Standing};
use reeve_control::StateDir;
use reeve_policies::text::hints_at_a_secret;
use reeve_policies::{Diagnostic, Source};
use reeve_proof::command::Named;
use reeve_proof::{Input, Machine};

use super::boundary::{Effective, Holder};
use super::schema::{Approval, File, Server};
use super::{Errors, Inputs, Loader, Location, Role, Secrets, providers, routes, workloads};

/// Short of the 60 s after which most MCP clients give up on a call.
const DEFAULT_HOLD_TIMEOUT: Duration = Duration::from_secs(50);

/// A [`Situation`] at any time.
pub(crate) struct Advice {
    options: Options,
    location: Location,
    machine: Machine,
    servers: Vec<String>,
    policies: Vec<Effective>,
    boundaries: Vec<Input>,
    credentials: Arc<[Credential]>,
}

impl Advice {
    /// For an answer with no instance running. `origin` is a [`Situation`]'s. No secret is read, no command is run,
    /// and nothing is proved yet.
    pub(crate) fn of_origin(origin: &str, state: &StateDir) -> Result<Self, Errors> {
        let (location, machine) = Location::of_origin(origin)?;
        let (mut inputs, secrets) = (Inputs::default(), Secrets::default());
        let mut file = location.read(&mut inputs, Some(state))?;
        location.add_logins(&mut file)?;
        let mut loader = Loader::new(&location, Role::Stdio, Some(state), &secrets, &mut inputs);
        loader.read_profiles(&file)?;
        let boundaries = loader.all_boundaries(&file)?;
        Ok(Advice { machine, ..loader.advice(&file, boundaries)? })
    }

    pub(crate) fn situation(&self, now: Timestamp) -> Situation {
        let mut standings: Vec<Standing> = Vec::new();
        for one in &self.policies {
            let (caller, knows_programs) = match (&one.holder, &self.location.run) {
                (Holder::Top, Some(run)) => (run.name.clone(), true),
                (Holder::Top, None) => ("local".into(), false),
                (Holder::Client(name), _) => (name.clone(), false),
                (Holder::Server(name, _), _) => (workloads::of_server(name), true),
            };
            let (name, policy) = (one.timeline.name.clone(), one.timeline.at(now));
            let is_same = |it: &&mut Standing| Arc::ptr_eq(&it.policy, &policy) && !knows_programs;
            match standings.iter_mut().find(is_same) {
                Some(same) => same.callers.push(caller),
                None => {
                    let machine = one.holder.machine(&self.machine);
                    standings.push(Standing { name, callers: vec![caller], policy, knows_programs, machine });
                }
            }
        }
        Situation {
            options: self.options,
            config: self.location.name(),
            origin: self.location.origin(&self.machine),
            servers: self.servers.clone(),
            standings,
            boundaries: self.boundaries.clone(),
            credentials: self.credentials.clone(),
        }
    }

    /// Gives every policy of this name other approved rules, or none of them. No file is read.
    pub(crate) fn set_approved(&self, policy: &str, approved: Option<&Source>) -> Result<(), Errors> {
        let timelines = self.policies.iter().map(|one| &one.timeline).filter(|it| it.name == policy);
        let changes: Vec<_> =
            timelines.map(|it| Ok((it, it.with_approved(approved)?))).collect::<Result<_, Errors>>()?;
        changes.into_iter().for_each(|(timeline, changed)| timeline.replace(changed));
        Ok(())
    }
}

impl Loader<'_> {
    pub(super) fn advice(&mut self, file: &File, boundaries: Vec<Named>) -> Result<Advice, Errors> {
        Ok(Advice {
            options: options(file, !boundaries.is_empty())?,
            location: self.location.clone(),
            machine: Machine::here(),
            servers: file.servers.iter().map(|(name, _)| name.value.clone()).collect(),
            policies: self.effective(file)?,
            boundaries: boundaries.into_iter().map(|(_, boundary)| boundary).collect(),
            credentials: self.credentials(file)?.into(),
        })
    }

    /// Besides the providers', those that a route's target or a server's own entry may carry.
    fn credentials(&mut self, file: &File) -> Result<Vec<Credential>, Diagnostic> {
        let mut all = Vec::new();
        for (name, provider) in file.providers.iter() {
            let profile = self.profiles.iter().find(|(of, _)| *of == name.value).map(|(_, it)| &**it);
            let servers = provider.servers.iter().map(|server| server.value.clone()).collect();
            all.push(Credential {
                name: name.value.clone(),
                endpoints: providers::scopes(provider, profile)?,
                servers,
            });
        }
        for (name, url) in file.routes.iter() {
            let endpoints = routes::credentialed_scope(url)?.into_iter().collect();
            all.push(Credential { name: format!("routes.{}", name.value), endpoints, servers: Vec::new() });
        }
        for (name, server) in file.servers.iter() {
            let has_one = may_hold_a_secret(server) || self.may_have_a_token(name, server);
            if has_one && !all.iter().any(|known| known.servers.contains(name)) {
                let (name, servers) = (format!("servers.{}", name.value), vec![name.value.clone()]);
                all.push(Credential { name, endpoints: Vec::new(), servers });
            }
        }
        Ok(all)
    }
}

/// A value that is written out cannot be told from a key. So any header counts, a URL with a query or a user, and a
/// variable or a flag that is named like a key.
fn may_hold_a_secret(server: &Server) -> bool {
    let is_keyed_url = |text: &str| text.contains("://") && text.contains(['?', '@']);
    let is_key = |word: &str| {
        let name = word.split('=').next().filter(|_| word.starts_with('-') || word.contains('='));
        is_keyed_url(word) || name.is_some_and(hints_at_a_secret)
    };
    server.headers.is_some()
        || server
            .env
            .iter()
            .flat_map(|env| env.iter())
            .any(|(name, value)| hints_at_a_secret(name) || is_keyed_url(value))
        || server.url.as_ref().is_some_and(|url| url.contains(['?', '@']))
        || server.words().any(|word| is_key(word))
}

fn options(file: &File, has_boundary: bool) -> Result<Options, Diagnostic> {
    let (advisor, approvals) = (&file.advisor, &file.approvals);
    let automatic = advisor.approval.as_ref().filter(|approval| approval.value == Approval::Auto);
    match automatic {
        Some(auto) if !advisor.enabled => {
            Err(Diagnostic::error("`approval: auto` has no proposals to approve")
                .at(auto)
                .help("add `enabled: true`"))
        }
        Some(auto) if !has_boundary => Err(Diagnostic::error("`approval: auto` needs a `boundary`")
            .at(auto)
            .help("add `boundary: FILE`, a policy with the most that an agent may give itself")),
        _ => Ok(Options {
            takes_proposals: advisor.enabled,
            is_automatic: automatic.is_some(),
            pins_tools: approvals.pin_tools.unwrap_or(true),
            hold_timeout: approvals.timeout.map_or(DEFAULT_HOLD_TIMEOUT, |time| time.0),
        }),
    }
}
