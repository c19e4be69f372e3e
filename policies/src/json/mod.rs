//! JSON kept as the text it arrived in.
//!
//! A relay must not lose unknown fields, key order or the digits of a long number, and should not pay for a
//! tree that it never reads. [`Json`] is a slice of text that is checked once, and opened one level at a time.

mod object;
mod parts;
mod strict;
mod syntax;

use std::borrow::Cow;
use std::fmt;

use serde_json::value::RawValue;

pub use object::Object;
pub use strict::MAX_DEPTH;

/// Why text was not accepted as JSON.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("not valid JSON: {0}")]
    Syntax(String),
    #[error("the key {0:?} appears twice in one object")]
    DuplicateKey(String),
    #[error("a key is not valid Unicode")]
    BadKey,
    #[error("nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
}

/// The six kinds of JSON value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// One valid JSON value, borrowed, with no white space around it. Equality compares the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    pub const NULL: Json<'static> = Json("null");
    pub const TRUE: Json<'static> = Json("true");
    pub const FALSE: Json<'static> = Json("false");
    pub const ZERO: Json<'static> = Json("0");
    pub const EMPTY_OBJECT: Json<'static> = Json("{}");

    /// Checks the syntax only. Anything that will be judged needs [`Json::parse_strict`].
    pub fn parse(bytes: &'a [u8]) -> Result<Self, JsonError> {
        syntax::check(utf8(bytes)?, drop)
    }

    /// Also refuses what two parsers could read differently: a duplicate key, or nesting past [`MAX_DEPTH`].
    pub fn parse_strict(bytes: &'a [u8]) -> Result<Self, JsonError> {
        strict::check(utf8(bytes)?)
    }

    /// The checks of [`Json::parse_strict`], for a value that did not come from it.
    pub fn check_strict(self) -> Result<(), JsonError> {
        strict::check(self.0).map(drop)
    }

    pub fn text(self) -> &'a str {
        self.0
    }

    pub fn kind(self) -> Kind {
        match self.0.as_bytes().first() {
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'"') => Kind::String,
            Some(b't' | b'f') => Kind::Bool,
            Some(b'n') => Kind::Null,
            _ => Kind::Number,
        }
    }

    /// The decoded string. `None` for any other kind, and for a string with half a surrogate pair.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if inner.as_bytes().contains(&b'\\') {
            serde_json::from_str(self.0).ok().map(Cow::Owned)
        } else {
            Some(inner.into())
        }
    }

    pub fn as_i64(self) -> Option<i64> {
        self.0.parse().ok()
    }

    pub fn as_array(self) -> Option<Vec<Json<'a>>> {
        (self.kind() == Kind::Array).then(|| parts::of(self).collect())
    }

    /// The members. `None` for any other kind, and for an object with a duplicate or undecodable key.
    pub fn as_object(self) -> Option<Object<'a>> {
        Object::open(self)
    }

    /// One member of an object. Open the object once instead when reading several.
    pub fn get(self, key: &str) -> Option<Json<'a>> {
        self.as_object()?.get(key)
    }

    /// The same for text that has passed [`Self::check_strict`], so that the first with the key is the only one.
    pub(crate) fn first(self, key: &str) -> Option<Json<'a>> {
        let mut parts = (self.kind() == Kind::Object).then(|| parts::of(self))?;
        loop {
            let (is_it, value) = (parts.next()?.as_str()? == key, parts.next()?);
            if is_it {
                return Some(value);
            }
        }
    }

    /// Every string value at any depth, in one pass over the text. `None` stands for one that is not valid Unicode.
    pub(crate) fn strings(self) -> impl Iterator<Item = Option<Cow<'a, str>>> {
        parts::strings(self).map(Json::as_str)
    }

    /// With keys sorted, strings in one spelling and no spaces. Numbers keep their digits. It recurses, so it is for
    /// text that has passed [`Self::check_strict`].
    pub fn canonical(self) -> JsonBuf {
        if let Some(object) = self.as_object() {
            let mut members: Vec<_> = object.iter().map(|(key, value)| (key, value.canonical())).collect();
            members.sort_by_key(|(key, _)| *key);
            let members = members
                .iter()
                .map(|(key, value)| format!("{}:{}", JsonBuf::string(key).text(), value.text()));
            return JsonBuf(format!("{{{}}}", members.collect::<Vec<_>>().join(",")));
        }
        if let Some(items) = self.as_array() {
            let items: Vec<_> = items.into_iter().map(Json::canonical).collect();
            return JsonBuf::array(items.iter().map(JsonBuf::as_json));
        }
        self.as_str().map_or_else(|| self.to_buf(), |text| JsonBuf::string(&text))
    }

    pub fn to_buf(self) -> JsonBuf {
        JsonBuf(self.0.to_owned())
    }
}

fn utf8(bytes: &[u8]) -> Result<&str, JsonError> {
    str::from_utf8(bytes).map_err(|_| JsonError::Syntax("not UTF-8".into()))
}

impl<'a> From<&'a RawValue> for Json<'a> {
    fn from(raw: &'a RawValue) -> Self {
        Json(raw.get())
    }
}

/// An owned [`Json`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct JsonBuf(String);

impl JsonBuf {
    pub fn string(text: &str) -> Self {
        match syntax::plain_length(text.as_bytes()) == text.len() {
            true => JsonBuf(["\"", text, "\""].concat()),
            false => serde_json::Value::from(text).into(),
        }
    }

    pub fn array<'a>(items: impl IntoIterator<Item = Json<'a>>) -> Self {
        let items: Vec<&str> = items.into_iter().map(Json::text).collect();
        JsonBuf(format!("[{}]", items.join(",")))
    }

    pub fn as_json(&self) -> Json<'_> {
        Json(&self.0)
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}

impl From<serde_json::Value> for JsonBuf {
    fn from(value: serde_json::Value) -> Self {
        JsonBuf(value.to_string())
    }
}

impl From<u64> for JsonBuf {
    fn from(number: u64) -> Self {
        JsonBuf(number.to_string())
    }
}

impl fmt::Display for JsonBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Whether two keys are the same but for letter case, as a lenient parser might see it.
///
/// Go's `encoding/json` folds by Unicode, so `ſ` counts as `s` and the Kelvin sign as `k`.
pub fn same_but_for_case(a: &str, b: &str) -> bool {
    fn fold(text: &str) -> impl Iterator<Item = char> {
        text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
    }
    a != b && if a.is_ascii() && b.is_ascii() { a.eq_ignore_ascii_case(b) } else { fold(a).eq(fold(b)) }
}

#[cfg(test)]
mod tests;
