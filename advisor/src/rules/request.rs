//! The rule for one request: as narrow as its path, its query and its arguments show.

use std::collections::BTreeMap;

use reeve_policies::json::{Json, JsonBuf};
use reeve_policies::pattern::escape;
use reeve_policies::yaml::Tree;

use super::{Act, Arguments, Need, rule_of};
use crate::{Error, Result};

/// In a draft, a longer value is content and not a name: a rule that quoted it would never match again.
const DRAFTED_VALUE_BYTES: usize = 256;
/// A rule that overrides an ask quotes more, since a long value may be the very command that was held.
const EXACT_VALUE_BYTES: usize = 4096;
const FORM: &str = "application/x-www-form-urlencoded";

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
            let form = form(request);
            body.or(form.as_ref().map(JsonBuf::as_json)).map(|body| arguments(body, EXACT_VALUE_BYTES))
        }
        _ => None,
    };
    named.transpose()?.iter().for_each(|arguments| arguments.add_to(&mut rule));
    Ok(rule)
}

/// The values of each key of a query or a form.
fn pairs(encoded: &str) -> BTreeMap<String, Vec<String>> {
    let mut pairs: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (key, value) in url::form_urlencoded::parse(encoded.as_bytes()).into_owned() {
        pairs.entry(key).or_default().push(value);
    }
    pairs
}

/// A form as `arguments` reads it.
fn form(request: Json<'_>) -> Option<JsonBuf> {
    let kind = request.get("headers")?.get("content-type")?.as_str()?.to_ascii_lowercase();
    let body = request.get("body")?.as_str().filter(|_| kind.starts_with(FORM))?;
    Some(serde_json::json!(pairs(&body)).into())
}

fn add_query(rule: &mut Tree, url: &str) {
    let literal = |value: &String| Tree::text(&escape(value));
    let matcher = |(key, values): (String, Vec<String>)| match values.as_slice() {
        [only] => (key, literal(only)),
        _ => (key, Tree::map([("any", Tree::List(values.iter().map(literal).collect()))])),
    };
    let pairs = pairs(url.split_once('?').unwrap_or_default().1);
    if !pairs.is_empty() {
        rule.add("query", Tree::Map(pairs.into_iter().map(matcher).collect()));
    }
}
