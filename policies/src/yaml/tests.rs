use proptest::prelude::*;
use serde::Deserialize;
use serde_json::json;

use super::*;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sample {
    port: Option<Spanned<u16>>,
    read_only: Vec<String>,
    on: bool,
    mode: Option<Mode>,
    env: Map<ScalarOr<String, Mode>>,
    free: Option<RawJson>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Enforce,
    File(Spanned<String>),
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Sample, Diagnostic> {
    parse(&Source::decode("a.yaml", bytes.as_ref())?)
}

fn lookalike_in(text: &str) -> Option<Diagnostic> {
    parse_warily::<Sample>(&Source::new("a.yaml", text)).unwrap().1
}

#[test]
fn every_way_of_saving_a_file_reads_the_same() {
    let clean = "port: 443\nread_only: [/é, /é]\non: true\nenv:\n  B: 1\n  A: { file: x }\nmode: enforce\n";
    let expected = read(clean).unwrap();
    assert_eq!(expected.env[0].0.value, "B");
    let utf16 =
        |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
    let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    for bytes in [
        marked.clone().into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(clean, u16::to_le_bytes),
        clean.replace('\n', "\r").into(),
        format!("# top\n---\n{clean}...\n").into(),
        format!("{clean}---\n").into(),
        clean.replace("443", "\"443\"").replace("true", "'true'").into(),
        clean.replace("[/é, /é]", "[&a /é, *a] # twice").into(),
        "{\n\t\"port\":443,\"mode\":\"ENFORCE\",\n\t\"read_only\":[\"\\/\\u00e9\",\"/é\"],\"on\":true,\n\t\"env\":{\"B\":\"1\",\"A\":{\"file\":\"x\"}}\n}".into(),
    ] {
        assert_eq!(read(&bytes).unwrap(), expected, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn an_error_underlines_its_line_and_suggests_the_fix() {
    let error = read("port: 1\nread_onyl: []\n").unwrap_err();
    let expected = "\
error: unknown key `read_onyl`
 --> a.yaml:2:1
  |
2 | read_onyl: []
  | ^^^^^^^^^
  |
  = help: did you mean `read_only`?";
    assert_eq!(error.to_string(), expected);
    assert_eq!(
        serde_json::to_value(&error).unwrap(),
        json!({ "severity": "error", "file": "a.yaml", "line": 2, "column": 1, "related": [],
                "message": "unknown key `read_onyl`", "help": "did you mean `read_only`?" })
    );
}

#[test]
fn each_fault_is_named_with_its_line() {
    let bomb: String =
        (1..12).map(|n| format!("- &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    for (text, line, words) in [
        ("env:\n\tA: b\n".into(), 2, "a tab"),
        ("env:\n  A: b\n\tB: c\n".into(), 3, "a tab"),
        ("on: true\non: false\n".into(), 2, "duplicate key `on`"),
        (format!("- &a0 x\n{bomb}"), 8, "aliases expand"),
        ("free: &a [*a]".into(), 1, "inside the value"),
        (format!("free: {}{}", "[".repeat(70), "]".repeat(70)), 1, "nested more than 64"),
        ("env:\n  <<: {}".into(), 2, "merge keys"),
        ("on: true\n---\non: false".into(), 3, "second YAML document"),
        ("on: true\nenv:\nport: 1".into(), 2, "expected a map, found no value"),
        ("on: true\nport:\n".into(), 2, "found no value"),
        ("port: 70000".into(), 1, "from 0 to 65535"),
        ("port:\u{a0}1\non: true".into(), 1, "no-break space"),
        ("read_only: [a,\u{a0}b]".into(), 1, "no-break space"),
        ("read_only: [“a”]".into(), 1, "curly quotes"),
        ("```yaml\non: true\n```".into(), 1, "code fence"),
        ("// mine\n{\"on\": true}".into(), 1, "does not start a comment"),
        ("on: yes".into(), 1, "`true` or `false`"),
        ("mode: enforced".into(), 1, "did you mean `enforce`?"),
        ("read_only: /usr".into(), 1, "expected a list"),
        ("read_only: [*.txt]".into(), 1, "in quotes"),
        ("mode: !env X".into(), 1, "tags"),
        ("env: { A: b }\n\0".to_owned(), 2, "not UTF-8"),
    ] {
        let error = read(&text).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert_eq!(error.span().unwrap().line(), line, "{error}");
    }
    assert_eq!(read(b"on: true\n# caf\xe9\n").unwrap_err().span().unwrap().line(), 2);
    assert_eq!(read("# nothing\n").unwrap_err().message(), "a.yaml is empty");
}

#[test]
fn a_value_that_is_not_what_it_looks_like_loads_with_a_warning() {
    for (item, words) in [
        ("/a\u{200b}", "U+200B"),
        ("/se\u{ad}cret", "U+00AD"),
        ("\u{200e}/a", "U+200E"),
        ("/a\u{feff}", "U+FEFF"),
        ("/a\u{3000}", "U+3000"),
        ("/a\u{2028}", "U+2028"),
        ("/a\u{202f}", "U+202F"),
        ("/a\u{a0}# why", "U+00A0"),
        ("/é\u{200b}", "U+200B"),
        (">-\n    /a\u{200b}", "U+200B"),
        ("!!str /a\u{200b}", "U+200B"),
        ("”/a”", "curly quotes"),
        ("«/a»", "curly quotes"),
        ("/a\n    - /b", "indented too far"),
    ] {
        let text = format!("read_only:\n  - {item}\n");
        assert_eq!(read(&text).unwrap().read_only.len(), 1);
        let warning = lookalike_in(&text).expect(item);
        assert!(warning.message().contains(words), "{item:?}: {warning}");
    }
}

#[test]
fn syntax_that_pasting_has_spoiled_is_refused_with_its_cause() {
    for (item, words) in [
        ("/a\u{a0}", "no-break space"),
        ("“/a”", "curly quotes"),
        ("\"/a”", "curly quotes"),
        ("/a\n  – /b", "this dash"),
        ("/a\n<<<<<<< HEAD\n  - /b", "conflict"),
    ] {
        let error = read(format!("read_only:\n  - {item}\n")).unwrap_err();
        assert!(error.message().contains(words), "{item:?}: {error}");
    }
}

#[test]
fn writing_and_what_is_in_quotes_are_kept() {
    for item in ["/at 9.41\u{202f}AM", "/می\u{200c}خواهم", "/❤\u{fe0f}", "/Jo’s", "/a - b"] {
        for text in [format!("read_only: [{item}]"), format!("read_only: ['{item}'] # a\u{a0}")] {
            assert_eq!(read(&text).unwrap().read_only, [item]);
            assert!(lookalike_in(&text).is_none(), "{text:?}");
        }
    }
    for (written, value, is_warned_of) in [
        ("/a\u{200b}", "/a\u{200b}", true),
        ("/a\u{a0}", "/a\u{a0}", true),
        ("/a\\u200b", "/a\u{200b}", false),
    ] {
        let text = format!("on: true\nread_only: [\"{written}\"]");
        assert_eq!(read(&text).unwrap().read_only, [value]);
        let warning = lookalike_in(&text);
        assert_eq!(
            warning.map(|it| it.span().unwrap().to_string()),
            is_warned_of.then(|| "a.yaml:2:16".into())
        );
    }
}

#[test]
fn free_values_keep_their_order_and_digits() {
    let free =
        read("free: { z: 12345678901234567890.10, a: [0x1ff, +.5, '1', 007, ~, 1e400], n: }").unwrap().free;
    assert_eq!(
        free.unwrap().0.text(),
        r#"{"z":12345678901234567890.10,"a":[511,0.5,"1","007",null,1e400],"n":null}"#
    );
}

#[test]
fn a_masked_file_shows_its_keys_and_no_value() {
    for text in [
        "port: hunter2",
        "mode: hunter2",
        "env: { A: hunter2, B: [x] } # hunter2",
        "env: { A: \"hunter2 }",
        "env: { A: x, hunter2 }",
        "env: { A: x, hunter2, hunter2 }",
        "{ on: true, hunter2 }",
        "env:\n  A: hunter2: x",
        "env:\n  A: *hunter2",
        "env:\n  A: !hunter2 x",
        "env:\n\tA: hunter2",
        "port: |\n  hunter2: x\n",
        "hunter2",
    ] {
        let error = parse::<Sample>(&Source::new("a.yaml", text).masked()).unwrap_err();
        let all = format!("{error} {error:?} {}", serde_json::to_string(&error).unwrap());
        assert!(!all.contains("hunter"), "{all}");
    }
    let error = parse::<Sample>(&Source::new("a.yaml", "{ prot: abc, on: true }").masked()).unwrap_err();
    assert!(error.to_string().contains("{ prot: ***, on: **** }"), "{error}");
    assert_eq!(error.message(), "unknown key `prot`");
}

#[test]
fn a_value_that_a_bad_byte_cuts_short_is_not_shown_as_a_key() {
    let error = Source::decode("a.yaml", b"login:\n  hunter2:\xe9t\xe9\n").unwrap_err().to_string();
    assert!(error.contains("a.yaml:2:11") && !error.contains("hunter"), "{error}");
}

#[test]
fn only_a_regular_file_of_bounded_size_is_read() {
    let folder = tempfile::tempdir().unwrap();
    assert!(Source::read(folder.path()).unwrap_err().message().ends_with("not a regular file"));
    let path = folder.path().join("big.yaml");
    std::fs::File::create(&path).unwrap().set_len(1 << 30).unwrap();
    assert!(Source::read(&path).unwrap_err().message().ends_with("larger than 16 MiB"));
}

proptest! {
    #![proptest_config(crate::testing::seeded(1000))]

    #[test]
    fn any_text_is_read_or_gets_a_printable_error(
        text in r#"(env|free|port|: |- |\n|  |\t|[\[\]{},&*!|>'"\#?:]|a|é|日|\x1b|---){0,16}"#,
        masked: bool,
    ) {
        let source = Source::new("a.yaml", &text);
        if let Err(error) = parse::<Sample>(&if masked { source.masked() } else { source }) {
            prop_assert!(!error.to_string().contains('\x1b'));
        }
    }
}
