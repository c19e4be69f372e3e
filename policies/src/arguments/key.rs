//! A key such as `files.*.path`, and the values that it reaches.

use serde::Serialize;

use crate::json::{Json, Object, same_but_for_case};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum Key {
    /// At least one step.
    Path(Vec<Step>),
    /// `**`
    EveryString,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum Step {
    Name(String),
    Index(usize),
    /// `*`
    Each,
}

/// One end of a walk along a key.
pub(super) enum Found<'a> {
    Value(Json<'a>),
    Missing,
    EmptyArray,
    Doubt(&'static str),
}

impl Key {
    /// A backslash makes the next character part of a name: `api\.version`, `\0`.
    pub(super) fn parse(written: &str) -> Result<Self, &'static str> {
        if written == "**" {
            return Ok(Key::EveryString);
        }
        // Each segment's text, and whether it is free of escapes.
        let mut segments = Vec::new();
        let mut segment = (String::new(), true);
        let mut chars = written.chars();
        while let Some(c) = chars.next() {
            match c {
                '.' => segments.push(std::mem::replace(&mut segment, (String::new(), true))),
                '\\' => {
                    segment.0.push(chars.next().ok_or("it ends in a `\\`")?);
                    segment.1 = false;
                }
                _ => segment.0.push(c),
            }
        }
        let steps = segments.into_iter().chain([segment]).map(|(text, plain)| match text.as_str() {
            "" => Err("it has an empty step"),
            _ if !plain => Ok(Step::Name(text)),
            "*" => Ok(Step::Each),
            _ if text.contains('*') => Err("`*` must be a whole step, and `**` the whole key"),
            _ if text.contains('[') => Err("an index is a step of its own, as in `files.0.path`"),
            _ if text.bytes().all(|byte| byte.is_ascii_digit()) => {
                text.parse().map(Step::Index).map_err(|_| "an index is too large")
            }
            _ => Ok(Step::Name(text)),
        });
        steps.collect::<Result<_, _>>().map(Key::Path)
    }

    pub fn steps(&self) -> &[Step] {
        match self {
            Key::Path(steps) => steps,
            Key::EveryString => &[],
        }
    }
}

pub(super) fn walk<'a>(value: Json<'a>, steps: &[Step], found: &mut dyn FnMut(Found<'a>)) {
    match steps {
        [] => found(Found::Value(value)),
        [Step::Name(name), rest @ ..] => walk_member(value.as_object().as_ref(), name, rest, found),
        [step, rest @ ..] => match (value.as_array(), step) {
            (None, _) => found(Found::Doubt("is inside something that is not an array")),
            (Some(items), Step::Index(index)) => match items.get(*index) {
                Some(item) => walk(*item, rest, found),
                None => found(Found::Missing),
            },
            (Some(items), _) if items.is_empty() => found(Found::EmptyArray),
            (Some(items), _) => items.into_iter().for_each(|item| walk(item, rest, found)),
        },
    }
}

pub(super) fn walk_member<'a>(
    object: Option<&Object<'a>>,
    name: &str,
    rest: &[Step],
    found: &mut dyn FnMut(Found<'a>),
) {
    let Some(object) = object else {
        return found(Found::Doubt("is inside something that is not an object"));
    };
    if object.iter().any(|(key, _)| same_but_for_case(key, name)) {
        return found(Found::Doubt("is given in another letter case"));
    }
    match object.get(name) {
        Some(value) => walk(value, rest, found),
        None => found(Found::Missing),
    }
}
