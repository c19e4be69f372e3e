//! The whole screen, with no terminal and no instance: updates and keys go in, frames and orders come out.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic as tests do")]

mod answering;
mod browsing;
mod samples;
mod screens;

use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{Event, KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use reeve_control::{LiveEvent, Pending};

use crate::app::{App, Effect};
use crate::browser::SETTLE;
use crate::clock::Clock;
use crate::link::{Addressed, Order, Reply, Update};

const INSTANCE: &str = "5f2c81d09a4e";
/// Between two keys of a quick typist.
const KEYSTROKE: Duration = Duration::from_millis(100);

/// It draws a frame after everything that happens, as the main loop does.
struct Desk {
    app: App,
    clock: Clock,
    terminal: Terminal<TestBackend>,
}

impl Desk {
    fn new(width: u16, height: u16, has_colour: bool) -> Self {
        let clock = Clock { now: samples::time(0), instant: Instant::now(), zone: TimeZone::UTC };
        let terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let mut desk = Desk { app: App::new(clock.clone(), has_colour), clock, terminal };
        desk.draw();
        desk
    }

    /// With an instance that has made a few decisions, and has nothing in its queue.
    fn busy(width: u16, height: u16) -> Self {
        let mut desk = Desk::new(width, height, true);
        desk.tell(Update::Status(samples::status().into())).tell(Update::Backlog(samples::decisions()));
        desk
    }

    /// At the queue, which has been on the screen for long enough to be answered.
    fn at_queue(items: &[Pending]) -> Self {
        let mut desk = Desk::busy(80, 24);
        desk.queue(items).press("2").settle().app.effects();
        desk
    }

    fn draw(&mut self) -> &mut Self {
        self.terminal.draw(|frame| self.app.draw(frame, self.clock.clone(), None)).unwrap();
        self.app.shown(self.clock.instant);
        self
    }

    fn wait(&mut self, time: Duration) -> &mut Self {
        self.clock.instant += time;
        self.clock.now += time;
        self.draw()
    }

    fn settle(&mut self) -> &mut Self {
        self.wait(SETTLE)
    }

    fn hear(&mut self, instance: &str, body: Update) -> &mut Self {
        self.app.update(Addressed { instance: instance.to_owned(), body });
        self
    }

    fn tell(&mut self, update: Update) -> &mut Self {
        self.hear(INSTANCE, update).draw()
    }

    fn queue(&mut self, items: &[Pending]) -> &mut Self {
        self.tell(Update::Queue(Ok(items.to_vec())))
    }

    fn decide(&mut self, decisions: impl IntoIterator<Item = LiveEvent>) -> &mut Self {
        for decision in decisions {
            self.hear(INSTANCE, Update::Decision(decision.into()));
        }
        self.draw()
    }

    /// To the one order that has been sent.
    fn reply(&mut self, reply: Result<Reply, String>) -> &mut Self {
        let [order] = self.orders().try_into().unwrap();
        self.tell(Update::Reply(order, reply))
    }

    fn input(&mut self, event: Event) -> &mut Self {
        self.wait(KEYSTROKE);
        self.app.input((event, self.clock.instant));
        self.draw()
    }

    /// Control characters are as a terminal sends them.
    fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let (code, modifiers) = match key {
                '\r' => (KeyCode::Enter, KeyModifiers::NONE),
                '\t' => (KeyCode::Tab, KeyModifiers::NONE),
                '\x1b' => (KeyCode::Esc, KeyModifiers::NONE),
                ..' ' => (KeyCode::Char((key as u8 | 0x60).into()), KeyModifiers::CONTROL),
                _ => (KeyCode::Char(key), KeyModifiers::NONE),
            };
            self.input(Event::Key(ratatui::crossterm::event::KeyEvent::new(code, modifiers)));
        }
        self
    }

    fn click(&mut self, words: &str) -> &mut Self {
        self.point(MouseEventKind::Down(MouseButton::Left), words)
    }

    fn point(&mut self, kind: MouseEventKind, words: &str) -> &mut Self {
        let (column, row) = self.place_of(words);
        self.input(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }))
    }

    fn orders(&mut self) -> Vec<Order> {
        let order = |effect| if let Effect::Send(order) = effect { Some(order.body) } else { None };
        self.app.effects().into_iter().filter_map(order).collect()
    }

    fn buffer(&self) -> &Buffer {
        self.terminal.backend().buffer()
    }

    fn text(&self) -> String {
        let rows = self.buffer().content.chunks(self.buffer().area.width.into());
        let rows = rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>());
        rows.map(|row| row.trim_end().to_owned() + "\n").collect()
    }

    #[track_caller]
    fn place_of(&self, words: &str) -> (u16, u16) {
        let text = self.text();
        let place = |(line, row): (&str, u16)| Some((line[..line.find(words)?].chars().count() as u16, row));
        text.lines().zip(0..).find_map(place).unwrap_or_else(|| panic!("{words:?} is not in\n{text}"))
    }

    #[track_caller]
    fn shows(&mut self, words: &str) -> &mut Self {
        self.place_of(words);
        self
    }

    #[track_caller]
    fn lacks(&mut self, words: &str) -> &mut Self {
        assert!(!self.text().contains(words), "{words:?} is in\n{}", self.text());
        self
    }
}
