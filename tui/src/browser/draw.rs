//! How a browser shares its room between the list and the detail, and draws them.

use std::rc::Rc;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Percentage};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, Wrap};

use super::{Browser, Cell, Item, Shape};
use crate::clock::Clock;
use crate::{text, theme};

/// From this width the detail is beside the list, not below it.
const WIDE: u16 = 120;
/// The frame and the column titles.
const LIST_TRIM: u16 = 3;
const EMPTY_HEIGHT: u16 = 5;

/// A framed pane of that width, whose title leaves room for `badge`.
pub(crate) fn panel(title: &str, badge: Option<Cell>, width: u16, border: Style) -> Block<'static> {
    let badge =
        badge.map(|(label, style)| text::fit(&format!(" {label} "), usize::from(width / 2), style, ""));
    let room = usize::from(width).saturating_sub(badge.as_ref().map_or(0, Line::width) + 6);
    let mut title = text::fit(&format!(" {title}"), room, theme::STRONG.fg(ratatui::style::Color::Reset), "");
    title.push_span(" ");
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(border);
    block.padding(Padding::horizontal(1)).title(title).title(badge.unwrap_or_default().right_aligned())
}

impl<T: Item> Browser<T> {
    pub(super) fn draw_panes(&mut self, frame: &mut Frame, area: Rect, clock: &Clock) -> Option<Rect> {
        let Some(item) = self.selected() else {
            (self.is_zoomed, self.rows_area, self.detail_area) = Default::default();
            self.guard.reset();
            let [list, spare] = area.layout(&Layout::vertical([Length(EMPTY_HEIGHT), Fill(1)]));
            let is_small = T::SHAPE == Shape::Document;
            self.draw_empty(frame, if is_small { list } else { area });
            return is_small.then_some(spare);
        };
        let (list, detail, spare) = self.share(area);
        self.detail_area = detail;
        let in_sight = match list {
            Some(list) => self.draw_list(frame, list, clock),
            None => {
                self.rows_area = Rect::ZERO;
                self.cursor..self.cursor + 1
            }
        };
        let rows: Vec<_> = in_sight.filter_map(|place| self.sighting(place)).collect();
        self.guard.drawn(rows.into_iter(), self.sighting(self.cursor));

        let (title, badge) = item.heading(clock);
        let border = if self.is_reading() { theme::ACCENT } else { theme::FAINT };
        self.reader.show(item.detail(clock));
        self.reader.draw(frame, detail, panel(&title, badge, detail.width, border), &self.sought);
        spare
    }

    /// The areas of the list and the detail, and what is left over.
    fn share(&self, area: Rect) -> (Option<Rect>, Rect, Option<Rect>) {
        let wanted = u16::try_from(self.rows.shown().len()).unwrap_or(u16::MAX).saturating_add(LIST_TRIM);
        if self.is_zoomed {
            (None, area, None)
        } else if area.width < WIDE {
            let height = match T::SHAPE {
                Shape::Stream => area.height / 2,
                Shape::Table => wanted.min(area.height / 2),
                Shape::Document => wanted.min((area.height / 3).max(LIST_TRIM + 1)),
            };
            let [list, detail] = area.layout(&Layout::vertical([Length(height), Fill(1)]));
            (Some(list), detail, None)
        } else if T::SHAPE == Shape::Document {
            let [side, detail] = area.layout(&Layout::horizontal([Percentage(46), Fill(1)]));
            let height = wanted.max(EMPTY_HEIGHT + 1).min(area.height * 2 / 3);
            let [list, spare] = side.layout(&Layout::vertical([Length(height), Fill(1)]));
            (Some(list), detail, Some(spare))
        } else {
            let [list, detail] = area.layout(&Layout::horizontal([Percentage(62), Fill(1)]));
            (Some(list), detail, None)
        }
    }

    fn list_panel(&self, width: u16) -> Block<'static> {
        let (shown, filter) = (self.rows.shown().len(), self.rows.filter());
        let mut title = T::TITLE.to_owned();
        if !filter.is_empty() {
            let [shown, total] = [shown, self.rows.total()].map(|count| text::number(count as u64));
            title += &format!(" · {shown} of {total} · filter: {filter}");
        }
        let badge =
            self.rows.is_paused().then(|| ("PAUSED · p goes on".to_owned(), theme::badge(theme::WARNING)));
        let border = if self.is_reading() { theme::FAINT } else { theme::ACCENT };
        panel(&title, badge, width, border)
    }

    fn draw_empty(&self, frame: &mut Frame, area: Rect) {
        let words =
            if self.rows.total() == 0 { T::EMPTY } else { "No row passes the filter. Esc clears it." };
        let words = Paragraph::new(Span::styled(words, theme::FAINT)).wrap(Wrap { trim: true });
        frame.render_widget(words.block(self.list_panel(area.width)), area);
    }

    /// Returns the places of the rows in sight.
    fn draw_list(&mut self, frame: &mut Frame, area: Rect, clock: &Clock) -> std::ops::Range<usize> {
        let (length, height) = (self.rows.shown().len(), usize::from(area.height.saturating_sub(LIST_TRIM)));
        self.top = self.top.min(self.cursor).max((self.cursor + 1).saturating_sub(height));
        self.top = self.top.min(length.saturating_sub(height));
        let mut block = self.list_panel(area.width);
        if length > height {
            let [place, length] = [self.cursor + 1, length].map(|count| text::number(count as u64));
            block = block
                .title_bottom(Line::styled(format!(" {place} of {length} "), theme::FAINT).right_aligned());
        }
        let rows = self.rows.shown().range(self.top..).take(height);
        self.rows_area = draw_table(frame, area, block, rows, clock, &self.sought);
        if let Some(row) = self.rows_area.rows().nth(self.cursor.saturating_sub(self.top)) {
            frame.buffer_mut().set_style(row, theme::SELECTED);
            frame.render_widget(Span::styled("▶", theme::ACCENT), Rect { x: row.x - 1, width: 1, ..row });
        }
        self.top..self.top + height
    }

    /// The newest rows, with no cursor, for another view's spare room.
    pub(crate) fn draw_glimpse(&self, frame: &mut Frame, area: Rect, clock: &Clock) {
        let latest = self.rows.latest();
        let rows = latest.range(latest.len().saturating_sub(area.height.saturating_sub(LIST_TRIM).into())..);
        draw_table(frame, area, panel(T::TITLE, None, area.width, theme::FAINT), rows, clock, "");
    }
}

/// Returns the area of the rows.
fn draw_table<'a, T: Item + 'a>(
    frame: &mut Frame,
    area: Rect,
    block: Block,
    rows: impl Iterator<Item = &'a Rc<T>>,
    clock: &Clock,
    sought: &str,
) -> Rect {
    let inside = block.inner(area);
    frame.render_widget(block, area);
    let fits = |index: &usize| T::COLUMNS[*index].from <= area.width;
    let kept: Vec<_> = (0..T::COLUMNS.len()).filter(fits).collect();
    let columns =
        Layout::horizontal(kept.iter().map(|index| T::COLUMNS[*index].width)).spacing(1).split(inside);
    let titles = T::COLUMNS.iter().map(|column| (column.title.to_owned(), theme::FAINT)).collect();
    let lines = [(titles, "")].into_iter().chain(rows.map(|item| (item.cells(clock), sought)));
    for ((cells, sought), Rect { y, .. }) in lines.zip(inside.rows()) {
        for (index, column) in kept.iter().zip(columns.iter()) {
            let (content, style): &Cell = &cells[*index];
            let cell = text::fit(content, column.width.into(), *style, sought);
            frame.render_widget(cell, Rect { y, height: 1, ..*column });
        }
    }
    Rect { y: inside.y + 1, height: inside.height.saturating_sub(1), ..inside }
}
