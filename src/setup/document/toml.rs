//! TOML, in which one member may be spread over several headers and lines.

use std::ops::Range;

use serde_json::{Map, Value};
use toml_edit::{Document, Item, Key, Table};

use super::{Fault, in_order, line_end_of, whole_lines};

pub(super) fn parse(text: &str) -> Result<Value, Fault> {
    match Document::parse(text) {
        Ok(document) => Ok(of_table(document.as_table())),
        Err(error) => {
            Err(Fault(format!("not valid TOML: {}", error.message()), error.span().map_or(0, |at| at.start)))
        }
    }
}

pub(super) fn remove(text: &str, table: &[String], name: &str) -> Option<String> {
    let (mut edited, line_end) = (text.to_owned(), line_end_of(text));
    for mut cut in lines_of(text, table, name)?.into_iter().rev() {
        // One of the blank lines around it goes too.
        let is_gap_after = cut.end == edited.len() || edited[cut.end..].starts_with(line_end);
        if is_gap_after && edited[..cut.start].ends_with(&line_end.repeat(2)) {
            cut.start -= line_end.len();
        }
        edited.replace_range(cut, "");
    }
    Some(edited)
}

/// At the end, under a header of its own.
pub(super) fn insert(
    text: &str,
    table: &[String],
    name: &str,
    value: &Value,
    from: Option<&str>,
) -> Option<String> {
    let lines: Vec<String> = match from {
        Some(from) => {
            lines_of(from, table, name)?.into_iter().flat_map(|at| from[at].lines()).map(Into::into).collect()
        }
        None => {
            let header: Vec<_> = table.iter().map(String::as_str).chain([name]).map(key).collect();
            let members = in_order(value.as_object()?).map(member);
            [format!("[{}]", header.join("."))].into_iter().chain(members).collect()
        }
    };
    let line_end = line_end_of(text);
    let gap = if text.is_empty() { 0 } else { 1 + usize::from(!text.ends_with('\n')) };
    Some([text, &line_end.repeat(gap), &lines.join(line_end), line_end].concat())
}

/// The runs of whole lines that define a member, in order.
fn lines_of(text: &str, table: &[String], name: &str) -> Option<Vec<Range<usize>>> {
    let document = Document::parse(text).ok()?;
    let table = table.iter().try_fold(document.as_table(), |table, key| table.get(key)?.as_table())?;
    let (key, item) = table.get_key_value(name)?;
    let mut spans = Vec::new();
    collect(key, item, &mut spans)?;
    spans.sort_by_key(|span| span.start);
    let mut runs: Vec<Range<usize>> = Vec::new();
    for lines in spans.into_iter().map(|span| whole_lines(text, span)) {
        match runs.last_mut() {
            Some(run) if lines.start <= run.end => run.end = run.end.max(lines.end),
            _ => runs.push(lines),
        }
    }
    Some(runs)
}

fn collect(key: &Key, item: &Item, spans: &mut Vec<Range<usize>>) -> Option<()> {
    let tables: Vec<&Table> = match item {
        Item::Table(table) => vec![table],
        Item::ArrayOfTables(tables) => tables.iter().collect(),
        Item::Value(_) | Item::None => {
            spans.push(key.span()?.start..item.span()?.end);
            return Some(());
        }
    };
    for table in tables {
        if !table.is_implicit() && !table.is_dotted() {
            let header = table.span()?;
            let last = table.get_values().iter().filter_map(|(_, value)| value.span()).map(|at| at.end).max();
            spans.push(header.start..last.unwrap_or(header.start));
        }
        for (name, inner) in table {
            collect(table.key(name)?, inner, spans)?;
        }
    }
    Some(())
}

fn of_table(table: &Table) -> Value {
    let of_item = |item: &Item| match item {
        Item::Value(value) => of_value(value),
        Item::Table(table) => of_table(table),
        Item::ArrayOfTables(tables) => tables.iter().map(of_table).collect(),
        Item::None => Value::Null,
    };
    table.iter().map(|(key, item)| (key.to_owned(), of_item(item))).collect::<Map<_, _>>().into()
}

fn of_value(value: &toml_edit::Value) -> Value {
    use toml_edit::Value::{Array, Boolean, Datetime, Float, InlineTable, Integer, String};
    match value {
        String(text) => text.value().as_str().into(),
        Integer(number) => (*number.value()).into(),
        Float(number) => (*number.value()).into(),
        Boolean(flag) => (*flag.value()).into(),
        Datetime(time) => time.value().to_string().into(),
        Array(items) => items.iter().map(of_value).collect(),
        InlineTable(table) => {
            table.iter().map(|(key, value)| (key.to_owned(), of_value(value))).collect::<Map<_, _>>().into()
        }
    }
}

fn key(name: &str) -> String {
    let is_bare =
        !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
    if is_bare { name.into() } else { spell(&name.into()) }
}

fn member((name, value): (&String, &Value)) -> String {
    format!("{} = {}", key(name), spell(value))
}

fn spell(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(spell).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => {
            format!("{{ {} }}", members.iter().map(member).collect::<Vec<_>>().join(", "))
        }
        // JSON spells these as TOML does, but for DEL.
        scalar => scalar.to_string().replace('\x7f', "\\u007F"),
    }
}
