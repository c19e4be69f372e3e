//! Turns any text into cells. All that comes from an instance goes through here, so none of it can act on the
//! terminal or hide from the reader.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use reeve_policies::text::is_hidden;
use unicode_width::UnicodeWidthChar;

use crate::theme;

/// More accents than this on one letter would spill over the rows around it.
const MAX_MARKS: u8 = 2;

/// One character as it is shown.
struct Glyph {
    at: usize,
    character: char,
    is_escaped: bool,
    width: usize,
}

fn glyphs(text: &str) -> impl Iterator<Item = Glyph> {
    text.char_indices().scan(0, |marks_left: &mut u8, (at, character)| {
        let width = character.width().unwrap_or(0);
        let is_escaped = !has_ink(character) || width == 0 && *marks_left == 0;
        *marks_left = match width {
            _ if is_escaped || character.is_ascii() && !character.is_ascii_alphabetic() => 0,
            0 => *marks_left - 1,
            _ => MAX_MARKS,
        };
        let width = if is_escaped { character.escape_default().len() } else { width };
        Some(Glyph { at, character, is_escaped, width })
    })
}

fn has_ink(character: char) -> bool {
    // Terminals disagree on whether these two take a cell.
    !is_hidden(character) && !matches!(character, '\u{ff9e}' | '\u{ff9f}')
}

/// One row of text, with each occurrence of `sought` marked.
pub(crate) fn spans(text: &str, style: Style, sought: &str) -> Vec<Span<'static>> {
    let mut spans: Vec<Span<'static>> = Vec::new();
    let mut found_until = 0;
    for Glyph { at, character, is_escaped, .. } in glyphs(text) {
        if starts_with(text, at, sought) {
            found_until = at + sought.len();
        }
        let style = match (is_escaped, at < found_until) {
            (true, _) => theme::ESCAPED,
            (_, true) => theme::FOUND,
            _ => style,
        };
        let span = match spans.last_mut() {
            Some(span) if span.style == style => span,
            _ => spans.push_mut(Span::styled(String::new(), style)),
        };
        let content = span.content.to_mut();
        if is_escaped { content.extend(character.escape_default()) } else { content.push(character) }
    }
    spans
}

/// Whether `sought` is at that byte of `text`, in either case.
pub(crate) fn starts_with(text: &str, at: usize, sought: &str) -> bool {
    text.get(at..at + sought.len()).is_some_and(|here| here.eq_ignore_ascii_case(sought))
}

/// One row of at most `width` cells, which ends in `…` if there is more.
pub(crate) fn fit(text: &str, width: usize, style: Style, sought: &str) -> Line<'static> {
    if bytes_within(text, width) == text.len() {
        return spans(text, style, sought).into();
    }
    let mut line = Line::from(spans(&text[..bytes_within(text, width.saturating_sub(1))], style, sought));
    line.push_span(Span::styled("…", theme::WARNING));
    line
}

fn bytes_within(text: &str, width: usize) -> usize {
    let mut used = 0;
    let overflow = glyphs(text).find(|glyph| {
        used += glyph.width;
        used > width
    });
    overflow.map_or(text.len(), |glyph| glyph.at)
}

/// Splits text into rows of at most `width` cells, after a space where one is near. No byte is dropped.
pub(crate) fn wrap(text: &str, width: usize) -> impl Iterator<Item = Range<usize>> {
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let start = next?;
        let rest = &text[start..];
        let mut length = bytes_within(rest, width).max(rest.ceil_char_boundary(1));
        if length < rest.len() {
            let space = rest[..length].rfind(' ').filter(|space| *space >= length / 2);
            length = space.map_or(length, |space| space + 1);
        }
        next = (length < rest.len()).then_some(start + length);
        Some(start..start + length)
    })
}

/// For an editor, which shows what it holds: hidden characters are spelled as YAML spells them in double quotes.
pub(crate) fn editable(text: &str) -> String {
    let spell = |Glyph { character, is_escaped, .. }| match u32::from(character) {
        _ if !is_escaped || character == '\n' => character.to_string(),
        code @ ..=0xffff => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    };
    glyphs(text).map(spell).collect()
}

/// `12,345`
pub(crate) fn number(value: u64) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

/// `1 line`, `2 lines`
pub(crate) fn count(value: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(value as u64), if value == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn shown(text: &str) -> String {
        Line::from(spans(text, theme::PLAIN, "")).to_string()
    }

    #[test]
    fn what_would_act_or_hide_is_escaped() {
        assert_eq!(shown("a\x1b[2J\r\n\t\x07\u{9b}"), r"a\u{1b}[2J\r\n\t\u{7}\u{9b}");
        assert_eq!(shown("a\u{202e}b\u{2066}c\u{200b}d\u{200d}"), r"a\u{202e}b\u{2066}c\u{200b}d\u{200d}");
        assert_eq!(shown("a\u{e0041}b\u{fe0f}c\u{3164}\u{a0}"), r"a\u{e0041}b\u{fe0f}c\u{3164}\u{a0}");
        assert_eq!(shown("e\u{301}\u{302}\u{303}/\u{338}"), "e\u{301}\u{302}\\u{303}/\\u{338}");
    }

    #[test]
    fn writing_is_left_alone() {
        let text = "cafe\u{301} 日本語 हिन्दी ไม้ \"quoted\" \\ 🎉";
        assert_eq!(shown(text), text);
    }

    #[test]
    fn an_escape_cannot_be_forged() {
        assert_eq!(spans("\x1b", theme::PLAIN, "")[0].style, theme::ESCAPED);
        assert_eq!(spans(r"\u{1b}", theme::PLAIN, "")[0].style, theme::PLAIN);
    }

    #[test]
    fn a_cut_is_marked() {
        assert_eq!(fit("abcdef", 6, theme::PLAIN, "").to_string(), "abcdef");
        assert_eq!(fit("abcdefg", 6, theme::PLAIN, "").to_string(), "abcde…");
        assert_eq!(fit("ab\x1bc", 6, theme::PLAIN, "").to_string(), "ab…");
    }

    #[test]
    fn an_editor_gets_yaml_escapes() {
        assert_eq!(editable("a: \"\u{202e}\u{e0041}\"\nb"), "a: \"\\u202e\\U000e0041\"\nb");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn wrapped_rows_fit_and_lose_nothing(text in "(?s)(.|[ a\u{301}\u{202e}日\x1b]){0,200}", width in 10..60_usize) {
            let rows: Vec<_> = wrap(&text, width).map(|row| &text[row]).collect();
            prop_assert_eq!(&rows.concat(), &text);
            for row in rows {
                prop_assert!(Line::from(spans(row, theme::PLAIN, "")).width() <= width, "{row:?}");
                prop_assert!(!shown(row).contains(char::is_control), "{row:?}");
            }
        }
    }
}
