//! What the instances' news does to the screen.

use std::rc::Rc;

use reeve_control::{LiveEvent, Pending};

use super::{App, Effect, Overlay};
use crate::link::{Addressed, Order, Reply, STORE, Update};
use crate::views::{Decision, Instance, View};

impl App {
    pub(crate) fn update(&mut self, Addressed { instance: id, body }: Addressed<Update>) {
        match body {
            Update::Decision(decision) => self.count(*decision),
            Update::Missed(records) => self.tally.missed += records,
            Update::Backlog(decisions) => {
                decisions.into_iter().for_each(|decision| self.count(decision));
                self.views.live.sort();
            }
            Update::Status(status) => {
                let instance = self.instances.entry(id).or_default();
                let before = instance.status.as_ref().map(|status| (&status.policy_revision, status.reloads));
                instance.is_read &= before == Some((&status.policy_revision, status.reloads));
                (instance.status, instance.silence) = (Some(*status), None);
                self.views.take_statuses(&self.instances);
            }
            Update::Silent(why) => {
                let instance = self.instances.entry(id).or_default();
                *instance =
                    Instance { status: instance.status.take(), silence: Some(why), ..Instance::default() };
                self.take_everything();
            }
            Update::Gone => {
                self.instances.remove(&id);
                self.take_everything();
            }
            Update::Queue(Ok(queue))
                if self
                    .instances
                    .get(&id)
                    .is_some_and(|it| it.queue == queue && it.queue_error.is_none()) => {}
            Update::Queue(queue) => {
                let instance = self.instances.entry(id).or_default();
                instance.queue_error = queue.as_ref().err().cloned();
                let mut gone = std::mem::replace(&mut instance.queue, queue.unwrap_or_default());
                gone.retain(|item| instance.queue.iter().all(|listed| listed.id != item.id));
                // The state folder is read less often, and must not show what an instance knows to have gone.
                if let Some(store) = self.instances.get_mut(STORE) {
                    store.queue.retain(|item| gone.iter().all(|gone| gone.id != item.id));
                }
                self.views.take_statuses(&self.instances);
                self.take_queues();
            }
            Update::Reply(order, reply) => self.take_reply(&id, order, reply),
        }
    }

    fn count(&mut self, decision: LiveEvent) {
        let decision = Rc::new(Decision(decision));
        self.tally.add(&decision);
        if decision.is_denial() {
            self.views.denials.add(&decision);
        }
        self.views.live.push(decision);
    }

    fn take_everything(&mut self) {
        self.views.take_statuses(&self.instances);
        self.views.take_policies(&self.instances);
        self.take_queues();
    }

    fn take_queues(&mut self) {
        self.views.take_queues(&self.instances, self.whole.as_ref());
        let held = self.views.queue.rows.latest().iter().filter(|row| row.deadline().is_some());
        let before = std::mem::replace(&mut self.rung, held.map(|row| row.item.id.clone()).collect());
        if !self.rung.is_subset(&before) && !self.effects.contains(&Effect::Ring) {
            self.effects.push(Effect::Ring);
        }
    }

    fn take_reply(&mut self, instance: &str, order: Order, reply: Result<Reply, String>) {
        let editor = match (&order, &mut self.overlay) {
            (Order::Amend { id, .. }, Some(Overlay::Form(form))) if form.awaits(id) => Some(form),
            _ => None,
        };
        match (reply, editor) {
            (Err(why), Some(editor)) => editor.refuse(why),
            (Err(why), None) => self.complain(&why),
            (Ok(Reply::Policies(policies, history)), _) => {
                if let Some(instance) = self.instances.get_mut(instance) {
                    (instance.policies, instance.history) = (policies, history);
                }
                self.views.take_policies(&self.instances);
            }
            (Ok(Reply::Item(item)), _) if matches!(order, Order::ReadWhole { .. }) => {
                self.whole = Some(*item);
                self.take_queues();
            }
            (Ok(Reply::Item(item)), editor) => {
                if editor.is_some() {
                    self.overlay = None;
                }
                self.present(instance, *item);
            }
            (Ok(Reply::Done(summary)), _) => {
                self.tell(&summary);
                self.instances.values_mut().for_each(|instance| instance.is_read = false);
                if let Order::Approve { id, .. } | Order::Reject { id, .. } = &order {
                    self.instances
                        .values_mut()
                        .for_each(|instance| instance.queue.retain(|item| item.id != *id));
                    self.take_queues();
                }
            }
        }
        if let Order::Approve { id, .. } | Order::Reject { id, .. } | Order::ReadWhole { id } = &order {
            self.views.queue.rows.catch_up(id);
        }
    }

    /// Shows a rule that the operator has made or edited, without waiting for the queue to bring it.
    fn present(&mut self, instance: &str, item: Pending) {
        let id = item.id.clone();
        self.instances.values_mut().for_each(|instance| instance.queue.retain(|other| other.id != id));
        if let Some(instance) = self.instances.get_mut(instance) {
            instance.queue.push(item);
        }
        self.take_queues();
        if self.overlay.is_none() {
            self.show(View::Queue);
            self.views.queue.go_to(&id);
        }
        self.tell("The rule is in the queue. It is not in force until you approve it");
    }
}
