//! An item of the queue, as lines of text. They hold an agent's words, and are escaped when they are printed.

use jiff::Timestamp;
use reeve_control::{Author, BoundaryResult, Finding, Kind, Pending, Severity, TermKind};

fn kind(item: &Pending) -> &'static str {
    match (item.kind, item.author) {
        (Kind::Call, _) => "held call",
        (Kind::Proposal, Author::Agent) => "proposal",
        (Kind::Proposal, _) => "draft",
        (Kind::ToolChange, _) => "changed tool",
        (Kind::PolicyChange, _) => "changed file",
    }
}

fn circumstances(item: &Pending) -> String {
    let subject = item.subject.as_ref().map(|subject| format!(" ({subject})")).unwrap_or_default();
    let left = item.deadline.map(|deadline| deadline.duration_since(Timestamp::now()).as_secs().max(0));
    let parts = [
        item.asker().map(|caller| format!("from {caller}{subject}")),
        item.binary.clone(),
        Some(format!("since {:.0}", item.created)),
        (item.count > 1).then(|| format!("{} times", item.count)),
        left.map(|seconds| format!("{seconds} s left")),
        item.abandoned.then(|| "the client has given up".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn finding(Finding { severity, code, message }: &Finding) -> String {
    let severity = match severity {
        Severity::High => "HIGH",
        Severity::Medium => "medium",
        Severity::Low => "low",
    };
    format!("{severity:6}  {message} [{code}]")
}

fn boundary(item: &Pending) -> Option<String> {
    match item.boundary.result {
        BoundaryResult::NoBoundary => None,
        BoundaryResult::WithinBoundary => Some("proved to be within the boundary".into()),
        _ => {
            Some(format!("NO RULE CAN BE APPROVED: {}", item.boundary.detail.as_deref().unwrap_or_default()))
        }
    }
}

pub(super) fn in_brief(item: &Pending) -> Vec<String> {
    let blocked = boundary(item).filter(|_| item.boundary.detail.is_some());
    let grave = item.findings.iter().filter(|it| it.severity == Severity::High).map(finding);
    let details = [circumstances(item)].into_iter().chain(blocked).chain(grave);
    let head = format!("{}  {:12}  {}", item.id, kind(item), item.title);
    [head].into_iter().chain(details.map(|line| format!("    {line}"))).collect()
}

/// Every line of a section is indented, so no text can pass for a heading.
pub(in crate::commands) fn section<S: AsRef<str>>(
    heading: &str,
    lines: impl IntoIterator<Item = S>,
) -> Vec<String> {
    let lines: Vec<_> = lines.into_iter().map(|line| format!("  {}", line.as_ref())).collect();
    if lines.is_empty() { lines } else { [vec![String::new(), heading.into()], lines].concat() }
}

/// A carriage return stays in its line, where it is shown escaped.
pub(in crate::commands) fn lines_of(text: &Option<String>) -> impl Iterator<Item = &str> {
    text.iter().flat_map(|text| text.split_terminator('\n'))
}

pub(super) fn in_full(item: &Pending) -> Vec<String> {
    let id = &item.id;
    let answer = |term: &TermKind| match (term, item.kind) {
        (TermKind::Once, _) => format!("reeve approve {id}             run this request, once"),
        (TermKind::For, _) => format!("reeve approve {id} --for 1h    add the rule for a while"),
        (TermKind::Always, Kind::Call) => format!("reeve approve {id} --always    run it, and add the rule"),
        (TermKind::Always, Kind::Proposal) => format!("reeve approve {id}             add the rule"),
        (TermKind::Always, _) => format!("reeve approve {id}             accept the change"),
    };
    let answers = item.terms.iter().map(answer).chain([format!("reeve reject {id} --reason TEXT")]);
    [
        vec![format!("{id}  {}  {}", kind(item), item.title), circumstances(item)],
        section("The agent says, unchecked:", lines_of(&item.intent)),
        section("Why it waits:", &item.reason),
        section("Request:", lines_of(&item.request)),
        section("Rule:", lines_of(&item.rule)),
        section("Change:", lines_of(&item.diff).filter(|_| item.rule.is_none())),
        section("The rule makes possible, for example:", &item.examples),
        section("Findings:", item.findings.iter().map(finding)),
        section("Boundary:", boundary(item)),
        section("Answer:", answers),
    ]
    .concat()
}
