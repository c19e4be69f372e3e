//! The root fields that a GraphQL document would run, read token by token as the specification has it.
//!
//! It skips all that is in parentheses, and so reads more than the strictest server would.

use std::collections::BTreeSet;

use super::json::Value;

const TEXT: &str = "\"";

/// An operation or a fragment.
#[derive(Default)]
struct Definition<'a> {
    kind: &'a str,
    name: &'a str,
    fields: Vec<&'a str>,
    spreads: Vec<&'a str>,
}

/// What any server could run for one item of a request, each as `mutation add remove`.
pub fn operations(item: &Value) -> Vec<String> {
    let texts = |key| item.readings(&[key]).into_iter().filter_map(Value::as_str).filter(|it| !it.is_empty());
    let names: Vec<&str> = texts("operationName").collect();
    texts("query").flat_map(|document| of_document(document, &names).unwrap_or_default()).collect()
}

/// `None` if it is malformed.
fn of_document(document: &str, names: &[&str]) -> Option<Vec<String>> {
    let tokens = tokens(document)?;
    let (mut rest, mut all) = (&tokens[..], Vec::new());
    while !rest.is_empty() {
        all.push(definition(&mut rest)?);
    }
    let chosen =
        all.iter().filter(|it| it.kind != "fragment" && (names.is_empty() || names.contains(&it.name)));
    let words = chosen.map(|operation| {
        let (mut fields, mut seen, mut pending) = (BTreeSet::new(), BTreeSet::new(), vec![operation]);
        while let Some(next) = pending.pop() {
            fields.extend(&next.fields);
            for name in next.spreads.iter().filter(|name| seen.insert(**name)) {
                pending.extend(all.iter().filter(|it| it.kind == "fragment" && it.name == *name));
            }
        }
        [operation.kind].into_iter().chain(fields).collect::<Vec<&str>>().join(" ")
    });
    Some(words.collect())
}

fn definition<'a>(tokens: &mut &[&'a str]) -> Option<Definition<'a>> {
    let (kind, name, rest) = match **tokens {
        ["{", ..] => ("query", "", *tokens),
        ["fragment", name, "on", _, ref rest @ ..] => ("fragment", name, rest),
        [kind @ ("query" | "mutation" | "subscription"), ref rest @ ..] => match *rest {
            [name, ref rest @ ..] if is_name(name) => (kind, name, rest),
            _ => (kind, "", rest),
        },
        _ => return None,
    };
    *tokens = rest;
    let mut definition = Definition { kind, name, ..Definition::default() };
    selections(tokens, &mut definition).map(|()| definition)
}

fn selections<'a>(tokens: &mut &[&'a str], into: &mut Definition<'a>) -> Option<()> {
    skip_arguments_and_directives(tokens)?;
    *tokens = tokens.strip_prefix(&["{"])?;
    loop {
        match **tokens {
            ["}", ref rest @ ..] => {
                *tokens = rest;
                return Some(());
            }
            ["...", name, ref rest @ ..] if is_name(name) && name != "on" => {
                into.spreads.push(name);
                *tokens = rest;
                skip_arguments_and_directives(tokens)?;
            }
            ["...", "on", _, ref rest @ ..] | ["...", ref rest @ ..] => {
                *tokens = rest;
                selections(tokens, into)?;
            }
            [_, ":", name, ref rest @ ..] | [name, ref rest @ ..] if is_name(name) => {
                into.fields.push(name);
                *tokens = rest;
                skip_arguments_and_directives(tokens)?;
                if tokens.first() == Some(&"{") {
                    selections(tokens, &mut Definition::default())?;
                }
            }
            _ => return None,
        }
    }
}

fn skip_arguments_and_directives(tokens: &mut &[&str]) -> Option<()> {
    let mut depth = 0;
    while depth > 0 || matches!(tokens.first(), Some(&("(" | "@"))) {
        match *tokens.split_off_first()? {
            "(" => depth += 1,
            ")" => depth -= 1,
            "@" => _ = tokens.split_off_first()?,
            _ => {}
        }
    }
    Some(())
}

fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
}

/// Every string is [`TEXT`]. A number comes in pieces, which only arguments can hold.
fn tokens(mut rest: &str) -> Option<Vec<&str>> {
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let until = |ends: fn(char) -> bool| rest.find(ends).unwrap_or(rest.len());
        let length = match first {
            '#' => until(|c| c == '\n' || c == '\r'),
            '"' => string_length(rest)?,
            '.' if rest.starts_with("...") => 3,
            _ => until(|c| !c.is_ascii_alphanumeric() && c != '_').max(first.len_utf8()),
        };
        match first {
            '#' | ' ' | '\t' | '\n' | '\r' | ',' | '\u{feff}' => {}
            '"' => tokens.push(TEXT),
            _ => tokens.push(&rest[..length]),
        }
        rest = &rest[length..];
    }
    Some(tokens)
}

/// With its escapes blanked out, a string ends at its next quotes.
fn string_length(text: &str) -> Option<usize> {
    match text.strip_prefix("\"\"\"") {
        Some(block) => Some(block.replace("\\\"\"\"", "....").find("\"\"\"")? + 6),
        None => Some(text[1..].replace("\\\\", "..").replace("\\\"", "..").find('"')? + 2),
    }
}
