//! All that a yes would allow, with what decides the answer first.

use reeve_control::{BoundaryResult, Kind, Pending};

use super::{Waiting, arguments, severity};
use crate::clock::Clock;
use crate::doc::{Doc, Look};
use crate::theme;
use crate::views::name_of;

impl Waiting {
    pub(super) fn describe(&self, clock: &Clock) -> Doc {
        let (item, mut doc) = (&self.item, Doc::default());
        if item.abandoned {
            doc.note("The client has given up. A yes lets one identical retry through.", theme::WARNING);
        }
        // A long request pushes the findings out of sight, and the keys that add the rule work all the same.
        let open = item.findings.iter().find(|finding| finding.code == "open_ended");
        if let Some(finding) = open.filter(|_| item.kind == Kind::Call) {
            doc.note(&format!("With t or A, {}.", finding.message), theme::WARNING);
        }
        let request = item.request.as_deref().filter(|_| item.kind == Kind::Call);
        let arguments = self.arguments.get_or_init(|| request.and_then(arguments::of));
        if item.kind == Kind::Call {
            match arguments {
                Some(arguments) => {
                    doc.heading("The agent's call")
                        .block(&item.title, Look::Foreign)
                        .block(arguments, Look::Foreign);
                }
                None => self.describe_request(&mut doc, "The agent's request"),
            }
            if item.rule.is_some() {
                doc.heading("Approving for more than this once adds a rule");
            }
        }
        self.describe_proof(&mut doc);
        match item.kind {
            Kind::Call => &mut doc,
            Kind::Proposal => doc.heading("A yes adds"),
            Kind::ToolChange => doc.heading("The server's tool has changed, in the server's own words"),
            Kind::PolicyChange => doc.heading("The file has changed, and an agent could have done it"),
        };
        self.describe_change(&mut doc);
        if let Some(intent) = &item.intent {
            doc.heading("The agent's reason, which nothing has checked").block(intent, Look::Foreign);
        }
        if item.kind != Kind::Call {
            self.describe_request(&mut doc, "The agent's latest request");
        } else if arguments.is_some() {
            self.describe_request(&mut doc, "The whole of the agent's request");
        }
        doc.heading("About")
            .field_as("What", &item.title, Look::Foreign)
            .field("Why", item.reason.as_deref().unwrap_or_default())
            .field("Program", item.binary.as_deref().unwrap_or_default())
            .field("Caller", &item.caller)
            .field("Subject", item.subject.as_deref().unwrap_or_default())
            .field("Since", &clock.date_and_time(item.created))
            .field("Id", &format!("{}, at {}", item.id, name_of(&self.instance)));
        doc
    }

    fn describe_request(&self, doc: &mut Doc, heading: &str) {
        if let Some(request) = &self.item.request {
            doc.heading(heading).block(request, Look::Foreign);
        }
        if self.missing_bytes() > 0 {
            doc.omission(self.missing_bytes(), "They are being fetched.");
        }
    }

    fn describe_proof(&self, doc: &mut Doc) {
        let boundary = &self.item.boundary;
        let (verdict, style) = match boundary.result {
            BoundaryResult::NoBoundary if self.item.rule.is_none() => ("", theme::FAINT),
            BoundaryResult::NoBoundary => ("There is none to check against", theme::FAINT),
            BoundaryResult::WithinBoundary => ("✓ Proved to stay within it", theme::GOOD),
            BoundaryResult::ExceedsBoundary => ("✗ Exceeded, so this cannot be approved", theme::BAD.bold()),
            BoundaryResult::Inconclusive => ("✗ Not proved, so this cannot be approved", theme::BAD.bold()),
        };
        doc.field_as("Boundary", verdict, Look::Prose(style));
        doc.field_as(" ", boundary.detail.as_deref().unwrap_or_default(), Look::Prose(style.not_bold()));
        for finding in &self.item.findings {
            let (word, style) = severity(finding.severity);
            doc.labelled((&word.to_uppercase(), style.bold()), &finding.message, Look::Prose(theme::PLAIN));
        }
    }

    fn describe_change(&self, doc: &mut Doc) {
        let Pending { diff, rule, examples, .. } = &self.item;
        match (rule, diff) {
            // The whole rule, since a diff's few lines of context need not name its server or its host.
            (Some(rule), _) => {
                let lines = rule.strip_prefix("version: 1\n").unwrap_or(rule).split_inclusive('\n');
                doc.block(&lines.flat_map(|line| ["+", line]).collect::<String>(), Look::Diff)
            }
            (None, Some(diff)) => doc.block(diff, Look::Diff),
            (None, None) => doc,
        };
        if !examples.is_empty() {
            doc.heading("That would allow, for example");
            for example in examples {
                doc.note(example, theme::PLAIN);
            }
        }
    }
}
