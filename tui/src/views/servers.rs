//! Each instance, and the health of its MCP servers.

use reeve_control::{InstanceStatus, Mode, ServerState, ServerStatus};

use super::Instances;
use crate::browser::{Cell, Column, Item, Shape};
use crate::clock::Clock;
use crate::doc::{Doc, Look};
use crate::link::STORE;
use crate::theme;

pub(super) enum Row {
    Instance { id: String, status: Option<Box<InstanceStatus>>, trouble: Option<(&'static str, String)> },
    Server { instance: String, server: ServerStatus },
}

/// The oldest instance first, each above its servers.
pub(super) fn rows(instances: &Instances) -> Vec<Row> {
    let mut instances: Vec<_> =
        instances.iter().filter(|(id, it)| *id != STORE || it.trouble().is_some()).collect();
    instances.sort_by_key(|(_, instance)| instance.status.as_ref().map(|status| status.started));
    let mut rows = Vec::new();
    for (id, instance) in instances {
        let trouble = instance.trouble().map(|(what, why)| (what, why.to_owned()));
        rows.push(Row::Instance { id: id.clone(), status: instance.status.clone().map(Box::new), trouble });
        let servers = instance.status.iter().flat_map(|status| &status.servers);
        rows.extend(servers.map(|server| Row::Server { instance: id.clone(), server: server.clone() }));
    }
    rows
}

impl Row {
    fn name(&self) -> String {
        match self {
            Row::Instance { id, status, .. } => match status.as_ref().map(|status| status.mode) {
                Some(Mode::Serve) => format!("reeve serve {id}"),
                Some(Mode::Mcp) => format!("reeve mcp {id}"),
                Some(Mode::Run) => format!("reeve run {id}"),
                None => super::name_of(id),
            },
            Row::Server { server, .. } => server.name.clone(),
        }
    }

    fn health(&self) -> Cell {
        let (word, style) = match self {
            Row::Instance { trouble: Some(_), .. } => ("trouble", theme::BAD.bold()),
            Row::Instance { .. } => ("running", theme::GOOD),
            Row::Server { server, .. } => match server.state {
                ServerState::Idle => ("idle", theme::FAINT),
                ServerState::Starting => ("starting", theme::WARNING),
                ServerState::Running => ("running", theme::GOOD),
                ServerState::Failed => ("failed", theme::BAD.bold()),
            },
        };
        (word.to_owned(), style)
    }

    fn note(&self) -> Cell {
        match self {
            Row::Instance { trouble: Some((what, _)), .. } => ((*what).to_owned(), theme::BAD),
            Row::Instance { status, .. } => {
                let place = status.as_ref().map(|status| status.url.as_ref().unwrap_or(&status.config));
                (place.cloned().unwrap_or_default(), theme::FAINT)
            }
            Row::Server { server: ServerStatus { error: Some(error), .. }, .. } => {
                (error.clone(), theme::BAD)
            }
            Row::Server { server, .. } => (server.transport.clone(), theme::FAINT),
        }
    }
}

impl Item for Row {
    const TITLE: &str = "Instances and their servers";
    const SHAPE: Shape = Shape::Table;
    const COLUMNS: &[Column] = &[
        Column::fixed("NAME", 24),
        Column::fixed("STATE", 8),
        Column::fixed("CONNS", 5).from(70),
        Column::fixed("RESTARTS", 8).from(70),
        Column::fill("NOTE", 1),
    ];
    const EMPTY: &str =
        "No instance is running. Start `reeve serve`, `reeve mcp` or `reeve run`, and it appears here.";

    fn key(&self) -> String {
        match self {
            Row::Instance { id, .. } => id.clone(),
            Row::Server { instance, server } => format!("{instance}/{}", server.name),
        }
    }

    fn cells(&self, _: &Clock) -> Vec<Cell> {
        let (name, counts) = match self {
            Row::Instance { .. } => ((self.name(), theme::STRONG), Default::default()),
            Row::Server { server, .. } => (
                (format!("  {}", server.name), theme::PLAIN),
                [server.connections.to_string(), server.restarts.to_string()],
            ),
        };
        let [connections, restarts] = counts.map(|count: String| (count, theme::PLAIN));
        vec![name, self.health(), connections, restarts, self.note()]
    }

    fn words(&self) -> String {
        [self.key(), self.name(), self.health().0, self.note().0].join(" ")
    }

    fn heading(&self, _: &Clock) -> (String, Option<Cell>) {
        let (health, style) = self.health();
        (self.name(), Some((health.to_uppercase(), theme::badge(style))))
    }

    fn detail(&self, clock: &Clock) -> Doc {
        let mut doc = Doc::default();
        match self {
            Row::Instance { status, trouble, .. } => {
                if let Some((what, why)) = trouble {
                    doc.note(&format!("It {what}:"), theme::BAD.bold()).block(why, Look::Lines(theme::BAD));
                }
                if let Some(status) = status {
                    doc.field("Address", status.url.as_deref().unwrap_or_default())
                        .field("Config", &status.config)
                        .field("Policy", &status.policy_revision)
                        .field("Reloads", &status.reloads.to_string())
                        .field("Started", &clock.date_and_time(status.started))
                        .field("Process", &format!("{}, Reeve {}", status.pid, status.version));
                }
            }
            Row::Server { instance, server } => {
                doc.field_as("Error", server.error.as_deref().unwrap_or_default(), Look::Foreign)
                    .field("Transport", &server.transport)
                    .field("MCP", server.revision.as_deref().unwrap_or("not known yet"))
                    .field("Open", &crate::text::count(server.connections, "connection"))
                    .field("Restarts", &server.restarts.to_string())
                    .field("Instance", instance);
            }
        }
        doc
    }
}
