//! From the decisions of a run to an enforcing policy that allows what was seen.

use std::collections::{BTreeMap, BTreeSet};

use reeve_control::Event;
use reeve_policies::Policy;
use reeve_policies::yaml::Tree;

use crate::rules::{self, Act, Need, Owner};
use crate::{Error, Result};

/// With more names than this in one folder, the last segment becomes a wildcard.
const MAX_SIBLINGS: usize = 8;
const MAX_SHAPES: usize = 100_000;
const MAX_SAMPLES: usize = 16;

#[derive(Default)]
pub struct Learner {
    /// What was seen, by its shape.
    seen: BTreeMap<Need, Vec<Need>>,
    /// Connections whose requests may not have been seen.
    connected: BTreeSet<Owner>,
}

impl Learner {
    /// Whether the record says all that a rule for it would need.
    pub fn observe(&mut self, event: &Event) -> Result<bool> {
        let needs = Need::of(event);
        for need in &needs {
            if need.act == Act::Connect {
                self.connected.extend(event.protocol.is_none().then(|| need.owner.clone()));
                continue;
            }
            let known = self.seen.entry(need.shape()).or_default();
            *known = rules::samples(std::mem::take(known), need, MAX_SAMPLES);
        }
        if self.seen.len() + self.connected.len() > MAX_SHAPES {
            return Err(Error::Refused(format!(
                "the log holds more than {MAX_SHAPES} kinds of request: learn from less of it"
            )));
        }
        // A session's own traffic has no operation, and nor has a connection that then carried no HTTP.
        Ok(!needs.is_empty()
            || event.method == "RELAY"
            || event.protocol.as_deref() == Some("mcp") && event.method != "POST")
    }

    /// The hosts that were connected to without a request being seen, as with `tls: skip`. They get no rule.
    pub fn unread_hosts(&self) -> BTreeSet<String> {
        let place = |owner: &Owner| match owner {
            Owner::Endpoint { host, port, .. } => Some(Event::place_of(host, *port)),
            Owner::Server(_) => None,
        };
        let read: BTreeSet<_> = self.seen.keys().filter_map(|need| place(&need.owner)).collect();
        self.connected.iter().filter_map(place).filter(|it| !read.contains(it)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.seen.is_empty()
    }

    /// As YAML that has been seen to load.
    pub fn policy(self) -> Result<String> {
        let mut rules: BTreeMap<Owner, Vec<Tree>> = BTreeMap::new();
        let mut asks: BTreeMap<Owner, BTreeSet<String>> = BTreeMap::new();
        // Endpoints that overlap must agree on their settings, so this goes by host.
        let mut with_encoded_slash = BTreeSet::new();
        for needs in fold_siblings(self.seen) {
            let Some(Need { owner, act }) = needs.first() else { continue };
            rules.entry(owner.clone()).or_default().extend(rules::rule_of(&needs));
            match (owner, act) {
                (_, Act::ServerRequest(kind)) => {
                    asks.entry(owner.clone()).or_default().insert(kind.clone());
                }
                (Owner::Endpoint { host, .. }, _)
                    if needs.iter().filter_map(|it| it.act.path()).any(|it| it.contains("%2F")) =>
                {
                    with_encoded_slash.insert(host.clone());
                }
                _ => {}
            }
        }
        rules.retain(|owner, rules| {
            !rules.is_empty() || !matches!(owner, Owner::Endpoint { protocol, .. } if protocol != "tcp")
        });
        let document = rules::document(rules, Some("/**"), |owner, holder| match (owner, asks.get(owner)) {
            (Owner::Endpoint { protocol, host, .. }, _) if protocol != "tcp" => {
                holder.add("enforcement", Tree::text("enforce"));
                if with_encoded_slash.contains(host) {
                    holder.add("allow_encoded_slash", Tree::plain("true"));
                }
            }
            (_, Some(kinds)) => {
                holder.add("server_requests", Tree::List(kinds.iter().map(|kind| Tree::text(kind)).collect()))
            }
            _ => {}
        });
        let yaml = document.to_string();
        match Policy::from_yaml(&yaml) {
            Ok(_) => Ok(yaml),
            Err(error) => Err(Error::Refused(format!(
                "what was seen does not make one policy: learn from less of it\n{error}"
            ))),
        }
    }
}

/// The groups that each become one rule.
fn fold_siblings(seen: BTreeMap<Need, Vec<Need>>) -> Vec<Vec<Need>> {
    let mut folders: BTreeMap<Need, Vec<Vec<Need>>> = BTreeMap::new();
    for (mut folder, samples) in seen {
        if let Some(path) = folder.act.path_mut() {
            path.truncate(path.rfind('/').unwrap_or_default());
        }
        folders.entry(folder).or_default().push(samples);
    }
    let fold = |siblings: Vec<Vec<Need>>| {
        if siblings.len() > MAX_SIBLINGS { vec![siblings.concat()] } else { siblings }
    };
    folders.into_values().flat_map(fold).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_with_too_many_kinds_of_request_is_an_error() {
        let (mut learner, call) =
            (Learner::default(), Event { method: "tools/call".into(), ..Event::default() });
        let mut observe = |n: usize| {
            learner.observe(&Event { server: Some(n.to_string()), target: Some("t".into()), ..call.clone() })
        };
        assert_eq!((0..=100_000).position(|n| observe(n).is_err()), Some(100_000));
    }
}
