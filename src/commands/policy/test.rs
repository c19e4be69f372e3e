//! `reeve policy test`

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use reeve_policies::text::Quoted;
use reeve_policies::yaml::{self, Spanned};
use reeve_policies::{Decision, Diagnostic, RequestData, Source, Verdict};
use serde::Deserialize;
use serde_json::json;

use super::{FolderArgs, PolicyArgs};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};

/// Check that a policy decides some requests as you expect
///
/// A test file is a YAML list of `{ request, expect }`. Exits 1 if a case fails. Nothing is resolved or dialled.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve policy test policy.test.yaml --policy policy.yaml

A case:
  - name: no deleting
    request: { method: DELETE, url: \"https://api.github.com/repos/acme/app\" }
    expect: deny")]
pub(in crate::commands) struct Args {
    /// The test files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    policy: PolicyArgs,

    #[command(flatten)]
    folders: FolderArgs,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: Option<String>,
    request: Spanned<RequestData>,
    expect: Spanned<Verdict>,
    /// The rule that must decide.
    rule: Option<Spanned<String>>,
    /// Whether it must be audit mode that lets the request through.
    audited: Option<Spanned<bool>>,
    /// Whether the message is meant to be one that no rule gets to see.
    #[serde(default)]
    malformed: bool,
}

impl Args {
    pub(super) fn run(self) -> Outcome {
        let policy = self.policy.load(None)?;
        let files = self
            .files
            .iter()
            .map(|path| read(path))
            .collect::<Result<Vec<_>, _>>()
            .map_err(Failure::input)?;
        let mut results = Vec::new();
        for case in files.iter().flatten() {
            let decision = case.request.decide(&policy, self.folders.folders()).map_err(|why| {
                Failure::input(Diagnostic::error(format!("this is not a request: {why}")).at(&case.request))
            })?;
            if let Some(server) = case.request.server.as_ref().filter(|name| !policy.knows_server(name)) {
                let message = format!("the policy has no server {}, so this tests no rule", Quoted(server));
                let _ = writeln!(io::stderr(), "{}\n", Diagnostic::warning(message).at(&case.request));
            }
            results.push((case, case.fault(&decision), decision));
        }
        let failed = results.iter().filter(|(_, fault, _)| fault.is_some()).count();
        let passed = results.len() - failed;
        let printed = if self.output.is_json() {
            let cases = results.iter().map(|(case, fault, decision)| {
                json!({
                    "file": case.span.file(),
                    "line": case.span.line(),
                    "name": case.name,
                    "passed": fault.is_none(),
                    "expect": case.expect.value,
                    "actual": decision,
                })
            });
            output::json(&json!({ "passed": passed, "failed": failed, "cases": cases.collect::<Vec<_>>() }))
        } else {
            let faults = results.iter().filter_map(|(_, fault, _)| Some(format!("{}\n\n", fault.as_ref()?)));
            output::line(format_args!("{}{passed} passed, {failed} failed", faults.collect::<String>()))
        };
        // A reader that has gone must not turn a failure into a success.
        if failed > 0 { Ok(ExitCode::FAILURE) } else { printed.map(|()| ExitCode::SUCCESS) }
    }
}

fn read(path: &Path) -> Result<Vec<Spanned<Case>>, Diagnostic> {
    let cases: Spanned<Vec<_>> = yaml::parse(&Source::read(path)?)?;
    match cases.is_empty() {
        true => {
            Err(Diagnostic::error("this file has no cases").at(&cases).help("add a `{ request, expect }`"))
        }
        false => Ok(cases.value),
    }
}

impl Case {
    fn fault(&self, decision: &Decision<'_>) -> Option<Diagnostic> {
        let (message, place) = match (&self.rule, &self.audited) {
            _ if self.expect.value != decision.verdict() => {
                (format!("expected {}, got {}", self.expect.value, decision.verdict()), &self.expect.span)
            }
            _ if self.malformed != (decision.code() == RequestData::MALFORMED) => {
                let message = match self.malformed {
                    true => "expected a malformed message",
                    false => {
                        "this message is malformed, so it tests no rule (add `malformed: true` if that is meant)"
                    }
                };
                (message.into(), &self.request.span)
            }
            (Some(rule), _) if decision.rule() != Some(rule) => (
                format!("expected {} to decide, got {}", Quoted(rule), decision.rule().unwrap_or("no rule")),
                &rule.span,
            ),
            (_, Some(audited)) if audited.value != decision.audited() => {
                (format!("expected audited to be {}", audited.value), &audited.span)
            }
            _ => return None,
        };
        let name = self.name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        let fault = Diagnostic::error(format!("{name}{message}")).at(place).help(decision.reason());
        Some(match (decision.origin(), decision.nearest()) {
            (Some(rule), _) => fault.label(rule, "decided here"),
            (_, Some(rule)) => fault.label(rule, "the nearest rule"),
            (None, None) => fault,
        })
    }
}
