//! Something to type: a filter, a search, a reason, a length of time, or a rule.

use jiff::{Span, SpanRelativeTo, Unit};
use ratatui::Frame;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Constraint::{Fill, Length, Percentage};
use ratatui::layout::{Layout, Rect};
use ratatui::widgets::Clear;
use ratatui_textarea::{CursorMove, TextArea, WrapMode};
use reeve_control::Term;

use super::Subject;
use crate::browser::panel;
use crate::doc::{Doc, Look};
use crate::link::{Addressed, Order};
use crate::reader::Reader;
use crate::{text, theme};

const BAD_TERM: &str = "Type a time such as 15m, 8h or 2d";

pub(super) struct Form {
    purpose: Purpose,
    title: String,
    text: TextArea<'static>,
    /// Why the text was not taken.
    error: Option<String>,
}

enum Purpose {
    Filter { before: String },
    Search,
    Reason(Subject),
    Term(Subject),
    Rule { subject: Subject, is_sent: bool },
}

/// What a key in a form does outside it.
#[derive(Default)]
pub(super) struct Outcome {
    pub closes: bool,
    pub filter: Option<String>,
    pub sought: Option<String>,
    pub order: Option<Addressed<Order>>,
}

impl Form {
    pub(super) fn filter(before: &str) -> Self {
        let hint = "words that a row must have, and !words that it must not";
        Form::new("Filter".into(), before, hint, Purpose::Filter { before: before.to_owned() })
    }

    pub(super) fn search() -> Self {
        Form::new("Search".into(), "", "", Purpose::Search)
    }

    pub(super) fn reason(subject: Subject) -> Self {
        Form::new(
            format!("Reject {}", subject.title),
            "",
            "your reason, for the agent",
            Purpose::Reason(subject),
        )
    }

    pub(super) fn term(subject: Subject) -> Self {
        Form::new(
            format!("Approve {}", subject.title),
            "",
            "for how long: 15m, 8h, 2d",
            Purpose::Term(subject),
        )
    }

    pub(super) fn editor(subject: Subject, rule: &str) -> Self {
        let title = format!("Edit the rule for {}", subject.title);
        let mut form = Form::new(title, rule, "", Purpose::Rule { subject, is_sent: false });
        form.text.set_line_number_style(theme::FAINT);
        form.text.set_wrap_mode(WrapMode::Glyph);
        form.text.set_tab_length(2);
        form
    }

    fn new(title: String, content: &str, hint: &str, purpose: Purpose) -> Self {
        let mut text = TextArea::from(text::editable(content).lines());
        text.set_cursor_line_style(theme::PLAIN);
        text.set_selection_style(theme::FOUND);
        text.set_placeholder_text(hint);
        text.set_placeholder_style(theme::FAINT);
        text.move_cursor(CursorMove::End);
        Form { purpose, title, text, error: None }
    }

    /// Whether it takes the place of the view. The others are one line below it.
    pub(super) fn is_editor(&self) -> bool {
        matches!(self.purpose, Purpose::Rule { .. })
    }

    /// Whether it has sent a new rule for that item.
    pub(super) fn awaits(&self, id: &str) -> bool {
        matches!(&self.purpose, Purpose::Rule { subject, is_sent: true } if subject.id == id)
    }

    /// The text stays, to be put right.
    pub(super) fn refuse(&mut self, why: String) {
        if let Purpose::Rule { is_sent, .. } = &mut self.purpose {
            *is_sent = false;
        }
        self.error = Some(why);
    }

    pub(super) fn key(&mut self, key: KeyEvent) -> Outcome {
        match (key.code, key.modifiers) {
            (KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL) => {
                let filter =
                    if let Purpose::Filter { before } = &self.purpose { Some(before.clone()) } else { None };
                Outcome { closes: true, filter, ..Outcome::default() }
            }
            _ if matches!(self.purpose, Purpose::Rule { is_sent: true, .. }) => Outcome::default(),
            (KeyCode::Char('s'), KeyModifiers::CONTROL) if self.is_editor() => self.submit(),
            (KeyCode::Enter, _) | (KeyCode::Char('j' | 'm'), KeyModifiers::CONTROL) if !self.is_editor() => {
                self.submit()
            }
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => self.edit(|text| text.delete_line_by_head()),
            (KeyCode::Char('z'), KeyModifiers::CONTROL) => self.edit(|text| text.undo()),
            _ => self.edit(|text| text.input(key)),
        }
    }

    pub(super) fn paste(&mut self, pasted: &str) -> Outcome {
        let pasted =
            pasted.replace("\r\n", "\n").replace(['\r', '\n'], if self.is_editor() { "\n" } else { " " });
        self.edit(|text| text.insert_str(text::editable(&pasted)))
    }

    fn edit(&mut self, change: impl FnOnce(&mut TextArea) -> bool) -> Outcome {
        let is_filtering = change(&mut self.text) && matches!(self.purpose, Purpose::Filter { .. });
        Outcome { filter: is_filtering.then(|| self.content()), ..Outcome::default() }
    }

    fn content(&self) -> String {
        self.text.lines().join("\n")
    }

    fn submit(&mut self) -> Outcome {
        let (content, mut outcome) = (self.content(), Outcome { closes: true, ..Outcome::default() });
        self.error = None;
        match &mut self.purpose {
            Purpose::Filter { .. } => {}
            Purpose::Search => outcome.sought = Some(content),
            Purpose::Reason(subject) => {
                outcome.order =
                    Some(subject.order(Order::Reject { id: subject.id.clone(), reason: content }));
            }
            Purpose::Term(subject) => {
                let (id, token) = (subject.id.clone(), subject.token.clone());
                outcome.order = term(&content).map(|term| subject.order(Order::Approve { id, token, term }));
                outcome.closes = outcome.order.is_some();
                self.error = Some(BAD_TERM.to_owned());
            }
            Purpose::Rule { subject, is_sent } => {
                outcome.order =
                    Some(subject.order(Order::Amend { id: subject.id.clone(), rule: content + "\n" }));
                (outcome.closes, *is_sent) = (false, true);
            }
        }
        outcome
    }

    pub(super) fn hints(&self) -> &'static [(&'static str, &'static str)] {
        match self.purpose {
            Purpose::Filter { .. } | Purpose::Search => &[("Enter", "done"), ("Esc", "cancel")],
            Purpose::Reason(_) => &[("Enter", "reject"), ("Esc", "cancel")],
            Purpose::Term(_) => &[("Enter", "approve"), ("Esc", "cancel")],
            Purpose::Rule { .. } => &[("^s", "prove it, and look again"), ("^z", "undo"), ("Esc", "cancel")],
        }
    }

    pub(super) fn draw(&self, frame: &mut Frame, mut area: Rect) {
        frame.render_widget(Clear, area);
        let badge = match (&self.purpose, &self.error) {
            (Purpose::Rule { is_sent: true, .. }, _) => {
                Some(("Proving…".to_owned(), theme::badge(theme::ACCENT)))
            }
            (Purpose::Rule { .. }, Some(error)) => {
                let below;
                let height = u16::try_from(error.lines().count() + 3)
                    .map_or(Percentage(50), |rows| Length(rows.min(area.height / 2)));
                [area, below] = area.layout(&Layout::vertical([Fill(1), height]));
                let (mut doc, mut reader) = (Doc::default(), Reader::default());
                doc.block(error, Look::Lines(theme::PLAIN));
                reader.show(doc);
                reader.draw(frame, below, panel("The rule was not taken", None, area.width, theme::BAD), "");
                None
            }
            (_, error) => error.clone().map(|error| (error, theme::badge(theme::BAD))),
        };
        let block = panel(&self.title, badge, area.width, theme::ACCENT);
        frame.render_widget(&self.text, block.inner(area));
        frame.render_widget(block, area);
    }
}

fn term(typed: &str) -> Option<Term> {
    let span: Span = typed.trim().parse().ok()?;
    let seconds = span.total((Unit::Second, SpanRelativeTo::days_are_24_hours())).ok()?;
    (seconds >= 1.0).then_some(Term::For { seconds: seconds as u64 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_term_is_a_positive_time_with_a_unit() {
        for (typed, seconds) in [("90s", 90), (" 15m ", 900), ("1h 30m", 5400), ("2d", 172_800)] {
            assert_eq!(term(typed), Some(Term::For { seconds }));
        }
        assert_eq!(["", "15", "0m", "-1h", "1h ago", "soon"].map(term), [None; 6]);
    }
}
