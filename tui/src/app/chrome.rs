//! Draws the frame: the counts and tabs above the view, and the messages and keys below it.

use std::rc::Rc;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Wrap};

use super::tally::MAX_SECONDS;
use super::{App, Overlay};
use crate::clock::Clock;
use crate::keys::Action;
use crate::link::STORE;
use crate::views::{TABS, Urgency, View, Waiting, name_of};
use crate::{text, theme};

const SMALLEST: (u16, u16) = (48, 16);
const MAX_MESSAGE_ROWS: usize = 3;
const FORM_HEIGHT: u16 = 3;
const ALWAYS_OFFERED: [Action; 2] = [Action::Help, Action::Quit];

impl App {
    pub(crate) fn draw(&mut self, frame: &mut Frame, clock: Clock, caption: Option<&str>) {
        self.notice.take_if(|notice| notice.until.is_some_and(|until| until <= clock.now));
        self.clock = clock;
        self.buttons.clear();
        let (area, (width, height)) = (frame.area(), SMALLEST);
        if area.width < width || area.height < height {
            self.pane().cover();
            let words = format!("Reeve needs a terminal of {width}×{height} or more. q quits.");
            frame.render_widget(Paragraph::new(words).wrap(Wrap { trim: true }), area);
            return;
        }
        let messages = self.messages(area.width.into(), caption);
        let is_on_a_line = matches!(&self.overlay, Some(Overlay::Form(form)) if !form.is_editor());
        let (below, line) = (messages.len() as u16, if is_on_a_line { FORM_HEIGHT } else { 0 });
        let heights = [Length(1), Length(1), Fill(1), Length(below), Length(line), Length(1)];
        let [counts, tabs, body, below, line, footer] = area.layout(&Layout::vertical(heights));

        self.draw_counts(frame, counts);
        self.draw_tabs(frame, tabs);
        let spare = self.views.pane(self.view).draw(frame, body, &self.clock);
        if let Some(spare) = spare {
            self.views.live.browser.draw_glimpse(frame, spare, &self.clock);
        }
        frame.render_widget(Paragraph::new(messages), below);
        match &mut self.overlay {
            Some(Overlay::Dialog(dialog)) => dialog.draw(frame, body),
            Some(Overlay::Form(form)) => form.draw(frame, if is_on_a_line { line } else { body }),
            None => {}
        }
        if self.overlay.is_some() {
            self.pane().cover();
        }
        self.draw_footer(frame, footer);
        if !self.has_colour {
            theme::remove_colour(frame.buffer_mut());
        }
    }

    fn draw_counts(&self, frame: &mut Frame, area: Rect) {
        let instances = match self.instances.keys().filter(|id| *id != STORE).count() {
            0 => Span::styled(" waiting for an instance", theme::WARNING),
            count => Span::raw(format!(" {}", text::count(count, "instance"))),
        };
        let mut line = Line::from(vec![Span::styled(" reeve ", theme::badge(theme::ACCENT)), instances]);
        let tally = &self.tally;
        let counts = [
            (tally.allowed, "allowed", theme::GOOD),
            (tally.denied, "denied", theme::BAD),
            (tally.asked, "asked", theme::WARNING),
            (tally.audited, "audited", theme::WARNING),
            (tally.missed, "missed", theme::WARNING),
        ];
        for (count, what, style) in counts.into_iter().filter(|(count, ..)| *count > 0) {
            line.extend([
                Span::styled(format!("  {}", text::number(count)), style.bold()),
                Span::raw(format!(" {what}")),
            ]);
        }
        let rate = format!(" {:>3}/s ", text::number(tally.rate(self.clock.now)));
        if let Some(room) = usize::from(area.width).checked_sub(line.width() + rate.len() + 2) {
            let mut sparkline = Line::from(
                tally.sparkline(self.clock.now, room.min(MAX_SECONDS - 1).min(usize::from(area.width) / 3)),
            );
            sparkline.push_span(rate);
            frame.render_widget(sparkline.right_aligned(), area);
        }
        frame.render_widget(line, area);
    }

    fn draw_tabs(&mut self, frame: &mut Frame, mut area: Rect) {
        let waiting = self.views.queue.rows.latest().len();
        let is_roomy = area.width >= 80;
        for (place, (view, name)) in TABS.into_iter().enumerate() {
            let is_current = view == self.view;
            let number = Span::styled(
                format!(" {} ", place + 1),
                if is_current { theme::PLAIN } else { theme::FAINT },
            );
            let mut tab = Line::from(number);
            if is_roomy || is_current {
                tab.push_span(format!("{name} "));
            }
            if view == View::Queue && waiting > 0 {
                tab.push_span(Span::styled(
                    format!("({waiting}) "),
                    if is_current { theme::PLAIN } else { theme::WARNING.bold() },
                ));
            }
            let tab = tab.style(if is_current { theme::badge(theme::PLAIN) } else { theme::PLAIN });
            self.draw_button(frame, &mut area, tab, Some(Action::Show(place)));
        }
    }

    /// Takes its room from the start of `area`.
    fn draw_button(&mut self, frame: &mut Frame, area: &mut Rect, label: Line, action: Option<Action>) {
        let button;
        [button, *area] = area.layout(&Layout::horizontal([Length(label.width() as u16), Fill(1)]));
        frame.render_widget(label, button);
        self.buttons.extend(action.map(|action| (button, action)));
    }

    /// The most pressing of the rows that an agent waits for.
    pub(super) fn awaited(&self) -> Option<Rc<Waiting>> {
        self.views.queue.rows.latest().front().filter(|row| row.urgency() <= Urgency::Asked).cloned()
    }

    /// At least one row, so that the view does not jump when there is something to say.
    fn messages(&mut self, width: usize, caption: Option<&str>) -> Vec<Line<'static>> {
        let mut lines = Vec::new();
        let troubled = self.instances.iter().find_map(|(id, instance)| Some((id, instance.trouble()?.0)));
        if let Some((id, what)) = troubled.filter(|_| self.view != View::Servers) {
            lines.extend(message(
                &format!("Trouble: {} {what}. 4 shows why", name_of(id)),
                width,
                theme::BAD,
            ));
        }
        let in_view = self.views.queue.selected().filter(|_| self.view == View::Queue);
        // An overlay may cover the row's own countdown.
        let in_view = in_view.filter(|row| self.overlay.is_none() || row.deadline().is_none());
        let is_elsewhere = |row: &Rc<Waiting>| in_view.is_none_or(|seen| seen.urgency() > row.urgency());
        if let Some(row) = self.awaited().filter(is_elsewhere) {
            let (badge, style) = match row.deadline() {
                Some(deadline) => (format!(" HELD {} ", self.clock.countdown(deadline)), theme::WARNING),
                None => (" PROPOSAL ".to_owned(), theme::ACCENT),
            };
            let mut line = Line::from(Span::styled(badge, theme::badge(style)));
            if self.overlay.is_none() {
                line.extend([Span::styled(" w", theme::ACCENT.bold()), Span::raw(" goes to")]);
            }
            line.push_span(" ");
            line.extend(
                text::fit(&row.item.title, width.saturating_sub(line.width()), theme::FOREIGN, "").spans,
            );
            lines.push(line);
        }
        if let Some(notice) = &self.notice {
            lines.extend(message(&notice.text, width, notice.style));
        }
        if lines.is_empty() {
            lines.push(Line::default());
        }
        lines.extend(caption.into_iter().flat_map(|caption| message(caption, width, theme::ACCENT.bold())));
        lines
    }

    /// As many keys as fit, and always the way to the rest.
    fn draw_footer(&mut self, frame: &mut Frame, mut area: Rect) {
        let hints = match &self.overlay {
            Some(Overlay::Dialog(dialog)) => dialog.hints(),
            Some(Overlay::Form(form)) => form.hints(),
            None => &[],
        };
        for (key, label) in hints {
            self.draw_button(frame, &mut area, hint(key, label, true), None);
        }
        if self.overlay.is_some() {
            return;
        }
        let button = |(action, works): (Action, bool)| {
            action.binding().map(|binding| (hint(binding.keys[0], binding.label, works), action))
        };
        let last: Vec<_> = ALWAYS_OFFERED.into_iter().filter_map(|action| button((action, true))).collect();
        let reserved = last.iter().map(|(label, _)| label.width() as u16).sum();
        let [mut left, mut right] = area.layout(&Layout::horizontal([Fill(1), Length(reserved)]));
        for (label, action) in
            self.views.pane(self.view).offers(self.clock.instant).into_iter().filter_map(button)
        {
            if label.width() <= usize::from(left.width) {
                self.draw_button(frame, &mut left, label, Some(action));
            }
        }
        for (label, action) in last {
            self.draw_button(frame, &mut right, label, Some(action));
        }
    }
}

fn hint(key: &str, label: &str, works: bool) -> Line<'static> {
    let (strong, plain) =
        if works { (theme::ACCENT.bold(), theme::PLAIN) } else { (theme::FAINT, theme::FAINT) };
    Line::from(vec![Span::styled(format!(" {key}"), strong), Span::styled(format!(" {label} "), plain)])
}

/// The last row ends in `…` if there is more.
fn message(words: &str, width: usize, style: Style) -> Vec<Line<'static>> {
    let rows = text::wrap(words, width - 2).take(MAX_MESSAGE_ROWS).enumerate();
    let row = |(index, row): (usize, std::ops::Range<usize>)| {
        let end = if index + 1 == MAX_MESSAGE_ROWS { words.len() } else { row.end };
        let mut line = text::fit(&words[row.start..end], width - 2, style, "");
        line.spans.insert(0, " ".into());
        line
    };
    rows.map(row).collect()
}
