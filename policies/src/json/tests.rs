use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::*;

fn strict(text: &str) -> Result<(), JsonError> {
    let outcome = Json::parse_strict(text.as_bytes()).map(drop);
    assert_eq!(outcome, Json::parse(text.as_bytes()).and_then(Json::check_strict));
    outcome
}

#[test]
fn duplicate_keys_are_found_at_any_depth_and_through_escapes() {
    assert_eq!(strict(r#"{"a":[{"b":1,"\u0062":2}]}"#), Err(JsonError::DuplicateKey("b".into())));
    assert_eq!(strict(r#"{"a":{"x":1},"x":{"a":"x:\"}"}, "y" : [{"x":1},{"x":1}]}"#), Ok(()));
    assert!(Json::parse(br#"{"a":1,"a":2}"#).unwrap().as_object().is_none());
}

#[test]
fn a_duplicate_is_found_among_any_number_of_keys() {
    for count in 1..12 {
        let members: String = (0..count).map(|key| format!(r#""{key}":0,"#)).collect();
        for last in 0..=count {
            let text = format!(r#"{{{members}"{last}":0}}"#);
            let expected = if last < count { Err(JsonError::DuplicateKey(last.to_string())) } else { Ok(()) };
            assert_eq!(Json::parse(text.as_bytes()).unwrap().as_object().is_some(), expected.is_ok());
            assert_eq!(strict(&text), expected);
        }
    }
}

#[test]
fn a_syntax_error_says_what_was_expected_where_and_comes_before_any_other() {
    for (text, words) in [
        ("", "a value at line 1, column 1"),
        ("[\n \"é\",]", "a value at line 2, column 6"),
        ("[tru]", "a value at line 1, column 2"),
        ("\u{c}1", "a value at line 1, column 1"),
        ("01", "the end of the text at line 1, column 2"),
        ("[]]", "the end of the text at line 1, column 3"),
        ("[1}", "a comma or a closing bracket at line 1, column 3"),
        (r#"[{"a":1,"a":2}"#, "a comma or a closing bracket at line 1, column 15"),
        (r#"{"a":1,}"#, "a key in double quotes at line 1, column 8"),
        (r#"{"a" 1}"#, "a colon at line 1, column 6"),
        ("-", "a digit at line 1, column 2"),
        ("1.e1", "a digit at line 1, column 3"),
        ("1e+-1", "a digit at line 1, column 4"),
        (r#""a"#, "a closing quote at line 1, column 3"),
        (r#""\x""#, "a valid escape at line 1, column 2"),
        (r#""\u123g""#, "a valid escape at line 1, column 2"),
        ("\"0123456789abcdef0123\u{1f}56789abcdef\"", "a valid escape at line 1, column 22"),
        ("\"\t\"", "a valid escape at line 1, column 2"),
        ("\"a\t\tb\"", "a valid escape at line 1, column 3"),
    ] {
        assert_eq!(strict(text), Err(JsonError::Syntax(format!("expected {words}"))), "{text}");
    }
    assert_eq!(Json::parse(b"\"\xff\""), Err(JsonError::Syntax("not UTF-8".into())));
}

#[test]
fn the_first_quote_or_backslash_is_found_among_any_bytes() {
    for (filler, at) in (0..=u8::MAX).flat_map(|filler| (0..20).map(move |at| (filler, at))) {
        for sought in *b"\"\\" {
            let mut bytes = [filler; 19];
            bytes.get_mut(at).into_iter().for_each(|byte| *byte = sought);
            assert_eq!(syntax::quote_or_backslash(&bytes), memchr::memchr2(b'"', b'\\', &bytes), "{bytes:?}");
        }
    }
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
    let text = r#"[a-c"\\:,{}\[\] \né]{0,5}|[a ]{14,34}["\\]?"#;
    let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text.prop_map(Value::from)];
    leaf.prop_recursive(4, 32, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::btree_map(text, inner, 0..5).prop_map(Value::from_iter),
        ]
    })
}

/// By taking it apart.
fn value_of(json: Json<'_>) -> Value {
    let object = json.as_object().map(|it| it.iter().map(|(key, value)| (key, value_of(value))).collect());
    let array = json.as_array().map(|items| items.into_iter().map(value_of).collect());
    assert_eq!(json.text(), json.text().trim());
    object.or(array).or(json.as_str().map(Value::from)).unwrap_or_else(|| json.text().parse().unwrap())
}

fn strings_of(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(strings_of).collect(),
        Value::Object(members) => members.values().flat_map(strings_of).collect(),
        other => other.as_str().into_iter().collect(),
    }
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
    fn the_parts_of_a_value_are_those_that_serde_finds(value in values(), space in "[ \t\r]?") {
        for text in [value.to_string(), format!("{value:#}").replace('\n', &format!("\n{space}"))] {
            let json = Json::parse(text.as_bytes()).unwrap();
            prop_assert_eq!(&value_of(json), &value);
            prop_assert_eq!(json.strings().flatten().collect::<Vec<_>>(), strings_of(&value));
            for string in strings_of(&value) {
                prop_assert_eq!(JsonBuf::string(string), Value::from(string).into());
            }
        }
    }

    #[test]
    fn one_member_is_the_same_as_in_the_opened_object(value in values()) {
        let text = format!("{value:#}").replace('a', r"\u0061");
        let json = Json::parse_strict(text.as_bytes()).unwrap();
        for key in value.as_object().into_iter().flat_map(|it| it.keys()).map(String::as_str).chain(["z"]) {
            prop_assert_eq!(json.first(key).map(value_of), value.get(key).cloned());
        }
    }

    #[test]
    fn the_grammar_is_serdes(
        value in values(),
        edits in prop::collection::vec(
            (any::<prop::sample::Index>(), 0..3usize, r#"([{}\[\]:,"\\/ \t\r\n\x00\x0c+\-.019eEbfrtu]|\\u00e9|true|false){0,3}"#),
            32,
        ),
    ) {
        let original = serde_json::json!({ "k": [value, -0.5e-30, true], "": false }).to_string();
        for (at, removed, inserted) in edits {
            let (mut text, at) = (original.clone().into_bytes(), at.index(original.len()));
            text.splice(at..original.len().min(at + removed), inserted.bytes());
            let expected = serde_json::from_slice::<&RawValue>(&text).ok().map(Json::from);
            prop_assert_eq!(Json::parse(&text).ok(), expected, "{}", text.escape_ascii());
        }
    }

    #[test]
    fn a_repeated_key_is_always_found(first in values(), second in values()) {
        let text = format!(r#"[{{"k":{first},"other":0,"k":{second}}}]"#);
        prop_assert_eq!(strict(&text), Err(JsonError::DuplicateKey("k".into())));
    }
}
