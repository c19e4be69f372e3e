//! The rule for one request: as narrow as its path, its query and its arguments show.

use std::collections::BTreeMap;

use reeve_policies::json::Json;
use reeve_policies::pattern::escape;
use reeve_policies::yaml::Tree;

use super::{Act, Arguments, Need, rule_of};
use crate::{Error, Result};

/// In a draft, a longer value is content and not a name: a rule that quoted it would never match again.
const DRAFTED_VALUE_BYTES: usize = 256;
/// A rule that overrides an ask quotes more, since a long value may be the very command that was held.
const EXACT_VALUE_BYTES: usize = 4096;

fn arguments(json: Json<'_>, value_bytes: usize) -> Result<Arguments> {
    Arguments::of(json, value_bytes).ok_or_else(|| Error::refused("it has too many arguments to list"))
}

/// Those of a call to a tool or a prompt, through the gateway or in transit.
fn call_arguments(request: Json<'_>, value_bytes: usize) -> Result<Arguments> {
    let params = request.get("body").and_then(|body| body.get("params"));
    let given = params.ok_or_else(|| Error::refused("it is not one call"))?.get("arguments");
    arguments(given.filter(|it| *it != Json::NULL).unwrap_or(Json::EMPTY_OBJECT), value_bytes)
}

pub(crate) fn drafted_arguments(request: &str) -> Result<Arguments> {
    call_arguments(Json::parse(request.as_bytes()).map_err(Error::refused)?, DRAFTED_VALUE_BYTES)
}

/// What goes under `allow`.
pub(crate) fn exact_rule(need: &Need, request: &str) -> Result<Tree> {
    let request = Json::parse(request.as_bytes()).map_err(Error::refused)?;
    let mut rule =
        rule_of(std::slice::from_ref(need)).ok_or_else(|| Error::refused("no rule can name it"))?;
    let body = request.get("body").filter(|body| body.as_str().is_none());
    let named = match &need.act {
        act if act.has_arguments() => Some(call_arguments(request, EXACT_VALUE_BYTES)),
        Act::Call { names: None, .. } => {
            body.and_then(|body| body.get("params")).map(|params| arguments(params, EXACT_VALUE_BYTES))
        }
        Act::Http { .. } => {
            add_query(&mut rule, &request.get("url").and_then(Json::as_str).unwrap_or_default());
            body.map(|body| arguments(body, EXACT_VALUE_BYTES))
        }
        _ => None,
    };
    named.transpose()?.iter().for_each(|arguments| arguments.add_to(&mut rule));
    Ok(rule)
}

fn add_query(rule: &mut Tree, url: &str) {
    let mut values: BTreeMap<String, Vec<Tree>> = BTreeMap::new();
    for (key, value) in url::form_urlencoded::parse(url.split_once('?').unwrap_or_default().1.as_bytes()) {
        values.entry(key.into()).or_default().push(Tree::text(&escape(&value)));
    }
    let matcher = |(key, mut values): (String, Vec<Tree>)| match values.len() {
        1 => (key, values.remove(0)),
        _ => (key, Tree::map([("any", Tree::List(values))])),
    };
    if !values.is_empty() {
        rule.add("query", Tree::Map(values.into_iter().map(matcher).collect()));
    }
}
