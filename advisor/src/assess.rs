//! What adding a fragment would do, as the prover says.

use std::thread;

use jiff::Timestamp;
use reeve_control::{Boundary, BoundaryResult, Finding, Pending, Severity, TermKind};
use reeve_policies::files::Folders;
use reeve_policies::yaml::Tree;
use reeve_policies::{Diagnostic, LoadError, Policy, RequestData, Source, Verdict};
use reeve_proof::{Example, Outcome, Prover};

use crate::approved::{Approved, render};
use crate::{Advisor, Error, Result, Situation, Standing, findings, rules, text};

const MAX_EXAMPLES: usize = 20;

pub(crate) struct Assessment {
    pub(crate) fragment: Tree,
    /// The policy without it and with it.
    pub(crate) current: Policy,
    pub(crate) candidate: Policy,
    pub(crate) examples: Vec<String>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) boundary: Boundary,
    diff: String,
}

/// Without their places: an agent may read this, and those name the operator's files.
fn unloadable(error: LoadError) -> Error {
    let describe = |error: &Diagnostic| match error.help_text() {
        Some(help) => format!("{} ({help})", error.message()),
        None => error.message().into(),
    };
    Error::Refused(error.errors.iter().map(describe).collect::<Vec<_>>().join("; "))
}

pub(crate) fn compose(standing: &Standing, approved: &str) -> Result<Policy> {
    let source = Source::new("the approved rules", approved);
    let policy = standing.policy.with_approved(Some(&source), Timestamp::now()).map_err(unloadable)?.policy;
    match policy.unenforceable().first() {
        Some(why) => Err(Error::refused(why.message())),
        None => Ok(policy),
    }
}

/// Wherever its host turns out to be. None if the request cannot be read.
pub(crate) fn verdict(policy: &Policy, request: &str) -> Option<Verdict> {
    let mut request = serde_json::from_str::<RequestData>(request).ok()?;
    request.mapped = request.server.is_none().then_some(true);
    request.decide(policy, Folders { workdir: None, home: None }).ok().map(|decision| decision.verdict())
}

pub(crate) fn allows(policy: &Policy, request: &str) -> bool {
    verdict(policy, request) == Some(Verdict::Allow)
}

/// Proves every policy that these approved rules would be part of, against every boundary.
pub(crate) fn against_boundaries(situation: &Situation, policy: &str, approved: &str) -> Result<Boundary> {
    let mut result = BoundaryResult::NoBoundary;
    for standing in situation.named(policy) {
        let candidate = compose(standing, approved)?;
        for boundary in &situation.boundaries {
            let (result, detail) =
                match Prover::default().check(&candidate, boundary.clone(), &standing.machine) {
                    Outcome::Within => {
                        result = BoundaryResult::WithinBoundary;
                        continue;
                    }
                    Outcome::Exceeds(example) => (
                        BoundaryResult::ExceedsBoundary,
                        format!(
                            "it exceeds the boundary: {}; in the boundary, {}",
                            example.summary, example.reason
                        ),
                    ),
                    Outcome::Undecided(why) => {
                        let detail = format!("it is not proved to be within the boundary: {}", why.reason);
                        Error::shortage(&detail, why.os_error).map_or(Ok(()), Err)?;
                        (BoundaryResult::Inconclusive, detail)
                    }
                };
            return Ok(Boundary { result, detail: Some(detail) });
        }
    }
    Ok(Boundary { result, detail: None })
}

/// A rule that would get round a written one is left out at each load, so approving it would mean nothing.
fn check_unbarred(current: &Policy, candidate: &Policy) -> Result<()> {
    let mut before: Vec<&str> = current.recipe().barred().collect();
    let is_new =
        |why: &&str| before.iter().position(|it| it == why).map(|at| before.swap_remove(at)).is_none();
    candidate.recipe().barred().find(is_new).map_or(Ok(()), |why| Err(Error::refused(why)))
}

pub(crate) fn check(boundary: &Boundary) -> Result<()> {
    match boundary.result {
        BoundaryResult::NoBoundary | BoundaryResult::WithinBoundary => Ok(()),
        _ => Err(Error::Refused(boundary.detail.clone().unwrap_or_default())),
    }
}

impl Advisor {
    /// The approved rules without a fragment and with it. They are read from disk, where another instance may have
    /// added to them a moment ago.
    pub(crate) fn before_and_after(&self, policy: &str, fragment: &Tree) -> Result<[String; 2]> {
        let mut approved = Approved::new(&self.state, policy).live_rules()?;
        rules::keep_for(&mut approved, &self.situation().config);
        let before = render(&approved)?;
        rules::merge(&mut approved, fragment.clone());
        Ok([before, render(&approved)?])
    }

    /// `request` is one that the fragment must allow, and is tried before any proof.
    pub(crate) fn assess(
        &self,
        situation: &Situation,
        standing: &Standing,
        fragment: Tree,
        request: Option<&str>,
    ) -> Result<Assessment> {
        let [before, after] = self.before_and_after(&standing.name, &fragment)?;
        let added = Policy::from_yaml(&fragment.to_string()).map_err(unloadable)?.policy;
        let (current, candidate) = (compose(standing, &before)?, compose(standing, &after)?);
        check_unbarred(&current, &candidate)?;
        if request.is_some_and(|request| !allows(&candidate, request)) {
            return Err(Error::refused("no added rule would allow this request"));
        }
        let (diff, boundary) = thread::scope(|scope| {
            let prove = || against_boundaries(situation, &standing.name, &after);
            let boundary = thread::Builder::new().spawn_scoped(scope, prove);
            (self.diffs.between(&current, &candidate), boundary.ok().and_then(|thread| thread.join().ok()))
        });
        let diff = diff.map_err(|why| Error::Failed(format!("the rules could not be proved: {why}")))?;
        let boundary = boundary.ok_or_else(|| Error::Failed("the boundary could not be proved".into()))??;
        // A rule that reads a body has one refused that can be read in two ways, where an ask rule only held it.
        let overrides_ask = rules::overrides_ask(&fragment);
        let was_only_held =
            |lost: &Example| overrides_ask && lost.decisions.is_some_and(|it| it.0 == Verdict::Ask);
        if let Some(lost) = diff.lost.examples.iter().find(|lost| !was_only_held(lost)) {
            return Err(Error::Refused(format!("the rules would take a permission away: {}", lost.summary)));
        }
        let mut findings = findings::of(&fragment, &added, &current, &situation.credentials);
        if let Some(why) = diff.gained.incomplete.as_ref().or(diff.lost.incomplete.as_ref()) {
            let message = format!("the examples may not show all that changes: {}", why.reason);
            findings
                .insert(0, Finding { severity: Severity::High, code: findings::UNPROVED.into(), message });
        }
        let mut examples: Vec<String> =
            diff.gained.examples.iter().map(|example| example.summary.clone()).collect();
        if examples.len() > MAX_EXAMPLES {
            let more = examples.split_off(MAX_EXAMPLES).len();
            examples.push(format!("and {more} more"));
        }
        Ok(Assessment {
            fragment,
            current,
            candidate,
            examples,
            findings,
            boundary,
            diff: text::diff(&before, &after),
        })
    }

    /// For an operator's edit. One that could not be approved is refused, and so replaces nothing.
    pub(crate) fn assess_edit(
        &self,
        situation: &Situation,
        standing: &Standing,
        rule: &str,
    ) -> Result<Assessment> {
        let assessment = self.assess(situation, standing, rules::fragment(rule)?, None)?;
        check(&assessment.boundary).map(|()| assessment)
    }
}

impl Assessment {
    pub(crate) fn has(&self, code: &str) -> bool {
        self.findings.iter().any(|finding| finding.code == code)
    }

    /// Whether it is proved to allow nothing. One for a private address does not, and is worth an operator's edit.
    pub(crate) fn is_idle(&self) -> bool {
        self.examples.is_empty() && !self.has(findings::PRIVATE_ADDRESS) && !self.has(findings::UNPROVED)
    }

    /// Writes into an item all that its operator is to see of its rule.
    pub(crate) fn show_in(&self, item: &mut Pending) {
        let rule = self.fragment.to_string();
        item.terms.retain(|term| *term == TermKind::Once);
        if check(&self.boundary).is_ok() {
            item.terms.extend([TermKind::For, TermKind::Always]);
        }
        let findings = self.findings.iter().map(|finding| finding.message.as_str());
        item.token = text::digest([item.id.as_str(), &rule].into_iter().chain(findings));
        (item.rule, item.diff) = (Some(rule), Some(self.diff.clone()));
        (item.examples, item.findings) = (self.examples.clone(), self.findings.clone());
        item.boundary = self.boundary.clone();
    }
}
