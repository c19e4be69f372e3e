//! The rule for one request: as narrow as its path, its query and its arguments show.

use std::collections::BTreeMap;

use reeve_policies::json::{Json, JsonBuf};
use reeve_policies::pattern::escape;
use reeve_policies::yaml::Tree;
use serde_json::Value;

use super::exact::{add_exact, check_quotable};
use super::{Act, Arguments, Need, rule_of};
use crate::{Error, Result};

/// In a draft, a longer value is content and not a name: a rule that quoted it would never match again.
const DRAFTED_VALUE_BYTES: usize = 256;
const FORM: &str = "application/x-www-form-urlencoded";

/// Those of a call to a tool or a prompt, through the gateway or in transit.
fn call_arguments(request: Json<'_>) -> Result<Json<'_>> {
    let params = request.get("body").and_then(|body| body.get("params"));
    let given = params.ok_or_else(|| Error::refused("it is not one call"))?.get("arguments");
    Ok(given.filter(|it| *it != Json::NULL).unwrap_or(Json::EMPTY_OBJECT))
}

pub(crate) fn drafted_arguments(request: &str) -> Result<Arguments> {
    let given = call_arguments(Json::parse(request.as_bytes()).map_err(Error::refused)?)?;
    Arguments::of(given, DRAFTED_VALUE_BYTES)
        .ok_or_else(|| Error::refused("it has too many arguments to list"))
}

/// What goes under `allow`.
pub(crate) fn exact_rule(need: &Need, request: &str) -> Result<Tree> {
    let request = Json::parse(request.as_bytes()).map_err(Error::refused)?;
    let mut rule =
        rule_of(std::slice::from_ref(need)).ok_or_else(|| Error::refused("no rule can name it"))?;
    let body = request.get("body").filter(|body| body.as_str().is_none());
    let form = form(request);
    let named = match &need.act {
        act if act.has_arguments() => Some(call_arguments(request)?),
        Act::Call { names: None, .. } => body.map(|body| body.get("params").unwrap_or(Json::EMPTY_OBJECT)),
        Act::Http { method, .. } => {
            add_query(&mut rule, &request.get("url").and_then(Json::as_str).unwrap_or_default())?;
            let has_none = request.get("body").is_none() && !method.starts_with("WEBSOCKET");
            body.or(form.as_ref().map(JsonBuf::as_json)).or(has_none.then_some(Json::EMPTY_OBJECT))
        }
        _ => None,
    };
    named.map(|json| add_exact(&mut rule, json)).transpose()?;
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
    let field = |(key, mut values): (String, Vec<String>)| {
        (key, if values.len() == 1 { values.remove(0).into() } else { Value::from(values) })
    };
    Some(Value::Object(pairs(&body).into_iter().map(field).collect()).into())
}

fn add_query(rule: &mut Tree, url: &str) -> Result<()> {
    let literal = |value: &String| Tree::text(&escape(value));
    let matcher = |(key, values): (String, Vec<String>)| match values.as_slice() {
        [only] => (key, literal(only)),
        _ => (key, Tree::map([("any", Tree::List(values.iter().map(literal).collect()))])),
    };
    let pairs = pairs(url.split_once('?').unwrap_or_default().1);
    pairs.keys().try_for_each(|key| check_quotable(key))?;
    if !pairs.is_empty() {
        rule.add("query", Tree::Map(pairs.into_iter().map(matcher).collect()));
    }
    Ok(())
}
