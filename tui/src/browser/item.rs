//! What a view says of its rows. The browser does the rest.

use ratatui::layout::Constraint;
use ratatui::style::Style;

use crate::app::Intent;
use crate::clock::Clock;
use crate::doc::Doc;
use crate::keys::Action;

pub(crate) type Cell = (String, Style);

pub(crate) struct Column {
    pub title: &'static str,
    pub width: Constraint,
    /// The narrowest list that has this column.
    pub from: u16,
}

impl Column {
    pub(crate) const fn fixed(title: &'static str, width: u16) -> Self {
        Column { title, width: Constraint::Length(width), from: 0 }
    }

    pub(crate) const fn fill(title: &'static str, share: u16) -> Self {
        Column { title, width: Constraint::Fill(share), from: 0 }
    }

    pub(crate) const fn from(self, from: u16) -> Self {
        Column { from, ..self }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// New rows come at the end, and the cursor stays on the last until the list is paused.
    Stream,
    /// The list is what matters.
    Table,
    /// The detail is what matters.
    Document,
}

pub(crate) trait Item {
    const TITLE: &str;
    const SHAPE: Shape;
    const COLUMNS: &[Column];
    /// What an empty list says.
    const EMPTY: &str;

    /// The cursor follows this as rows come and go.
    fn key(&self) -> String;

    /// Changes when acting on the row would mean something else.
    fn version(&self) -> String {
        String::new()
    }

    /// One for each column.
    fn cells(&self, clock: &Clock) -> Vec<Cell>;

    /// What a filter or a search looks in.
    fn words(&self) -> String;

    /// The detail pane's title, and a badge for its other corner.
    fn heading(&self, clock: &Clock) -> (String, Option<Cell>);

    fn detail(&self, clock: &Clock) -> Doc;

    /// What one of this row's own keys does, or why it cannot. `None` for a key that is not its own.
    fn act(&self, _action: Action) -> Option<Result<Intent, String>> {
        None
    }

    /// The keys of its own that the footer shows.
    fn offers(&self) -> Vec<Action> {
        Vec::new()
    }
}
