//! Values that look like one thing and are another. In a deny, such a value would silently match nothing.

use std::ops::Range;

use super::tree::{self, Node, Value};
use crate::text::is_hidden;
use crate::{Diagnostic, Source};

const CURLY_QUOTES: [char; 8] = ['“', '‘', '„', '”', '’', '‚', '«', '»'];

/// Quotes are how to say that such a value is meant, so one without them is refused.
pub(super) fn check_unquoted(source: &Source, range: &Range<usize>) -> Result<(), Diagnostic> {
    let written = source.text().get(range.clone()).unwrap_or_default();
    let is_item = |line: &str| line.trim_start().starts_with("- ");
    if let Some((end, _)) = written.match_indices('\n').find(|(end, _)| is_item(&written[*end..])) {
        let dash = range.end - written[end..].trim_start().len();
        return Err(Diagnostic::error("this item is indented too far, so it continues the text above it")
            .at(&source.span(dash..dash + 1))
            .help("line its `-` up with the one above, or put the whole text in quotes"));
    }
    if written.is_ascii() {
        return Ok(());
    }
    if let Some(at) = stray(written).or_else(|| false_spacing(written)) {
        return Err(invisible(source, range.start + at));
    }
    let is_quoted = written.starts_with(CURLY_QUOTES) && written.ends_with(CURLY_QUOTES);
    if is_quoted || written.starts_with(&CURLY_QUOTES[..3]) {
        return Err(curly_quotes(source, range.clone()));
    }
    Ok(())
}

/// A warning for the first value in quotes that holds a character which nobody would see there.
pub(crate) fn invisible_in_quotes(source: &Source) -> Option<Diagnostic> {
    fn first(text: &str, node: &Node) -> Option<usize> {
        match &node.value {
            Value::Scalar(_) => {
                let inside = text.get(node.range.clone())?.strip_prefix(['"', '\''])?;
                Some(node.range.start + 1 + stray(inside.strip_suffix(['"', '\''])?)?)
            }
            Value::List(items) => items.iter().find_map(|item| first(text, item)),
            Value::Map(entries) => {
                entries.iter().find_map(|(key, value)| first(text, key).or_else(|| first(text, value)))
            }
        }
    }
    let text = Some(source.text()).filter(|text| text.contains(is_invisible))?;
    let at = first(text, &tree::parse(source).ok()?)?;
    let code = code_at(source, at);
    let warning = Diagnostic::warning(format!("this text holds the invisible character U+{code:04X}"));
    let help = format!("retype it, or write `\\U{code:08X}` in double quotes if it is meant");
    Some(warning.at(&source.span(at..at + 1)).help(help))
}

/// The likely cause of a syntax error in these lines.
pub(super) fn cause_in(source: &Source, lines: Range<usize>) -> Option<Diagnostic> {
    let text = &source.text()[lines.clone()];
    // Prose in a comment may hold either.
    let is_code = |at: &usize| !text[..*at].rsplit('\n').next().is_some_and(|line| line.contains("# "));
    let find = |is_it: fn(char) -> bool| {
        text.match_indices(is_it).map(|(at, _)| at).find(is_code).map(|at| lines.start + at)
    };
    let quote = || find(|c| CURLY_QUOTES.contains(&c)).map(|at| curly_quotes(source, at..at + 1));
    find(is_invisible).map(|at| invisible(source, at)).or_else(quote)
}

fn is_invisible(c: char) -> bool {
    !c.is_ascii() && is_hidden(c)
}

/// An odd space at either end, or a character of no width that has no emoji or other script beside it to shape.
fn stray(text: &str) -> Option<usize> {
    let is_shaped = |c: Option<char>| c.is_some_and(|c| !c.is_ascii() && !is_hidden(c));
    let is_stray = |&(at, found): &(usize, &str)| {
        let (before, after) = (text[..at].chars().next_back(), text[at + found.len()..].chars().next());
        match found.trim() {
            "" => before.is_none() || after.is_none(),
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
    Diagnostic::error("curly quotes are not YAML's quotes")
        .at(&source.span(range))
        .help("retype them as `\"`, or put the whole text in `\"` if they are meant")
}
