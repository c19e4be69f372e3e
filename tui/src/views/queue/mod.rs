//! What waits for an answer, and the keys that answer it.

mod arguments;
mod detail;

use std::cell::OnceCell;
use std::collections::HashSet;

use jiff::Timestamp;
use ratatui::style::Style;
use reeve_control::{Author, BoundaryResult, Kind, Pending, Severity, Term, TermKind};

use super::Instances;
use crate::app::{Intent, Subject};
use crate::browser::{Cell, Column, Item, Shape};
use crate::clock::Clock;
use crate::doc::Doc;
use crate::keys::Action;
use crate::link::{Order, STORE};
use crate::{text, theme};

const AN_HOUR: Term = Term::For { seconds: 3600 };
const ANSWERS: [Action; 6] = [
    Action::ApproveOnce,
    Action::ApproveForAnHour,
    Action::ApproveFor,
    Action::ApproveAlways,
    Action::Edit,
    Action::Reject,
];

pub(crate) struct Waiting {
    /// One of the instances that can answer it.
    pub instance: String,
    pub item: Pending,
    /// Of a held tool call, once they have been looked at.
    arguments: OnceCell<Option<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// A client waits, and will not for long.
    Held,
    /// The proposal of an agent that may still be running.
    Asked,
    Other,
    Draft,
}

/// The most urgent first, and then the oldest. `whole` is an item's unabridged self.
pub(super) fn rows(instances: &Instances, whole: Option<&Pending>) -> Vec<Waiting> {
    let mut seen = HashSet::new();
    let listed =
        instances.iter().flat_map(|(id, instance)| instance.queue.iter().map(move |item| (id, item)));
    let row = |(instance, item): (&String, &Pending)| {
        let mut item = item.clone();
        if let Some(whole) = whole.filter(|whole| whole.id == item.id && whole.token == item.token) {
            (item.request, item.request_bytes) = (whole.request.clone(), whole.request_bytes);
        }
        Waiting { instance: instance.clone(), item, arguments: OnceCell::new() }
    };
    let mut rows: Vec<_> = listed.filter(|(_, item)| seen.insert(&item.id)).map(row).collect();
    rows.sort_by_key(|row| (row.urgency(), row.item.created));
    rows
}

impl Waiting {
    /// Of a call whose client still waits.
    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.item.deadline.filter(|_| !self.item.abandoned)
    }

    /// How much of the request has yet to be fetched.
    pub(crate) fn missing_bytes(&self) -> usize {
        self.item.request_bytes.saturating_sub(self.item.request.as_ref().map_or(0, String::len))
    }

    pub(crate) fn urgency(&self) -> Urgency {
        match (self.item.kind, self.item.author) {
            _ if self.deadline().is_some() => Urgency::Held,
            (Kind::Proposal, Author::Agent) if self.instance != STORE => Urgency::Asked,
            (Kind::Proposal, Author::Reeve) => Urgency::Draft,
            _ => Urgency::Other,
        }
    }

    /// A short name, a long one, and their colour.
    fn kind(&self) -> (&'static str, &'static str, Style) {
        match (self.item.kind, self.item.author) {
            (Kind::Call, _) => ("held", "Held call", theme::WARNING.bold()),
            (Kind::Proposal, Author::Agent) => ("proposal", "The agent's proposal", theme::ACCENT.bold()),
            (Kind::Proposal, Author::Operator) => ("rule", "An operator's rule", theme::ACCENT),
            (Kind::Proposal, Author::Reeve) => ("draft", "Drafted from denials", theme::FAINT),
            (Kind::ToolChange, _) => ("tool", "Changed tool", theme::WARNING),
            (Kind::PolicyChange, _) => ("file", "Changed file", theme::WARNING),
        }
    }

    fn risk(&self) -> Cell {
        let gravest = self.item.findings.iter().map(|finding| finding.severity).max();
        let (word, style) = match self.item.boundary.result {
            BoundaryResult::ExceedsBoundary => ("outside", theme::BAD.bold()),
            BoundaryResult::Inconclusive => ("unproved", theme::BAD.bold()),
            _ => gravest.map_or(("-", theme::FAINT), severity),
        };
        (word.to_owned(), style)
    }

    fn approve(&self, term: Option<Term>) -> Result<Intent, String> {
        let (kind, terms) = (term.map_or(TermKind::For, Term::kind), &self.item.terms);
        if !terms.contains(&kind) {
            let key = |term: &TermKind| match term {
                TermKind::Once => "a approves it once",
                TermKind::For => "t approves it for an hour",
                TermKind::Always => "A approves it for good",
            };
            let keys: Vec<_> = terms.iter().map(key).chain(["r rejects it"]).collect();
            return Err(format!("This cannot be approved that way: {}", keys.join(", ")));
        }
        if self.missing_bytes() > 0 {
            return Err("The whole request has not arrived yet".to_owned());
        }
        let Subject { id, token, .. } = self.subject();
        Ok(match term {
            Some(term) => Intent::Send(self.subject().order(Order::Approve { id, token, term })),
            None => Intent::AskTerm(self.subject()),
        })
    }

    fn subject(&self) -> Subject {
        let Pending { id, token, title, .. } = &self.item;
        Subject {
            instance: self.instance.clone(),
            id: id.clone(),
            token: token.clone(),
            title: title.clone(),
        }
    }
}

fn severity(severity: Severity) -> (&'static str, Style) {
    match severity {
        Severity::High => ("high", theme::BAD.bold()),
        Severity::Medium => ("medium", theme::WARNING),
        Severity::Low => ("low", theme::FAINT),
    }
}

impl Item for Waiting {
    const TITLE: &str = "Waiting for you";
    const SHAPE: Shape = Shape::Document;
    const COLUMNS: &[Column] = &[
        Column::fixed("KIND", 8),
        Column::fixed("WAIT", 5),
        Column::fixed("RISK", 8),
        Column::fixed("FROM", 10).from(78),
        Column::fill("WHAT", 1),
    ];
    const EMPTY: &str = "Nothing waits. Held calls, agents' proposals, rules drafted from denials, and changed tools and files come here.";

    fn key(&self) -> String {
        self.item.id.clone()
    }

    fn version(&self) -> String {
        format!("{} {}", self.item.token, self.missing_bytes() > 0)
    }

    fn cells(&self, clock: &Clock) -> Vec<Cell> {
        let (Pending { title, count, caller, binary, .. }, (kind, _, style)) = (&self.item, self.kind());
        vec![
            (kind.to_owned(), style),
            match self.deadline() {
                Some(deadline) => (clock.countdown(deadline), style),
                None => (clock.age(self.item.created), theme::FAINT),
            },
            self.risk(),
            (binary.as_deref().map_or(caller.as_str(), super::file_name).to_owned(), theme::PLAIN),
            (
                if *count > 1 { format!("{}× {title}", text::number(*count)) } else { title.clone() },
                theme::FOREIGN,
            ),
        ]
    }

    fn words(&self) -> String {
        let Pending { id, title, caller, binary, intent, request, rule, diff, .. } = &self.item;
        let risk = self.risk().0;
        let optional = [binary, intent, request, if rule.is_some() { rule } else { diff }]
            .into_iter()
            .flatten()
            .map(String::as_str);
        [self.kind().0, &risk, &self.instance, id, title, caller]
            .into_iter()
            .chain(optional)
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn heading(&self, clock: &Clock) -> (String, Option<Cell>) {
        let countdown =
            |deadline| (format!("{} left", clock.countdown(deadline)), theme::badge(theme::WARNING));
        (self.kind().1.to_owned(), self.deadline().map(countdown))
    }

    fn detail(&self, clock: &Clock) -> Doc {
        self.describe(clock)
    }

    fn act(&self, action: Action) -> Option<Result<Intent, String>> {
        Some(match action {
            Action::ApproveOnce => self.approve(Some(Term::Once)),
            Action::ApproveForAnHour => self.approve(Some(AN_HOUR)),
            Action::ApproveFor => self.approve(None),
            Action::ApproveAlways => self.approve(Some(Term::Always)),
            Action::Edit => match &self.item.rule {
                Some(rule) => Ok(Intent::Edit(self.subject(), rule.clone())),
                None => Err("This has no rule to edit".to_owned()),
            },
            Action::Reject => Ok(Intent::AskReason(self.subject())),
            _ => return None,
        })
    }

    fn offers(&self) -> Vec<Action> {
        ANSWERS.into_iter().filter(|action| matches!(self.act(*action), Some(Ok(_)))).collect()
    }
}
