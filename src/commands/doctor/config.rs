//! The config and what it names, and the certificate authority.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use reeve_control::{AuditLog, StateDir};
use reeve_policies::Policy;
use reeve_policies::json::Json;
use reeve_policies::tools::Listed;
use reeve_proxy::credentials::Source;
use reeve_proxy::oauth::LoginNeeded;
use reeve_proxy::{Authority, Unlisted};

use super::{Check, Group};
use crate::config::location::{FILE_NAME, is_same};
use crate::config::{CredentialOutline, Location, Outline, Role};
use crate::failure::Failure;
use crate::instance::Start;
use crate::setup::disk::shown;
use crate::setup::survey::{Listing, survey};

/// For a list, on top of the config's `start_timeout`.
const LIST_TIMEOUT: Duration = Duration::from_secs(15);

/// The config as any command finds it, so nothing of an untrusted one is run.
pub(super) fn find(named: Option<&Path>, state: &StateDir, checks: &mut Vec<Check>) -> Option<Location> {
    let found = Location::find(named, state);
    let local = Path::new(FILE_NAME);
    if named.is_none() && local.exists() && !found.as_ref().is_ok_and(|it| is_same(&it.path, local)) {
        let fix = "if it is yours, read it and run `reeve trust`";
        checks.push(Group::Config.warns(
            "trust",
            format!("./{FILE_NAME} is not trusted, and is not used"),
            fix,
        ));
    }
    match found {
        Ok(location) => return Some(location),
        Err(error) if named.is_some() => checks.push(Group::Config.of_diagnostic("config", &error)),
        Err(_) => checks.push(
            Group::Config.passes("config", "none, which `reeve run` can do without: `reeve init` writes one"),
        ),
    }
    None
}

pub(super) fn outline(location: &Location, state: &StateDir) -> Result<Outline, Check> {
    Outline::read(location, state).map_err(|error| Group::Config.of_diagnostic("config", &error))
}

pub(super) fn load(
    location: &Location,
    lists_tools: bool,
    state: &StateDir,
    checks: &mut Vec<Check>,
) -> Result<(), Failure> {
    let outline = match outline(location, state) {
        Ok(outline) => outline,
        Err(check) => {
            checks.push(check);
            return Ok(());
        }
    };
    let start = Start::try_load(location.clone(), Role::Stdio, state);
    // A load has fetched them all. One that failed stopped at the first fault, so each is then tried by itself.
    checks.extend(outline.credentials.iter().filter_map(|it| credential(it, start.is_ok())));
    let start = match start {
        Ok(start) => start,
        Err(errors) => {
            let is_a_credential = checks.iter().any(|check| check.fatal);
            checks.extend(errors.iter().map(|error| {
                let check = Group::Config.of_diagnostic("config", error);
                let is_the_cause = is_a_credential && error.help_text().is_none();
                if is_the_cause { Check { fix: Some("see the credentials".into()), ..check } } else { check }
            }));
            let untried = |name| Group::Servers.warns(name, "not tried", "make the config load first");
            checks.extend(outline.servers.iter().map(|server| untried(&server.name)));
            return Ok(());
        }
    };
    checks.push(Group::Config.passes("config", shown(&location.path)));
    checks.extend(start.config.warnings.iter().map(|warning| Group::Config.of_diagnostic("config", warning)));
    if let Err(error) = AuditLog::open(state) {
        checks.push(Group::Config.fails(
            "state",
            error.to_string(),
            "make that folder yours, or pass --state-dir",
        ));
    } else if lists_tools && !outline.servers.is_empty() {
        let settings = start.config.settings(jiff::Timestamp::now());
        let clients = settings.clients.iter().map(|client| &*client.policy);
        let policies: Vec<&Policy> = clients.chain([&*settings.policy]).collect();
        let offers = survey(start, state, settings.limits.start_timeout + LIST_TIMEOUT, |_, _| {})?;
        checks.extend(offers.iter().map(|(name, offer)| server(name, offer, &policies)));
    }
    Ok(())
}

fn credential(credential: &CredentialOutline, is_fetched: bool) -> Option<Check> {
    let (group, name) = (Group::Credentials, &credential.name);
    let Some(source) = &credential.source else {
        return is_fetched.then(|| group.passes(name, "by OAuth, on first use: not tried"));
    };
    // Neither the variable nor the file is named: people put the secret itself there by mistake.
    let (kind, fix) = match source {
        Source::Env(_) => ("variable", "export it where Reeve is started, or use a `file`"),
        Source::File(_) | Source::JsonFile { .. } => {
            ("file", "write the secret to that file, or correct its path")
        }
        Source::Command { .. } => {
            ("command", "run it yourself in the config's folder: it must print the secret")
        }
    };
    // A load goes on without the variable of an optional provider.
    if (!is_fetched || matches!(source, Source::Env(_)))
        && let Err(error) = source.fetch()
    {
        return Some(group.fails(name, format!("its {kind} {error}"), fix));
    }
    Some(match credential.file().filter(|path| path.metadata().is_ok_and(|file| file.mode() & 0o044 != 0)) {
        Some(path) => {
            group.warns(name, "other users may read its file", format!("chmod 600 {}", shown(path)))
        }
        None => group.passes(name, format!("from its {kind}")),
    })
}

fn server(name: &str, offer: &Listing, policies: &[&Policy]) -> Check {
    let tools = match offer {
        Ok(offer) => &offer.tools,
        Err(why) => return unlisted(name, why),
    };
    let names = tools.iter().filter_map(|tool| tool.as_json().get("name").and_then(Json::as_str));
    let shown =
        names.filter(|tool| policies.iter().any(|policy| policy.shows(name, Listed::Tool(tool)))).count();
    let detail = format!("{} tools, of which the policy offers {shown}", tools.len());
    match shown {
        0 if !tools.is_empty() => {
            Group::Servers.warns(name, detail, format!("give `tool_policies.{name}` rules"))
        }
        _ => Group::Servers.passes(name, detail),
    }
}

fn unlisted(name: &str, why: &Unlisted) -> Check {
    let (cause, fix) = match why {
        Unlisted::LoginNeeded(LoginNeeded { why, command }) => (format!("login needed ({why})"), &**command),
        Unlisted::Unstarted(why) => (why.clone(), "install it, or give its whole path in `command`"),
        Unlisted::Other(why) => {
            (why.clone(), "check its entry in the config; `--only servers --log info` shows what it says")
        }
    };
    Group::Servers.fails(name, cause, fix)
}

/// It makes none.
pub(super) fn authority(state: &StateDir) -> Check {
    let authority = Authority::new(state);
    if !authority.exists() {
        return Group::Ca.passes("ca", "none yet: it is made when the proxy first needs it");
    }
    match authority.certificate() {
        Ok(_) => {
            Group::Ca.passes("ca", format!("in {}; `reeve ca` prints its certificate", shown(&state.ca())))
        }
        Err(error) => {
            let fix = "remove that file, and give the proxy's clients what `reeve ca` then prints";
            Group::Ca.fails("ca", error.to_string(), fix)
        }
    }
}
