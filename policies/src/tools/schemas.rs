//! Warnings for what a policy names and the real server's tools lack.

use super::Target;
use crate::arguments::{Condition, Step};
use crate::json::Json;
use crate::text::{Quoted, closest};
use crate::{Diagnostic, Policy};

impl Policy {
    /// Warnings for the tool names and argument keys that `tools`, a server's complete list, lacks.
    pub fn check_against_tools(&self, server: &str, tools: &[Json<'_>]) -> Vec<Diagnostic> {
        let Some(entry) = self.servers().get(server) else { return Vec::new() };
        let tools: Vec<_> = tools
            .iter()
            .filter_map(|tool| tool.as_object())
            .filter_map(|tool| Some((tool.get_str("name")?, tool.get("inputSchema"))))
            .collect();
        let mut warnings = Vec::new();
        for rule in entry.rules.all() {
            let Target::Tools(patterns) = &rule.matcher.target else { continue };
            for pattern in
                patterns.iter().filter(|pattern| !tools.iter().any(|(name, _)| pattern.matches(name)))
            {
                let warning =
                    Diagnostic::warning(format!("the server {} has no tool {pattern}", Quoted(server)));
                let meant = closest(pattern.written(), tools.iter().map(|(name, _)| name.as_ref()));
                warnings.push(with_suggestion(warning.at(&rule.origin), meant));
            }
            let named = tools.iter().filter(|(name, _)| patterns.iter().any(|pattern| pattern.matches(name)));
            let schemas: Vec<_> = named.map(|(_, schema)| *schema).collect();
            warnings.extend(
                rule.matcher.arguments.conditions.iter().filter_map(|key| unknown_key(key, &schemas)),
            );
        }
        warnings
    }
}

/// A warning, if the schema of every tool that the rule names is known to lack the key.
fn unknown_key(condition: &Condition, schemas: &[Option<Json<'_>>]) -> Option<Diagnostic> {
    let lacks: Vec<_> =
        schemas.iter().map(|schema| lacking((*schema)?, condition.key.steps())).collect::<Option<_>>()?;
    let meant = lacks.iter().find_map(|(step, known)| closest(step, known.iter().map(String::as_str)));
    let message = format!("no tool that this rule names takes the argument {}", Quoted(&condition.written));
    (!lacks.is_empty()).then(|| with_suggestion(Diagnostic::warning(message).at(&condition.written), meant))
}

/// The step that the schema has no property for, and the properties that it has there. None if it cannot be told.
fn lacking<'a>(schema: Json<'_>, steps: &'a [Step]) -> Option<(&'a str, Vec<String>)> {
    let (step, rest) = steps.split_first()?;
    let schema = schema.as_object()?;
    let Step::Name(name) = step else { return lacking(schema.get("items")?, rest) };
    if schema.has("items") {
        return Some((name, Vec::new()));
    }
    let properties = schema.get_object("properties")?;
    if let Some(property) = properties.get(name) {
        return lacking(property, rest);
    }
    let is_open = ["$ref", "allOf", "anyOf", "oneOf", "patternProperties"].iter().any(|key| schema.has(key))
        || schema.get("additionalProperties").is_some_and(|others| others != Json::FALSE);
    (!is_open).then(|| (name.as_str(), properties.iter().map(|(name, _)| name.to_owned()).collect()))
}

fn with_suggestion(warning: Diagnostic, meant: Option<&str>) -> Diagnostic {
    match meant {
        Some(meant) => warning.help(format!("did you mean {}?", Quoted(meant))),
        None => warning,
    }
}
