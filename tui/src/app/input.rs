//! What the operator's keys and clicks do.

use std::time::Instant;

use ratatui::crossterm::event::{Event, KeyEvent, KeyEventKind, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::dialog::{Choice, Dialog};
use super::form::{Form, Outcome};
use super::{App, Effect, Intent, Overlay};
use crate::browser::SETTLE;
use crate::keys::{Action, Motion, Way};
use crate::terminal::Input;
use crate::views::{TABS, View};

impl App {
    pub(crate) fn input(&mut self, (event, at): Input) {
        match (event, &mut self.overlay) {
            (Event::Key(key), _) if key.kind == KeyEventKind::Press => self.key(key, at),
            (Event::Mouse(mouse), _) => self.mouse(mouse, at),
            (Event::Paste(text), Some(Overlay::Form(form))) => {
                let outcome = form.paste(&text);
                self.follow_form(outcome);
            }
            _ => {}
        }
    }

    fn key(&mut self, key: KeyEvent, at: Instant) {
        // Whoever missed that `r` was refused is now typing a reason, and its letters must answer nothing.
        self.stumbled = self.stumbled.filter(|last| at < *last + SETTLE).map(|_| at);
        match self.stumbled {
            Some(_) => self.pane().cover(),
            None => self.notice = None,
        }
        match &mut self.overlay {
            Some(Overlay::Form(form)) => {
                let outcome = form.key(key);
                self.follow_form(outcome);
            }
            Some(Overlay::Dialog(dialog)) => match dialog.key(key) {
                Choice::Stay => {}
                Choice::Close => self.overlay = None,
                Choice::Send(order) => {
                    self.overlay = None;
                    self.send(order);
                }
            },
            None => match Action::of(key) {
                Some(action) => self.act(action, at),
                // It may be a letter of something that was meant for another window.
                None => self.stumbled = Some(at),
            },
        }
    }

    fn mouse(&mut self, MouseEvent { kind, column, row, .. }: MouseEvent, at: Instant) {
        let place = Position::new(column, row);
        let wheel = match kind {
            MouseEventKind::ScrollDown => Some(Way::Forward),
            MouseEventKind::ScrollUp => Some(Way::Backward),
            MouseEventKind::Down(MouseButton::Left) => None,
            _ => return,
        };
        match (&mut self.overlay, wheel) {
            (Some(Overlay::Dialog(dialog)), Some(way)) => dialog.scroll(Motion::Line(way)),
            (Some(_), _) => {}
            (None, Some(way)) => self.pane().wheel(place, way),
            (None, None) => {
                self.notice = None;
                match self.buttons.iter().find(|(area, _)| area.contains(place)) {
                    Some(&(_, action)) => self.act(action, at),
                    None => self.pane().click(place),
                }
            }
        }
    }

    fn act(&mut self, action: Action, at: Instant) {
        match action {
            Action::Quit => self.effects.push(Effect::Quit),
            Action::Redraw => self.effects.push(Effect::Clear),
            Action::Help => self.overlay = Some(Overlay::Dialog(Dialog::help().into())),
            Action::Show(place) => TABS.get(place).into_iter().for_each(|(view, _)| self.show(*view)),
            Action::Turn(way) => {
                let place = way.round(self.view as usize, TABS.len()).next();
                self.show(TABS[place.unwrap_or_default()].0);
            }
            Action::GoToAwaited => match self.awaited() {
                Some(row) => {
                    self.show(View::Queue);
                    self.views.queue.go_to(&row.item.id);
                }
                None => self.complain("No agent is waiting for an answer"),
            },
            Action::Filter => {
                let form = Form::filter(self.pane().filter());
                self.open(form);
            }
            Action::Search => self.open(Form::search()),
            _ => match self.pane().act(action, at) {
                Ok(intent) => intent.into_iter().for_each(|intent| self.pursue(intent)),
                Err(why) => {
                    self.stumbled = Some(at);
                    self.complain(&why);
                }
            },
        }
    }

    fn pursue(&mut self, intent: Intent) {
        match intent {
            Intent::Send(order) => self.send(order),
            Intent::AskTerm(subject) => self.open(Form::term(subject)),
            Intent::AskReason(subject) => self.open(Form::reason(subject)),
            Intent::Edit(subject, rule) => self.open(Form::editor(subject, &rule)),
            Intent::Confirm { title, doc, order } => {
                self.overlay = Some(Overlay::Dialog(Dialog::confirm(title, doc, order).into()));
            }
        }
    }

    fn open(&mut self, form: Form) {
        self.overlay = Some(Overlay::Form(form.into()));
    }

    fn follow_form(&mut self, Outcome { closes, filter, sought, order }: Outcome) {
        if let Some(filter) = filter {
            self.pane().set_filter(&filter);
        }
        if let Some(Err(why)) = sought.map(|sought| self.pane().search(&sought)) {
            self.complain(&why);
        }
        match order {
            Some(order) if closes => self.send(order),
            Some(order) => self.effects.push(Effect::Send(order)),
            None => {}
        }
        if closes {
            self.overlay = None;
        }
    }
}
