//! Types for schemas: they keep what plain serde types lose.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::de::{PEEK, PEEKED};
use super::tree::Value;
use super::{Scalar, ScalarKind};
use crate::Span;
use crate::json::{Json, JsonBuf};

/// A value and its place in the source. Equality looks at the value alone.
#[derive(Debug, Clone)]
pub struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

impl<T> Spanned<T> {
    /// A value that no file holds.
    pub fn unplaced(value: T) -> Self {
        Spanned { value, span: Span::nowhere() }
    }

    /// Another value at the same place.
    pub fn with<U>(&self, value: U) -> Spanned<U> {
        Spanned { value, span: self.span.clone() }
    }
}

impl<T> Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> AsRef<Span> for Spanned<T> {
    fn as_ref(&self) -> &Span {
        &self.span
    }
}

impl<T: PartialEq> PartialEq for Spanned<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: Eq> Eq for Spanned<T> {}

impl<T: Default> Default for Spanned<T> {
    fn default() -> Self {
        Self::unplaced(T::default())
    }
}

/// A map in the order that it was written, with the place of each key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Map<T>(pub Vec<(Spanned<String>, T)>);

impl<T> Map<T> {
    pub fn get(&self, key: &str) -> Option<&T> {
        self.iter().find(|(name, _)| name.value == key).map(|(_, value)| value)
    }
}

impl<T> Default for Map<T> {
    fn default() -> Self {
        Map(Vec::new())
    }
}

impl<T> Deref for Map<T> {
    type Target = [(Spanned<String>, T)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> IntoIterator for Map<T> {
    type Item = (Spanned<String>, T);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Map<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
            type Value = Map<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Map<T>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Map)
            }
        }
        deserializer.deserialize_map(Entries(PhantomData))
    }
}

/// A value with a short form (a scalar) and a long one (a map or a list).
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ScalarOr<S, T> {
    Scalar(S),
    Other(T),
}

/// Any value, as JSON text with its key order and every digit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RawJson(pub JsonBuf);

/// A type that looks at the node before reading it. There is no node under another format's deserializer.
trait Peek<'de>: Sized {
    fn read<D: Deserializer<'de>>(node: Option<(Span, Value)>, deserializer: D) -> Result<Self, D::Error>;
}

struct Peeker<T>(PhantomData<T>);

impl<'de, T: Peek<'de>> Visitor<'de> for Peeker<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        T::read(PEEKED.take(), deserializer)
    }
}

macro_rules! deserialize_by_peeking {
    ($($name:ident $(<$($parameter:ident),*>)?),*) => {$(
        impl<'de $($(, $parameter: Deserialize<'de>)*)?> Deserialize<'de> for $name $(<$($parameter),*>)? {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_newtype_struct(PEEK, Peeker(PhantomData))
            }
        }
    )*};
}

deserialize_by_peeking!(Spanned<T>, ScalarOr<S, T>, Scalar, RawJson);

impl<'de, T: Deserialize<'de>> Peek<'de> for Spanned<T> {
    fn read<D: Deserializer<'de>>(node: Option<(Span, Value)>, deserializer: D) -> Result<Self, D::Error> {
        Ok(Spanned {
            value: T::deserialize(deserializer)?,
            span: node.map_or_else(Span::nowhere, |(span, _)| span),
        })
    }
}

impl<'de, S: Deserialize<'de>, T: Deserialize<'de>> Peek<'de> for ScalarOr<S, T> {
    fn read<D: Deserializer<'de>>(node: Option<(Span, Value)>, deserializer: D) -> Result<Self, D::Error> {
        match node {
            Some((_, Value::Scalar(_))) => S::deserialize(deserializer).map(ScalarOr::Scalar),
            _ => T::deserialize(deserializer).map(ScalarOr::Other),
        }
    }
}

impl<'de> Peek<'de> for Scalar {
    fn read<D: Deserializer<'de>>(node: Option<(Span, Value)>, _: D) -> Result<Self, D::Error> {
        match node {
            Some((_, Value::Scalar(scalar))) => Ok(scalar),
            _ => Err(D::Error::custom("expected a single value: text, a number, `true` or `false`")),
        }
    }
}

impl<'de> Peek<'de> for RawJson {
    fn read<D: Deserializer<'de>>(node: Option<(Span, Value)>, deserializer: D) -> Result<Self, D::Error> {
        let json = match node {
            Some((_, value)) => Json::parse(to_json(&value).as_bytes()).map_err(D::Error::custom)?.to_buf(),
            None => Json::from(&*Box::<RawValue>::deserialize(deserializer)?).to_buf(),
        };
        Ok(RawJson(json))
    }
}

fn to_json(value: &Value) -> String {
    let string = |scalar: &Scalar| JsonBuf::string(scalar.text()).to_string();
    match value {
        Value::Scalar(scalar) => match scalar.kind() {
            ScalarKind::Null => "null".into(),
            ScalarKind::Bool(value) => value.to_string(),
            ScalarKind::Number(digits) => digits,
            ScalarKind::String => string(scalar),
        },
        Value::List(items) => {
            format!("[{}]", items.iter().map(|item| to_json(&item.value)).collect::<Vec<_>>().join(","))
        }
        Value::Map(entries) => {
            let members = entries.iter().filter_map(|(key, member)| match &key.value {
                Value::Scalar(key) => Some(format!("{}:{}", string(key), to_json(&member.value))),
                _ => None,
            });
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        }
    }
}
