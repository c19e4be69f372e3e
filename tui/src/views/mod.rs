//! The tabs. Each is a browser over one kind of row.

mod denials;
mod history;
mod live;
mod policy;
mod queue;
mod sandboxes;
mod servers;

use std::collections::BTreeMap;

use reeve_control::{EffectivePolicy, InstanceStatus, Pending, Revision};

pub(crate) use self::denials::Groups;
pub(crate) use self::live::{Decision, Feed};
pub(crate) use self::queue::{Urgency, Waiting};
use crate::browser::{Browser, Pane};
use crate::link::STORE;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum View {
    Live,
    Queue,
    Denials,
    Servers,
    Sandboxes,
    Policy,
    History,
}

pub(crate) const TABS: [(View, &str); 7] = [
    (View::Live, "Live"),
    (View::Queue, "Queue"),
    (View::Denials, "Denials"),
    (View::Servers, "Servers"),
    (View::Sandboxes, "Sandboxes"),
    (View::Policy, "Policy"),
    (View::History, "History"),
];

/// What one instance last said.
#[derive(Default)]
pub(crate) struct Instance {
    pub status: Option<InstanceStatus>,
    /// Why it does not answer.
    pub silence: Option<String>,
    pub queue: Vec<Pending>,
    pub queue_error: Option<String>,
    pub policies: Vec<EffectivePolicy>,
    pub history: Vec<Revision>,
    /// Whether `policies` and `history` have been asked for since they last changed.
    pub is_read: bool,
}

/// By id, with the state folder as one more under [`STORE`].
pub(crate) type Instances = BTreeMap<String, Instance>;

pub(crate) struct Views {
    pub live: Feed,
    pub queue: Browser<Waiting>,
    pub denials: Groups,
    servers: Browser<servers::Row>,
    sandboxes: Browser<sandboxes::Row>,
    policy: Browser<policy::Row>,
    history: Browser<history::Row>,
}

impl Views {
    pub(crate) fn new() -> Self {
        Views {
            live: Feed::new(),
            queue: Browser::new(),
            denials: Groups::new(),
            servers: Browser::new(),
            sandboxes: Browser::new(),
            policy: Browser::new(),
            history: Browser::new(),
        }
    }

    pub(crate) fn pane(&mut self, view: View) -> &mut dyn Pane {
        match view {
            View::Live => &mut self.live.browser,
            View::Queue => &mut self.queue,
            View::Denials => self.denials.browser(),
            View::Servers => &mut self.servers,
            View::Sandboxes => &mut self.sandboxes,
            View::Policy => &mut self.policy,
            View::History => &mut self.history,
        }
    }

    pub(crate) fn take_statuses(&mut self, instances: &Instances) {
        self.servers.rows.set(servers::rows(instances));
        self.sandboxes.rows.set(sandboxes::rows(instances));
    }

    pub(crate) fn take_queues(&mut self, instances: &Instances, whole: Option<&Pending>) {
        self.queue.rows.set(queue::rows(instances, whole));
    }

    pub(crate) fn take_policies(&mut self, instances: &Instances) {
        self.policy.rows.set(policy::rows(instances));
        self.history.rows.set(history::rows(instances));
    }
}

impl Instance {
    /// What is wrong with it, the worst first.
    pub(crate) fn trouble(&self) -> Option<(&'static str, &str)> {
        let status = self.status.as_ref();
        let troubles = [
            ("does not answer", self.silence.as_ref()),
            ("refuses every request", status.and_then(|status| status.audit_error.as_ref())),
            ("cannot show its queue", self.queue_error.as_ref()),
            ("refused a reload", status.and_then(|status| status.reload_error.as_ref())),
        ];
        troubles.into_iter().find_map(|(what, why)| Some((what, why?.as_str())))
    }
}

/// What a sentence calls it.
pub(crate) fn name_of(instance: &str) -> String {
    if instance == STORE { "the state folder".to_owned() } else { format!("instance {instance}") }
}

/// The last part of a path.
fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
