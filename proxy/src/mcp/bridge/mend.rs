//! Repairs the items of a merged list. The SDKs refuse a whole list for one item of the wrong shape, so a sloppy
//! server would take every other server's tools with it.

use reeve_policies::json::{Json, JsonBuf, Kind, Object};

use crate::mcp::protocol::List;

/// The optional members that the specification gives a type, in an item and in the objects within it.
const TYPED: [(&str, Kind); 17] = [
    ("title", Kind::String),
    ("description", Kind::String),
    ("mimeType", Kind::String),
    ("lastModified", Kind::String),
    ("size", Kind::Number),
    ("priority", Kind::Number),
    ("required", Kind::Bool),
    ("readOnlyHint", Kind::Bool),
    ("destructiveHint", Kind::Bool),
    ("idempotentHint", Kind::Bool),
    ("openWorldHint", Kind::Bool),
    ("icons", Kind::Array),
    ("arguments", Kind::Array),
    ("annotations", Kind::Object),
    ("execution", Kind::Object),
    ("outputSchema", Kind::Object),
    ("_meta", Kind::Object),
];

/// Drops optional members of the wrong type, and supplies required ones. `name` is what the item is listed under.
pub(in crate::mcp) fn mend(list: List, item: Object<'_>, name: &str) -> JsonBuf {
    let name = JsonBuf::string(name);
    let mut item = well_typed(item);
    let annotations = item.get_object("annotations").map(|annotations| well_typed(annotations).to_buf());
    let arguments = item.get("arguments").and_then(Json::as_array).map(|arguments| {
        let named =
            arguments.into_iter().filter_map(Json::as_object).filter(|one| one.get_str("name").is_some());
        let named: Vec<_> = named.map(|one| well_typed(one).to_buf()).collect();
        JsonBuf::array(named.iter().map(JsonBuf::as_json))
    });
    let schema =
        (list == List::Tools).then(|| input_schema(item.get_object("inputSchema").unwrap_or_default()));
    if item.get_str("name").is_none() {
        item.set("name", name.as_json());
    }
    for (key, value) in [("annotations", &annotations), ("arguments", &arguments), ("inputSchema", &schema)] {
        value.iter().for_each(|value| item.set(key, value.as_json()));
    }
    item.to_buf()
}

fn well_typed(mut object: Object<'_>) -> Object<'_> {
    TYPED.iter().for_each(|(key, kind)| drop_unless(&mut object, key, *kind));
    object
}

fn input_schema(mut schema: Object<'_>) -> JsonBuf {
    drop_unless(&mut schema, "properties", Kind::Object);
    drop_unless(&mut schema, "required", Kind::Array);
    schema.with("type", JsonBuf::string("object").as_json()).to_buf()
}

fn drop_unless(object: &mut Object<'_>, key: &str, kind: Kind) {
    if object.get(key).is_some_and(|value| value.kind() != kind) {
        object.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn mended(list: List, item: Value) -> Value {
        let item = JsonBuf::from(item);
        serde_json::from_str(mend(list, item.as_json().as_object().unwrap(), "a:b").text()).unwrap()
    }

    #[test]
    fn only_what_a_client_would_choke_on_is_changed() {
        let tool = json!({"name": "t", "description": null, "x": null, "annotations": {"title": 1, "y": 2}});
        let expected =
            json!({"name": "t", "x": null, "annotations": {"y": 2}, "inputSchema": {"type": "object"}});
        assert_eq!(mended(List::Tools, tool), expected);
        assert_eq!(mended(List::Tools, expected.clone()), expected);

        let prompt = json!({"name": "p", "arguments": [{"name": "a", "required": null}, 7]});
        assert_eq!(mended(List::Prompts, prompt), json!({"name": "p", "arguments": [{"name": "a"}]}));
        assert_eq!(mended(List::Resources, json!({"uri": "a:b"})), json!({"uri": "a:b", "name": "a:b"}));
    }
}
