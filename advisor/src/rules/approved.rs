//! The approved rules as a whole: what joins them, which of them hold, and which have ended.

use jiff::Timestamp;
use reeve_policies::yaml::Tree;

use super::{NETWORK, ONLY_UNDER, TOOLS, add_apart, grants, parse, rules_of, within, words};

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
