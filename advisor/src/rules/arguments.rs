//! The narrowest `arguments` that admit every call seen.

use std::collections::{BTreeMap, BTreeSet};

use reeve_policies::json::{Json, Kind};
use reeve_policies::text::names_a_secret;
use reeve_policies::yaml::Tree;
use serde::{Deserialize, Serialize};

/// The most values that a rule lists for one key.
const MAX_LISTED: usize = 4;
pub(super) const MAX_KEYS: usize = 64;
const MAX_DEPTH: usize = 4;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Arguments {
    keys: BTreeMap<String, Seen>,
    /// Whether they are named, so that other names can be refused.
    are_named: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Seen {
    /// Scalars, as JSON. With none, any value will do.
    values: BTreeSet<String>,
    is_optional: bool,
}

impl Arguments {
    /// None if they are neither an object nor an array, or too many to list. A value over `value_bytes` is not quoted.
    pub(crate) fn of(json: Json<'_>, value_bytes: usize) -> Option<Self> {
        Self::at_depth(json, value_bytes, 1)
    }

    fn at_depth(json: Json<'_>, value_bytes: usize, depth: usize) -> Option<Self> {
        let mut arguments = Arguments { keys: BTreeMap::new(), are_named: json.kind() == Kind::Object };
        for (key, value) in members(json)? {
            arguments.note(key, value, value_bytes, depth);
            if arguments.keys.len() > MAX_KEYS {
                return None;
            }
        }
        Some(arguments)
    }

    fn note(&mut self, key: String, value: Json<'_>, value_bytes: usize, depth: usize) {
        if names_a_secret(&key) {
            return drop(self.keys.insert(key, Seen::default()));
        }
        let items = value.as_array().unwrap_or_else(|| vec![value]);
        let is_scalar = |item: &Json<'_>| !matches!(item.kind(), Kind::Object | Kind::Array);
        if items.iter().all(|item| is_scalar(item) && item.text().len() <= value_bytes) {
            let mut seen =
                Seen { values: items.iter().map(|item| item.text().into()).collect(), is_optional: false };
            seen.thin();
            self.keys.insert(key, seen);
            return;
        }
        let of_object = |item: &Json<'_>| {
            (item.kind() == Kind::Object && depth < MAX_DEPTH)
                .then(|| Self::at_depth(*item, value_bytes, depth + 1))?
        };
        let merge = |all: Option<Self>, next: Option<Self>| {
            let mut all = all?;
            all.merge(&next?);
            Some(all)
        };
        // `*` makes a rule speak of every element, so that none can be added unjudged.
        let step = if value.kind() == Kind::Array { ".*." } else { "." };
        match items.iter().map(of_object).reduce(merge).flatten().filter(|inner| !inner.keys.is_empty()) {
            Some(inner) => self
                .keys
                .extend(inner.keys.into_iter().map(|(rest, seen)| ([&key, step, &rest].concat(), seen))),
            None => drop(self.keys.insert(key, Seen::default())),
        }
    }

    pub(crate) fn merge(&mut self, other: &Arguments) {
        for (key, seen) in &mut self.keys {
            match other.keys.get(key) {
                Some(more) => seen.merge(more),
                None => seen.is_optional = true,
            }
        }
        for (key, seen) in &other.keys {
            if self.keys.len() < MAX_KEYS {
                self.keys.entry(key.clone()).or_insert_with(|| Seen { is_optional: true, ..seen.clone() });
            }
        }
    }

    pub(crate) fn add_to(&self, rule: &mut Tree) {
        if !self.keys.is_empty() {
            let matchers = self.keys.iter().map(|(key, seen)| (key.clone(), seen.matcher()));
            rule.add("arguments", Tree::Map(matchers.collect()));
        }
        if self.are_named {
            rule.add("other_arguments", Tree::text("deny"));
        }
    }
}

/// Each with the step of a key that reaches it.
pub(super) fn members(json: Json<'_>) -> Option<Vec<(String, Json<'_>)>> {
    let step = |name: &str| {
        let is_index = name.bytes().all(|byte| byte.is_ascii_digit());
        let needs_escape = move |at: usize, c: char| ".*[\\".contains(c) || is_index && at == 0;
        name.char_indices()
            .flat_map(|(at, c)| needs_escape(at, c).then_some('\\').into_iter().chain([c]))
            .collect()
    };
    match json.as_object() {
        Some(object) => Some(object.iter().map(|(name, value)| (step(name), value)).collect()),
        None => {
            Some(json.as_array()?.into_iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect())
        }
    }
}

pub(super) fn scalar(json: &str) -> Tree {
    serde_json::from_str(json).map_or(Tree::plain(json), |text: String| Tree::text(&text))
}

impl Seen {
    fn merge(&mut self, other: &Seen) {
        self.is_optional |= other.is_optional;
        if self.values.is_empty() || other.values.is_empty() {
            return self.values.clear();
        }
        self.values.extend(other.values.iter().cloned());
        self.thin();
    }

    /// Of too many to list, the first and the last say all that is needed: what they have in common.
    fn thin(&mut self) {
        if self.values.len() > MAX_LISTED && self.folder().is_none() {
            self.values.clear();
        }
        while let Some(middle) =
            self.values.iter().nth(1).filter(|_| self.values.len() > MAX_LISTED + 1).cloned()
        {
            self.values.remove(&middle);
        }
    }

    /// The deepest folder, short of the root, that holds every value.
    fn folder(&self) -> Option<String> {
        let paths: Vec<String> =
            self.values.iter().map(|json| serde_json::from_str(json).ok()).collect::<Option<_>>()?;
        let is_plain = |path: &String| {
            !path.starts_with('~') && !path.contains("..") && !path.contains(['\0', '$', ':'])
        };
        let mut folder = paths.first().filter(|_| paths.iter().all(is_plain))?.as_str();
        loop {
            folder = folder.rsplit_once('/').filter(|(folder, _)| !folder.is_empty())?.0;
            if paths.iter().all(|path| path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))) {
                return Some(folder.into());
            }
        }
    }

    fn matcher(&self) -> Tree {
        let mut matcher = match (self.values.first(), self.values.len()) {
            (Some(only), 1) if !self.is_optional && only != "null" => return scalar(only),
            (Some(_), ..=MAX_LISTED) => {
                Tree::map([("any", Tree::List(self.values.iter().map(|json| scalar(json)).collect()))])
            }
            _ => match self.folder() {
                Some(folder) => Tree::map([("under", Tree::text(&folder))]),
                None => Tree::map([("not", Tree::map([("absent", Tree::plain("true"))]))]),
            },
        };
        if self.is_optional {
            matcher.add("optional", Tree::plain("true"));
        }
        matcher
    }
}
