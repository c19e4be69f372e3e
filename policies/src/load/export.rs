//! One file that means what a composed policy means.

use std::collections::BTreeMap;

use super::PROVIDER_PREFIX;
use super::recipe::Ingredient;
use crate::files::{Files, Paths};
use crate::schema::Compatibility;
use crate::yaml::Tree;
use crate::{Diagnostic, Policy};

/// What a provider's rule is keyed by in a file, where [`PROVIDER_PREFIX`] is refused.
const EXPORTED_PROVIDER_PREFIX: &str = "_provider-";

/// What a reader looks for first.
const LEADING_KEYS: [&str; 14] = [
    "version",
    "name",
    "binaries",
    "host",
    "port",
    "ports",
    "method",
    "tool",
    "path",
    "protocol",
    "enforcement",
    "access",
    "allow",
    "rules",
];

type Section = BTreeMap<String, Tree>;

impl Policy {
    /// As YAML with no includes and its file defaults spelled out. Comments, layout and the order of keys leave no trace in it.
    pub fn export(&self) -> Result<String, Diagnostic> {
        let (mut network, mut middlewares, mut tools) = (Vec::new(), Section::new(), Section::new());
        for ingredient in &self.recipe().ingredients {
            match ingredient {
                Ingredient::Profile { source, provider } => {
                    let key = format!("{EXPORTED_PROVIDER_PREFIX}{provider}");
                    network.push(vec![(key, provider_rule(provider, Tree::parse(source)?))]);
                }
                Ingredient::Policy { source, .. } | Ingredient::Approved { source } => {
                    let mut document = Tree::parse(source)?;
                    network.push(document.take("network_policies").into_entries());
                    middlewares.extend(document.take("network_middlewares").into_entries());
                    for (server, entry) in document.take("tool_policies").into_entries() {
                        tools.entry(server).or_insert(Tree::map([])).merge(entry);
                    }
                }
            }
        }
        self.recipe().joins.write_out(&mut network);
        tools.retain(|server, _| self.knows_server(server));
        let mut document = Tree::map([("version", Tree::plain("1"))]);
        add_files(self.files(), &mut document);
        let sections = [
            ("network_policies", keyed_apart(network.concat())),
            ("network_middlewares", middlewares),
            ("tool_policies", tools),
        ];
        for (key, section) in sections.into_iter().filter(|(_, section)| !section.is_empty()) {
            document.add(key, Tree::Map(section.into_iter().collect()));
        }
        document.sort_keys(&LEADING_KEYS);
        let text = document.to_string();
        // Some limits are on one file, and several files together may pass them.
        match Policy::from_yaml(&text) {
            Ok(_) => Ok(text),
            Err(error) => {
                let cause = error.errors.first().map(Diagnostic::message).unwrap_or_default();
                Err(Diagnostic::error(format!("this policy does not fit in one file: {cause}")))
            }
        }
    }
}

fn provider_rule(provider: &str, mut profile: Tree) -> Tree {
    let binaries = profile.take("binaries").into_items().into_iter().map(|binary| match binary {
        Tree::Map(_) => binary,
        path => Tree::map([("path", path)]),
    });
    Tree::map([
        ("name", Tree::text(&format!("{PROVIDER_PREFIX}{provider}"))),
        ("endpoints", Tree::List(profile.take("endpoints").into_items())),
        ("binaries", Tree::List(binaries.collect())),
    ])
}

/// Two files may use one key. The later rule gets a number after it, and keeps its name.
fn keyed_apart(rules: Vec<(String, Tree)>) -> Section {
    let mut section = Section::new();
    for (key, mut rule) in rules {
        let mut free = key.clone();
        for number in 2.. {
            if !section.contains_key(&free) {
                break;
            }
            free = format!("{key}-{number}");
            rule.add("name", Tree::text(&key));
        }
        section.insert(free, rule);
    }
    section
}

fn add_files(files: &Files, document: &mut Tree) {
    let Files { read_only, read_write, deny, protect, unix_sockets, landlock, run_as_user, run_as_group } =
        files;
    let list = |paths: &Paths| Tree::List(paths.0.keys().map(|path| Tree::text(path)).collect());
    let mut section = Tree::map([("read_only", list(read_only)), ("read_write", list(read_write))]);
    for (key, paths) in [("deny", deny), ("unix_sockets", unix_sockets)] {
        if !paths.0.is_empty() {
            section.add(key, list(paths));
        }
    }
    section.add("protect", list(protect));
    document.add("filesystem_policy", section);
    if *landlock == Compatibility::HardRequirement {
        document.add("landlock", Tree::map([("compatibility", Tree::text("hard_requirement"))]));
    }
    let identities = [("run_as_user", run_as_user), ("run_as_group", run_as_group)];
    let given =
        identities.into_iter().filter_map(|(key, name)| Some((key.into(), Tree::text(name.as_ref()?))));
    let process: Vec<_> = given.collect();
    if !process.is_empty() {
        document.add("process", Tree::Map(process));
    }
}
