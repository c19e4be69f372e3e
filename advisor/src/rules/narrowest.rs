//! The narrowest rule for a need and its near repeats.

use reeve_policies::pattern::escape;
use reeve_policies::yaml::Tree;

use super::{Act, Need, Owner};

fn is_number(part: &str) -> bool {
    !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())
}

/// A glob for paths of one length, with a wildcard only where they differ.
fn common_glob(paths: &[&str]) -> String {
    let split: Vec<Vec<&str>> = paths.iter().map(|path| path.split('/').collect()).collect();
    let column = |at: usize| split.iter().map(move |parts| parts.get(at).copied().unwrap_or_default());
    let parts = split.first().into_iter().flatten().enumerate().map(|(at, part)| match () {
        () if column(at).all(|other| other == *part) => escape(part),
        () if column(at).all(is_number) => "[0-9]*".into(),
        () => "*".into(),
    });
    parts.collect::<Vec<_>>().join("/")
}

/// What goes under `allow`, for needs that differ at most in their paths. None where they need no rule.
pub(crate) fn rule_of(needs: &[Need]) -> Option<Tree> {
    let Need { owner, act } = needs.first()?;
    let glob = Tree::text(&common_glob(&needs.iter().filter_map(|need| need.act.path()).collect::<Vec<_>>()));
    let literal = |text: &String| Tree::text(&escape(text));
    let on_server = matches!(owner, Owner::Server(_));
    Some(match act {
        Act::Nothing | Act::ServerRequest(_) => return None,
        Act::Connect => Tree::map([("method", Tree::text("GET")), ("path", Tree::text("/**"))]),
        // Neither takes an escape, and so neither may hold a wildcard.
        Act::Http { method, .. } | Act::Call { method, .. } if method.contains('*') => return None,
        Act::Http { method, .. } => Tree::map([("method", Tree::text(method)), ("path", glob)]),
        Act::Call { method, names: None } => Tree::map([("method", literal(method))]),
        Act::Call { method, names: Some((key, _)) } if key == "uri" => {
            Tree::map([("method", literal(method)), (key, glob)])
        }
        Act::Call { names: Some((key, name)), .. } if on_server => Tree::map([(key, literal(name))]),
        Act::Call { method, names: Some((key, name)) } => {
            Tree::map([("method", literal(method)), (key, literal(name))])
        }
        Act::Operation { kind, fields } => Tree::map([
            ("operation_type", Tree::text(kind)),
            ("fields", Tree::List(fields.iter().map(literal).collect())),
        ]),
    })
}

/// With one more need among them, if it widens their rule. Once all places that can differ do, none does.
pub(crate) fn samples(mut known: Vec<Need>, need: &Need, limit: usize) -> Vec<Need> {
    let before = rule_of(&known);
    known.push(need.clone());
    if known.len() > 1 && (known.len() > limit || rule_of(&known) == before) {
        known.pop();
    }
    known
}
