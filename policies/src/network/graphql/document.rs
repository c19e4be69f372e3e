//! From the text of a GraphQL document to the operation that a server would run.

use std::collections::{BTreeSet, HashSet};

use async_graphql_parser::types::{self, ExecutableDocument, Selection};

use super::{Operation, OperationType};

/// Checked before parsing, since the parser recurses.
const MAX_DEPTH: usize = 128;
const MAX_TOKENS: usize = 20_000;

/// `wanted` is the `operationName`.
pub(super) fn operation(document: &str, wanted: Option<&str>) -> Result<Operation, String> {
    scan(document)?;
    let parsed =
        async_graphql_parser::parse_query(document).map_err(|error| match error.positions().next() {
            Some(at) => {
                format!("the GraphQL document is malformed at line {}, column {}", at.line, at.column)
            }
            None => "the GraphQL document is malformed, or nested too deep".into(),
        })?;
    // With a comment after its `on`, an inline fragment reads to our parser as the spread of such a one.
    if parsed.fragments.contains_key("on") {
        return Err("a fragment cannot be named `on`".into());
    }
    let mut named = parsed
        .operations
        .iter()
        .filter(|(name, _)| wanted.is_none() || name.map(|name| name.as_str()) == wanted);
    let (Some((name, chosen)), None) = (named.next(), named.next()) else {
        return Err("`operationName` must name one of the document's operations".into());
    };
    let kind = match chosen.node.ty {
        types::OperationType::Query => OperationType::Query,
        types::OperationType::Mutation => OperationType::Mutation,
        types::OperationType::Subscription => OperationType::Subscription,
    };
    let fields = root_fields(&parsed, &chosen.node.selection_set.node)?;
    Ok(Operation { kind, name: name.map(ToString::to_string).unwrap_or_default(), fields })
}

fn root_fields(
    document: &ExecutableDocument,
    root: &types::SelectionSet,
) -> Result<BTreeSet<String>, String> {
    let (mut fields, mut spread, mut pending) = (BTreeSet::new(), HashSet::new(), vec![root]);
    while let Some(set) = pending.pop() {
        for selection in &set.items {
            match &selection.node {
                Selection::Field(field) => drop(fields.insert(field.node.name.node.to_string())),
                Selection::InlineFragment(inline) => pending.push(&inline.node.selection_set.node),
                Selection::FragmentSpread(used) => {
                    let name = &used.node.fragment_name.node;
                    let fragment =
                        document.fragments.get(name).ok_or("the document uses a fragment that it lacks")?;
                    pending.extend(spread.insert(name).then_some(&fragment.node.selection_set.node));
                }
            }
        }
    }
    if fields.is_empty() { Err("the operation selects no field".into()) } else { Ok(fields) }
}

/// Counts brackets and tokens outside strings and comments, and checks the comments.
fn scan(document: &str) -> Result<(), String> {
    let (mut depth, mut tokens) = (0_usize, 0);
    let mut rest = document.as_bytes();
    while let [first, after @ ..] = rest {
        let length_while = |keep: fn(&u8) -> bool| 1 + after.iter().take_while(|byte| keep(byte)).count();
        let length = match first {
            b'#' => comment_length(&document[document.len() - rest.len()..]).ok_or(
                "a comment in the GraphQL document holds a control character or an unusual line break",
            )?,
            b'"' => string_length(rest).ok_or("the GraphQL document holds a string that never ends")?,
            _ if first.is_ascii_alphanumeric() => {
                length_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
            }
            _ => 1,
        };
        depth = (depth + usize::from(b"{[(".contains(first))).saturating_sub(b"}])".contains(first).into());
        tokens += usize::from(!b"#, \t\r\n".contains(first));
        if depth > MAX_DEPTH || tokens > MAX_TOKENS {
            return Err(format!(
                "the GraphQL document is over {MAX_DEPTH} levels deep or {MAX_TOKENS} tokens long"
            ));
        }
        rest = &rest[length..];
    }
    Ok(())
}

/// None if lexers could differ on where it ends, and so on what is a field.
fn comment_length(text: &str) -> Option<usize> {
    let comment = text.lines().next()?;
    let may_end_it = |c: char| c.is_control() && c != '\t' || matches!(c, '\u{2028}' | '\u{2029}');
    (!comment.contains(may_end_it)).then_some(comment.len())
}

fn string_length(text: &[u8]) -> Option<usize> {
    let (quote, escape): (&[u8], &[u8]) =
        if text.starts_with(br#"""""#) { (br#"""""#, br#"\""""#) } else { (b"\"", b"\\") };
    let mut at = quote.len();
    while !text.get(at..).filter(|rest| !rest.is_empty())?.starts_with(quote) {
        at += if text[at..].starts_with(escape) { escape.len().max(2) } else { 1 };
    }
    Some(at + quote.len())
}
