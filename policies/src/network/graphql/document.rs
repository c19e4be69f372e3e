//! From the text of a GraphQL document to the operation that a server would run.

use std::collections::{BTreeMap, BTreeSet};

use super::Operation;
use super::grammar::{self, Definition, Selection};

/// The root of each fragment, by its name.
type Fragments<'a> = BTreeMap<&'a str, Vec<Selection<'a>>>;

/// `wanted` is the `operationName`.
pub(super) fn operation(document: &str, wanted: Option<&str>) -> Result<Operation, String> {
    let (mut operations, mut fragments) = (BTreeMap::new(), Fragments::new());
    for Definition { kind, name, root } in grammar::definitions(document)? {
        let is_repeated = match kind {
            Some(kind) => operations.insert(name, (kind, root)).is_some(),
            None if name == "on" => return Err("a fragment cannot be named `on`".into()),
            None => fragments.insert(name, root).is_some(),
        };
        if is_repeated {
            return Err("two of the document's operations, or two of its fragments, have one name".into());
        }
    }
    if operations.len() > 1 && operations.contains_key("") {
        return Err("an operation with no name must be the document's only one".into());
    }
    let mut named = operations.into_iter().filter(|(name, _)| wanted.is_none_or(|wanted| wanted == *name));
    let (Some((name, (kind, root))), None) = (named.next(), named.next()) else {
        return Err("`operationName` must name one of the document's operations".into());
    };
    Ok(Operation { kind, name: name.into(), fields: root_fields(root, fragments)? })
}

/// A fragment is emptied as it is read, so that it is read once however often it is used.
fn root_fields<'a>(
    mut pending: Vec<Selection<'a>>,
    mut fragments: Fragments<'a>,
) -> Result<BTreeSet<String>, &'static str> {
    let mut fields = BTreeSet::new();
    while let Some(selection) = pending.pop() {
        match selection {
            Selection::Field(name) => drop(fields.insert(name.into())),
            Selection::Spread(name) => {
                pending.append(fragments.get_mut(name).ok_or("the document uses a fragment that it lacks")?);
            }
        }
    }
    if fields.is_empty() { Err("the operation selects no field") } else { Ok(fields) }
}
