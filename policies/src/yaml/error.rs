//! Serde's complaints in plain words. None repeats a value from a masked file.

use std::fmt;

use serde::de::{Expected, Unexpected};

use crate::text::{Quoted, suggest};
use crate::{Diagnostic, Span};

/// Serde raises an error without a place; the innermost value that it passes on its way out gives it one.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("{0}")]
    Plain(Diagnostic),
    #[error("unknown {what}")]
    Unknown { what: &'static str, name: String, choices: &'static [&'static str] },
}

impl Error {
    pub(super) fn at(self, span: &Span) -> Self {
        Error::Plain(self.into_diagnostic(span))
    }

    pub(super) fn into_diagnostic(self, span: &Span) -> Diagnostic {
        match self {
            Error::Plain(placed) if placed.span().is_some() => placed,
            Error::Plain(diagnostic) => diagnostic.at(span),
            Error::Unknown { what, name, choices } => {
                let help = match name.split_once(':') {
                    Some((key, _)) if choices.contains(&key) => format!("put a space after `{key}:`"),
                    _ => suggest(&name, choices),
                };
                Diagnostic::error(format!("unknown {what}{}", name_of(&name, span))).at(span).help(help)
            }
        }
    }
}

/// A space and the name in backticks, or nothing where the source is masked.
pub(super) fn name_of(name: &str, span: &Span) -> String {
    if span.may_be_quoted() { format!(" {}", Quoted(name)) } else { String::new() }
}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Error::Plain(Diagnostic::error(message.to_string()))
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => "true or false",
            Unexpected::Unsigned(_) | Unexpected::Signed(_) | Unexpected::Float(_) => "a number",
            Unexpected::Unit => "no value",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a map",
            _ => "text",
        };
        Self::custom(format_args!("expected {expected}, found {found}"))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }

    fn unknown_variant(name: &str, choices: &'static [&'static str]) -> Self {
        Error::Unknown { what: "value", name: name.into(), choices }
    }

    fn unknown_field(name: &str, choices: &'static [&'static str]) -> Self {
        Error::Unknown { what: "key", name: name.into(), choices }
    }

    fn missing_field(name: &'static str) -> Self {
        Error::Plain(
            Diagnostic::error(format!("the key `{name}` is missing"))
                .help(format!("add `{name}` to this map")),
        )
    }
}
