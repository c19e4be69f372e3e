//! One level of a JSON object, which can be edited and written out again.

use std::borrow::Cow;

use super::{Json, JsonBuf, Kind, parts, same_but_for_case, strict, syntax};

/// An object's members in their original order. Keys are decoded and unique; values are untouched text.
#[derive(Debug, Clone, Default)]
pub struct Object<'a>(Vec<(Cow<'a, str>, Json<'a>)>);

impl<'a> Object<'a> {
    pub(super) fn open(json: Json<'a>) -> Option<Self> {
        let mut parts = (json.kind() == Kind::Object).then(|| parts::of(json))?;
        let mut members = Vec::with_capacity(6);
        while let Some((key, value)) = parts.next().zip(parts.next()) {
            members.push((key.as_str()?, value));
        }
        strict::duplicate(&members, |(key, _)| key).is_none().then_some(Object(members))
    }

    pub fn get(&self, key: &str) -> Option<Json<'a>> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn get_str(&self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key)?.as_str()
    }

    pub fn get_object(&self, key: &str) -> Option<Object<'a>> {
        self.get(key)?.as_object()
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Json<'a>)> {
        self.0.iter().map(|(key, value)| (key.as_ref(), *value))
    }

    /// A key of this object that differs from one of `known` only in letter case.
    pub fn case_variant_of(&self, known: &[&str]) -> Option<&str> {
        let mut others = self.iter().map(|(key, _)| key).filter(|key| !known.contains(key));
        others.find(|key| known.iter().any(|name| same_but_for_case(key, name)))
    }

    /// Replaces the member in place, or adds it at the end.
    pub fn set(&mut self, key: impl Into<Cow<'a, str>>, value: Json<'a>) {
        let key = key.into();
        match self.0.iter_mut().find(|(name, _)| *name == key) {
            Some(member) => member.1 = value,
            None => self.0.push((key, value)),
        }
    }

    #[must_use]
    pub fn with(mut self, key: impl Into<Cow<'a, str>>, value: Json<'a>) -> Self {
        self.set(key, value);
        self
    }

    pub fn remove(&mut self, key: &str) -> Option<Json<'a>> {
        let index = self.0.iter().position(|(name, _)| name == key)?;
        Some(self.0.remove(index).1)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.0.retain(|(key, _)| keep(key));
    }

    pub fn to_buf(&self) -> JsonBuf {
        let size: usize = self.iter().map(|(key, value)| key.len() + value.0.len() + 4).sum();
        let mut text = String::with_capacity(size + 2);
        text.push('{');
        for (index, (key, value)) in self.iter().enumerate() {
            if index > 0 {
                text.push(',');
            }
            if syntax::plain_length(key.as_bytes()) < key.len() {
                text.push_str(JsonBuf::string(key).text());
            } else {
                text.extend(["\"", key, "\""]);
            }
            text.extend([":", value.0]);
        }
        text.push('}');
        JsonBuf(text)
    }
}
