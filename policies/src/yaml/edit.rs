//! A document that can be changed and written out again.

use std::fmt::{self, Write};

use super::tree::{self, Node, Value};
use super::{Scalar, ScalarKind};
use crate::text::printable;
use crate::{Diagnostic, Source};

/// A list or a map that is longer than this gets a line for each of its items.
const MAX_INLINE_CHARS: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub enum Tree {
    /// As it is to be written. Empty where a key has no value.
    Scalar(String),
    List(Vec<Tree>),
    Map(Vec<(String, Tree)>),
}

impl Tree {
    pub fn parse(source: &Source) -> Result<Self, Diagnostic> {
        tree::parse(source).map(|root| Self::of(&root))
    }

    fn of(node: &Node) -> Self {
        match &node.value {
            Value::Scalar(scalar) if scalar.kind() == ScalarKind::String => Self::text(scalar.text()),
            Value::Scalar(scalar) => Self::plain(scalar.text()),
            Value::List(items) => Tree::List(items.iter().map(Self::of).collect()),
            Value::Map(entries) => {
                let entries = entries.iter().filter_map(|(key, value)| match &key.value {
                    Value::Scalar(key) => Some((key.text().to_owned(), Self::of(value))),
                    Value::List(_) | Value::Map(_) => None,
                });
                Tree::Map(entries.collect())
            }
        }
    }

    pub fn plain(text: &str) -> Self {
        Tree::Scalar(text.into())
    }

    pub fn text(text: &str) -> Self {
        Tree::Scalar(spell(text))
    }

    pub fn map<const N: usize>(entries: [(&str, Tree); N]) -> Self {
        Tree::Map(entries.map(|(key, value)| (key.into(), value)).into())
    }

    pub fn into_entries(self) -> Vec<(String, Tree)> {
        if let Tree::Map(entries) = self { entries } else { Vec::new() }
    }

    pub fn into_items(self) -> Vec<Tree> {
        if let Tree::List(items) = self { items } else { Vec::new() }
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Tree> {
        let Tree::Map(entries) = self else { return None };
        entries.iter_mut().find(|(known, _)| known == key).map(|(_, value)| value)
    }

    /// Removes a key's value, which is blank if there was none.
    pub fn take(&mut self, key: &str) -> Tree {
        let Tree::Map(entries) = self else { return Self::plain("") };
        let at = entries.iter().position(|(known, _)| known == key);
        at.map_or(Self::plain(""), |at| entries.remove(at).1)
    }

    /// Where the key is there already, lists add up and any other value stays.
    pub fn add(&mut self, key: &str, value: Tree) {
        let Tree::Map(entries) = self else { return };
        match entries.iter_mut().find(|(known, _)| known == key) {
            Some((_, Tree::List(items))) => items.extend(value.into_items()),
            Some((_, blank)) if *blank == Self::plain("") => *blank = value,
            Some(_) => {}
            None => entries.push((key.into(), value)),
        }
    }

    /// At every depth: the keys in `first` in that order, and then the others by name.
    pub(crate) fn sort_keys(&mut self, first: &[&str]) {
        match self {
            Tree::Scalar(_) => {}
            Tree::List(items) => items.iter_mut().for_each(|item| item.sort_keys(first)),
            Tree::Map(entries) => {
                entries.sort_by_cached_key(|(key, _)| {
                    (first.iter().position(|it| it == key).unwrap_or(first.len()), key.clone())
                });
                entries.iter_mut().for_each(|(_, value)| value.sort_keys(first));
            }
        }
    }

    pub fn merge(&mut self, other: Tree) {
        other.into_entries().into_iter().for_each(|(key, value)| self.add(&key, value));
    }

    /// On one line, unless that is too long, or it is a list of maps or holds one, or holds a blank.
    fn inline(&self) -> Option<String> {
        let joined = |parts: Vec<String>| Some(parts.join(", ")).filter(|all| all.len() <= MAX_INLINE_CHARS);
        match self {
            Tree::Scalar(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            Tree::List(items) if items.iter().any(|item| matches!(item, Tree::Map(_))) => None,
            Tree::List(items) => {
                Some(format!("[{}]", joined(items.iter().map(Self::inline).collect::<Option<_>>()?)?))
            }
            Tree::Map(entries) if entries.is_empty() => Some("{}".into()),
            Tree::Map(entries) => {
                let each =
                    entries.iter().map(|(key, value)| Some(format!("{}: {}", spell(key), value.inline()?)));
                Some(format!("{{ {} }}", joined(each.collect::<Option<_>>()?)?))
            }
        }
    }

    fn lines(&self) -> Vec<String> {
        let indented = |line: String| format!("  {line}");
        let mut lines = Vec::new();
        match self {
            Tree::Scalar(_) => {}
            Tree::List(items) => {
                for item in items {
                    let mut inner = item.inline().map_or_else(|| item.lines(), |line| vec![line]).into_iter();
                    lines.push(format!("- {}", inner.next().unwrap_or_default()));
                    lines.extend(inner.map(indented));
                }
            }
            Tree::Map(entries) => {
                for (key, value) in entries {
                    let inline = value.inline();
                    lines.push(format!(
                        "{}:{}",
                        spell(key),
                        inline.iter().flat_map(|line| [" ", line]).collect::<String>()
                    ));
                    lines.extend(inline.is_none().then(|| value.lines()).into_iter().flatten().map(indented));
                }
            }
        }
        lines
    }
}

/// In quotes, unless every YAML parser would read it as this very text without them.
fn spell(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || matches!(c, '/' | '_'))
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "/_.-".contains(c))
        && Scalar { text: text.into(), quoted: false }.kind() == ScalarKind::String;
    if is_plain {
        return text.into();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            _ if printable(c.encode_utf8(&mut [0; 4])).chars().eq([c]) => quoted.push(c),
            _ => _ = write!(quoted, "\\U{:08X}", u32::from(c)),
        }
    }
    quoted + "\""
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}
