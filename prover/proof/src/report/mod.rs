//! A check's results, for people and for programs.

mod annotations;
pub(crate) mod diff;

use std::fmt::Write;

use reeve_policies::Verdict;
use reeve_policies::text::printable;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{Domain, Example, Outcome, Place, Reason, VERSION};

const DOMAINS: [&str; 12] = [
    "filesystem",
    "network_l4",
    "network_rest",
    "process",
    "landlock",
    "network_graphql",
    "network_websocket",
    "network_json_rpc",
    "network_mcp",
    "network_middleware",
    "credentials",
    "tools",
];

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    /// For code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

pub(crate) struct Checked {
    pub(crate) candidate: String,
    pub(crate) boundary: String,
    pub(crate) outcome: Outcome,
}

#[derive(Serialize)]
struct Report<'a> {
    schema_version: u32,
    prover_version: &'static str,
    check: &'static str,
    coverage: Option<Value>,
    result: &'static str,
    exit_code: u8,
    inputs: Value,
    counterexample: Option<Counterexample<'a>>,
    reason_code: Option<Reason>,
    reason: Option<String>,
    /// With several candidates, each one's report. The keys above are then those of the worst.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    results: Vec<Report<'a>>,
}

#[derive(Serialize)]
struct Counterexample<'a> {
    #[serde(flatten)]
    shown: Shown<'a>,
    candidate_decision: Option<Verdict>,
    boundary_decision: Option<Verdict>,
}

/// An example, with its domain's keys among the others.
#[derive(Serialize)]
struct Shown<'a> {
    domain: Domain,
    #[serde(flatten)]
    details: &'a serde_json::Map<String, Value>,
    summary: &'a str,
    request: Option<&'a RawValue>,
    rule: Option<&'a Place>,
    reason: &'a str,
    hint: Option<&'a str>,
}

impl<'a> From<&'a Example> for Shown<'a> {
    fn from(example: &'a Example) -> Self {
        let Example { domain, summary, request, decisions: _, rule, reason, hint, details } = example;
        let (request, rule, hint) = (request.as_deref(), rule.as_ref(), hint.as_deref());
        Shown { domain: *domain, details, summary, request, rule, reason, hint }
    }
}

impl Format {
    pub(crate) fn render(self, worst: &Checked, all: &[Checked]) -> String {
        let several = if all.len() > 1 { all } else { &[] };
        match self {
            Format::Text if several.is_empty() => worst.text(),
            Format::Text => {
                let each = all.iter().map(|one| {
                    let (candidate, boundary) = (printable(&one.candidate), printable(&one.boundary));
                    format!("candidate: {candidate}\nboundary: {boundary}\n{}\n", one.text())
                });
                format!("{}overall: {}\n", each.collect::<String>(), worst.outcome.result())
            }
            Format::Json => {
                line(&Report { results: several.iter().map(Checked::report).collect(), ..worst.report() })
            }
            Format::Sarif => line(&annotations::sarif(all)),
            Format::Github => all.iter().map(annotations::github).collect(),
        }
    }
}

impl Checked {
    /// A cancellation, then bad input, then a counterexample, then no answer. Of equals, the first.
    pub(crate) fn worst(all: &[Self]) -> Option<&Self> {
        all.iter()
            .min_by_key(|one| [130, 2, 1, 3, 0].iter().position(|code| *code == one.outcome.exit_code()))
    }

    fn report(&self) -> Report<'_> {
        let (example, undecided) = match &self.outcome {
            Outcome::Within => (None, None),
            Outcome::Exceeds(example) => (Some(&**example), None),
            Outcome::Undecided(undecided) => (None, Some(undecided)),
        };
        let reason_code = undecided.map(|undecided| undecided.code);
        Report {
            schema_version: 1,
            prover_version: VERSION,
            check: "boundary",
            coverage: (reason_code != Some(Reason::InvalidInput)).then(|| json!({ "domains": DOMAINS })),
            result: self.outcome.result(),
            exit_code: self.outcome.exit_code(),
            inputs: json!({ "candidate": self.candidate, "boundary": self.boundary }),
            counterexample: example.map(|example| Counterexample {
                shown: example.into(),
                candidate_decision: example.decisions.map(|(wider, _)| wider),
                boundary_decision: example.decisions.map(|(_, narrower)| narrower),
            }),
            reason_code,
            reason: undecided.map(ToString::to_string),
            results: Vec::new(),
        }
    }

    fn text(&self) -> String {
        let Report { result, coverage, reason, .. } = self.report();
        let mut text = format!("result: {result}\n");
        let mut add =
            |label: &str, value: Option<String>| value.map(|value| writeln!(text, "{label}: {value}"));
        add("coverage", coverage.map(|_| format!("domains={}", DOMAINS.join(","))));
        add("reason", reason);
        if let Outcome::Exceeds(example) = &self.outcome {
            let (wider, narrower) = example.decisions.unzip();
            let parts = |verdict: Option<Verdict>, joint: &str, rest: Option<String>| {
                let parts: Vec<_> =
                    verdict.map(|verdict| verdict.to_string()).into_iter().chain(rest).collect();
                Some(parts.join(joint)).filter(|text| !text.is_empty())
            };
            add("counterexample", Some(example.summary.clone()));
            add("  candidate", parts(wider, ", by ", example.rule.as_ref().map(Place::to_string)));
            add("  boundary", parts(narrower, ": ", Some(example.reason.clone())));
            add("  request", example.request.as_ref().map(|request| printable(request.get()).into_owned()));
            add("  hint", example.hint.clone());
        }
        text
    }
}

fn line(report: &impl Serialize) -> String {
    serde_json::to_string(report).expect("a report's maps all have text keys") + "\n"
}
