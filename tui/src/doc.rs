//! What a detail pane says, before it is laid out.

use ratatui::style::Style;

use crate::{text, theme};

/// The most of one piece of text that is laid out.
const MAX_PART_BYTES: usize = 1 << 20;

#[derive(Default, PartialEq)]
pub(crate) struct Doc {
    pub parts: Vec<Part>,
    /// Whether anything is left out.
    pub is_cut: bool,
}

#[derive(PartialEq)]
pub(crate) struct Part {
    /// In a column of its own, unless it is empty.
    pub label: (String, Style),
    pub text: String,
    pub look: Look,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Look {
    /// One paragraph: a line break in it is shown escaped, so it cannot pass for a field of its own.
    Prose(Style),
    Heading,
    /// An agent's or a server's own words, with a bar beside every row.
    Foreign,
    Lines(Style),
    Diff,
    Yaml,
}

impl Doc {
    pub(crate) fn heading(&mut self, text: &str) -> &mut Self {
        if !self.parts.is_empty() {
            self.block("", Look::Prose(theme::PLAIN));
        }
        self.block(text, Look::Heading)
    }

    pub(crate) fn note(&mut self, text: &str, style: Style) -> &mut Self {
        self.block(text, Look::Prose(style))
    }

    pub(crate) fn block(&mut self, text: &str, look: Look) -> &mut Self {
        self.labelled(("", theme::PLAIN), text, look)
    }

    /// Says nothing of an empty value.
    pub(crate) fn field(&mut self, label: &str, text: &str) -> &mut Self {
        self.field_as(label, text, Look::Prose(theme::PLAIN))
    }

    pub(crate) fn field_as(&mut self, label: &str, text: &str, look: Look) -> &mut Self {
        if text.is_empty() { self } else { self.labelled((label, theme::FAINT), text, look) }
    }

    pub(crate) fn labelled(&mut self, (label, style): (&str, Style), text: &str, look: Look) -> &mut Self {
        let (kept, rest) = text.split_at(text.floor_char_boundary(MAX_PART_BYTES));
        self.parts.push(Part { label: (label.to_owned(), style), text: kept.to_owned(), look });
        if rest.is_empty() {
            self
        } else {
            self.omission(rest.len(), "`reeve pending ID` prints the whole of an item.")
        }
    }

    pub(crate) fn omission(&mut self, bytes: usize, remedy: &str) -> &mut Self {
        let warning = format!("NOT SHOWN: {}. {remedy}", text::count(bytes, "more byte"));
        self.is_cut = true;
        self.note(warning.trim_end(), theme::badge(theme::WARNING))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_past_its_limit_is_cut_at_a_character_and_marked() {
        let mut doc = Doc::default();
        doc.field("whole", &"x".repeat(1 << 20));
        assert!(!doc.is_cut);
        doc.field("cut", &("x".repeat((1 << 20) - 1) + "é"));
        assert!(doc.is_cut && doc.parts[1].text.len() == (1 << 20) - 1);
        assert!(doc.parts[2].text.starts_with("NOT SHOWN: 2 more bytes"));
    }
}
