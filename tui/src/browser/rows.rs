//! The rows of a list: the latest, those held still by a pause, and those that pass the filter.

use std::collections::VecDeque;
use std::rc::Rc;

use super::Item;

pub(crate) struct Rows<T> {
    latest: VecDeque<Rc<T>>,
    paused: Option<VecDeque<Rc<T>>>,
    shown: VecDeque<Rc<T>>,
    /// In lower case.
    filter: String,
}

impl<T: Item> Rows<T> {
    pub(super) fn new() -> Self {
        Rows { latest: VecDeque::new(), paused: None, shown: VecDeque::new(), filter: String::new() }
    }

    pub(crate) fn latest(&self) -> &VecDeque<Rc<T>> {
        &self.latest
    }

    pub(super) fn shown(&self) -> &VecDeque<Rc<T>> {
        &self.shown
    }

    /// How many there are before the filter.
    pub(super) fn total(&self) -> usize {
        self.paused.as_ref().unwrap_or(&self.latest).len()
    }

    pub(crate) fn set(&mut self, items: impl IntoIterator<Item = impl Into<Rc<T>>>) {
        self.latest = items.into_iter().map(Into::into).collect();
        if self.paused.is_none() {
            self.sift();
        }
    }

    pub(crate) fn push(&mut self, item: Rc<T>) {
        if self.paused.is_none() && self.passes(&item) {
            self.shown.push_back(item.clone());
        }
        self.latest.push_back(item);
    }

    pub(crate) fn pop_oldest(&mut self) -> Option<Rc<T>> {
        let oldest = self.latest.pop_front()?;
        self.shown.pop_front_if(|first| self.paused.is_none() && Rc::ptr_eq(first, &oldest));
        Some(oldest)
    }

    /// Lets one row of a paused list catch up: it goes, or becomes what it is now.
    pub(crate) fn catch_up(&mut self, key: &str) {
        if let Some(paused) = &mut self.paused
            && let Some(place) = paused.iter().position(|item| item.key() == key)
        {
            match self.latest.iter().find(|item| item.key() == key) {
                Some(item) => paused[place] = item.clone(),
                None => drop(paused.remove(place)),
            }
            self.sift();
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused.is_some()
    }

    pub(super) fn pause(&mut self, is_paused: bool) {
        match (is_paused, self.is_paused()) {
            (true, false) => self.paused = Some(self.latest.clone()),
            (false, true) => {
                self.paused = None;
                self.sift();
            }
            _ => {}
        }
    }

    pub(super) fn filter(&self) -> &str {
        &self.filter
    }

    pub(super) fn set_filter(&mut self, filter: &str) {
        self.filter = filter.trim().to_lowercase();
        self.sift();
    }

    fn sift(&mut self) {
        let all = self.paused.as_ref().unwrap_or(&self.latest);
        self.shown = all.iter().filter(|item| self.passes(item)).cloned().collect();
    }

    fn passes(&self, item: &T) -> bool {
        if self.filter.is_empty() {
            return true;
        }
        let words = item.words().to_lowercase();
        self.filter.split_whitespace().all(|word| match word.strip_prefix('!') {
            Some(unwanted) => unwanted.is_empty() || !words.contains(unwanted),
            None => words.contains(word),
        })
    }
}
