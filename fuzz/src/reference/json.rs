//! JSON as a careless server reads it.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

/// Unlike `serde_json`'s own, it keeps a key that is repeated.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Number(f64),
    String(String),
    Array(Vec<Value>),
    /// Sorted by key, and otherwise as written.
    Object(Vec<(String, Value)>),
}

impl Value {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::String(text) = self { Some(text) } else { None }
    }

    /// The items of a batch, or else the value itself.
    pub fn batch(&self) -> &[Value] {
        if let Value::Array(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// Each value that some parser would find there: one takes the first key, another the last, and Go's any case.
    pub fn readings(&self, path: &[&str]) -> Vec<&Value> {
        let Some((wanted, below)) = path.split_first() else { return vec![self] };
        let Value::Object(members) = self else { return Vec::new() };
        let fold = |key: &str| key.replace('ſ', "s").replace('\u{212a}', "k").to_ascii_lowercase();
        let members = members.iter().filter(|(key, _)| fold(key) == fold(wanted));
        members.flat_map(|(_, value)| value.readings(below)).collect()
    }

    /// Whether there is a string there, and every parser finds one that fits.
    pub fn surely(&self, path: &[&str], fits: impl Fn(&str) -> bool) -> bool {
        let readings = self.readings(path);
        !readings.is_empty() && readings.iter().all(|value| value.as_str().is_some_and(&fits))
    }

    fn children(&self) -> Vec<&Value> {
        match self {
            Value::Array(items) => items.iter().collect(),
            Value::Object(members) => members.iter().map(|(_, value)| value).collect(),
            _ => Vec::new(),
        }
    }

    fn keys(&self) -> Vec<&str> {
        let Value::Object(members) = self else { return Vec::new() };
        members.iter().map(|(key, _)| key.as_str()).collect()
    }

    /// Keys too.
    pub fn strings(&self) -> Vec<&str> {
        let below = self.children().into_iter().flat_map(Value::strings);
        self.as_str().into_iter().chain(self.keys()).chain(below).collect()
    }

    pub fn depth(&self) -> usize {
        let is_nested = matches!(self, Value::Array(_) | Value::Object(_));
        usize::from(is_nested) + self.children().into_iter().map(Value::depth).max().unwrap_or_default()
    }

    pub fn repeats_a_key(&self) -> bool {
        self.keys().windows(2).any(|pair| pair[0] == pair[1])
            || self.children().into_iter().any(Value::repeats_a_key)
    }

    /// Equal, with `alike` to compare strings and keys.
    pub fn is_like(&self, other: &Value, alike: fn(&str, &str) -> bool) -> bool {
        match (self, other) {
            (Value::String(a), Value::String(b)) => alike(a, b),
            (Value::Array(a), Value::Array(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_like(b, alike))
            }
            (Value::Object(a), Value::Object(b)) => {
                let has_like =
                    |a: &(String, Value)| b.iter().any(|b| alike(&a.0, &b.0) && a.1.is_like(&b.1, alike));
                a.len() == b.len() && a.iter().all(has_like)
            }
            _ => self == other,
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder)
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(Value::Number(value as f64))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(Value::Number(value as f64))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(Value::Number(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(Value::String(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Value::Array)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let members = std::iter::from_fn(|| map.next_entry().transpose());
        let mut members: Vec<(String, Value)> = members.collect::<Result<_, _>>()?;
        members.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Value::Object(members))
    }
}
