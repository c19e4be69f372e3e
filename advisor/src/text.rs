//! Ids, digests, diffs and JSON for people to read.

use std::time::Duration;

use reeve_policies::json::Json;
use reeve_policies::text::hex;
use ring::digest::{Context, SHA256};
use ring::rand::{SecureRandom, SystemRandom};
use similar::TextDiff;

use crate::{Error, Result};

/// Past it a diff is still right, only longer than it need be.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

pub(crate) const ID_CHARS: usize = 12;
const MAX_TITLE_BYTES: usize = 300;
/// Larger JSON is shown as it came: laying it out could multiply its size.
const MAX_PRETTY_BYTES: usize = 1 << 20;

pub(crate) fn new_id() -> Result<String> {
    let mut bytes = [0; ID_CHARS / 2];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Error::Failed("there is no randomness".into()))?;
    Ok(hex(&bytes))
}

/// Thirty-two hex digits.
pub(crate) fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_le_bytes());
        context.update(part.as_bytes());
    }
    hex(&context.finish().as_ref()[..16])
}

pub(crate) fn diff(old: &str, new: &str) -> String {
    // Split at newlines alone: a carriage return must not start a line that seems to be context.
    let [old, new] = [old, new].map(|text| text.split_terminator('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&old, &new);
    let mut lines = String::new();
    for hunk in diff.unified_diff().iter_hunks() {
        lines += &format!("{}\n", hunk.header());
        hunk.iter_changes().for_each(|change| lines += &format!("{}{}\n", change.tag(), change.value()));
    }
    lines
}

/// At most `bytes` of it, and a mark if there was more.
pub(crate) fn clip(text: &str, bytes: usize) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(bytes));
    if rest.is_empty() { kept.into() } else { format!("{kept}[{} more bytes]", rest.len()) }
}

pub(crate) fn title(text: &str) -> String {
    clip(text, MAX_TITLE_BYTES)
}

/// JSON for people to read. Any other text stays as it is.
pub(crate) fn pretty(text: &str) -> String {
    let json = Json::parse(text.as_bytes()).ok().filter(|_| text.len() <= MAX_PRETTY_BYTES);
    json.map_or_else(|| text.into(), lay_out)
}

/// A member a line, with every scalar as it was written, so that no digit is lost. It makes one pass, at any depth.
fn lay_out(json: Json<'_>) -> String {
    const MAX_INDENT: usize = 16;
    let mut text = String::with_capacity(json.text().len() * 2);
    let new_line = |text: &mut String, depth: usize| {
        text.push('\n');
        text.extend(std::iter::repeat_n("  ", depth.min(MAX_INDENT)));
    };
    let (mut depth, mut chars) = (0, json.text().chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            '"' => {
                text.push(c);
                while let Some(c) = chars.next() {
                    text.push(c);
                    match c {
                        '\\' => text.extend(chars.next()),
                        '"' => break,
                        _ => {}
                    }
                }
            }
            '{' | '[' => {
                text.push(c);
                while chars.next_if(char::is_ascii_whitespace).is_some() {}
                match chars.next_if(|next| matches!(next, '}' | ']')) {
                    Some(end) => text.push(end),
                    None => {
                        depth += 1;
                        new_line(&mut text, depth);
                    }
                }
            }
            '}' | ']' => {
                depth -= 1;
                new_line(&mut text, depth);
                text.push(c);
            }
            ',' => {
                text.push(c);
                new_line(&mut text, depth);
            }
            ':' => text += ": ",
            _ if c.is_ascii_whitespace() => {}
            _ => text.push(c),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pretty_json_keeps_digits_and_strings() {
        let pretty = pretty(r#"{"a":[ ],"b":{"n":123456789012345678901234,"s":"x\",{ y"}}"#);
        let lines = ["{", r#"  "a": [],"#, r#"  "b": {"#, r#"    "n": 123456789012345678901234,"#];
        assert_eq!(pretty, format!("{}\n    \"s\": \"x\\\",{{ y\"\n  }}\n}}", lines.join("\n")));
    }

    #[test]
    fn a_carriage_return_starts_no_line_of_a_diff() {
        assert_eq!(diff("a\n", "a\nb\r c"), "@@ -1 +1,2 @@\n a\n+b\r c\n");
    }
}
