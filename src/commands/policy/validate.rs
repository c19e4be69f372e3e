//! `reeve policy validate`

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use jiff::Timestamp;
use reeve_policies::text::printable;
use reeve_policies::{Composer, Diagnostic, Loaded, Policy};
use reeve_proof::command::Timeout;
use reeve_proof::{IdleRule, Prover};
use serde::Serialize;

use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};

/// Check policies, with all that they include
///
/// Exits 2 if one does not load. Warnings point out rules that look safer than they are, and rules that
/// can never take effect.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve policy validate policy.yaml
  reeve policy validate --strict --output json policies/*.yaml")]
pub(in crate::commands) struct Args {
    /// The policies, each checked on its own
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Exit 1 if there is a warning
    #[arg(long)]
    strict: bool,

    /// The files are OpenShell provider profiles
    #[arg(long)]
    profiles: bool,

    #[command(flatten)]
    timeout: Timeout,

    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Summary<'a> {
    valid: bool,
    files: &'a [Report],
}

#[derive(Serialize)]
struct Report {
    file: String,
    valid: bool,
    revision: Option<String>,
    /// The errors if it is invalid, and otherwise the warnings.
    diagnostics: Vec<Diagnostic>,
}

impl Args {
    pub(super) fn run(self) -> Outcome {
        let reports: Vec<Report> = self.files.iter().map(|path| self.check(path)).collect();
        let valid = reports.iter().all(|report| report.valid);
        let printed = match self.output.is_json() {
            true => output::json(&Summary { valid, files: &reports }),
            false => reports.iter().try_for_each(Report::print),
        };
        // A reader that has gone must not turn a bad file into a success.
        match reports.iter().any(|report| !report.diagnostics.is_empty()) {
            _ if !valid => Ok(ExitCode::from(2)),
            true if self.strict => Ok(ExitCode::FAILURE),
            _ => printed.map(|()| ExitCode::SUCCESS),
        }
    }

    fn check(&self, path: &Path) -> Report {
        let composer = Composer::new(Some(Timestamp::now()));
        let composed =
            if self.profiles { super::with_profile(composer, path) } else { Ok(composer.file(path)) };
        let loaded =
            composed.map_err(|error| vec![error]).and_then(|all| all.finish().map_err(|error| error.errors));
        let (revision, diagnostics) = match loaded {
            Ok(Loaded { policy, mut warnings, .. }) => {
                warnings.extend(idle_rules(&policy, &self.timeout.prover()));
                (Some(policy.revision().to_owned()), warnings)
            }
            Err(errors) => (None, errors),
        };
        Report { file: path.display().to_string(), valid: revision.is_some(), revision, diagnostics }
    }
}

fn idle_rules(policy: &Policy, prover: &Prover) -> Vec<Diagnostic> {
    let origins: HashMap<_, _> = policy.rule_origins().map(|origin| (origin.id.as_str(), origin)).collect();
    let warn = |IdleRule { id, message, help }| {
        Some(Diagnostic::warning(message).at(origins.get(id.as_str())?).help(help))
    };
    match (!origins.is_empty()).then(|| prover.idle_rules(policy)) {
        None => Vec::new(),
        Some(Ok(idle)) => idle.into_iter().filter_map(warn).collect(),
        Some(Err(why)) => {
            vec![Diagnostic::warning(format!("rules that can never take effect were not looked for: {why}"))]
        }
    }
}

impl Report {
    fn print(&self) -> Result<(), Failure> {
        for diagnostic in &self.diagnostics {
            // With stderr closed, the summary and the exit code still tell.
            let _ = writeln!(io::stderr(), "{diagnostic}\n");
        }
        let count = self.diagnostics.len();
        let counted = |noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let result = match &self.revision {
            None => format!("invalid, with {}", counted("error")),
            Some(revision) if count == 0 => format!("valid (revision {revision})"),
            Some(revision) => format!("valid (revision {revision}), with {}", counted("warning")),
        };
        output::line(format_args!("{}: {result}", printable(&self.file)))
    }
}
