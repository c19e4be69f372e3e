//! JSON Schemas of the types that [`parse`](super::parse) reads, for editors.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::{Map, RawJson, Scalar, ScalarOr, Spanned};

/// In draft 7, which every editor reads. It holds a file's shape; loading checks the rest.
pub fn json_schema<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(as_it_is_read));
    settings.into_generator().into_root_schema_for::<T>()
}

/// Follows the reader where it departs from JSON: only a list may have no value, and text needs no quotes.
fn as_it_is_read(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    // `uint16` and its like are Rust's words, and strict validators refuse them.
    keywords.remove("format");
    keywords.retain(|keyword, value| !(keyword == "default" && value.is_null()));
    for choices in ["anyOf", "enum"] {
        if let Some(Value::Array(choices)) = keywords.get_mut(choices) {
            choices.retain(|choice| !choice.is_null() && choice["type"] != "null");
        }
    }
    // Where one choice is left, an editor can say what is wrong with it, and not only that none fits.
    if keywords.get("anyOf").and_then(Value::as_array).is_some_and(|choices| choices.len() == 1) {
        let only = keywords.remove("anyOf");
        keywords.insert("allOf".into(), only.into());
    }
    let is_free = !keywords.contains_key("enum") && !keywords.contains_key("const");
    let Some(types) = keywords.get_mut("type") else { return };
    *types = match types.as_array().map_or(std::slice::from_ref(types), Vec::as_slice) {
        [kind, others @ ..] if others.iter().all(|other| other == "null") => match kind.as_str() {
            Some("array") => json!(["array", "null"]),
            Some("string") if is_free => json!(["string", "number", "boolean"]),
            _ => kind.clone(),
        },
        _ => return,
    };
}

/// Implements [`JsonSchema`] for a type whose schema is written in place wherever it is used.
macro_rules! inline_schema {
    ($name:ident $(<$($parameter:ident),*>)?, |$generator:pat_param| $schema:expr) => {
        impl $(<$($parameter: JsonSchema),*>)? JsonSchema for $name $(<$($parameter),*>)? {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                [stringify!($name) $($(, &$parameter::schema_name())*)?].concat().into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

inline_schema!(Spanned<T>, |generator| generator.subschema_for::<T>());
inline_schema!(Map<T>, |generator| {
    json_schema!({ "type": "object", "additionalProperties": generator.subschema_for::<T>() })
});
inline_schema!(ScalarOr<S, T>, |generator| {
    json_schema!({ "anyOf": [generator.subschema_for::<S>(), generator.subschema_for::<T>()] })
});
inline_schema!(Scalar, |_| json_schema!({ "type": ["string", "number", "boolean", "null"] }));
inline_schema!(RawJson, |_| true.into());
