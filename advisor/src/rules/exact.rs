//! The `arguments` that admit one call, and as little else as the policy language can say.

use reeve_policies::json::{Json, Kind};
use reeve_policies::text::{Quoted, names_a_secret};
use reeve_policies::yaml::Tree;

use super::arguments::{MAX_KEYS, members, scalar};
use crate::{Error, Result};

/// More than a draft quotes, since a long value may be the very command that was held.
const MAX_VALUE_BYTES: usize = 4096;
const MAX_DEPTH: usize = 8;

/// Each value is named at its place, and each array is given its end.
pub(super) fn add_exact(rule: &mut Tree, json: Json<'_>) -> Result<()> {
    let mut keys = Vec::new();
    name_members(json, "", 1, &mut keys)?;
    if !keys.is_empty() {
        rule.add("arguments", Tree::Map(keys));
    }
    rule.add("other_arguments", Tree::text("deny"));
    Ok(())
}

/// Approved rules are listed, and exported for version control.
pub(super) fn check_quotable(name: &str) -> Result<()> {
    match names_a_secret(name) {
        true => Err(Error::Refused(format!("it would quote {}, which may be a secret", Quoted(name)))),
        false => Ok(()),
    }
}

fn name_members(json: Json<'_>, prefix: &str, depth: usize, keys: &mut Vec<(String, Tree)>) -> Result<()> {
    let too_many = || Error::refused("it has too many arguments to list");
    let absent = || Tree::map([("absent", Tree::plain("true"))]);
    let all = members(json).filter(|_| depth <= MAX_DEPTH).ok_or_else(too_many)?;
    let end = (json.kind() == Kind::Array && depth > 1).then(|| format!("{prefix}{}", all.len()));
    for (step, value) in all {
        let key = format!("{prefix}{step}");
        if value.kind() == Kind::String {
            key.split('.').try_for_each(check_quotable)?;
        }
        match members(value) {
            Some(inner) => {
                if inner.is_empty() {
                    keys.push((key.clone(), Tree::map([("not", absent())])));
                }
                name_members(value, &(key + "."), depth + 1, keys)?;
            }
            None if value.text().len() > MAX_VALUE_BYTES => {
                return Err(Error::Refused(format!("{} is too long to quote", Quoted(&key))));
            }
            None if value == Json::NULL => {
                keys.push((key, Tree::map([("any", Tree::List(vec![scalar("null")]))])))
            }
            None => keys.push((key, scalar(value.text()))),
        }
        if keys.len() > MAX_KEYS {
            return Err(too_many());
        }
    }
    keys.extend(end.map(|end| (end, absent())));
    Ok(())
}
