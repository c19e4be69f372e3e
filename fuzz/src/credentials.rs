//! One credential, and what filling its placeholder may do to a text.

use std::sync::{Arc, LazyLock};

use http::HeaderName;
use reeve_policies::network::Scope;
use reeve_proxy::credentials::{Key, PathPlace, Places, Provider, Supply, mentions_placeholder};

use crate::reference::json::Value;

/// It starts with two characters that would finish an escape, and holds some that need one.
pub const SECRET: &str = "b0\"&=%41 +;é-s3cret";
/// The part of it that no encoding changes.
pub const TELLTALE: &str = "-s3cret";

/// The credential is `KEY`, and is for `api.test` alone.
pub static PROVIDERS: LazyLock<[Arc<Provider>; 1]> = LazyLock::new(|| {
    let places = Places {
        headers: vec![HeaderName::from_static("x-own")],
        query: vec!["key".into()],
        paths: ["/bot{}/*", "/files/*{}"].map(|path| PathPlace::new(path).expect("it is a template")).into(),
    };
    let secret = Supply::Fixed(SECRET.into());
    let keys = vec![Key { names: vec!["KEY".into()], secret, prefix: Some("xoxb-".into()), places }];
    let endpoints = vec![Scope::new("api.test", vec![443], None).expect("it is a scope")];
    [Arc::new(Provider { name: "p".into(), keys, endpoints, allows_foreign: false })]
});

/// Whether `after` is `before`, but for the whole secret where there were placeholders.
pub fn is_filled(before: &str, after: &str) -> bool {
    let Some((kept, after)) = after.split_once(SECRET) else { return before == after };
    let Some(before) = before.strip_prefix(kept) else { return false };
    let ends = before.match_indices("KEY").map(|(at, key)| before.split_at(at + key.len()));
    let mut placeholders = ends.filter(|(gone, _)| mentions_placeholder(gone));
    let is_one_word = |gone: &str| gone.chars().all(|c| c.is_ascii_alphanumeric() || "_-:".contains(c));
    before == [SECRET, after].concat()
        || placeholders.any(|(gone, rest)| is_one_word(gone) && is_filled(rest, after))
}

/// JSON keeps its shape, and other text its bytes.
pub fn assert_filled(before: &str, after: &str, is_json: bool) {
    match Value::parse(before.as_bytes()).filter(|_| is_json) {
        Some(judged) => {
            let sent = Value::parse(after.as_bytes()).unwrap_or_else(|| panic!("{after:?} is not JSON"));
            assert!(judged.is_like(&sent, is_filled), "{before:?} became {after:?}");
        }
        None => assert!(is_json || is_filled(before, after), "{before:?} became {after:?}"),
    }
}
