//! Globs. Each matches what a naive matcher does, an escaped text matches only itself, two that match one text are
//! said to overlap, and a policy's index of many loses none.
//!
//! The input is a text, and then a glob on each line.

#![no_main]

use reeve_fuzz::{allows_call, dice, policy, reference};
use reeve_policies::pattern::{Dialect, Pattern, escape};
use serde_json::json;

const DIALECTS: [Dialect; 5] =
    [Dialect::Path, Dialect::Dotted, Dialect::Endpoint, Dialect::Text, Dialect::Name];
const MAX_GLOBS: usize = 6;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut lines = input.split('\n');
    let text = lines.next().unwrap_or_default();
    let dialect = DIALECTS[dice(input.as_bytes()) as usize % DIALECTS.len()];
    if let Ok(escaped) = Pattern::glob(&escape(text), dialect) {
        assert_eq!(escaped.as_literal(), Some(text));
    }
    let patterns: Vec<_> = lines.take(MAX_GLOBS).flat_map(|glob| Pattern::glob(glob, dialect)).collect();
    for pattern in &patterns {
        let expected = reference::glob::matches(pattern.written(), dialect, text);
        let found = pattern.matches(text);
        assert!(expected.is_none_or(|expected| expected == found), "{pattern} as {dialect:?}: {found}");
    }
    let matching: Vec<_> = patterns.iter().filter(|pattern| pattern.matches(text)).collect();
    if let [first, second, ..] = matching[..] {
        assert!(first.may_overlap(second), "{first} and {second} as {dialect:?}");
    }
    if dialect == Dialect::Name && !patterns.is_empty() && patterns.iter().all(|it| !it.written().is_empty())
    {
        let quoted =
            |glob: &str| glob.chars().map(|c| format!("\\U{:08x}", u32::from(c))).collect::<String>();
        let rules: String = patterns
            .iter()
            .map(|it| format!("{{ allow: {{ tool: \"{}\" }} }},", quoted(it.written())))
            .collect();
        let policy = policy(&format!("tool_policies: {{ s: {{ rules: [{rules}] }} }}"));
        assert_eq!(allows_call(&policy, "tools/call", json!({ "name": text })), !matching.is_empty());
    }
});
