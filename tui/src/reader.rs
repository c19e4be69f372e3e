//! A scrolling view of a [`Doc`]. It wraps every line, and its frame counts the rows that are out of sight.

use std::ops::Range;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Paragraph};

use crate::doc::{Doc, Look, Part};
use crate::keys::{Motion, Way};
use crate::{text, theme};

const MIN_LABEL_WIDTH: usize = 10;
const GUTTER_WIDTH: usize = 2;

#[derive(Default)]
pub(crate) struct Reader {
    doc: Doc,
    rows: Vec<Row>,
    /// What `rows` was laid out for.
    width: usize,
    height: usize,
    label_width: usize,
    top: usize,
    /// The row that the last search stopped at.
    found: Option<usize>,
}

struct Row {
    part: usize,
    /// Where the line that this row belongs to starts.
    line: usize,
    bytes: Range<usize>,
}

impl Reader {
    pub(crate) fn show(&mut self, doc: Doc) {
        if doc != self.doc {
            (self.doc, self.width) = (doc, 0);
        }
    }

    pub(crate) fn scroll(&mut self, motion: Motion) {
        // A key can come before the first frame, which then knows where the end is.
        let last = if self.width == 0 { usize::MAX } else { self.rows.len().saturating_sub(self.height) };
        self.top = motion.apply(self.top, last, self.height);
        self.found = None;
    }

    /// Scrolls to the next row that has `sought`, going round at the ends.
    pub(crate) fn find(&mut self, sought: &str, way: Way) -> bool {
        let has_it = |index: &usize| {
            let Row { part, bytes, .. } = &self.rows[*index];
            bytes.clone().any(|at| text::starts_with(&self.doc.parts[*part].text, at, sought))
        };
        self.found = way.round(self.found.unwrap_or(self.top), self.rows.len()).find(has_it);
        self.top = self.found.map_or(self.top, |row| row.saturating_sub(self.height / 3));
        self.found.is_some()
    }

    pub(crate) fn draw(&mut self, frame: &mut Frame, area: Rect, mut block: Block, sought: &str) {
        let inside = block.inner(area);
        if self.width != usize::from(inside.width) {
            self.lay_out(inside.width.into());
        }
        self.height = inside.height.into();
        self.top = self.top.min(self.rows.len().saturating_sub(self.height));
        let below = self.rows.len().saturating_sub(self.top + self.height);
        if self.doc.is_cut {
            block = block.title_bottom(Span::styled(" Not all is shown ", theme::badge(theme::WARNING)));
        }
        for (arrow, hidden, style) in [('▲', self.top, theme::FAINT), ('▼', below, theme::WARNING.bold())]
        {
            if hidden > 0 {
                let more = format!(" {arrow} {} ", text::count(hidden, "more line"));
                block = block.title_bottom(Line::styled(more, style).right_aligned());
            }
        }
        let rows = self.rows.iter().skip(self.top).take(self.height);
        let lines: Vec<_> =
            rows.map(|row| line(&self.doc.parts[row.part], row, self.label_width, sought)).collect();
        frame.render_widget(Paragraph::new(lines).block(block), area);
    }

    fn lay_out(&mut self, width: usize) {
        self.width = width;
        self.rows.clear();
        let labels = self.doc.parts.iter().map(|part| part.label.0.chars().count() + 1);
        self.label_width = labels.fold(MIN_LABEL_WIDTH, usize::max);
        for (index, part) in self.doc.parts.iter().enumerate() {
            let label = if part.label.0.is_empty() { 0 } else { self.label_width };
            let is_prose = matches!(part.look, Look::Prose(_) | Look::Heading);
            let room = width.saturating_sub(label + if is_prose { 0 } else { GUTTER_WIDTH });
            let whole =
                if is_prose { &part.text } else { part.text.strip_suffix('\n').unwrap_or(&part.text) };
            let mut line = 0;
            for piece in whole.split(|character| character == '\n' && !is_prose) {
                let start = line + sign(part, piece).len();
                let rows = text::wrap(&whole[start..line + piece.len()], room);
                self.rows.extend(rows.map(|row| Row {
                    part: index,
                    line,
                    bytes: start + row.start..start + row.end,
                }));
                line += piece.len() + 1;
            }
        }
    }
}

/// The start of a diff's line, which is shown in the gutter.
fn sign<'a>(part: &Part, line: &'a str) -> &'a str {
    if part.look == Look::Diff && line.starts_with(['+', '-', ' ']) { &line[..1] } else { "" }
}

fn line(part: &Part, row: &Row, label_width: usize, sought: &str) -> Line<'static> {
    let (shown, whole) = (&part.text[row.bytes.clone()], &part.text[row.line..]);
    let sign = sign(part, whole);
    let is_first = row.bytes.start == row.line + sign.len();
    let mut spans = Vec::new();
    if let (label, style) = &part.label
        && !label.is_empty()
    {
        let label = if is_first && row.line == 0 { label } else { "" };
        spans.extend(text::spans(&format!("{label:label_width$}"), *style, ""));
    }
    let style = match part.look {
        Look::Prose(style) | Look::Lines(style) => style,
        Look::Heading => theme::STRONG,
        Look::Foreign => theme::FOREIGN,
        Look::Diff if sign == "+" => theme::GOOD,
        Look::Diff if sign == "-" => theme::BAD,
        Look::Diff => theme::FAINT,
        Look::Yaml => theme::PLAIN,
    };
    match part.look {
        Look::Prose(_) | Look::Heading => {}
        Look::Foreign => spans.push(Span::styled(if is_first { "┃ " } else { "┇ " }, style.not_italic())),
        _ if is_first => spans.push(Span::styled(format!("{sign:GUTTER_WIDTH$}"), style)),
        _ => spans.push(Span::styled("↪ ", theme::FAINT)),
    }
    let (key, key_style) = if part.look == Look::Yaml && is_first { yaml_key(shown) } else { ("", style) };
    spans.extend(text::spans(key, key_style, sought));
    spans.extend(text::spans(&shown[key.len()..], style, sought));
    spans.into()
}

/// The part of a line of YAML that is a key or a comment.
fn yaml_key(line: &str) -> (&str, Style) {
    let content = line.trim_start_matches([' ', '-']);
    match content.split(' ').next() {
        Some(word) if word.starts_with('#') => (line, theme::FAINT),
        Some(word) if word.ends_with(':') => {
            (&line[..line.len() - content.len() + word.len()], theme::ACCENT)
        }
        _ => ("", theme::PLAIN),
    }
}
