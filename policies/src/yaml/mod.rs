//! YAML (and so JSON) files into serde types, with errors that point at the source.
//!
//! A scalar is read as the type that is wanted: `"443"` is a port, and `1000` is a user's name. A key with no value
//! is an empty list where a list is wanted, and otherwise an error, so that an `Option` is `None` only when its
//! key is left out. An enum is a name in any letter case, or a map with one key.
//!
//! `#[serde(untagged)]` and `#[serde(flatten)]` read ahead into a buffer, which loses places and that leniency.
//! Use [`ScalarOr`], or a struct of `Option`s.

mod de;
mod edit;
mod error;
mod json_schema;
mod mask;
mod pasted;
mod scalar;
mod syntax;
mod tree;
mod types;

use serde::de::DeserializeOwned;

pub use edit::Tree;
pub use json_schema::json_schema;
pub(crate) use mask::mask_values;
pub use scalar::{Scalar, ScalarKind};
pub use types::{Map, RawJson, ScalarOr, Spanned};

use crate::{Diagnostic, Source};

/// Reads the one document in `source`. Give structs `#[serde(deny_unknown_fields)]`.
pub fn parse<T: DeserializeOwned>(source: &Source) -> Result<T, Diagnostic> {
    deserialize(source, &tree::parse(source)?)
}

/// The same, with a warning for the first value that is not what it looks like.
pub(crate) fn parse_warily<T: DeserializeOwned>(
    source: &Source,
) -> Result<(T, Option<Diagnostic>), Diagnostic> {
    let root = tree::parse(source)?;
    Ok((deserialize(source, &root)?, pasted::first_lookalike(source, &root)))
}

fn deserialize<T: DeserializeOwned>(source: &Source, root: &tree::Node) -> Result<T, Diagnostic> {
    let reader = de::Reader { source, node: root };
    T::deserialize(reader).map_err(|error| error.into_diagnostic(&reader.span()))
}

#[cfg(test)]
mod tests;
