//! `reeve.yaml`. No error shows a value or a comment, and how the file was saved changes nothing.
//!
//! Each `$` of the input stands for a secret.

#![no_main]

use reeve_fuzz::files::{as_windows_saves, shown};
use reeve_policies::Source;
use reeve_policies::yaml::Tree;

const SECRET: &str = "~hunter2";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let bytes = input.split(|byte| *byte == b'$').collect::<Vec<_>>().join(SECRET.as_bytes());
    let outcome = |bytes: &[u8]| reeve::check_config(bytes).err().as_ref().map(shown);
    let error = outcome(&bytes);
    let source = Source::decode("", &bytes);
    if let Some(error) = error.as_ref().filter(|error| error.contains(SECRET)) {
        let text = source.as_ref().map_or_else(|_| String::from_utf8_lossy(&bytes), |it| it.text().into());
        assert!(may_be_a_key(&text), "{error}");
    }
    if let Ok(source) = source {
        assert_eq!(outcome(&as_windows_saves(source.text())), error);
    }
});

fn may_be_a_key(text: &str) -> bool {
    fn is_in_a_key(tree: &Tree) -> bool {
        match tree {
            Tree::Scalar(_) => false,
            Tree::List(items) => items.iter().any(is_in_a_key),
            Tree::Map(entries) => {
                entries.iter().any(|(key, value)| key.contains(SECRET) || is_in_a_key(value))
            }
        }
    }
    let colon_follows = text.split_once(SECRET).is_some_and(|(_, rest)| rest.contains(':'));
    colon_follows && Tree::parse(&Source::new("", text)).as_ref().map_or(true, is_in_a_key)
}
