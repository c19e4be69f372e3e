//! Decisions, as they are made.

use std::rc::Rc;

use ratatui::style::Style;
use reeve_control::{Event, LiveEvent, Side, Verdict};

use super::file_name;
use crate::app::Intent;
use crate::browser::{Browser, Cell, Column, Item, Shape};
use crate::clock::Clock;
use crate::doc::{Doc, Look};
use crate::keys::Action;
use crate::link::{Addressed, Order};
use crate::theme;

const MAX_DECISIONS: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;

/// The latest decisions.
pub(crate) struct Feed {
    pub browser: Browser<Decision>,
    bytes: usize,
}

pub(crate) struct Decision(pub LiveEvent);

impl Feed {
    pub(super) fn new() -> Self {
        Feed { browser: Browser::new(), bytes: 0 }
    }

    pub(crate) fn push(&mut self, decision: Rc<Decision>) {
        self.bytes += decision.bytes();
        self.browser.rows.push(decision);
        while self.browser.rows.latest().len() > MAX_DECISIONS || self.bytes > MAX_BYTES {
            self.bytes -= self.browser.rows.pop_oldest().map_or(self.bytes, |oldest| oldest.bytes());
        }
    }

    /// After an instance's past has been pushed behind another's present.
    pub(crate) fn sort(&mut self) {
        let mut all = Vec::from(self.browser.rows.latest().clone());
        all.sort_by_key(|decision| decision.0.time);
        self.browser.rows.set(all);
    }
}

impl Decision {
    pub(crate) fn event(&self) -> &Event {
        &self.0.event
    }

    /// Whether the policy said no, even if audit mode let it through.
    pub(crate) fn is_denial(&self) -> bool {
        self.event().verdict == Verdict::Deny || self.event().audited
    }

    pub(super) fn verdict(&self) -> (&'static str, Style) {
        let style = match self.event().verdict {
            Verdict::Allow if self.event().audited => theme::WARNING,
            Verdict::Allow => theme::GOOD,
            Verdict::Ask => theme::WARNING.bold(),
            Verdict::Deny => theme::BAD.bold(),
        };
        (self.event().outcome(), style)
    }

    /// The program where it is known, and else the caller.
    pub(super) fn who(&self) -> &str {
        let Event { binary, subject, caller, .. } = self.event();
        binary.as_deref().map_or(subject.as_ref().unwrap_or(caller), file_name)
    }

    pub(super) fn place(&self) -> String {
        self.event().counterpart().unwrap_or("reeve".into())
    }

    pub(super) fn request(&self) -> String {
        let Event { method, target, operations, .. } = self.event();
        let request = target.as_ref().map_or_else(|| method.clone(), |target| format!("{method} {target}"));
        if operations.is_empty() { request } else { format!("{request}: {}", operations.join(", ")) }
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        let Event { caller, subject, session, server, host, binary, method, target, rule, reason, .. } =
            self.event();
        let optional = [subject, session, server, host, binary, target, rule].into_iter().flatten();
        [caller, method, reason]
            .into_iter()
            .chain(optional)
            .chain(&self.event().operations)
            .map(String::as_str)
    }

    fn bytes(&self) -> usize {
        self.texts().map(str::len).sum()
    }
}

impl Item for Decision {
    const TITLE: &str = "Decisions";
    const SHAPE: Shape = Shape::Stream;
    const COLUMNS: &[Column] = &[
        Column::fixed("TIME", 8).from(64),
        Column::fixed("", 5),
        Column::fixed("INSTANCE", 12).from(120),
        Column::fixed("FROM", 10).from(72),
        Column::fill("TO", 3),
        Column::fill("THE AGENT'S REQUEST", 5),
        Column::fill("RULE", 3).from(100),
    ];
    const EMPTY: &str = "Decisions appear here as they are made, by every `reeve serve`, `reeve mcp` and `reeve run` of yours.";

    fn key(&self) -> String {
        format!("{}/{}", self.0.instance, self.0.seq)
    }

    fn cells(&self, clock: &Clock) -> Vec<Cell> {
        let (verdict, style) = self.verdict();
        vec![
            (clock.time_of_day(self.0.time), theme::FAINT),
            (verdict.to_owned(), style),
            (self.0.instance.clone(), theme::FAINT),
            (self.who().to_owned(), theme::PLAIN),
            (self.place(), theme::PLAIN),
            (self.request(), theme::FOREIGN),
            (self.event().rule.clone().unwrap_or_default(), theme::FAINT),
        ]
    }

    fn words(&self) -> String {
        let (place, request) = (self.place(), self.request());
        let more = [self.verdict().0, &self.0.instance, &place, &request];
        self.texts().chain(more).collect::<Vec<_>>().join(" ")
    }

    fn heading(&self, clock: &Clock) -> (String, Option<Cell>) {
        let (verdict, style) = self.verdict();
        (clock.date_and_time(self.0.time), Some((verdict.to_uppercase(), theme::badge(style))))
    }

    fn detail(&self, _: &Clock) -> Doc {
        let (event, mut doc) = (self.event(), Doc::default());
        let is_reply = event.from == Side::Server;
        doc.field_as(if is_reply { "Server" } else { "Agent" }, &self.request(), Look::Foreign)
            .field(if is_reply { "From" } else { "To" }, &self.place())
            .field_as("Why", &event.reason, Look::Prose(self.verdict().1.not_bold()));
        if event.audited {
            doc.field_as(
                "Audit",
                "It went through, as its endpoint only audits",
                Look::Prose(theme::WARNING),
            );
        }
        let door = event
            .protocol
            .as_ref()
            .map_or(event.door.clone(), |protocol| format!("{}, {protocol}", event.door));
        doc.field("Rule", event.rule.as_deref().unwrap_or("none"))
            .field("Program", event.binary.as_deref().unwrap_or("not identified"))
            .field("Caller", &event.caller)
            .field("Subject", event.subject.as_deref().unwrap_or_default())
            .field("Answer to", event.approval.as_deref().unwrap_or_default())
            .field("Secrets", &event.credentials.join(", "))
            .field("Error", event.error.as_deref().unwrap_or_default())
            .field("Door", &door)
            .field("Session", event.session.as_deref().unwrap_or_default())
            .field("Policy", &event.policy_revision)
            .field("Record", &format!("{} of instance {}", self.0.seq, self.0.instance));
        doc
    }

    fn act(&self, action: Action) -> Option<Result<Intent, String>> {
        (action == Action::MakeRule).then(|| {
            let body = Order::Draft(self.event().clone().into());
            let order = Intent::Send(Addressed { instance: self.0.instance.clone(), body });
            if self.is_denial() { Ok(order) } else { Err("Only a denial can be made into a rule".to_owned()) }
        })
    }

    fn offers(&self) -> Vec<Action> {
        if self.is_denial() { vec![Action::MakeRule] } else { Vec::new() }
    }
}
