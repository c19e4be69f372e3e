//! What a language or a formula becomes after each possible next byte.

use std::rc::Rc;

/// Runs of bytes in order, each as its last byte and where it leads. The last run ends at 255.
#[derive(Clone)]
pub(super) struct Steps<T>(Rc<[(u8, T)]>);

impl<T: Copy + PartialEq> Steps<T> {
    /// Joins neighbours that lead to the same place.
    pub(super) fn new(runs: impl IntoIterator<Item = (u8, T)>) -> Self {
        let mut joined: Vec<(u8, T)> = Vec::new();
        for (last, next) in runs {
            match joined.last_mut() {
                Some(run) if run.1 == next => run.0 = last,
                _ => joined.push((last, next)),
            }
        }
        Steps(joined.into())
    }

    pub(super) fn always(next: T) -> Self {
        Steps(Rc::new([(u8::MAX, next)]))
    }

    pub(super) fn after(&self, byte: u8) -> T {
        self.0[self.0.partition_point(|(last, _)| *last < byte)].1
    }

    /// Each run's first byte, last byte and target.
    pub(super) fn runs(&self) -> impl Iterator<Item = (u8, u8, T)> {
        let firsts = std::iter::once(0).chain(self.0.iter().map(|(last, _)| last.wrapping_add(1)));
        firsts.zip(self.0.iter()).map(|(first, (last, next))| (first, *last, *next))
    }

    pub(super) fn map<U: Copy + PartialEq>(&self, mut change: impl FnMut(T) -> U) -> Steps<U> {
        Steps::new(self.0.iter().map(|(last, next)| (*last, change(*next))))
    }

    /// Steps through all of `parts` at once. `join` is not shown the targets that are `neutral`, so that a byte
    /// costs only as much as the parts that care about it.
    pub(super) fn together(parts: &[Self], neutral: T, mut join: impl FnMut(&[T]) -> T) -> Self {
        let mut ends_run = [false; 256];
        parts.iter().flat_map(|part| part.0.iter()).for_each(|(last, _)| ends_run[usize::from(*last)] = true);
        let ends: Vec<u8> = (0..=u8::MAX).filter(|byte| ends_run[usize::from(*byte)]).collect();
        let mut targets = vec![Vec::new(); ends.len()];
        for (first, last, next) in parts.iter().flat_map(Self::runs).filter(|run| run.2 != neutral) {
            let runs = ends.partition_point(|end| *end < first)..ends.partition_point(|end| *end <= last);
            targets[runs].iter_mut().for_each(|targets| targets.push(next));
        }
        Self::new(ends.into_iter().zip(targets).map(|(last, targets)| (last, join(&targets))))
    }
}
