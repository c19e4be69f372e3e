//! One fragment: checked, read and marked before it joins the approved rules.

use reeve_control::counsel::MAX_PROPOSAL_BYTES;
use reeve_policies::yaml::Tree;

use super::{ONLY_UNDER, TOOLS, grants, holders, only, rules_of, sections, words};
use crate::{Error, Result, text};

/// Any other setting comes from the endpoint that the rules join.
const APPROVED_ENDPOINT_KEYS: [&str; 9] =
    ["host", "port", "ports", "path", "protocol", "tls", "addresses", "enforcement", "rules"];
/// What a title says of a rule, in this order.
const TITLE_KEYS: [&str; 7] = ["method", "operation_type", "fields", "tool", "prompt", "uri", "path"];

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
