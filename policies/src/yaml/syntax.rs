//! Syntax errors by their likely cause.

use std::ops::Range;

use granit_parser::{ErrorKind, ScanError};

use super::pasted;
use crate::{Diagnostic, Source};

/// How a line starts, what that is, and the fix.
const NOT_YAML: [(&str, &str, &str); 6] = [
    ("```", "this is Markdown's code fence, not YAML", "remove both fence lines"),
    ("//", "`//` does not start a comment", "write `#`, which works in a JSON file too"),
    ("<<<<<<<", "this marks a conflict in a merge", "resolve it"),
    ("–", "this dash is not YAML's `-`", "retype it"),
    ("—", "this dash is not YAML's `-`", "retype it"),
    ("•", "this bullet is not YAML's `-`", "retype it"),
];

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
    if let Some(cause) = pasted::cause_in(source, lines.clone()) {
        return cause;
    }
    let leading = |lead: &str| {
        text[lines.clone()]
            .lines()
            .any(|line| line.trim_start().starts_with(lead))
            .then(|| find(&lines, lead))?
    };
    for (lead, message, help) in NOT_YAML {
        if let Some(at) = leading(lead) {
            return fault(message, at, help);
        }
    }
    let help = match text[at..].chars().next() {
        Some('*' | '&' | '@' | '%' | '`') => "put text that starts with this character in quotes",
        Some('[' | ']' | '{' | '}') => "check the brackets, and put text that holds one in quotes",
        _ => "check the indentation and quotes here and on the line above",
    };
    fault(&format!("not valid YAML: {}", error.info()), at, help)
}
