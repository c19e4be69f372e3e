//! Something to read over the view: the help, or what a rollback would undo.

use ratatui::Frame;
use ratatui::crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use ratatui::widgets::Clear;

use crate::browser::panel;
use crate::doc::{Doc, Look};
use crate::keys::{Action, Motion, SECTIONS};
use crate::link::{Addressed, Order};
use crate::reader::Reader;
use crate::theme;

pub(super) struct Dialog {
    title: String,
    reader: Reader,
    /// What `y` does.
    order: Option<Addressed<Order>>,
}

pub(super) enum Choice {
    Stay,
    Close,
    Send(Addressed<Order>),
}

impl Dialog {
    pub(super) fn help() -> Self {
        let mut doc = Doc::default();
        for (section, bindings) in SECTIONS {
            doc.heading(section);
            for binding in bindings {
                let keys = binding.keys.join(" ");
                doc.labelled((&keys, theme::ACCENT.bold()), binding.help, Look::Prose(theme::PLAIN));
            }
        }
        doc.heading("Reading")
            .field_as("Agent", "Text beside this bar is an agent's or a server's", Look::Foreign)
            .field("Hidden", "A character that would hide or act looks like this: \u{202e}")
            .field("Mouse", "Click a tab, a row or a key in the footer. Hold Shift to select text");
        Dialog::new("Keys".to_owned(), doc, None)
    }

    pub(super) fn confirm(title: String, doc: Doc, order: Addressed<Order>) -> Self {
        Dialog::new(title, doc, Some(order))
    }

    fn new(title: String, doc: Doc, order: Option<Addressed<Order>>) -> Self {
        let mut reader = Reader::default();
        reader.show(doc);
        Dialog { title, reader, order }
    }

    pub(super) fn key(&mut self, key: KeyEvent) -> Choice {
        match (key.code, Action::of(key)) {
            (KeyCode::Char('y'), _) if key.modifiers.is_empty() => {
                self.order.take().map_or(Choice::Stay, Choice::Send)
            }
            (KeyCode::Char('n'), _) | (_, Some(Action::Back | Action::Quit | Action::Help)) => Choice::Close,
            (_, Some(Action::Move(motion) | Action::Scroll(motion))) => {
                self.scroll(motion);
                Choice::Stay
            }
            _ => Choice::Stay,
        }
    }

    pub(super) fn scroll(&mut self, motion: Motion) {
        self.reader.scroll(motion);
    }

    pub(super) fn hints(&self) -> &'static [(&'static str, &'static str)] {
        match self.order {
            Some(_) => &[("y", "yes"), ("n", "no"), ("j k", "scroll")],
            None => &[("j k", "scroll"), ("Esc", "close")],
        }
    }

    pub(super) fn draw(&mut self, frame: &mut Frame, area: Rect) {
        frame.render_widget(Clear, area);
        self.reader.draw(frame, area, panel(&self.title, None, area.width, theme::ACCENT), "");
    }
}
