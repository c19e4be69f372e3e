//! Policies and provider profiles. JSON reads as it does to `serde_json`. A document that is written out reads back
//! the same. A policy keeps its revision however it is saved or laid out, and exporting twice changes nothing.

#![no_main]

use reeve_fuzz::files::{as_windows_saves, shown};
use reeve_fuzz::reference::json::Value;
use reeve_policies::schema::Profile;
use reeve_policies::yaml::{self, RawJson, Tree};
use reeve_policies::{Composer, Policy, Source};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(source) = Source::decode("policy", input).inspect_err(|error| drop(shown(error))) else { return };
    if let (Some(json), Ok(RawJson(read))) = (Value::parse(input), yaml::parse(&source)) {
        assert_eq!(Value::parse(read.text().as_bytes()), Some(json));
    }
    if let Ok(profile) = Profile::parse(&source) {
        load(Composer::new(None).profile("p", &profile));
    }
    let policy = load(Composer::new(None).source(&source));
    let revision = policy.as_ref().map(Policy::revision);
    if let Ok(tree @ Tree::Map(_)) = Tree::parse(&source) {
        let written = Source::decode("policy", &as_windows_saves(&format!("{tree}"))).expect("it is text");
        let is_empty = tree == Tree::map([]);
        assert!(is_empty || Tree::parse(&written).is_ok_and(|read| read == tree), "{}", written.text());
        if revision.is_some() {
            assert_eq!(load(Composer::new(None).source(&written)).as_ref().map(Policy::revision), revision);
        }
    }
    if let Some(policy) = &policy {
        let export = |policy: &Policy| policy.export().unwrap_or_else(|error| panic!("{error}"));
        let exported = export(policy);
        assert_eq!(export(&Policy::from_yaml(&exported).expect("an export loads").policy), exported);
    }
});

/// A policy that is in no file can include none, so this reads nothing.
fn load(composer: Composer) -> Option<Policy> {
    let (policy, diagnostics) = match composer.finish() {
        Ok(loaded) => (Some(loaded.policy), loaded.warnings),
        Err(error) => (None, error.errors),
    };
    diagnostics.iter().take(3).for_each(|diagnostic| drop(shown(diagnostic)));
    policy
}
