//! Each sandbox, and what is enforced in it.

use ratatui::style::Style;
use reeve_control::{Coverage, SandboxStatus};

use super::Instances;
use crate::browser::{Cell, Column, Item, Shape};
use crate::clock::Clock;
use crate::doc::{Doc, Look};
use crate::theme;

pub(super) struct Row {
    instance: String,
    sandbox: SandboxStatus,
}

pub(super) fn rows(instances: &Instances) -> impl Iterator<Item = Row> {
    let statuses = instances.values().filter_map(|instance| instance.status.as_ref());
    statuses.flat_map(|status| {
        status.sandboxes.iter().map(|sandbox| Row { instance: status.id.clone(), sandbox: sandbox.clone() })
    })
}

impl Row {
    fn coverage(&self) -> Cell {
        let all = &self.sandbox.protections;
        let full = all.iter().filter(|protection| protection.enforced == Coverage::Full).count();
        let style = if full == all.len() { theme::GOOD } else { theme::WARNING.bold() };
        (format!("{full} of {}", all.len()), style)
    }
}

fn mark(coverage: Coverage) -> (&'static str, Style) {
    match coverage {
        Coverage::Full => ("✓ full", theme::GOOD),
        Coverage::Partial => ("~ partial", theme::WARNING.bold()),
        Coverage::None => ("✗ none", theme::BAD.bold()),
    }
}

impl Item for Row {
    const TITLE: &str = "Sandboxes";
    const SHAPE: Shape = Shape::Document;
    const COLUMNS: &[Column] = &[
        Column::fixed("NAME", 16),
        Column::fixed("BACKEND", 10),
        Column::fixed("ENFORCED", 8),
        Column::fill("COMMAND", 1),
    ];
    const EMPTY: &str = "No sandbox is running. `reeve run -- COMMAND` starts one, and so does a server with `sandbox` in the config.";

    fn key(&self) -> String {
        format!("{}/{}", self.instance, self.sandbox.name)
    }

    fn cells(&self, _: &Clock) -> Vec<Cell> {
        let SandboxStatus { name, backend, command, .. } = &self.sandbox;
        vec![
            (name.clone(), theme::STRONG),
            (backend.clone(), theme::PLAIN),
            self.coverage(),
            (command.join(" "), theme::PLAIN),
        ]
    }

    fn words(&self) -> String {
        [self.key(), self.sandbox.backend.clone(), self.sandbox.command.join(" ")].join(" ")
    }

    fn heading(&self, _: &Clock) -> (String, Option<Cell>) {
        let (share, style) = self.coverage();
        (self.sandbox.name.clone(), Some((format!("{share} in full"), theme::badge(style))))
    }

    fn detail(&self, _: &Clock) -> Doc {
        let mut doc = Doc::default();
        for protection in &self.sandbox.protections {
            let what = format!("{}: {}", protection.name, protection.detail);
            doc.labelled(mark(protection.enforced), &what, Look::Prose(theme::PLAIN));
        }
        doc.heading("About")
            .field("Command", &self.sandbox.command.join(" "))
            .field("Backend", &self.sandbox.backend)
            .field("Instance", &self.instance);
        doc
    }
}
