//! Denials, with repeats and near repeats in one row.

use std::collections::HashMap;
use std::rc::Rc;

use jiff::Timestamp;
use reeve_control::with_ids_as;

use super::Decision;
use crate::app::Intent;
use crate::browser::{Browser, Cell, Column, Item, Shape};
use crate::clock::Clock;
use crate::doc::{Doc, Look};
use crate::keys::Action;
use crate::{text, theme};

const MAX_GROUPS: usize = 1000;
const MAX_SAMPLES: usize = 5;

pub(crate) struct Groups {
    groups: HashMap<Rc<str>, Rc<Group>>,
    browser: Browser<Group>,
    has_changed: bool,
}

#[derive(Clone)]
pub(crate) struct Group {
    key: Rc<str>,
    count: u64,
    first: Timestamp,
    latest: Rc<Decision>,
    /// Some of the different requests.
    samples: Vec<Rc<str>>,
}

impl Groups {
    pub(super) fn new() -> Self {
        Groups { groups: HashMap::new(), browser: Browser::new(), has_changed: false }
    }

    pub(crate) fn add(&mut self, denial: &Rc<Decision>) {
        let (event, request) = (denial.event(), denial.request());
        let who = (event.owner(), &event.binary, &event.rule, event.audited);
        let key: Rc<str> = format!("{who:?} {} {}", denial.place(), with_ids_as("*", &request)).into();
        if self.groups.len() >= MAX_GROUPS && !self.groups.contains_key(&key) {
            self.forget_the_stalest();
        }
        let (first, latest) = (denial.0.time, denial.clone());
        let group = self.groups.entry(key.clone());
        let group =
            group.or_insert_with(|| Group { key, count: 0, first, latest, samples: Vec::new() }.into());
        let group = Rc::make_mut(group);
        group.count += 1;
        group.first = group.first.min(first);
        if denial.0.time >= group.latest.0.time {
            group.latest = denial.clone();
        }
        if group.samples.len() < MAX_SAMPLES && !group.samples.iter().any(|sample| **sample == request) {
            group.samples.push(request.into());
        }
        self.has_changed = true;
    }

    /// A tenth at a time, so that a flood of different denials does not sort for each one.
    fn forget_the_stalest(&mut self) {
        let mut ages: Vec<_> =
            self.groups.values().map(|group| (group.latest.0.time, group.key.clone())).collect();
        for (_, key) in ages.select_nth_unstable(MAX_GROUPS / 10).0 {
            self.groups.remove(key);
        }
    }

    /// Newest first, by their first denial, so that a repeat moves nothing.
    pub(super) fn browser(&mut self) -> &mut Browser<Group> {
        if std::mem::take(&mut self.has_changed) {
            let mut groups: Vec<_> = self.groups.values().cloned().collect();
            groups.sort_unstable_by(|a, b| (b.first, &a.key).cmp(&(a.first, &b.key)));
            self.browser.rows.set(groups);
        }
        &mut self.browser
    }
}

impl Item for Group {
    const TITLE: &str = "Denials";
    const SHAPE: Shape = Shape::Table;
    const COLUMNS: &[Column] = &[
        Column::fixed("  TIMES", 7),
        Column::fixed("LAST", 4),
        Column::fixed("", 5),
        Column::fixed("FROM", 10).from(72),
        Column::fill("TO", 3),
        Column::fill("THE AGENT'S REQUEST", 5),
    ];
    const EMPTY: &str = "Nothing has been denied.";

    fn key(&self) -> String {
        self.key.to_string()
    }

    fn cells(&self, clock: &Clock) -> Vec<Cell> {
        let (request, (verdict, style)) = (self.latest.request(), self.latest.verdict());
        vec![
            (format!("{:>7}", text::number(self.count)), theme::STRONG),
            (clock.age(self.latest.0.time), theme::FAINT),
            (verdict.to_owned(), style),
            (self.latest.who().to_owned(), theme::PLAIN),
            (self.latest.place(), theme::PLAIN),
            (if self.samples.len() > 1 { with_ids_as("*", &request) } else { request }, theme::FOREIGN),
        ]
    }

    fn words(&self) -> String {
        format!("{} {} {}", self.latest.words(), self.samples.join(" "), self.key)
    }

    fn heading(&self, clock: &Clock) -> (String, Option<Cell>) {
        let (time, badge) = self.latest.heading(clock);
        let title =
            format!("The latest of {} since {}", text::number(self.count), clock.time_of_day(self.first));
        (if self.count == 1 { time } else { title }, badge)
    }

    fn detail(&self, clock: &Clock) -> Doc {
        let mut doc = self.latest.detail(clock);
        if self.samples.len() > 1 {
            doc.heading("Among the agent's requests");
            for sample in &self.samples {
                doc.block(sample, Look::Foreign);
            }
        }
        doc
    }

    fn act(&self, action: Action) -> Option<Result<Intent, String>> {
        self.latest.act(action)
    }

    fn offers(&self) -> Vec<Action> {
        self.latest.offers()
    }
}
