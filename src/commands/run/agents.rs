//! What `reeve run` does for a coding agent's preset.

use std::env;
use std::time::Duration;

use super::summary::say;
use crate::agents::Agent;
use crate::sandboxes::Running;

/// Long enough for a guest under emulation.
const FURNISHING: Duration = Duration::from_secs(60);

/// The provider of each login that this user has, by its preset.
pub(super) fn logins(presets: &[String]) -> Vec<(String, serde_json::Value)> {
    Agent::among(presets).filter_map(|agent| Some((agent.preset.into(), agent.login()?.provider()))).collect()
}

/// Who is billed depends on it.
pub(super) fn say_logins(agents: &[&Agent]) {
    for agent @ Agent { preset, login_help, .. } in agents {
        match agent.login() {
            Some(login) => say(format_args!("{preset} logs in with {}", login.what)),
            None => say(format_args!("{preset} has no login: {login_help}")),
        }
    }
}

/// The settings are for a private home. Where the policy shows the user's own, those are left as they are.
pub(super) async fn furnish(presets: &[String], running: &Running) {
    let is_users = |file: &&str| env::home_dir().is_some_and(|home| running.reaches(&home.join(file)));
    for agent in Agent::among(presets).filter(|agent| !agent.settings.iter().any(is_users)) {
        let outcome = tokio::time::timeout(FURNISHING, agent.furnish(&running.sandbox)).await;
        if let Err(error) = outcome.unwrap_or_else(|late| Err(late.into())) {
            tracing::warn!("cannot write the first settings of {}: {error:#}", agent.preset);
        }
    }
}
