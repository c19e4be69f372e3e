//! A list with a detail pane: the cursor, the filter, the search and the pause that every view has.

mod draw;
mod guard;
mod item;
mod rows;

use std::rc::Rc;
use std::time::Instant;

use ratatui::Frame;
use ratatui::layout::{Position, Rect};

pub(crate) use self::draw::panel;
pub(crate) use self::guard::SETTLE;
use self::guard::{Guard, Sighting};
pub(crate) use self::item::{Cell, Column, Item, Shape};
use self::rows::Rows;
use crate::app::Intent;
use crate::clock::Clock;
use crate::keys::{Action, Motion, Way};
use crate::reader::Reader;

const TOO_SOON: &str = "Ignored: this has only just arrived or moved. Read it, then press the key again";

pub(crate) struct Browser<T> {
    pub rows: Rows<T>,
    cursor: usize,
    /// The key of the row that the cursor is on.
    selected: Option<String>,
    /// The first row in sight.
    top: usize,
    reader: Reader,
    is_zoomed: bool,
    sought: String,
    guard: Guard,
    /// Where the rows and the detail were last drawn.
    rows_area: Rect,
    detail_area: Rect,
}

/// A [`Browser`] of any kind of row.
pub(crate) trait Pane {
    /// An error is a sentence for the operator.
    fn act(&mut self, action: Action, pressed: Instant) -> Result<Option<Intent>, String>;
    fn click(&mut self, at: Position);
    fn wheel(&mut self, at: Position, way: Way);
    fn filter(&self) -> &str;
    fn set_filter(&mut self, filter: &str);
    fn search(&mut self, sought: &str) -> Result<(), String>;
    /// For the footer: the selected row's own keys, then the browser's, each with whether it would work yet.
    fn offers(&self, now: Instant) -> Vec<(Action, bool)>;
    /// Returns room that it has no use for.
    fn draw(&mut self, frame: &mut Frame, area: Rect, clock: &Clock) -> Option<Rect>;
    /// The terminal has the last frame.
    fn shown(&mut self, now: Instant);
    /// Something else has the operator's eyes.
    fn cover(&mut self);
}

impl<T: Item> Browser<T> {
    pub(crate) fn new() -> Self {
        let (cursor, selected, top, reader, is_zoomed, sought, guard, rows_area, detail_area) =
            Default::default();
        Browser {
            rows: Rows::new(),
            cursor,
            selected,
            top,
            reader,
            is_zoomed,
            sought,
            guard,
            rows_area,
            detail_area,
        }
    }

    pub(crate) fn selected(&mut self) -> Option<Rc<T>> {
        self.follow();
        self.rows.shown().get(self.cursor).cloned()
    }

    /// Puts the cursor on a row, whatever hid it.
    pub(crate) fn go_to(&mut self, key: &str) {
        self.rows.pause(false);
        if self.place_of(key).is_none() {
            self.rows.set_filter("");
        }
        if let Some(place) = self.place_of(key).filter(|_| self.selected.as_deref() != Some(key)) {
            self.select(place);
            self.guard.reset();
        }
    }

    fn place_of(&self, key: &str) -> Option<usize> {
        self.rows.shown().iter().position(|item| item.key() == key)
    }

    /// Keeps the cursor on its row after the rows have changed.
    fn follow(&mut self) {
        let last = self.rows.shown().len().saturating_sub(1);
        if T::SHAPE == Shape::Stream && !self.rows.is_paused() {
            self.select(last);
        } else if self.rows.shown().get(self.cursor).map(|item| item.key()) != self.selected {
            let place = self.selected.as_ref().and_then(|key| self.place_of(key));
            self.select(place.unwrap_or(self.cursor.min(last)));
            // The operator did not choose this, even if the row itself has long been there.
            self.guard.reset();
        }
    }

    fn select(&mut self, place: usize) {
        let key = self.rows.shown().get(place).map(|item| item.key());
        if key != self.selected {
            self.reader.scroll(Motion::End(Way::Backward));
        }
        (self.cursor, self.selected) = (place, key);
    }

    /// A stream holds still for whoever picks a row in it.
    fn pick(&mut self, place: usize) {
        if T::SHAPE == Shape::Stream && !self.rows.shown().is_empty() {
            self.rows.pause(true);
        }
        self.select(place);
    }

    fn sighting(&self, place: usize) -> Option<Sighting> {
        self.rows.shown().get(place).map(|item| Sighting { place, key: item.key(), version: item.version() })
    }

    fn is_settled(&self, at: Instant) -> bool {
        self.sighting(self.cursor).is_some_and(|row| self.guard.allows(&row, at))
    }

    /// Whether moving and searching apply to the detail.
    fn is_reading(&self) -> bool {
        self.is_zoomed || T::SHAPE != Shape::Stream && self.rows.shown().len() == 1
    }

    fn move_cursor(&mut self, motion: Motion) {
        match motion {
            Motion::End(Way::Forward) if T::SHAPE == Shape::Stream => self.rows.pause(false),
            _ => {
                let last = self.rows.shown().len().saturating_sub(1);
                self.pick(motion.apply(self.cursor, last, self.rows_area.height.into()));
            }
        }
    }

    fn find(&mut self, way: Way) -> Result<(), String> {
        if self.sought.is_empty() {
            return Ok(());
        }
        let is_found = if self.is_reading() {
            self.reader.find(&self.sought, way)
        } else {
            let (rows, sought) = (self.rows.shown(), self.sought.to_lowercase());
            let has_it = |place: &usize| rows[*place].words().to_lowercase().contains(&sought);
            way.round(self.cursor, rows.len()).find(has_it).map(|place| self.pick(place)).is_some()
        };
        if is_found { Ok(()) } else { Err(format!("Not found: {}", self.sought)) }
    }

    fn go_back(&mut self) {
        if self.is_zoomed {
            self.is_zoomed = false;
        } else if !self.sought.is_empty() {
            self.sought.clear();
        } else if !self.rows.filter().is_empty() {
            self.rows.set_filter("");
        } else {
            self.rows.pause(false);
        }
    }

    fn act_on_row(&mut self, action: Action, pressed: Instant) -> Result<Option<Intent>, String> {
        let Some(outcome) = self.selected().and_then(|item| item.act(action)) else { return Ok(None) };
        let is_allowed = self.is_settled(pressed);
        if outcome.is_ok() || !is_allowed {
            // So a key that is held down, or struck twice, answers one row at most.
            self.guard.reset();
        }
        if is_allowed { outcome.map(Some) } else { Err(TOO_SOON.to_owned()) }
    }
}

impl<T: Item> Pane for Browser<T> {
    fn act(&mut self, action: Action, pressed: Instant) -> Result<Option<Intent>, String> {
        self.follow();
        match action {
            Action::Move(motion) if !self.is_reading() => self.move_cursor(motion),
            Action::Move(motion) | Action::Scroll(motion) => self.reader.scroll(motion),
            Action::Open => {
                self.pick(self.cursor);
                self.is_zoomed = self.selected.is_some();
            }
            Action::Back => self.go_back(),
            Action::Find(way) => self.find(way)?,
            Action::Pause => self.rows.pause(!self.rows.is_paused()),
            _ => return self.act_on_row(action, pressed),
        }
        Ok(None)
    }

    fn click(&mut self, at: Position) {
        let place = self.top + usize::from(at.y.saturating_sub(self.rows_area.y));
        if self.rows_area.contains(at) && place < self.rows.shown().len() {
            self.pick(place);
        }
    }

    fn wheel(&mut self, at: Position, way: Way) {
        self.follow();
        if self.detail_area.contains(at) {
            self.reader.scroll(Motion::Line(way));
        } else if self.rows_area.contains(at) {
            self.move_cursor(Motion::Line(way));
        }
    }

    fn filter(&self) -> &str {
        self.rows.filter()
    }

    fn set_filter(&mut self, filter: &str) {
        self.rows.set_filter(filter);
    }

    fn search(&mut self, sought: &str) -> Result<(), String> {
        self.follow();
        sought.clone_into(&mut self.sought);
        self.find(if T::SHAPE == Shape::Stream && !self.is_zoomed { Way::Backward } else { Way::Forward })
    }

    fn offers(&self, now: Instant) -> Vec<(Action, bool)> {
        let own = self.rows.shown().get(self.cursor).map(|item| item.offers()).unwrap_or_default();
        let (mut offers, is_settled) = (Vec::new(), self.is_settled(now));
        if !self.sought.is_empty() {
            offers.extend([Action::Find(Way::Forward), Action::Find(Way::Backward)]);
        }
        if self.is_zoomed || !self.sought.is_empty() || !self.rows.filter().is_empty() {
            offers.push(Action::Back);
        }
        if !self.is_zoomed && self.selected.is_some() {
            offers.push(Action::Open);
        }
        offers.extend([Action::Filter, Action::Search, Action::Pause]);
        let own = own.into_iter().map(|action| (action, is_settled));
        own.chain(offers.into_iter().map(|action| (action, true))).collect()
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, clock: &Clock) -> Option<Rect> {
        self.draw_panes(frame, area, clock)
    }

    fn shown(&mut self, now: Instant) {
        self.guard.shown(now);
    }

    fn cover(&mut self) {
        self.guard.reset();
    }
}
