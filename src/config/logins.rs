//! The provider that a coding agent's preset brings, where the config has none for it.

use reeve_policies::yaml::{self, Spanned};
use reeve_policies::{Diagnostic, Source};

use super::schema::File;
use super::{Location, Run};
use crate::agents::Agent;

impl Location {
    /// Adds a run's logins as if the operator had written them. Returns the agents that the config had no provider for.
    pub(super) fn add_logins(&self, file: &mut File) -> Result<Vec<&'static Agent>, Diagnostic> {
        let Some(run) = &self.run else { return Ok(Vec::new()) };
        let agents: Vec<_> = Agent::among(&run.presets).filter(|it| !run.is_supplied(it, file)).collect();
        for (name, provider) in run.logins.iter().filter(|(of, _)| agents.iter().any(|it| it.preset == of)) {
            let source = Source::new(format!("the login of {name}"), &provider.to_string());
            file.providers.0.push((Spanned::unplaced(name.clone()), yaml::parse(&source)?));
        }
        Ok(agents)
    }
}

impl Run {
    /// An agent's own provider is held whatever `--provider` says.
    pub(super) fn is_login(&self, provider: &str) -> bool {
        Agent::among(&self.presets).any(|agent| agent.preset == provider)
    }

    fn is_supplied(&self, agent: &Agent, file: &File) -> bool {
        file.providers.iter().any(|(name, provider)| {
            let is_held = match &self.providers[..] {
                [] => provider.endpoints.is_some() || provider.profile.is_some(),
                chosen => chosen.contains(name),
            };
            name.value == agent.preset
                || is_held && provider.credentials.iter().any(|(key, _)| agent.reads(key))
        })
    }
}
