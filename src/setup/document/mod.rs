//! A client's config file, edited as text so that every byte outside the edit stays.
//!
//! Each edit is checked: the new text must parse to the old value with just that change, or it is refused.

mod json;
mod merge;
#[cfg(test)]
mod tests;
mod toml;

use std::ops::Range;

use reeve_policies::saved::{CURLY_QUOTES, is_invisible};
use reeve_policies::text::{Quoted, printable};
use serde_json::{Map, Value};

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    /// With comments and trailing commas.
    Json,
    Toml,
}

#[derive(Clone)]
pub(crate) struct Document {
    format: Format,
    has_mark: bool,
    /// Each of its lines ends in a lone carriage return, and in `body` in a line feed.
    has_returns: bool,
    /// Without the byte order mark.
    body: String,
    pub value: Value,
}

/// Why a text cannot be read, and the offset at which that shows.
struct Fault(String, usize);

impl Document {
    /// The error gives the line and the cause, and nothing of the text.
    pub(crate) fn parse(format: Format, text: &str) -> Result<Self, String> {
        let body = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        // TOML forbids them, and its parser says so.
        let has_returns = format == Format::Json && body.contains('\r') && !body.contains('\n');
        let body = &if has_returns { body.replace('\r', "\n") } else { body.into() };
        let value = match format {
            Format::Json => json::parse(body),
            Format::Toml => toml::parse(body),
        };
        let value = value.map_err(|Fault(cause, at)| {
            let line = body.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1;
            let hint = body.lines().nth(line - 1).map_or("", pasted_into);
            format!("line {line}: {}{hint}", printable(&cause))
        })?;
        Ok(Document { format, has_mark: body.len() < text.len(), has_returns, body: body.into(), value })
    }

    pub(crate) fn text(&self) -> String {
        let body = self.body.chars().map(|c| if self.has_returns && c == '\n' { '\r' } else { c });
        self.has_mark.then_some(BYTE_ORDER_MARK).into_iter().chain(body).collect()
    }

    pub(crate) fn table(&self, path: &[String]) -> Option<&Map<String, Value>> {
        path.iter().try_fold(&self.value, |value, key| value.get(key))?.as_object()
    }

    pub(crate) fn member(&self, table: &[String], name: &str) -> Option<&Value> {
        self.table(table)?.get(name)
    }

    /// Takes a member out, with the comments inside it.
    pub(crate) fn remove(&mut self, table: &[String], name: &str) -> Result<(), String> {
        let mut expected = self.value.clone();
        table_mut(&mut expected, table).and_then(|table| table.remove(name));
        let edited = match self.format {
            Format::Json => json::remove(&self.body, table, name),
            Format::Toml => toml::remove(&self.body, table, name),
        };
        self.accept(edited, &expected, name)
    }

    /// Adds a member, and its table if there is none. Where `from` has that member, it is spelled as it is there.
    pub(crate) fn insert(
        &mut self,
        table: &[String],
        name: &str,
        value: &Value,
        from: Option<&Document>,
    ) -> Result<(), String> {
        let mut expected = self.value.clone();
        table_mut(&mut expected, table).and_then(|table| table.insert(name.into(), value.clone()));
        let mut insert = |from: Option<&Document>| {
            let from = from.map(|from| from.body.as_str());
            let edited = match self.format {
                Format::Json => json::insert(&self.body, table, name, value, from),
                Format::Toml => toml::insert(&self.body, table, name, value, from),
            };
            self.accept(edited, &expected, name)
        };
        insert(from).or_else(|_| insert(None))
    }

    /// `self`, with the lines that differ between `base` and `other` changed likewise. `None` where they clash.
    pub(crate) fn merged(&self, base: &Document, other: &Document) -> Option<Document> {
        let merged =
            Document::parse(self.format, &merge::lines(&base.body, &self.body, &other.body)?).ok()?;
        Some(merged.saved_like(self))
    }

    /// Whether both say the same. TOML cannot always spell an empty table, so one counts as none.
    pub(crate) fn means(&self, value: &Value) -> bool {
        let says = |value: &Value| {
            let mut value = value.clone();
            if let (Format::Toml, Some(root)) = (self.format, value.as_object_mut()) {
                root.retain(|_, table| table.as_object().is_none_or(|table| !table.is_empty()));
            }
            value
        };
        self.value == *value || says(&self.value) == says(value)
    }

    fn saved_like(self, other: &Document) -> Self {
        Document { has_mark: other.has_mark, has_returns: other.has_returns, ..self }
    }

    fn accept(&mut self, edited: Option<String>, expected: &Value, name: &str) -> Result<(), String> {
        let edited = edited.and_then(|body| Document::parse(self.format, &body).ok());
        let edited = edited.filter(|edited| edited.means(expected)).ok_or_else(|| {
            let usual = match self.format {
                Format::Json => "make the servers one object, with each key once",
                Format::Toml => "give each server a table of its own, as in `[mcp_servers.NAME]`",
            };
            format!("{} cannot be changed without touching other keys: {usual}", Quoted(name))
        })?;
        *self = edited.saved_like(self);
        Ok(())
    }
}

/// What a line that does not parse has from a page or a word processor.
fn pasted_into(line: &str) -> &'static str {
    if line.contains(CURLY_QUOTES) {
        "; it has curly quotes: retype them"
    } else if line.contains(is_invisible) {
        "; it has a no-break space or another invisible character: retype it"
    } else if line.starts_with("```") {
        "; this is Markdown's code fence: remove both fence lines"
    } else {
        ""
    }
}

/// Makes the tables on the way that are missing.
fn table_mut<'a>(root: &'a mut Value, path: &[String]) -> Option<&'a mut Map<String, Value>> {
    let step = |table: &'a mut Map<String, Value>, key: &String| {
        table.entry(key).or_insert_with(|| Map::new().into()).as_object_mut()
    };
    path.iter().try_fold(root.as_object_mut()?, step)
}

/// As people write a server's entry: what it is comes first.
fn in_order(members: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    let mut members: Vec<_> = members.iter().collect();
    members.sort_by_key(|(key, _)| (*key != "type", *key != "command"));
    members.into_iter()
}

fn line_end_of(text: &str) -> &'static str {
    if text.find('\n').is_some_and(|at| text[..at].ends_with('\r')) { "\r\n" } else { "\n" }
}

/// The lines that a range touches, with the last one's end.
fn whole_lines(text: &str, range: Range<usize>) -> Range<usize> {
    let start = text[..range.start].rfind('\n').map_or(0, |at| at + 1);
    start..text[range.end..].find('\n').map_or(text.len(), |at| range.end + at + 1)
}
