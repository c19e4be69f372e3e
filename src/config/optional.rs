//! Providers that a config can do without.
//!
//! Each client starts Reeve with an environment of its own. A variable that one lacks should cost it the servers that
//! need the variable, and no others.

use std::env;

use reeve_policies::Diagnostic;
use reeve_policies::text::{Quoted, list};

use super::schema::{File, Text};
use super::secrets::check_known;

impl File {
    /// Takes out the servers of each optional provider whose variable is not set, and returns a warning for each.
    pub(super) fn leave_out_unsupplied(&mut self) -> Result<Vec<Diagnostic>, Diagnostic> {
        let is_unset = |name: &Text| env::var_os(&name.value).is_none_or(|value| value.is_empty());
        let (mut warnings, mut gone) = (Vec::new(), Vec::new());
        for (_, provider) in &mut self.providers.0 {
            let Some(optional) = provider.optional.as_ref().filter(|optional| optional.value) else {
                continue;
            };
            // Without its credentials, such a provider might not keep an agent's own keys off its endpoints.
            if provider.servers.is_empty() || provider.endpoints.is_some() || provider.profile.is_some() {
                let error =
                    "`optional` is only for a provider with `servers`, and no `endpoints` or `profile`";
                return Err(Diagnostic::error(error).at(optional).help("remove it"));
            }
            provider.servers.iter().try_for_each(|server| check_known("server", server, &self.servers))?;
            let unset = provider.credentials.iter().find(|(_, it)| it.env.as_ref().is_some_and(is_unset));
            let Some((key, _)) = unset else { continue };
            let servers = list(provider.servers.iter().map(|server| server.as_str()), "and");
            let warning = format!("going without {servers}: the variable for {} is not set", Quoted(key));
            let help = "export it where Reeve is started, or use a `file`";
            warnings.push(Diagnostic::warning(warning).at(key).help(help));
            gone.extend(provider.servers.iter().map(|server| server.value.clone()));
            provider.credentials.0.clear();
        }
        self.servers.0.retain(|(name, _)| !gone.contains(name));
        for (_, provider) in &mut self.providers.0 {
            provider.servers.retain(|name| !gone.contains(name));
        }
        Ok(warnings)
    }
}
