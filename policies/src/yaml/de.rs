//! A serde deserializer over the tree.

use std::cell::Cell;
use std::slice;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess, Visitor};

use super::error::Error;
use super::tree::{Node, Value};
use super::{Scalar, ScalarKind};
use crate::{Diagnostic, Source, Span};

/// Serde's data model has no room for a place or for a number's digits. A type that wants them asks for a newtype
/// struct of this name, and its visitor finds the node in [`PEEKED`].
pub(super) const PEEK: &str = "$reeve::yaml::peek";

thread_local! {
    pub(super) static PEEKED: Cell<Option<(Span, Value)>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) source: &'a Source,
    pub(super) node: &'a Node,
}

impl<'a> Reader<'a> {
    pub(super) fn span(self) -> Span {
        self.source.span(self.node.range.clone())
    }

    fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self).map_err(|error| error.at(&self.span()))
    }

    fn scalar(self) -> Option<&'a Scalar> {
        match &self.node.value {
            Value::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    fn is_null(self) -> bool {
        self.scalar().is_some_and(|scalar| scalar.kind() == ScalarKind::Null)
    }

    fn number<T: std::str::FromStr>(self) -> Option<T> {
        match self.scalar()?.kind_unquoted() {
            ScalarKind::Number(digits) => digits.strip_suffix(".0").unwrap_or(&digits).parse().ok(),
            _ => None,
        }
    }

    fn expected(self, wanted: &str) -> Diagnostic {
        let found = match &self.node.value {
            Value::List(_) => ", found a list",
            Value::Map(_) => ", found a map",
            Value::Scalar(_) if self.is_null() => ", found no value",
            Value::Scalar(_) => "",
        };
        let diagnostic = Diagnostic::error(format!("expected {wanted}{found}"));
        if self.is_null() { diagnostic.help("give it a value, or remove the key") } else { diagnostic }
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident $type:ty,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let wanted = || format!("a whole number from {} to {}", <$type>::MIN, <$type>::MAX);
            visitor.$visit(self.number().ok_or_else(|| Error::Plain(self.expected(&wanted())))?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
            Value::Scalar(scalar) => match scalar.kind() {
                ScalarKind::Null => visitor.visit_unit(),
                ScalarKind::Bool(value) => visitor.visit_bool(value),
                ScalarKind::String => visitor.visit_str(scalar.text()),
                ScalarKind::Number(digits) => match (digits.parse(), digits.parse()) {
                    (Ok(unsigned), _) => visitor.visit_u64(unsigned),
                    (_, Ok(signed)) => visitor.visit_i64(signed),
                    _ => self.deserialize_f64(visitor),
                },
            },
        }
    }

    whole_numbers! {
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16,
        deserialize_i32 visit_i32 i32, deserialize_i64 visit_i64 i64,
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.number().ok_or_else(|| Error::Plain(self.expected("a number")))?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.scalar().map(Scalar::kind_unquoted) {
            Some(ScalarKind::Bool(value)) => visitor.visit_bool(value),
            _ => Err(Error::Plain(self.expected("`true` or `false`"))),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.scalar() {
            Some(scalar) if !self.is_null() => visitor.visit_str(scalar.text()),
            Some(scalar) if scalar.text() == "~" => {
                Err(Error::Plain(self.expected("text").help("a bare `~` is YAML for null: put it in quotes")))
            }
            _ => Err(Error::Plain(self.expected("text"))),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name == PEEK {
            PEEKED.set(Some((self.span(), self.node.value.clone())));
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = match &self.node.value {
            Value::List(items) => items,
            _ if self.is_null() => &[][..],
            _ => {
                let help = "put it in `[ ]`, or start each item with `- `";
                return Err(Error::Plain(self.expected("a list").help(help)));
            }
        };
        visitor.visit_seq(Items { source: self.source, items: items.iter() })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Map(entries) => visitor.visit_map(Entries { entries: entries.iter(), value: self }),
            _ if self.is_null() => {
                Err(Error::Plain(self.expected("a map").help("indent its keys below it, or remove the key")))
            }
            Value::List(_) => {
                let help = "write `key: value` with no `- `; a choice of values is `{ any: [a, b] }`";
                Err(Error::Plain(self.expected("a map").help(help)))
            }
            _ => Err(Error::Plain(
                self.expected("a map").help("write `key: value`, with a space after the colon"),
            )),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Scalar(scalar) if !self.is_null() && !scalar.text().contains(':') => {
                let keys = crate::text::list(fields.iter().copied(), "or");
                Err(Error::Plain(
                    self.expected("a map").help(format!("write `{{ key: value }}`, with {keys}")),
                ))
            }
            _ => self.deserialize_map(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Scalar(scalar) if !self.is_null() => {
                let known =
                    variants.iter().copied().find(|variant| variant.eq_ignore_ascii_case(scalar.text()));
                visitor.visit_enum(known.unwrap_or(scalar.text()).into_deserializer())
            }
            Value::Map(entries) if entries.len() == 1 => visitor
                .visit_enum(MapAccessDeserializer::new(Entries { entries: entries.iter(), value: self })),
            _ => {
                let choices = crate::text::list(variants.iter().copied(), "or");
                Err(Error::Plain(self.expected(&format!("exactly one of {choices}"))))
            }
        }
    }

    serde::forward_to_deserialize_any! { f32 char bytes byte_buf unit unit_struct tuple tuple_struct ignored_any }
}

struct Items<'a> {
    source: &'a Source,
    items: slice::Iter<'a, Node>,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.items.next().map(|node| Reader { source: self.source, node }.read(seed)).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.items.len())
    }
}

struct Entries<'a> {
    entries: slice::Iter<'a, (Node, Node)>,
    /// Of the key that was read last.
    value: Reader<'a>,
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some((key, value)) = self.entries.next() else { return Ok(None) };
        self.value.node = value;
        Reader { source: self.value.source, node: key }.read(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.value.read(seed)
    }
}
