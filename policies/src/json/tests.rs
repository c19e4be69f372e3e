use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::*;

fn strict(text: &str) -> Result<(), JsonError> {
    Json::parse(text.as_bytes())?.check_strict()
}

#[test]
fn duplicate_keys_are_found_at_any_depth_and_through_escapes() {
    assert_eq!(strict(r#"{"a":[{"b":1,"\u0062":2}]}"#), Err(JsonError::DuplicateKey("b".into())));
    assert_eq!(strict(r#"{"a":{"x":1},"x":{"a":"x:\"}"}, "y" : [{"x":1},{"x":1}]}"#), Ok(()));
    assert!(Json::parse(br#"{"a":1,"a":2}"#).unwrap().as_object().is_none());
}

#[test]
fn depth_is_limited() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(strict(&nested(MAX_DEPTH)), Ok(()));
    assert_eq!(strict(&nested(MAX_DEPTH + 1)), Err(JsonError::TooDeep));
    assert_eq!(strict(&nested(1_000_000)), Err(JsonError::TooDeep));
}

#[test]
fn an_object_knows_its_members() {
    let [empty, one] =
        ["{}", r#"{"a":null}"#].map(|text| Json::parse(text.as_bytes()).unwrap().as_object().unwrap());
    assert_eq!([empty.is_empty(), one.is_empty(), one.has("a"), one.has("b")], [true, false, true, false]);
}

#[test]
fn half_a_surrogate_pair_is_not_a_string() {
    assert_eq!(Json::parse(br#""\ud800""#).unwrap().as_str(), None);
    assert_eq!(strict(r#"{"\ud800":1}"#), Err(JsonError::BadKey));
}

#[test]
fn an_edit_leaves_the_other_members_as_written() {
    let json = Json::parse(br#" {"z":123456789012345678901234567890, "a":{ "e":1.50e+2 },"n":1} "#).unwrap();
    let edited = json.as_object().unwrap().with("n", Json::TRUE).to_buf();
    assert_eq!(edited.text(), r#"{"z":123456789012345678901234567890,"a":{ "e":1.50e+2 },"n":true}"#);
}

#[test]
fn case_variants_include_unicode_folds() {
    assert!(same_but_for_case("Name", "name"));
    assert!(same_but_for_case("param\u{17f}", "params"));
    assert!(same_but_for_case("tas\u{212a}", "task"));
    assert!(!same_but_for_case("name", "name"));
    assert!(!same_but_for_case("names", "name"));
}

fn values() -> impl Strategy<Value = Value> {
    let text = r#"[a-c"\\:{}\[\]\né]{0,5}"#;
    let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text.prop_map(Value::from)];
    leaf.prop_recursive(4, 32, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::btree_map(text, inner, 0..5).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn opening_and_writing_an_object_keeps_its_value(value in values()) {
        let value = serde_json::json!({ "k": value });
        let text = format!("{value:#}");
        prop_assert_eq!(strict(&text), Ok(()));
        let written = Json::parse(text.as_bytes()).unwrap().as_object().unwrap().to_buf();
        prop_assert_eq!(serde_json::from_str::<Value>(written.text()).unwrap(), value);
    }

    #[test]
    fn a_repeated_key_is_always_found(first in values(), second in values()) {
        let text = format!(r#"[{{"k":{first},"other":0,"k":{second}}}]"#);
        prop_assert_eq!(strict(&text), Err(JsonError::DuplicateKey("k".into())));
    }
}
