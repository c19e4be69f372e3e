//! The checks that JSON's grammar leaves out: duplicate keys and depth.

use std::borrow::Cow;

use super::syntax::{self, Event};
use super::{Json, JsonError};

/// The deepest nesting of arrays and objects in a message that is judged.
pub const MAX_DEPTH: usize = 100;

/// In the same pass as the grammar. Text that is not JSON at all is reported as that, whatever comes first.
pub(super) fn check(text: &str) -> Result<Json<'_>, JsonError> {
    let mut open = Open { keys: Vec::with_capacity(16), starts: Vec::with_capacity(16) };
    let mut outcome = Ok(());
    let json = syntax::check(text, |event| {
        if outcome.is_ok() {
            outcome = open.see(event);
        }
    })?;
    outcome.map(|()| json)
}

/// The objects and arrays that have started and not ended.
struct Open<'a> {
    keys: Vec<Cow<'a, str>>,
    /// For each, where its own keys begin.
    starts: Vec<usize>,
}

impl<'a> Open<'a> {
    fn see(&mut self, event: Event<'a>) -> Result<(), JsonError> {
        match event {
            Event::Start if self.starts.len() == MAX_DEPTH => return Err(JsonError::TooDeep),
            Event::Start => self.starts.push(self.keys.len()),
            Event::Key(key) => self.keys.push(key.as_str().ok_or(JsonError::BadKey)?),
            Event::End => {
                let start = self.starts.pop().unwrap_or_default();
                if let Some(key) = duplicate(&self.keys[start..], |key| key) {
                    return Err(JsonError::DuplicateKey(key.chars().take(80).collect()));
                }
                self.keys.truncate(start);
            }
        }
        Ok(())
    }
}

/// A key that two members have. Many are sorted, so that they cost n log n.
pub(super) fn duplicate<T>(members: &[T], key: impl Fn(&T) -> &str) -> Option<&str> {
    if members.len() <= 8 {
        let mut keys = members.iter().map(&key).enumerate();
        return keys.find(|(at, one)| members[..*at].iter().any(|other| key(other) == *one)).map(|it| it.1);
    }
    let mut keys: Vec<&str> = members.iter().map(key).collect();
    keys.sort_unstable();
    keys.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0])
}
