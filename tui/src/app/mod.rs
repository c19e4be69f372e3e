//! The whole screen's state. `input` gives it the operator's keys, `update` the instances' news, and `chrome` draws it.

mod chrome;
mod dialog;
mod form;
mod input;
mod tally;
mod update;

use std::collections::HashSet;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use ratatui::layout::Rect;
use ratatui::style::Style;
use reeve_control::Pending;

use self::dialog::Dialog;
use self::form::Form;
use self::tally::Tally;
use crate::browser::Pane;
use crate::clock::Clock;
use crate::doc::Doc;
use crate::keys::Action;
use crate::link::{Addressed, Order};
use crate::theme;
use crate::views::{Instances, View, Views};

/// How long good news stays. Bad news stays until the next key.
const NOTICE_TIME: SignedDuration = SignedDuration::from_secs(6);

pub(crate) struct App {
    view: View,
    views: Views,
    instances: Instances,
    tally: Tally,
    clock: Clock,
    has_colour: bool,
    overlay: Option<Overlay>,
    notice: Option<Notice>,
    /// The last key of a run that began with one that was refused, or that means nothing.
    stumbled: Option<Instant>,
    /// The held calls that the bell has rung for.
    rung: HashSet<String>,
    /// The id and token of the item whose whole request was last asked for, and the answer.
    wanted: Option<(String, String)>,
    whole: Option<Pending>,
    /// What a click does, where.
    buttons: Vec<(Rect, Action)>,
    effects: Vec<Effect>,
}

/// What the main loop has to do.
#[derive(Debug, PartialEq)]
pub(crate) enum Effect {
    Send(Addressed<Order>),
    Ring,
    Clear,
    Quit,
}

/// What a key on a row leads to.
pub(crate) enum Intent {
    Send(Addressed<Order>),
    AskTerm(Subject),
    AskReason(Subject),
    Edit(Subject, String),
    Confirm { title: String, doc: Doc, order: Addressed<Order> },
}

/// A queue item as it was when its key was pressed. Whatever the queue does meanwhile, a form answers this one.
pub(crate) struct Subject {
    pub instance: String,
    pub id: String,
    pub token: String,
    pub title: String,
}

/// It takes every key while it is open.
enum Overlay {
    Dialog(Box<Dialog>),
    Form(Box<Form>),
}

struct Notice {
    text: String,
    style: Style,
    until: Option<Timestamp>,
}

impl Subject {
    pub(crate) fn order(&self, body: Order) -> Addressed<Order> {
        Addressed { instance: self.instance.clone(), body }
    }
}

impl App {
    pub(crate) fn new(clock: Clock, has_colour: bool) -> Self {
        App {
            view: View::Live,
            views: Views::new(),
            instances: Instances::new(),
            tally: Tally::default(),
            clock,
            has_colour,
            overlay: None,
            notice: None,
            stumbled: None,
            rung: HashSet::new(),
            wanted: None,
            whole: None,
            buttons: Vec::new(),
            effects: Vec::new(),
        }
    }

    /// The terminal has the frame that was last drawn.
    pub(crate) fn shown(&mut self, now: Instant) {
        self.pane().shown(now);
    }

    pub(crate) fn effects(&mut self) -> Vec<Effect> {
        self.fetch_what_is_in_view();
        std::mem::take(&mut self.effects)
    }

    /// Policies and long requests can be large, so they are read only when they are looked at.
    fn fetch_what_is_in_view(&mut self) {
        let mut fetch = |instance: &String, body| {
            self.effects.push(Effect::Send(Addressed { instance: instance.clone(), body }));
        };
        if matches!(self.view, View::Policy | View::History) {
            for (id, instance) in self.instances.iter_mut().filter(|(_, instance)| !instance.is_read) {
                instance.is_read = true;
                fetch(id, Order::ReadPolicies);
            }
        } else if self.view == View::Queue
            && let Some(row) = self.views.queue.selected().filter(|row| row.missing_bytes() > 0)
        {
            let wanted = Some((row.item.id.clone(), row.item.token.clone()));
            if self.wanted != wanted {
                self.wanted = wanted;
                fetch(&row.instance, Order::ReadWhole { id: row.item.id.clone() });
            }
        }
    }

    fn pane(&mut self) -> &mut dyn Pane {
        self.views.pane(self.view)
    }

    fn show(&mut self, view: View) {
        if view != self.view {
            self.pane().cover();
            self.view = view;
            self.wanted = None;
            self.instances.values_mut().for_each(|instance| instance.is_read = false);
        }
    }

    fn send(&mut self, order: Addressed<Order>) {
        self.notice =
            Some(Notice { text: "Waiting for the instance…".into(), style: theme::FAINT, until: None });
        self.effects.push(Effect::Send(order));
    }

    fn tell(&mut self, text: &str) {
        let until = self.clock.now.checked_add(NOTICE_TIME).ok();
        self.notice = Some(Notice { text: format!("✓ {text}"), style: theme::GOOD.bold(), until });
    }

    fn complain(&mut self, text: &str) {
        self.notice =
            Some(Notice { text: format!("✗ {}", text.trim_end()), style: theme::BAD.bold(), until: None });
    }
}
