//! Rules as YAML that can be built and changed. A fragment is a policy that holds only what is to be added.
//!
//! ```text
//! refusal → Need → wish ┐
//!    an agent's wish ───┴→ fit → fragment → the approved file
//! ```

mod arguments;
mod document;
mod exact;
mod fit;
mod need;
mod request;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use reeve_control::counsel::MAX_PROPOSAL_BYTES;
use reeve_policies::Source;
use reeve_policies::text::{Quoted, list};
use reeve_policies::yaml::Tree;

pub(crate) use arguments::Arguments;
pub(crate) use document::document;
pub(crate) use fit::{Program, fit, fit_need};
pub(crate) use need::{Act, Need, Owner, rule_of, samples};
pub(crate) use request::{drafted_arguments, exact_rule};

use crate::{Error, Result, text};

const NETWORK: &str = "network_policies";
const TOOLS: &str = "tool_policies";
/// Any other setting comes from the endpoint that the rules join.
const APPROVED_ENDPOINT_KEYS: [&str; 9] =
    ["host", "port", "ports", "path", "protocol", "tls", "addresses", "enforcement", "rules"];
/// On an endpoint or a tool's rule in the approved file: the only config that it holds under.
const ONLY_UNDER: &str = "only_under";
/// What a title says of a rule, in this order.
const TITLE_KEYS: [&str; 7] = ["method", "operation_type", "fields", "tool", "prompt", "uri", "path"];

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

/// An operator's text, or what was shown to one. Unlike a wish, it may open private addresses and override asks.
pub(crate) fn fragment(text: &str) -> Result<Tree> {
    // A fitted wish is longer than the wish was.
    let mut fragment = sections("an approved rule", text, 4 * MAX_PROPOSAL_BYTES)?;
    let holders = holders(&mut fragment);
    if holders.is_empty() {
        return Err(Error::refused("it holds no rule"));
    }
    for (server, holder) in holders {
        let keys: &[&str] = if server.is_some() { &["rules"] } else { &APPROVED_ENDPOINT_KEYS };
        only(holder, "an approved rule", keys)?;
        rules_of(holder)
            .iter()
            .try_for_each(|rule| only(rule, "an approved rule", &["allow", "overrides_ask"]))?;
        if server.is_none() && holder.get_mut("rules").is_some() {
            holder.add("enforcement", Tree::text("enforce"));
        }
        if holder.get_mut("enforcement").is_some_and(|mode| *mode != Tree::text("enforce")) {
            return Err(Error::refused(
                "an approved rule cannot set `enforcement`: what it adds is always enforced",
            ));
        }
    }
    Ok(fragment)
}

pub(crate) fn empty() -> Tree {
    Tree::map([("version", Tree::plain("1"))])
}

pub(crate) fn servers(fragment: &Tree) -> impl Iterator<Item = String> {
    fragment.clone().take(TOOLS).into_entries().into_iter().map(|(name, _)| name)
}

/// What goes under each `allow`.
pub(crate) fn matchers(fragment: &Tree) -> Vec<Tree> {
    let mut fragment = fragment.clone();
    let rules = holders(&mut fragment).into_iter().flat_map(|(_, holder)| rules_of(holder));
    rules.map(|rule| rule.take("allow")).collect()
}

/// One line, from the first rule as it is written.
pub(crate) fn title(fragment: &Tree) -> String {
    let mut fragment = fragment.clone();
    let mut holders = holders(&mut fragment);
    let count: usize = holders.iter_mut().map(|(_, holder)| rules_of(holder).len().max(1)).sum();
    let Some((server, holder)) = holders.into_iter().next() else { return String::new() };
    let ports = words(holder.take("port")) + &words(holder.take("ports"));
    let place = server.map_or_else(|| format!("{}:{ports}", words(holder.take("host"))), String::from);
    let what = rules_of(holder).first_mut().map_or("connect".into(), |rule| {
        let mut matcher = rule.take("allow");
        let parts = TITLE_KEYS.iter().map(|key| words(matcher.take(key))).filter(|part| !part.is_empty());
        parts.collect::<Vec<_>>().join(" ")
    });
    let more = if count > 1 { format!(" (and {} more)", count - 1) } else { String::new() };
    text::title(&format!("{place}: {what}")) + &more
}

fn words(tree: Tree) -> String {
    match tree {
        Tree::Scalar(text) => text.trim_matches('"').into(),
        Tree::List(items) => items.into_iter().map(words).collect::<Vec<_>>().join(","),
        Tree::Map(entries) => entries.into_iter().map(|(_, value)| words(value)).collect(),
    }
}

pub(crate) fn override_asks(fragment: &mut Tree) {
    let rules = holders(fragment).into_iter().flat_map(|(_, holder)| rules_of(holder));
    rules.for_each(|rule| rule.add("overrides_ask", Tree::plain("true")));
}

pub(crate) fn overrides_ask(fragment: &Tree) -> bool {
    let mut fragment = fragment.clone();
    let mut rules = holders(&mut fragment).into_iter().flat_map(|(_, holder)| rules_of(holder));
    rules.any(|rule| rule.take("overrides_ask") == Tree::plain("true"))
}

/// An endpoint is a permission to connect, so it ends too. Its rules may become another's, so they have their own end.
pub(crate) fn expire_at(fragment: &mut Tree, time: &str) {
    for (server, holder) in holders(fragment) {
        rules_of(holder).iter_mut().for_each(|rule| rule.add("expires", Tree::text(time)));
        if server.is_none() {
            holder.add("expires", Tree::text(time));
        }
    }
}

/// For what no person has seen: it was judged by one config's boundary and credentials, and another's may differ.
pub(crate) fn confine_to(fragment: &mut Tree, config: &str) {
    grants(fragment).for_each(|(_, grant)| grant.add(ONLY_UNDER, Tree::text(config)));
}

/// Makes a plain policy of the approved rules, with those that hold under `config`. With no config, all do.
pub(crate) fn keep_for(approved: &mut Tree, config: &str) {
    retain(approved, |grant| {
        let stays = grant.get_mut(ONLY_UNDER).is_none_or(|it| config.is_empty() || *it == Tree::text(config));
        grant.take(ONLY_UNDER);
        stays
    });
}

/// The same for their file. One that does not parse is left for its loader to report.
pub(crate) fn text_for(text: &str, config: &str) -> String {
    let Some(mut approved) = text.contains(ONLY_UNDER).then(|| parse("", text).ok()).flatten() else {
        return text.into();
    };
    keep_for(&mut approved, config);
    approved.to_string()
}

/// Whether the approved rules still have all of a fragment.
pub(crate) fn includes(mut approved: Tree, mut fragment: Tree) -> bool {
    let timeless = |(server, grant): (Option<&str>, &mut Tree)| {
        rules_of(grant).iter_mut().for_each(|rule| drop(rule.take("expires")));
        grant.take("expires");
        grant.take(ONLY_UNDER);
        (server.map(String::from), grant.clone())
    };
    let known: Vec<_> = grants(&mut approved).map(timeless).collect();
    grants(&mut fragment).map(timeless).all(|grant| known.contains(&grant))
}

/// Adds a fragment to the approved rules. A network rule whose key is taken gets a number after it.
pub(crate) fn merge(approved: &mut Tree, mut fragment: Tree) {
    for (key, rule) in fragment.take(NETWORK).into_entries() {
        within(approved, NETWORK, |section| add_apart(section, &key, rule));
    }
    for (server, entry) in fragment.take(TOOLS).into_entries() {
        within(approved, TOOLS, |section| within(section, &server, |known| known.merge(entry)));
    }
}

/// Drops the rules that have expired, and then whatever they leave empty.
pub(crate) fn prune(approved: &mut Tree, now: Timestamp) {
    prune_where(approved, |expiry| expiry <= now);
}

pub(crate) fn prune_where(approved: &mut Tree, has_ended: impl Fn(Timestamp) -> bool) {
    retain(approved, |grant| !expiry(grant).is_some_and(&has_ended));
}

pub(crate) fn expiries(mut approved: Tree) -> Vec<Timestamp> {
    grants(&mut approved).filter_map(|(_, grant)| expiry(grant)).collect()
}

fn expiry(grant: &mut Tree) -> Option<Timestamp> {
    words(grant.get_mut("expires")?.clone()).parse().ok()
}

fn retain(approved: &mut Tree, stays: impl Fn(&mut Tree) -> bool) {
    for (section, list) in [(TOOLS, "rules"), (NETWORK, "endpoints")] {
        let Some(Tree::Map(entries)) = approved.get_mut(section) else { continue };
        entries.retain_mut(|(_, entry)| {
            let Some(Tree::List(items)) = entry.get_mut(list) else { return false };
            items.retain_mut(&stays);
            !items.is_empty()
        });
        if entries.is_empty() {
            approved.take(section);
        }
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
