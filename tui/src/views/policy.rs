//! The policies, as they are enforced now.

use reeve_control::EffectivePolicy;

use super::{Instances, file_name};
use crate::browser::{Cell, Column, Item, Shape};
use crate::clock::Clock;
use crate::doc::{Doc, Look};
use crate::theme;

pub(super) struct Row {
    instance: String,
    policy: EffectivePolicy,
}

pub(super) fn rows(instances: &Instances) -> impl Iterator<Item = Row> {
    instances.iter().flat_map(|(id, instance)| {
        instance.policies.iter().map(|policy| Row { instance: id.clone(), policy: policy.clone() })
    })
}

impl Item for Row {
    const TITLE: &str = "Policies in force";
    const SHAPE: Shape = Shape::Document;
    const COLUMNS: &[Column] =
        &[Column::fill("POLICY", 1), Column::fill("CALLERS", 1), Column::fixed("INSTANCE", 12)];
    const EMPTY: &str = "No running instance has given its policy yet.";

    fn key(&self) -> String {
        format!("{} {} {}", self.instance, self.policy.policy, self.policy.callers.join(" "))
    }

    fn cells(&self, _: &Clock) -> Vec<Cell> {
        vec![
            (file_name(&self.policy.policy).to_owned(), theme::STRONG),
            (self.policy.callers.join(", "), theme::PLAIN),
            (self.instance.clone(), theme::FAINT),
        ]
    }

    fn words(&self) -> String {
        format!("{} {}", self.key(), self.policy.yaml)
    }

    fn heading(&self, _: &Clock) -> (String, Option<Cell>) {
        let title = format!("{}, with includes and approved rules", file_name(&self.policy.policy));
        (title, Some((self.policy.policy_revision.clone(), theme::FAINT)))
    }

    fn detail(&self, _: &Clock) -> Doc {
        let mut doc = Doc::default();
        doc.field("File", &self.policy.policy);
        for warning in &self.policy.warnings {
            doc.field_as("Warning", warning, Look::Lines(theme::WARNING));
        }
        doc.block(&self.policy.yaml, Look::Yaml);
        doc
    }
}
