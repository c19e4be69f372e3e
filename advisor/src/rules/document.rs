//! From rules and their owners to a whole policy.

use std::collections::BTreeMap;

use reeve_policies::pattern::escape;
use reeve_policies::yaml::Tree;

use super::{NETWORK, Owner, TOOLS, add_apart, empty, within};

/// A policy with these rules. `unknown` is the glob for a program that nobody has identified, and `finish` may add to
/// each entry and endpoint.
pub(crate) fn document(
    rules: BTreeMap<Owner, Vec<Tree>>,
    unknown: Option<&str>,
    finish: impl Fn(&Owner, &mut Tree),
) -> Tree {
    let mut document = empty();
    for (owner, rules) in rules {
        let mut holder = Tree::map([]);
        if let Owner::Endpoint { host, port, protocol, path, .. } = &owner {
            holder.add("host", Tree::text(&escape(host)));
            holder.add("port", Tree::plain(&port.to_string()));
            path.iter().for_each(|path| holder.add("path", Tree::text(&escape(path))));
            holder.add("protocol", Tree::text(protocol));
        }
        finish(&owner, &mut holder);
        if !rules.is_empty() {
            holder.add(
                "rules",
                Tree::List(rules.into_iter().map(|rule| Tree::map([("allow", rule)])).collect()),
            );
        }
        match &owner {
            Owner::Server(name) => within(&mut document, TOOLS, |section| section.add(name, holder)),
            Owner::Endpoint { host, binary, .. } => {
                let mut policy = Tree::map([("endpoints", Tree::List(vec![holder]))]);
                if let Some(glob) = binary.as_deref().map(program_glob).or(unknown.map(Into::into)) {
                    policy.add("binaries", Tree::List(vec![Tree::map([("path", Tree::text(&glob))])]));
                }
                within(&mut document, NETWORK, |section| add_apart(section, &key_for(host), policy));
            }
        }
    }
    document
}

/// A path with no `*` is not a glob, and must stay as it is.
pub(super) fn program_glob(path: &str) -> String {
    if path.contains('*') { escape(path) } else { path.into() }
}

/// A key of `network_policies` that needs no quotes, and is no provider's.
pub(super) fn key_for(name: &str) -> String {
    let key: String =
        name.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if key.starts_with(|c: char| c.is_ascii_alphabetic()) { key } else { format!("to_{key}") }
}
