use base64::prelude::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

const LABEL: &str = "reeve:resolve:env:KEY";
const SECRET: &str = "sk/live+4f 9?>~é😀Zq";

fn scrubber(secret: &str) -> Scrubber {
    Scrubber::new([(LABEL, &Secret::from(secret))])
}

fn scrub_raw(secret: &str, json: &str) -> Option<String> {
    scrubber(secret).scrub_json(Json::parse(json.as_bytes()).unwrap()).map(|json| json.text().into())
}

fn scrub(secret: &str, value: &Value) -> Value {
    serde_json::from_str(&scrub_raw(secret, &value.to_string()).expect("a secret is found")).unwrap()
}

/// One layer of encoding, with each optional escape and each hex case taken from `choices`.
pub(super) fn encode(text: &str, percent: bool, choices: &[u8]) -> String {
    let mut encoded = String::new();
    for (c, choice) in text.chars().zip(choices.iter().cycle()) {
        // Like every real encoder, it spells all its backslashes alike, and all its percent signs.
        let choice = if matches!(c, '\\' | '%') { &choices[0] } else { choice };
        let hex = |digits: String| if choice & 1 == 0 { digits } else { digits.to_uppercase() };
        match (percent, c, choice % 5) {
            (true, ' ', 2) => encoded.push('+'),
            (true, '%', _) | (true, _, 0 | 1) => {
                c.to_string().bytes().for_each(|byte| encoded += &format!("%{}", hex(format!("{byte:02x}"))));
            }
            (true, ..) => encoded.push(c),
            (false, _, 0 | 1) => {
                c.encode_utf16(&mut [0; 2])
                    .iter()
                    .for_each(|unit| encoded += &format!("\\u{}", hex(format!("{unit:04x}"))));
            }
            (false, '/', 2) => encoded += "\\/",
            (false, ..) => {
                let quoted = json!(c).to_string();
                encoded += &quoted[1..quoted.len() - 1];
            }
        }
    }
    encoded
}

#[test]
fn nothing_but_the_secret_is_touched() {
    let around = r#"{ "id":"550e8400-e29b-41d4-a716-446655440000", "n":12345678901234567890, "t":"\u00e9\/ 9fceb02d0ae598e9 $ %41\n" }"#;
    assert_eq!(scrub_raw(SECRET, around), None);
    assert_eq!(scrub_raw(SECRET, &around.replace('$', SECRET)), Some(around.replace('$', LABEL)));
    assert!(matches!(scrubber(SECRET).scrub_text(around), Cow::Borrowed(_)));
    assert_eq!(Scrubber::default().scrub_json(Json::parse(around.as_bytes()).unwrap()), None);
}

#[test]
fn keys_numbers_and_whole_documents_are_replaced() {
    assert_eq!(scrub(SECRET, &json!({ SECRET: [SECRET] })), json!({ LABEL: [LABEL] }));
    assert_eq!(
        scrub("48151623", &json!([48151623, -48151623.5, 7])),
        json!([LABEL, format!("-{LABEL}.5"), 7])
    );
    let document = json!({"key": "abc", "user": [1]});
    assert_eq!(scrub(&document.to_string(), &json!({"a": document, "b": 1})), json!({"a": LABEL, "b": 1}));
}

#[test]
fn a_hit_that_begins_or_ends_inside_an_escape_leaves_valid_json() {
    for (secret, json, scrubbed) in [
        ("nabcdefg", r#""x\nabcdefg""#, r#""x$""#),
        ("41abcdefg", r#""x\u0041abcdefg""#, r#""x$""#),
        ("de00abcdef", r#""x\ud83d\ude00abcdef""#, r#""x$""#),
        ("800abcdef", r#""x\ud800abcdef""#, r#""x$""#),
        (r"abcdefg\", r#""abcdefg\"x""#, r#""$x""#),
        ("Abcdefg", r#""\\\u0041bcdefg""#, r#""\\$""#),
        ("abcdefg\"", r#"["abcdefg",1]"#, r#"["$",1]"#),
    ] {
        assert_eq!(scrub_raw(secret, json), Some(scrubbed.replace('$', LABEL)), "{json}");
    }
}

#[test]
fn base64_in_text_becomes_the_placeholder_itself() {
    for secret in ["hunter22", "hunter222", "hunter2222"] {
        assert_eq!(
            scrubber(secret).scrub_text(&format!("<{}>", BASE64_STANDARD.encode(secret))),
            format!("<{LABEL}>")
        );
    }
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("user:{SECRET}")));
    assert_eq!(scrubber(SECRET).scrub_text(&basic), format!("Basic dXNlcj{LABEL}"));
}

#[test]
fn base64_that_is_itself_the_secret_stays_base64_only_where_it_must() {
    let (secret, encoded) = ("c2VjcmV0c2VjcmV0", BASE64_STANDARD.encode(LABEL));
    assert_eq!(scrub(secret, &json!({"blob": secret})), json!({"blob": encoded}));
    assert_eq!(scrub(secret, &json!({"data": secret, "mimeType": "image/png"}))["data"], encoded);
    assert_eq!(scrub(secret, &json!({"data": secret, "level": "info"}))["data"], LABEL);
}

#[test]
fn a_key_of_many_lines_is_found_whole_and_line_by_line() {
    let pem =
        "-----BEGIN TEST KEY-----\nMC4CAQAwBQYDK2VwBCIEIHRlc3Qgb25seQ\nbGFzdA==\n-----END TEST KEY-----";
    assert_eq!(scrub(pem, &json!(pem)), json!(LABEL));
    let logged: Vec<_> = pem.lines().map(|line| scrubber(pem).scrub_text(line)).collect();
    assert_eq!(logged, ["-----BEGIN TEST KEY-----", LABEL, LABEL, "-----END TEST KEY-----"]);
}

#[test]
fn overlapping_secrets_leave_nothing_of_either() {
    let secrets = ["abcdefgh", "abcdefgh-long", "long-tail"].map(Secret::from);
    let scrubber = Scrubber::new(["<1>", "<2>", "<3>"].into_iter().zip(&secrets));
    assert_eq!(scrubber.scrub_text("abcdefgh abcdefgh-long abcdefgh-long-tail"), "<1> <2> <2><3>");
}

#[test]
fn a_very_short_secret_is_left_alone() {
    assert_eq!(scrubber("12345").scrub_text("a12345b"), "a12345b");
    assert_eq!(scrubber("123456").scrub_text("a123456b"), format!("a{LABEL}b"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_secret_is_found_under_any_layers_of_escaping(
        secret in r#"[a-fnu0-9/+"\\%é😀][a-fnu0-9/+"\\% \né😀]{6,20}[a-f0-9é😀]"#,
        layers in prop::collection::vec(any::<bool>(), 0..3),
        choices in prop::collection::vec(any::<u8>(), 1..20),
    ) {
        let inner = layers.iter().fold(secret.clone(), |text, &percent| encode(&text, percent, &choices));
        let json = format!(r#"["<{}>"]"#, encode(&inner, false, &choices));
        prop_assert_eq!(scrub_raw(&secret, &json), Some(format!(r#"["<{LABEL}>"]"#)), "{}", json);
        let text = format!("<{inner}>");
        prop_assert_eq!(scrubber(&secret).scrub_text(&text), format!("<{LABEL}>"));
    }

    #[test]
    fn base64_is_found_at_any_alignment_and_a_blob_stays_base64(
        secret in "[!-$&-\\[\\]-~]{6,40}",
        [before, after] in prop::array::uniform2(prop::collection::vec(128..=255u8, 0..9)),
        engine in prop::sample::select(vec![BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD]),
        (width, wrap) in (1..80usize, "\r?\n"),
        choices in prop::collection::vec(any::<u8>(), 1..20),
    ) {
        let encoded = engine.encode([&before, secret.as_bytes(), &after].concat());
        let wrapped = String::from_utf8(encoded.as_bytes().chunks(width).collect::<Vec<_>>().join(wrap.as_bytes())).unwrap();
        let left = scrubber(&secret).scrub_text(&wrapped).replacen(LABEL, "", 1).replace(['\r', '\n', '='], "");
        prop_assert!(left.len() <= (before.len() + after.len()) * 4 / 3 + 2, "{} is left of {}", left, encoded);

        let json = format!(r#"{{"blob" : "{}"}}"#, encode(&wrapped, false, &choices));
        let scrubbed: Value = serde_json::from_str(&scrub_raw(&secret, &json).unwrap()).unwrap();
        let (_, blob) = json::decode_base64(scrubbed["blob"].as_str().unwrap()).unwrap();
        prop_assert_eq!(blob, [&before, LABEL.as_bytes(), &after].concat());
    }

    #[test]
    fn a_secret_split_over_text_blocks_is_found(cuts in prop::collection::btree_set(0..30usize, 1..6)) {
        let whole: Vec<char> = format!("one {SECRET} two").chars().collect();
        let cuts: Vec<usize> = [0].into_iter().chain(cuts).map(|cut| cut.min(whole.len())).chain([whole.len()]).collect();
        let blocks = cuts.windows(2).map(|cut| json!({"type": "text", "text": String::from_iter(&whole[cut[0]..cut[1]])}));
        let scrubbed = scrub(SECRET, &Value::from_iter(blocks));
        let joined: String = scrubbed.as_array().unwrap().iter().map(|block| block["text"].as_str().unwrap()).collect();
        prop_assert_eq!(joined, format!("one {LABEL} two"));
    }

    #[test]
    fn whatever_slice_of_a_message_is_secret_the_result_is_json(
        strings in prop::array::uniform3(r#"[abnu01"\\%/é😀\n]{0,12}"#),
        choices in prop::collection::vec(any::<u8>(), 1..20),
        (start, length) in (any::<prop::sample::Index>(), 6..30usize),
    ) {
        let [a, b, c] = strings.map(|text| encode(&text, false, &choices));
        let json = format!(r#"{{"text":"{a}","{b}":[-1.5e3,true,{{"text": "{c}"}},[10,2]],"data":"{a}"}}"#);
        let secret: String = json.chars().skip(start.index(json.chars().count())).take(length).collect();
        if let Some(scrubbed) = scrub_raw(&secret, &json) {
            prop_assert_ne!(scrubbed, "null");
        }
    }
}

#[test]
fn base64_is_followed_across_eighty_bytes_of_wrapping() {
    let encoded = BASE64_STANDARD.encode("abcdef");
    for (indent, is_found) in [(79, true), (80, false)] {
        let wrapped = format!("{}\n{}{}", &encoded[..4], " ".repeat(indent), &encoded[4..]);
        assert_eq!(scrubber("abcdef").scrub_text(&wrapped).contains(LABEL), is_found, "{indent}");
    }
}
