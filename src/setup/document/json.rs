//! JSON, with the comments and trailing commas that editors allow.

use std::ops::Range;

use jsonc_parser::ast::{self, ObjectProp};
use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, parse_to_ast};
use serde_json::{Map, Value};

use super::{Fault, in_order, line_end_of, whole_lines};

const DIALECT: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// A file with no value, as editors make it, is an empty object.
pub(super) fn parse(text: &str) -> Result<Value, Fault> {
    Ok(root(&without_lone_surrogates(text))?.as_ref().map_or_else(Map::new, members).into())
}

pub(super) fn remove(text: &str, table: &[String], name: &str) -> Option<String> {
    let mut text = text.to_owned();
    // A key may be there more than once.
    loop {
        let readable = without_lone_surrogates(&text);
        let root = root(&readable).ok()??;
        let (object, []) = deepest(&root, table) else { return None };
        let Some(index) = object.properties.iter().position(|member| member.name.as_str() == name) else {
            return Some(text);
        };
        let member = &object.properties[index];
        let (mut cut, mut comma) = (member.start()..member.end(), comma_after(&readable, member));
        if comma == Some(cut.end) {
            (cut.end, comma) = (cut.end + 1, None);
        } else if let (None, [.., previous]) = (comma, &object.properties[..index]) {
            comma = comma_after(&readable, previous);
        }
        let mut cuts = vec![with_its_blank_lines(&text, cut)];
        cuts.extend(comma.map(|at| at..at + 1));
        cuts.sort_by_key(|cut| cut.start);
        cuts.into_iter().rev().for_each(|cut| text.replace_range(cut, ""));
    }
}

pub(super) fn insert(
    text: &str,
    table: &[String],
    name: &str,
    value: &Value,
    from: Option<&str>,
) -> Option<String> {
    let (readable, line_end) = (without_lone_surrogates(text), line_end_of(text));
    let Some(root) = root(&readable).ok()? else {
        let gap = if text.is_empty() || text.ends_with('\n') { "" } else { line_end };
        return insert(&format!("{text}{gap}{{}}{line_end}"), table, name, value, from);
    };
    let step = root.properties.first().and_then(|first| own_indent(text, first.start())).unwrap_or("  ");
    let (object, missing) = deepest(&root, table);
    let outer = indent_at(text, object.start());
    let last = object.properties.last();
    let indent = last.and_then(|last| own_indent(text, last.start()));
    let indent = indent.map_or_else(|| format!("{outer}{step}"), Into::into);
    let is_one_line = !text[object.start()..object.end()].contains('\n');
    let is_compact = is_one_line && last.is_some();

    let style = Style { line_end: if is_compact { "" } else { line_end }, step };
    let member = match (missing, from) {
        ([], Some(from)) => spelling(from, table, name)?,
        _ => {
            let keys = missing.iter().map(String::as_str).chain([name]);
            let nested = keys.rfold(value.clone(), |inner, key| Map::from_iter([(key.into(), inner)]).into());
            nested.as_object()?.iter().map(|(key, value)| style.member(key, value, &indent)).collect()
        }
    };
    let has_trailing_comma = last.is_some_and(|last| comma_after(&readable, last).is_some());
    let comma = if has_trailing_comma { "," } else { "" };
    let closing = if is_one_line { style.new_line(outer) } else { String::new() };
    let mut edited = text.to_owned();
    let end = text[..object.end() - 1].trim_end().len();
    edited.insert_str(end, &[&style.new_line(&indent), &member, comma, &closing].concat());
    if let Some(last) = last.filter(|_| !has_trailing_comma) {
        edited.insert(last.end(), ',');
    }
    Some(edited)
}

struct Style<'a> {
    /// Empty where all is to be on one line.
    line_end: &'a str,
    step: &'a str,
}

impl Style<'_> {
    fn new_line(&self, indent: &str) -> String {
        if self.line_end.is_empty() { String::new() } else { [self.line_end, indent].concat() }
    }

    fn member(&self, key: &str, value: &Value, indent: &str) -> String {
        let value = match value {
            Value::Object(members) if !members.is_empty() => {
                let inner = [indent, self.step].concat();
                let line =
                    |(key, value): (&String, _)| self.new_line(&inner) + &self.member(key, value, &inner);
                format!(
                    "{{{}{}}}",
                    in_order(members).map(line).collect::<Vec<_>>().join(","),
                    self.new_line(indent)
                )
            }
            Value::Array(items) => {
                format!("[{}]", items.iter().map(Value::to_string).collect::<Vec<_>>().join(", "))
            }
            other => other.to_string(),
        };
        format!("{}: {value}", Value::from(key))
    }
}

/// A member as it stands in `text`.
fn spelling(text: &str, table: &[String], name: &str) -> Option<String> {
    let readable = without_lone_surrogates(text);
    let root = root(&readable).ok()??;
    let (object, []) = deepest(&root, table) else { return None };
    last_named(object, name).map(|member| text[member.start()..member.end()].into())
}

fn root(text: &str) -> Result<Option<ast::Object<'_>>, Fault> {
    let parsed = parse_to_ast(text, &CollectOptions::default(), &DIALECT)
        .map_err(|error| Fault(format!("not valid JSON: {}", error.kind()), error.range().start))?;
    match parsed.value {
        Some(ast::Value::Object(root)) => Ok(Some(root)),
        Some(other) => Err(Fault("expected an object".into(), other.start())),
        None => Ok(None),
    }
}

/// The last object that there is along a path, and the rest of the path.
fn deepest<'a, 'p>(object: &'a ast::Object<'a>, path: &'p [String]) -> (&'a ast::Object<'a>, &'p [String]) {
    match path.first().and_then(|key| last_named(object, key)?.value.as_object()) {
        Some(inner) => deepest(inner, &path[1..]),
        None => (object, path),
    }
}

/// Of two with one name, a client reads the last.
fn last_named<'a>(object: &'a ast::Object<'a>, name: &str) -> Option<&'a ObjectProp<'a>> {
    object.properties.iter().rfind(|member| member.name.as_str() == name)
}

fn members(object: &ast::Object<'_>) -> Map<String, Value> {
    object.properties.iter().map(|member| (member.name.as_str().into(), value_of(&member.value))).collect()
}

fn value_of(value: &ast::Value<'_>) -> Value {
    match value {
        ast::Value::Object(object) => members(object).into(),
        ast::Value::Array(array) => array.elements.iter().map(value_of).collect(),
        ast::Value::StringLit(text) => text.value.as_ref().into(),
        ast::Value::NumberLit(number) => number.value.parse().unwrap_or_else(|_| number.value.into()),
        ast::Value::BooleanLit(flag) => flag.value.into(),
        ast::Value::NullKeyword(_) => Value::Null,
    }
}

fn comma_after(text: &str, member: &ObjectProp<'_>) -> Option<usize> {
    let mut scanner = Scanner::new(&text[member.end()..], &ScannerOptions::default());
    loop {
        match scanner.scan().ok()?? {
            Token::CommentLine(_) | Token::CommentBlock(_) => {}
            token => return (token == Token::Comma).then(|| member.end() + scanner.token_start()),
        }
    }
}

fn with_its_blank_lines(text: &str, range: Range<usize>) -> Range<usize> {
    let lines = whole_lines(text, range.clone());
    let around = [&text[lines.start..range.start], &text[range.end..lines.end]];
    if around.iter().all(|rest| rest.trim().is_empty()) { lines } else { range }
}

fn indent_at(text: &str, at: usize) -> &str {
    let before = &text[whole_lines(text, at..at).start..at];
    &before[..before.len() - before.trim_start_matches([' ', '\t']).len()]
}

/// `None` unless `at` is the first thing on its line.
fn own_indent(text: &str, at: usize) -> Option<&str> {
    Some(indent_at(text, at)).filter(|indent| text[..at - indent.len()].ends_with('\n'))
}

/// JavaScript writes half a surrogate pair wherever it has cut a string in the middle of one, and the parser
/// refuses that. Each becomes an escape of the same length, so that every offset holds for the true text.
fn without_lone_surrogates(text: &str) -> String {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut readable, mut at) = (text.to_owned(), 0);
    while let Some(found) = text.as_bytes().get(at..).and_then(|rest| rest.iter().position(|&it| it == b'\\'))
    {
        at += found;
        match (unit(at), unit(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at += 6,
            (Some(0xd800..0xe000), _) => readable.replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
        at += 2;
    }
    readable
}
