//! Rules as YAML that can be built and changed. A fragment is a policy that holds only what is to be added.
//!
//! ```text
//! refusal → Need → wish ┐
//!    an agent's wish ───┴→ fit → fragment → the approved file
//! ```

mod approved;
mod arguments;
mod document;
mod exact;
mod fit;
mod fragment;
mod narrowest;
mod need;
mod request;
#[cfg(test)]
mod tests;

use reeve_policies::Source;
use reeve_policies::text::{Quoted, list};
use reeve_policies::yaml::Tree;

pub(crate) use approved::{expiries, includes, keep_for, merge, prune, prune_where, text_for};
pub(crate) use arguments::Arguments;
pub(crate) use document::document;
pub(crate) use fit::{Program, fit, fit_need};
pub(crate) use fragment::{
    confine_to, expire_at, fragment, matchers, override_asks, overrides_ask, servers, title,
};
pub(crate) use narrowest::{rule_of, samples};
pub(crate) use need::{Act, Need, Owner};
pub(crate) use request::{drafted_arguments, exact_rule};

use crate::{Error, Result};

const NETWORK: &str = "network_policies";
const TOOLS: &str = "tool_policies";
/// On an endpoint or a tool's rule in the approved file: the only config that it holds under.
const ONLY_UNDER: &str = "only_under";

pub(crate) fn parse(name: &str, text: &str) -> Result<Tree> {
    Tree::parse(&Source::new(name, text)).map_err(|error| Error::Refused(error.one_line()))
}

/// A document that has no sections but the two which an approval can add to.
fn sections(what: &str, text: &str, max_bytes: usize) -> Result<Tree> {
    if text.len() > max_bytes {
        return Err(Error::Refused(format!("the rules are over {} KiB", max_bytes >> 10)));
    }
    let mut tree = parse("rule", text)?;
    only(&tree, what, &["version", NETWORK, TOOLS])?;
    tree.add("version", Tree::plain("1"));
    Ok(tree)
}

pub(crate) fn empty() -> Tree {
    Tree::map([("version", Tree::plain("1"))])
}

fn words(tree: Tree) -> String {
    match tree {
        Tree::Scalar(text) => text.trim_matches('"').into(),
        Tree::List(items) => items.into_iter().map(words).collect::<Vec<_>>().join(","),
        Tree::Map(entries) => entries.into_iter().map(|(_, value)| words(value)).collect(),
    }
}

/// What holds rules: each server's entry, with its name, and each endpoint.
fn holders(document: &mut Tree) -> Vec<(Option<&str>, &mut Tree)> {
    let mut holders = Vec::new();
    let Tree::Map(sections) = document else { return holders };
    for (key, section) in sections {
        let Tree::Map(entries) = section else { continue };
        for (name, entry) in entries {
            if key == TOOLS {
                holders.push((Some(name.as_str()), entry));
            } else if let Some(Tree::List(endpoints)) = entry.get_mut("endpoints") {
                holders.extend(endpoints.iter_mut().map(|endpoint| (None, endpoint)));
            }
        }
    }
    holders
}

/// What comes and goes as one: each endpoint, and each rule of a server with that server's name.
fn grants(document: &mut Tree) -> impl Iterator<Item = (Option<&str>, &mut Tree)> {
    holders(document).into_iter().flat_map(|(server, holder)| {
        let grants = if server.is_some() { rules_of(holder) } else { std::slice::from_mut(holder) };
        grants.iter_mut().map(move |grant| (server, grant))
    })
}

fn rules_of(holder: &mut Tree) -> &mut [Tree] {
    match holder.get_mut("rules") {
        Some(Tree::List(rules)) => rules,
        _ => &mut [],
    }
}

/// Changes the map under a key, which is made if there is none.
fn within(tree: &mut Tree, key: &str, change: impl FnOnce(&mut Tree)) {
    tree.add(key, Tree::map([]));
    tree.get_mut(key).map(change);
}

fn add_apart(section: &mut Tree, key: &str, value: Tree) {
    let mut free = key.to_owned();
    for number in 2.. {
        if section.get_mut(&free).is_none() {
            break;
        }
        free = format!("{key}_{number}");
    }
    section.add(&free, value);
}

fn only(tree: &Tree, what: &str, keys: &[&str]) -> Result<()> {
    let Tree::Map(entries) = tree else { return Err(Error::Refused(format!("{what} must be a map"))) };
    match entries.iter().find(|(key, _)| !keys.contains(&key.as_str())) {
        Some((key, _)) => {
            let known = list(keys.iter().copied(), "and");
            Err(Error::Refused(format!("{what} cannot set {}: it takes {known}", Quoted(key))))
        }
        None => Ok(()),
    }
}
