//! What each matcher says of one value.

use std::fmt;

use serde::Serialize;

use super::{Decimal, PathPattern};
use crate::Host;
use crate::json::{Json, Kind};
use crate::pattern::Pattern;
use crate::text::Quoted;

/// How many of an `any`'s values a reason lists.
const LISTED_VALUES: usize = 8;

#[derive(Debug, Serialize)]
pub enum Matcher {
    /// A scalar, or `any`.
    Equals(Vec<Constant>),
    Glob(Pattern),
    Regex(Pattern),
    PathGlob(PathPattern),
    Under(PathPattern),
    Host(Pattern),
    Range {
        min: Option<Decimal>,
        max: Option<Decimal>,
    },
    Not(Box<Matcher>),
    Absent,
}

#[derive(Debug, Serialize)]
pub enum Constant {
    Null,
    Bool(bool),
    Number(Decimal),
    String(Pattern),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Match,
    Miss,
    /// Completes the sentence "the argument …".
    Doubt(&'static str),
}

impl From<bool> for Outcome {
    fn from(matches: bool) -> Self {
        if matches { Outcome::Match } else { Outcome::Miss }
    }
}

impl Matcher {
    /// Judges one value that is there. An array's elements are the caller's to take apart.
    pub(super) fn judge(&self, value: Json<'_>) -> Outcome {
        match (self, value.kind()) {
            (Matcher::Not(inner), _) => inner.judge(value).negated(),
            (_, Kind::String) => {
                value.as_str().map_or(Outcome::Doubt("is not valid Unicode"), |text| self.judge_text(&text))
            }
            (Matcher::Absent, kind) if kind != Kind::Null => Outcome::Miss,
            (Matcher::Equals(constants), Kind::Null) => {
                equals(constants, value.kind(), |constant| matches!(constant, Constant::Null).then_some(true))
            }
            (Matcher::Equals(constants), Kind::Bool) => {
                equals(constants, value.kind(), |constant| match constant {
                    Constant::Bool(wanted) => Some(*wanted == (value == Json::TRUE)),
                    _ => None,
                })
            }
            (_, Kind::Number) => Decimal::parse(value.text())
                .map_or(Outcome::Doubt("has an exponent out of range"), |number| self.judge_number(&number)),
            (_, kind) => wrong_type(kind),
        }
    }

    fn judge_number(&self, number: &Decimal) -> Outcome {
        let outcome = self.judge_exactly(number);
        match number.rounded().is_none_or(|rounded| self.judge_exactly(&rounded) == outcome) {
            true => outcome,
            false => Outcome::Doubt("has so many digits that a server may round it to another verdict"),
        }
    }

    fn judge_exactly(&self, number: &Decimal) -> Outcome {
        match self {
            Matcher::Equals(constants) => equals(constants, Kind::Number, |constant| match constant {
                Constant::Number(wanted) => Some(wanted == number),
                _ => None,
            }),
            Matcher::Range { min, max } => {
                (min.iter().all(|min| min <= number) && max.iter().all(|max| number <= max)).into()
            }
            _ => wrong_type(Kind::Number),
        }
    }

    pub(super) fn judge_text(&self, text: &str) -> Outcome {
        match self {
            Matcher::Equals(constants) => equals(constants, Kind::String, |constant| match constant {
                Constant::String(wanted) => Some(wanted.matches(text)),
                _ => None,
            }),
            Matcher::Glob(pattern) | Matcher::Regex(pattern) => pattern.matches(text).into(),
            Matcher::PathGlob(path) | Matcher::Under(path) => path.judge(text),
            Matcher::Host(pattern) => match url_host(text).filter(|_| has_plain_authority(text)) {
                Some(host) => pattern.matches(host.as_str()).into(),
                None => Outcome::Doubt("is not a plain http(s) URL"),
            },
            Matcher::Range { .. } => wrong_type(Kind::String),
            Matcher::Not(inner) => inner.judge_text(text).negated(),
            Matcher::Absent => Outcome::Miss,
        }
    }

    /// Under the key `**`, where most strings are of some other kind and simply do not match.
    pub(super) fn judge_any_string(&self, text: &str) -> Outcome {
        match self.judge_text(text) {
            Outcome::Doubt(_) if !self.could_be_meant(text, false) => Outcome::Miss,
            outcome => outcome,
        }
    }

    fn could_be_meant(&self, text: &str, negated: bool) -> bool {
        match self {
            Matcher::PathGlob(path) | Matcher::Under(path) => path.could_be_meant(text, negated),
            Matcher::Host(_) => {
                let one_word = !text.contains(char::is_whitespace);
                url_host(text).is_some() || one_word && after_http_scheme(text).is_some()
            }
            Matcher::Not(inner) => inner.could_be_meant(text, !negated),
            _ => false,
        }
    }

    /// Whether it asks only if the key is there, so that an array is one value to it.
    pub fn is_about_presence(&self) -> bool {
        match self {
            Matcher::Not(inner) => inner.is_about_presence(),
            other => matches!(other, Matcher::Absent),
        }
    }
}

impl Outcome {
    fn negated(self) -> Self {
        match self {
            Outcome::Match => Outcome::Miss,
            Outcome::Miss => Outcome::Match,
            doubt => doubt,
        }
    }
}

/// `compare` answers for the constants of the value's own type. With none of those, the value is in doubt.
fn equals(constants: &[Constant], kind: Kind, compare: impl Fn(&Constant) -> Option<bool>) -> Outcome {
    constants.iter().filter_map(compare).max().map_or(wrong_type(kind), Outcome::from)
}

fn wrong_type(found: Kind) -> Outcome {
    Outcome::Doubt(match found {
        Kind::Null => "is null, which is not the type that the rule expects",
        Kind::Bool => "is a Boolean, which is not the type that the rule expects",
        Kind::Number => "is a number, which is not the type that the rule expects",
        Kind::String => "is a string, which is not the type that the rule expects",
        Kind::Array => "holds a nested array, which is not the type that the rule expects",
        Kind::Object => "is an object, which is not the type that the rule expects",
    })
}

/// The host as a browser reads it.
fn url_host(text: &str) -> Option<Host> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    Host::of_any_length(url.host_str()?).ok()
}

fn after_http_scheme(text: &str) -> Option<&str> {
    let (scheme, rest) = text.split_once(':')?;
    (scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")).then_some(rest)
}

/// Browsers repair backslashes, white space and missing slashes; other parsers then find another host.
fn has_plain_authority(text: &str) -> bool {
    let rest = after_http_scheme(text).and_then(|rest| rest.strip_prefix("//")).unwrap_or_default();
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    !authority.is_empty()
        && authority.matches('@').count() <= 1
        && !authority.contains(|c: char| c == '\\' || c.is_whitespace() || c.is_control())
}

/// Completes "the argument must be …".
impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Matcher::Equals(constants) => {
                f.write_str(if constants.len() > 1 { "one of " } else { "" })?;
                for (at, constant) in constants.iter().take(LISTED_VALUES).enumerate() {
                    write!(f, "{}{constant}", if at > 0 { ", " } else { "" })?;
                }
                f.write_str(if constants.len() > LISTED_VALUES { ", …" } else { "" })
            }
            Matcher::Glob(glob) => write!(f, "a match for the glob {glob}"),
            Matcher::Regex(regex) => write!(f, "a match for the regex {regex}"),
            Matcher::PathGlob(path) => write!(f, "a path that matches {}", path.pattern),
            Matcher::Under(path) => write!(f, "a path under {}", path.pattern),
            Matcher::Host(host) => write!(f, "a URL on the host {host}"),
            Matcher::Range { min: Some(min), max: Some(max) } => write!(f, "a number from {min} to {max}"),
            Matcher::Range { min, max } => {
                min.iter().try_for_each(|min| write!(f, "a number of at least {min}"))?;
                max.iter().try_for_each(|max| write!(f, "a number of at most {max}"))
            }
            Matcher::Not(inner) => write!(f, "other than {inner}"),
            Matcher::Absent => f.write_str("left out"),
        }
    }
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Constant::Null => f.write_str("null"),
            Constant::Bool(value) => value.fmt(f),
            Constant::Number(number) => number.fmt(f),
            Constant::String(text) => Quoted(text.written()).fmt(f),
        }
    }
}
