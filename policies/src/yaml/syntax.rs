//! Syntax errors by their likely cause, and the characters that pasting from a page brings along.

use std::ops::Range;

use granit_parser::{ErrorKind, ScanError};

use crate::{Diagnostic, Source};

const NO_BREAK_SPACE: char = '\u{a0}';

pub(super) fn error(source: &Source, error: &ScanError) -> Diagnostic {
    let text = source.text();
    let at = text.floor_char_boundary(error.marker().byte_offset().unwrap_or_default());
    let start_of_line = |at: usize| text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    let line = start_of_line(at)..text[at..].find('\n').map_or(text.len(), |newline| at + newline);
    // The parser often notices a line late.
    let lines = start_of_line(line.start.saturating_sub(1))..line.end;
    let find = |within: &Range<usize>, needle: &str| {
        text[within.clone()].find(needle).map(|found| within.start + found)
    };
    let fault =
        |message: &str, at: usize, help| Diagnostic::error(message).at(&source.span(at..at + 1)).help(help);
    let of_tabs = matches!(
        error.kind(),
        ErrorKind::TabNotAllowed
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabAtBlockScalarStart
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInPlainScalar
    );
    if of_tabs {
        let tab = find(&(line.start..text.len()), "\t").unwrap_or(at);
        return fault("a tab is used for indentation", tab, "YAML indents with spaces only");
    }
    if let Some(space) = find(&lines, "\u{a0}") {
        return no_break_space(source, space);
    }
    let leading = |lead: &str| {
        text[lines.clone()]
            .lines()
            .any(|line| line.trim_start().starts_with(lead))
            .then(|| find(&lines, lead))?
    };
    if let Some(fence) = leading("```") {
        return fault("this is Markdown's code fence, not YAML", fence, "remove both fence lines");
    }
    if let Some(comment) = leading("//") {
        return fault("`//` does not start a comment", comment, "write `#`, which works in a JSON file too");
    }
    let help = match text[at..].chars().next() {
        Some('*' | '&' | '@' | '%' | '`') => "put text that starts with this character in quotes",
        Some('[' | ']' | '{' | '}') => "check the brackets, and put text that holds one in quotes",
        _ => "check the indentation and quotes here and on the line above",
    };
    fault(&format!("not valid YAML: {}", error.info()), at, help)
}

/// Refuses an unquoted scalar that looks like one thing and is another: in a deny, it would silently match nothing.
pub(super) fn check_unquoted(source: &Source, range: &Range<usize>) -> Result<(), Diagnostic> {
    let written = source.text().get(range.clone()).unwrap_or_default();
    let is_spacing = written.trim_matches(NO_BREAK_SPACE) != written
        || written.contains(":\u{a0}")
        || written.starts_with("-\u{a0}");
    match written.find(NO_BREAK_SPACE) {
        Some(space) if is_spacing => Err(no_break_space(source, range.start + space)),
        _ if written.starts_with(['“', '‘', '„']) => {
            Err(Diagnostic::error("curly quotes are not YAML's quotes")
                .at(&source.span(range.clone()))
                .help("retype them as `\"`, or put the whole text in `\"` if they are meant"))
        }
        _ => Ok(()),
    }
}

fn no_break_space(source: &Source, at: usize) -> Diagnostic {
    Diagnostic::error("this is a no-break space, which YAML does not read as a space")
        .at(&source.span(at..at + 1))
        .help("retype it")
}
