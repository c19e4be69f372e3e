//! Content blocks that an older client would reject the whole result for. They become text.

use reeve_policies::json::{Json, JsonBuf};
use reeve_policies::mcp::Revision;
use serde_json::json;

pub(super) fn downgrade(method: &str, result: JsonBuf, to: Revision) -> JsonBuf {
    let rewritten = match method {
        _ if to >= Revision::V2025_06_18 => None,
        "tools/call" => each_in(result.as_json(), "content", |block| as_text(block, to)),
        "prompts/get" => each_in(result.as_json(), "messages", |message| {
            let message = message.as_object()?;
            let block = as_text(message.get("content")?, to)?;
            Some(message.with("content", block.as_json()).to_buf())
        }),
        _ => None,
    };
    rewritten.unwrap_or(result)
}

/// `object` with the items of one of its arrays replaced, where `replace` gives something.
fn each_in(
    object: Json<'_>,
    name: &'static str,
    replace: impl Fn(Json<'_>) -> Option<JsonBuf>,
) -> Option<JsonBuf> {
    let object = object.as_object()?;
    let items = object.get(name)?.as_array()?;
    let replaced: Vec<_> = items.iter().map(|item| replace(*item)).collect();
    replaced.iter().any(Option::is_some).then(|| {
        let items = JsonBuf::array(
            items.iter().zip(&replaced).map(|(old, new)| new.as_ref().map_or(*old, JsonBuf::as_json)),
        );
        object.with(name, items.as_json()).to_buf()
    })
}

fn as_text(block: Json<'_>, to: Revision) -> Option<JsonBuf> {
    let block = block.as_object()?;
    let field = |name| block.get_str(name).unwrap_or_default();
    let text = match field("type").as_ref() {
        "resource_link" => format!("Resource {}: {}", field("name"), field("uri")),
        "audio" if to < Revision::V2025_03_26 => {
            format!("[{} audio, which MCP {to} cannot carry]", field("mimeType"))
        }
        _ => return None,
    };
    Some(json!({ "type": "text", "text": text }).into())
}
