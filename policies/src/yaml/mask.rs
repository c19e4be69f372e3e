//! A view of a file that keeps its keys and layout, and hides whatever could be a secret.

use granit_parser::{Event, Parser};

/// Replaces each byte of every value and comment with `*`, and so all that follows a syntax error.
pub(crate) fn mask_values(text: &str) -> String {
    let mut shown: Vec<u8> =
        text.bytes().map(|byte| if b" \t\n".contains(&byte) { byte } else { b'*' }).collect();
    // For each open collection: `None` for a list; for a map, whether a key comes next.
    let mut open: Vec<Option<bool>> = Vec::new();
    let mut read_to = 0;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let Some(range) = span.byte_range() else { break };
        let is_scalar = event.scalar().is_some();
        let layout_end = if is_scalar { range.start } else { range.end };
        show_layout(text, read_to, layout_end, &mut shown);
        read_to = read_to.max(range.end);
        let is_key = event.is_node() && open.last() == Some(&Some(true));
        if let (true, Some(Some(key_next))) = (event.is_node(), open.last_mut()) {
            *key_next = !*key_next;
        }
        // In `{ a: b, c }` the `c` is a key to the parser, and more likely the rest of a value.
        if is_key && is_scalar && text[range.end..].starts_with(':') {
            shown[range.start..=range.end].copy_from_slice(&text.as_bytes()[range.start..=range.end]);
        }
        match event {
            Event::MappingStart { .. } => open.push(Some(true)),
            Event::SequenceStart { .. } => open.push(None),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => drop(open.pop()),
            _ => {}
        }
    }
    String::from_utf8(shown).unwrap_or_else(|_| "*".repeat(text.len()))
}

/// Shows the punctuation that leads each line of a stretch between two scalars.
fn show_layout(text: &str, from: usize, to: usize, shown: &mut [u8]) {
    let mut hiding = false;
    for (at, byte) in text.bytes().enumerate().take(to).skip(from) {
        hiding = byte != b'\n' && (hiding || !b" \t-:,[]{}".contains(&byte));
        if !hiding {
            shown[at] = byte;
        }
    }
}
