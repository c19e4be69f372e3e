//! `reeve doctor`

mod clients;
mod config;
mod sandbox;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueEnum;
use reeve_control::StateDir;
use reeve_policies::Diagnostic;
use reeve_sandbox::Backend;
use serde::Serialize;

use super::run::backend::BackendFlags;
use crate::failure::Outcome;
use crate::output::{self, Output};
use crate::setup::disk::config_flag;

/// Check the config, credentials, servers, clients, CA, kernel and backends, and say how to fix each fault
///
/// It fetches each credential, starts each server to list its tools, and builds a sandbox, on the backend that is named.
/// It exits 1 on a FAIL. A `warn` is something that Reeve can do without.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve doctor
  reeve doctor --only servers --log info
  reeve doctor --only kernel --backend podman --image busybox")]
pub(super) struct Args {
    /// The config [default: a trusted ./reeve.yaml, else ~/.config/reeve/reeve.yaml]
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Check only these
    #[arg(long, value_enum, value_delimiter = ',', value_name = "GROUP")]
    only: Vec<Group>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    backend: BackendFlags,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
enum Group {
    Config,
    Credentials,
    Servers,
    Clients,
    Ca,
    Kernel,
    Backends,
}

#[derive(Serialize)]
struct Check {
    group: Group,
    name: String,
    ok: bool,
    /// It failed, and Reeve cannot do without it.
    fatal: bool,
    detail: String,
    /// For one that failed.
    fix: Option<String>,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let backend = self.backend.backend(state)?;
        let wants = |group| self.only.is_empty() || self.only.contains(&group);
        let mut checks = Vec::new();
        let loads = [Group::Config, Group::Credentials, Group::Servers].into_iter().any(wants);
        let location = (loads || wants(Group::Clients))
            .then(|| config::find(self.config.as_deref(), state, &mut checks))
            .flatten();
        match &location {
            Some(location) if loads => config::load(location, wants(Group::Servers), state, &mut checks)?,
            Some(location) => checks.extend(config::outline(location, state).err()),
            None => {}
        }
        if wants(Group::Clients) {
            let flag = self.config.as_deref().map(config_flag).unwrap_or_default();
            checks.extend(
                location.as_ref().map_or_else(clients::without_config, |it| clients::check(it, &flag, state)),
            );
        }
        checks.extend(wants(Group::Ca).then(|| config::authority(state)));
        if wants(Group::Kernel) {
            checks.extend(sandbox::kernel(&backend, self.backend.image.clone(), state));
        }
        if wants(Group::Backends) && matches!(backend, Backend::Native) {
            checks.extend(sandbox::backends(state));
        }
        // What stood in the way of a group that was asked for is shown with it.
        checks.retain(|check| wants(check.group) || check.fatal || location.is_none());
        checks.sort_by_key(|check| check.group);
        let ok = !checks.iter().any(|check| check.fatal);
        if self.output.is_json() {
            let (backends, checks): (Vec<_>, Vec<_>) =
                checks.iter().partition(|it| it.group == Group::Backends);
            output::json(&serde_json::json!({ "ok": ok, "checks": checks, "backends": backends }))?;
        } else {
            checks
                .chunk_by(|one, next| one.group == next.group)
                .try_for_each(|group| output::lines(lines(group)))?;
        }
        Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Of one group's checks.
fn lines(checks: &[Check]) -> Vec<String> {
    let width = checks.iter().map(|check| check.name.len()).fold(18, usize::max);
    let mut lines: Vec<_> =
        checks.iter().take(1).map(|it| format!("{:?}", it.group).to_lowercase()).collect();
    for Check { group, name, ok, fatal, detail, fix } in checks {
        let verdict = match (ok, fatal) {
            (true, _) => "ok",
            (_, true) => "FAIL",
            _ if *group == Group::Backends => "-",
            _ => "warn",
        };
        lines.push(format!("  {verdict:4}  {name:width$}  {detail}").trim_end().into());
        lines.extend(fix.iter().map(|fix| format!("{:width$}          fix: {fix}", "")));
    }
    lines
}

impl Group {
    fn passes(self, name: &str, detail: impl Into<String>) -> Check {
        Check { group: self, name: name.into(), ok: true, fatal: false, detail: detail.into(), fix: None }
    }

    fn warns(self, name: &str, detail: impl Into<String>, fix: impl Into<String>) -> Check {
        Check { ok: false, fix: Some(fix.into()), ..self.passes(name, detail) }
    }

    fn fails(self, name: &str, detail: impl Into<String>, fix: impl Into<String>) -> Check {
        Check { fatal: true, ..self.warns(name, detail, fix) }
    }

    fn of_diagnostic(self, name: &str, diagnostic: &Diagnostic) -> Check {
        let place = diagnostic.span().map(|span| format!("{span}: ")).unwrap_or_default();
        let fix = diagnostic.help_text().unwrap_or("correct the file");
        Check { fatal: diagnostic.is_error(), ..self.warns(name, place + diagnostic.message(), fix) }
    }
}
