//! Values that look like one thing and are another. In a deny, such a value would silently match nothing.

use std::ops::Range;

use super::tree::{Node, Value};
use crate::saved::{CURLY_QUOTES, is_invisible};
use crate::text::is_hidden;
use crate::{Diagnostic, Source};

const NO_BREAK_SPACE: char = '\u{a0}';
const NOT_QUOTES: &str = "curly quotes are not YAML's quotes";
const RETYPE_QUOTES: &str = "retype them as `\"`, or put the whole text in `\"` if they are meant";

/// Refuses a value with no quotes where YAML's own syntax was plainly meant. Add no case: stored files must still load.
pub(super) fn check_unquoted(source: &Source, range: &Range<usize>) -> Result<(), Diagnostic> {
    let written = source.text().get(range.clone()).unwrap_or_default();
    let is_spacing = written.trim_matches(NO_BREAK_SPACE) != written
        || written.contains(":\u{a0}")
        || written.starts_with("-\u{a0}");
    match written.find(NO_BREAK_SPACE) {
        Some(space) if is_spacing => Err(invisible(source, range.start + space)),
        _ if written.starts_with(&CURLY_QUOTES[..3]) => Err(curly_quotes(source, range.clone())),
        _ => Ok(()),
    }
}

/// A warning for the first value that is not what it looks like.
pub(super) fn first_lookalike(source: &Source, node: &Node) -> Option<Diagnostic> {
    let first = |node| first_lookalike(source, node);
    match &node.value {
        Value::Scalar(scalar) if scalar.quoted => in_quotes(source, &node.range),
        Value::Scalar(_) => unquoted(source, &node.range),
        Value::List(items) => items.iter().find_map(first),
        Value::Map(entries) => entries.iter().find_map(|(key, value)| first(key).or_else(|| first(value))),
    }
}

fn is_item(line: &str) -> bool {
    line.trim_start_matches([' ', '\t']).starts_with("- ")
}

fn unquoted(source: &Source, range: &Range<usize>) -> Option<Diagnostic> {
    let written = source.text().get(range.clone())?;
    let warning = |message, at: usize, help| {
        Diagnostic::warning(message).at(&source.span(range.start + at..range.start + at + 1)).help(help)
    };
    if let Some((end, _)) = written.match_indices('\n').find(|(end, _)| is_item(&written[end + 1..])) {
        let dash = written.len() - written[end..].trim_start().len();
        let help = "line its `-` up with the one above, or put the whole text in quotes";
        Some(warning("this item is indented too far, so it continues the text above it", dash, help))
    } else if written.starts_with(CURLY_QUOTES) && written.ends_with(CURLY_QUOTES) {
        Some(warning(NOT_QUOTES, 0, RETYPE_QUOTES))
    } else {
        stray(written).or_else(|| false_spacing(written)).map(|at| unseen(source, range.start + at))
    }
}

/// Also a block, or a value with a tag.
fn in_quotes(source: &Source, range: &Range<usize>) -> Option<Diagnostic> {
    let written = source.text().get(range.clone())?.trim_ascii_end();
    let inside = written.strip_prefix(['"', '\'']).and_then(|it| it.strip_suffix(['"', '\'']));
    Some(unseen(source, range.start + usize::from(inside.is_some()) + stray(inside.unwrap_or(written))?))
}

fn unseen(source: &Source, at: usize) -> Diagnostic {
    let code = code_at(source, at);
    let warning = Diagnostic::warning(format!("this text holds the invisible character U+{code:04X}"));
    let help = format!("retype it, or write `\\U{code:08X}` in double quotes if it is meant");
    warning.at(&source.span(at..at + 1)).help(help)
}

/// The likely cause of a syntax error in these lines.
pub(super) fn cause_in(source: &Source, lines: Range<usize>) -> Option<Diagnostic> {
    let find = |is_it: fn(char) -> bool| {
        let mut end = lines.start;
        source.text()[lines.clone()].split_inclusive('\n').find_map(|line| {
            end += line.len();
            // Prose in a comment may hold either.
            line.split("# ").next()?.find(is_it).map(|at| end - line.len() + at)
        })
    };
    let quote = || find(|c| CURLY_QUOTES.contains(&c)).map(|at| curly_quotes(source, at..at + 1));
    find(is_invisible).map(|at| invisible(source, at)).or_else(quote)
}

/// An odd space at either end, or a character of no width that has no emoji or other script beside it to shape.
fn stray(text: &str) -> Option<usize> {
    let is_shaped = |c: Option<char>| c.is_some_and(|c| !c.is_ascii() && !is_hidden(c));
    let is_stray = |&(at, found): &(usize, &str)| {
        let (before, after) = (text[..at].chars().next_back(), text[at + found.len()..].chars().next());
        match found.trim() {
            "" => before.is_none() || after.is_none(),
            // These only allow or forbid a line break.
            "\u{ad}" | "\u{200b}" | "\u{2060}" | "\u{feff}" => true,
            _ => !is_shaped(before) && !is_shaped(after),
        }
    };
    text.match_indices(is_invisible).find(is_stray).map(|(at, _)| at)
}

/// An odd space where YAML needs a plain one.
fn false_spacing(text: &str) -> Option<usize> {
    let is_needed = |&(at, space): &(usize, &str)| {
        text[..at].ends_with(':') || &text[..at] == "-" || text[at + space.len()..].starts_with('#')
    };
    text.match_indices(|c: char| is_invisible(c) && c.is_whitespace()).find(is_needed).map(|(at, _)| at)
}

fn code_at(source: &Source, at: usize) -> u32 {
    source.text()[at..].chars().next().map_or(0, u32::from)
}

fn invisible(source: &Source, at: usize) -> Diagnostic {
    let message = match code_at(source, at) {
        0xa0 | 0x202f => "this is a no-break space, which YAML does not read as a space".into(),
        code => format!("this is the invisible character U+{code:04X}, which YAML reads as text"),
    };
    Diagnostic::error(message).at(&source.span(at..at + 1)).help("retype it")
}

fn curly_quotes(source: &Source, range: Range<usize>) -> Diagnostic {
    Diagnostic::error(NOT_QUOTES).at(&source.span(range)).help(RETYPE_QUOTES)
}
