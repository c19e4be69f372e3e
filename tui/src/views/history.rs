//! Each change to the approved rules, and the way back.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use reeve_control::{Cause, Revision};

use super::{Instances, file_name};
use crate::app::Intent;
use crate::browser::{Cell, Column, Item, Shape};
use crate::clock::Clock;
use crate::doc::{Doc, Look};
use crate::keys::Action;
use crate::link::{Addressed, Order};
use crate::{text, theme};

const ORIGIN: &str = "Before any rule was approved";

pub(super) struct Row {
    /// One of the instances that enforce this policy.
    instance: String,
    /// All of the policy's revisions, newest first.
    revisions: Rc<[Revision]>,
    /// One past the last stands for revision 0.
    place: usize,
}

/// Newest first. Instances that share a policy tell the same history, and the one that is furthest on is believed.
pub(super) fn rows(instances: &Instances) -> Vec<Row> {
    let mut policies: BTreeMap<&str, (&String, Vec<&Revision>)> = BTreeMap::new();
    for (id, instance) in instances {
        for newest in &instance.history {
            if policies.get(&*newest.policy).is_none_or(|(_, known)| known[0].revision < newest.revision) {
                let all = instance.history.iter().filter(|revision| revision.policy == newest.policy);
                policies.insert(&newest.policy, (id, all.collect()));
            }
        }
    }
    let mut rows = Vec::new();
    for (instance, revisions) in policies.into_values() {
        let revisions: Rc<[Revision]> = revisions.into_iter().cloned().collect();
        let row = |place| Row { instance: instance.clone(), revisions: revisions.clone(), place };
        rows.extend((0..=revisions.len()).map(row));
    }
    rows.sort_by_key(|row| Reverse(row.revision().map(|revision| revision.time)));
    rows
}

impl Row {
    fn revision(&self) -> Option<&Revision> {
        self.revisions.get(self.place)
    }

    fn number(&self) -> u64 {
        self.revision().map_or(0, |revision| revision.revision)
    }

    fn policy(&self) -> &str {
        &self.revisions[0].policy
    }

    fn summary(&self) -> &str {
        self.revision().map_or(ORIGIN, |revision| &revision.summary)
    }

    fn cause(&self) -> Cell {
        let (word, style) = match self.revision().map(|revision| revision.cause) {
            Some(Cause::Approval) => ("approval", theme::GOOD),
            Some(Cause::Automatic) => ("automatic", theme::ACCENT),
            Some(Cause::Rollback) => ("rollback", theme::WARNING),
            None => ("", theme::PLAIN),
        };
        (word.to_owned(), style)
    }

    fn roll_back(&self) -> Intent {
        let mut doc = Doc::default();
        doc.note(
            &format!("This undoes {} of {}.", text::count(self.place, "change"), self.policy()),
            theme::PLAIN,
        );
        for undone in &self.revisions[..self.place] {
            doc.heading(&format!("Undoing {}: {}", undone.revision, undone.summary));
            doc.block(&reversed(&undone.diff), Look::Diff);
        }
        let body = Order::RollBack { policy: self.policy().to_owned(), revision: self.number() };
        let order = Addressed { instance: self.instance.clone(), body };
        Intent::Confirm { title: format!("Roll back to revision {}?", self.number()), doc, order }
    }
}

fn reversed(diff: &str) -> String {
    let reverse = |line: &str| match line.split_at_checked(1) {
        Some(("+", rest)) => format!("-{rest}"),
        Some(("-", rest)) => format!("+{rest}"),
        _ => line.to_owned(),
    };
    diff.split_inclusive('\n').map(reverse).collect()
}

impl Item for Row {
    const TITLE: &str = "History of approved rules";
    const SHAPE: Shape = Shape::Document;
    const COLUMNS: &[Column] = &[
        Column::fixed("REV", 4),
        Column::fixed("AGE", 4),
        Column::fixed("BY", 9),
        Column::fixed("POLICY", 14).from(70),
        Column::fill("WHAT", 1),
    ];
    const EMPTY: &str = "No rule has been approved yet.";

    fn key(&self) -> String {
        format!("{} {}", self.policy(), self.number())
    }

    fn cells(&self, clock: &Clock) -> Vec<Cell> {
        vec![
            (self.number().to_string(), theme::STRONG),
            (self.revision().map(|revision| clock.age(revision.time)).unwrap_or_default(), theme::FAINT),
            self.cause(),
            (file_name(self.policy()).to_owned(), theme::PLAIN),
            (self.summary().to_owned(), theme::PLAIN),
        ]
    }

    fn words(&self) -> String {
        let diff = self.revision().map_or("", |revision| &revision.diff);
        [&self.key(), &self.cause().0, self.summary(), diff].join(" ")
    }

    fn heading(&self, _: &Clock) -> (String, Option<Cell>) {
        let badge = (self.place == 0).then(|| ("IN FORCE".to_owned(), theme::badge(theme::GOOD)));
        (format!("Revision {} of {}", self.number(), file_name(self.policy())), badge)
    }

    fn detail(&self, clock: &Clock) -> Doc {
        let mut doc = Doc::default();
        doc.field("What", self.summary()).field("Policy", self.policy());
        if let Some(revision) = self.revision() {
            doc.field("When", &clock.date_and_time(revision.time));
            doc.field("By", &revision.by.as_ref().map(ToString::to_string).unwrap_or_default());
            doc.heading("What changed").block(&revision.diff, Look::Diff);
        }
        doc
    }

    fn act(&self, action: Action) -> Option<Result<Intent, String>> {
        (action == Action::RollBack).then(|| match self.place {
            0 => Err("This revision is in force. Choose the one to go back to".to_owned()),
            _ => Ok(self.roll_back()),
        })
    }

    fn offers(&self) -> Vec<Action> {
        if self.place > 0 { vec![Action::RollBack] } else { Vec::new() }
    }
}
