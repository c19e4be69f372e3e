//! Reeve's own entry in a client's file, to which the user may have added.

use serde_json::Value;

/// Those of `reeve mcp` that `connect` does not set. Each takes a value.
const USERS_FLAGS: [&str; 4] = ["--client", "--log", "--log-format", "--server"];

/// Whether an entry has all that is wanted. The user may have added keys, variables and flags, or changed a wait.
pub(super) fn covers(entry: &Value, wanted: &Value) -> bool {
    match (entry, wanted) {
        (_, Value::Object(wanted)) => wanted.iter().all(|(key, wanted)| match (key.as_str(), wanted) {
            ("args", Value::Array(args)) => entry[key].as_array().is_some_and(|all| all.starts_with(args)),
            ("env", Value::Object(names)) => names.keys().all(|name| entry[key].get(name).is_some()),
            _ => covers(&entry[key], wanted),
        }),
        (Value::Array(all), Value::Array(wanted)) => wanted.iter().all(|item| all.contains(item)),
        (Value::Number(_), Value::Number(_)) => true,
        _ => entry == wanted,
    }
}

/// What is wanted, with what the user has added. To drop a `--client` or a `--server` would give the agent more.
pub(super) fn renewed(entry: &Value, wanted: &Value) -> Value {
    let mut renewed = entry.clone();
    for (key, wanted) in wanted.as_object().into_iter().flatten() {
        renewed[key] = match (&entry[key], wanted) {
            (Value::Array(old), Value::Array(new)) if key == "args" => {
                new.iter().chain(users_flags(old)).cloned().collect()
            }
            (Value::Array(old), Value::Array(new)) => {
                old.iter().chain(new.iter().filter(|item| !old.contains(item))).cloned().collect()
            }
            (Value::Object(old), Value::Object(new)) => new.clone().into_iter().chain(old.clone()).collect(),
            (Value::Number(_), Value::Number(_)) => continue,
            _ => wanted.clone(),
        };
    }
    renewed
}

fn users_flags(args: &[Value]) -> Vec<&Value> {
    let (mut args, mut flags) = (args.iter(), Vec::new());
    while let Some(arg) = args.next() {
        let word = arg.as_str().unwrap_or_default();
        match word.split_once('=') {
            Some((flag, _)) if USERS_FLAGS.contains(&flag) => flags.push(arg),
            None if USERS_FLAGS.contains(&word) => flags.extend([arg].into_iter().chain(args.next())),
            _ => {}
        }
    }
    flags
}
