use serde_json::json;

use super::{Document, Format};

fn table() -> [String; 1] {
    ["s".into()]
}

fn without(format: Format, text: &str, name: &str) -> String {
    let mut document = Document::parse(format, text).unwrap();
    document.remove(&table(), name).unwrap();
    document.text()
}

fn with(format: Format, text: &str) -> Result<String, String> {
    let mut document = Document::parse(format, text)?;
    document
        .insert(&table(), "n", &json!({"k": ["a\"\x7f"]}), None)
        .map(|()| document.text().replace('\x7f', "?"))
}

#[test]
fn a_json_member_goes_with_one_comma_and_nothing_else() {
    for (before, after) in [
        (r#"{"s":{"a":1}}"#, r#"{"s":{}}"#),
        (r#"{"s":{"a":1,"b":2,"a":3}}"#, r#"{"s":{"b":2}}"#),
        (r#"{"s":{"b":2 /* , */ , /* x */ "a":1}}"#, r#"{"s":{"b":2 /* , */  /* x */ }}"#),
        (
            "{\"s\":{\r\n // c\r\n \"a\": {\r\n },\r\n \"b\": 2,\r\n}}",
            "{\"s\":{\r\n // c\r\n \"b\": 2,\r\n}}",
        ),
        ("{\"s\":{\n \"b\": 2, // b\n \"a\": 1 // a\n}}", "{\"s\":{\n \"b\": 2 // b\n  // a\n}}"),
        ("{\"s\":{\n \"a\": 1\n , \"b\": 2}}", "{\"s\":{\n  \"b\": 2}}"),
        ("\u{feff}{\"é\\ud83d\":1e999,\"s\":{\"a\":1}}", "\u{feff}{\"é\\ud83d\":1e999,\"s\":{}}"),
    ] {
        assert_eq!(without(Format::Json, before, "a"), after);
    }
}

#[test]
fn a_new_json_member_takes_the_style_around_it() {
    for (before, after) in [
        ("", "{\n  \"s\": {\n    \"n\": {\n      \"k\": [K]\n    }\n  }\n}\n"),
        (r#"{"s":{"a":1}}"#, r#"{"s":{"a":1,"n": {"k": [K]}}}"#),
        (
            "{\r\n\t\"s\": {\r\n\t\t\"a\": 1, // c\r\n\t},\r\n}",
            "{\r\n\t\"s\": {\r\n\t\t\"a\": 1, // c\r\n\t\t\"n\": {\r\n\t\t\t\"k\": [K]\r\n\t\t},\r\n\t},\r\n}",
        ),
        ("{\r \"s\": {} // c\r}", "{\r \"s\": {\r  \"n\": {\r   \"k\": [K]\r  }\r } // c\r}"),
        ("{\n \"s\": {}\n}", "{\n \"s\": {\n  \"n\": {\n   \"k\": [K]\n  }\n }\n}"),
    ] {
        assert_eq!(with(Format::Json, before).unwrap(), after.replace('K', r#""a\"?""#));
    }
}

#[test]
fn a_toml_member_goes_however_it_is_spread() {
    for (before, after) in [
        ("x = 1\n\n[s.a]\nk = [\n 1, # in\n]\n\n# next\n[t]\n\n[s.a.env]\nK = 'v'", "x = 1\n\n# next\n[t]\n"),
        ("[s]\r\na = { k = 1 }\r\nb = { k = 2 }\r\n", "[s]\r\nb = { k = 2 }\r\n"),
        ("s.a.k = 1\ns.b.k = 2\n  s.a.env.K = '''\n[t]\n'''\n", "s.b.k = 2\n"),
        ("[s.\"a\"]\n[[s.a.list]]\nk = 1\n[s.b]\n", "[s.b]\n"),
    ] {
        assert_eq!(without(Format::Toml, before, "a"), after);
    }
    assert_eq!(
        with(Format::Toml, "x = 1\r\ny = 2").unwrap(),
        "x = 1\r\ny = 2\r\n\r\n[s.n]\r\nk = [\"a\\\"\\u007F\"]\r\n"
    );
}

#[test]
fn an_edit_that_would_change_more_is_refused() {
    for (format, text) in [(Format::Toml, "s = { a = 1 }"), (Format::Json, r#"{"s": [1]}"#)] {
        assert!(with(format, text).unwrap_err().contains("without touching other keys"));
    }
}

#[test]
fn a_fault_gives_its_line_and_none_of_the_text() {
    let deep = format!("{{\n\"k\": {}", "[".repeat(100_000));
    for (format, text) in [
        (Format::Json, "{\n\"k\": hunter2}"),
        (Format::Json, "\n[\"hunter2\"]"),
        (Format::Json, &deep),
        (Format::Toml, "a = 1\nk = hunter2"),
        (Format::Toml, &format!("\nk = {}", "[".repeat(100_000))),
    ] {
        let fault = with(format, text).unwrap_err();
        assert!(fault.starts_with("line 2: ") && !fault.contains("hunter2"), "{fault}");
    }
}

#[test]
fn what_pasting_has_brought_along_is_named() {
    for (format, text, cause) in [
        (Format::Json, "{\n\"k\": “v”}", "curly quotes"),
        (Format::Json, "\n```json\n{}\n```", "code fence"),
        (Format::Toml, "\nk = “v”", "curly quotes"),
        (Format::Toml, "\nk =\u{a0}\"v\"", "no-break space"),
    ] {
        let fault = with(format, text).unwrap_err();
        assert!(fault.starts_with("line 2: ") && fault.contains(cause), "{fault}");
    }
}

/// Each byte of each sample is dropped, doubled and cut at.
#[test]
fn damaged_text_is_edited_rightly_or_refused() {
    let json =
        "{ // c\r\n \"s\": { \"a\": {\"k\": \"\\ud83d\\ude00\"}, /* d */ \"b\": [1,], },\n \"t\": null }";
    let toml = "t = 1 # c\r\n[s.a]\nk = \"\"\"\nx\"\"\"\ne.f = { g = 1 }\n\n[s.b]\n[s.a.env]\nK = 'v'\n";
    for (format, text) in [(Format::Json, json), (Format::Toml, toml)] {
        for at in 0..text.len() {
            let (head, tail) = text.split_at(at);
            for text in [[head, &tail[1..]].concat(), [head, &tail[..1], tail].concat(), head.into()] {
                let Ok(before) = Document::parse(format, &text) else { continue };
                let Some(value) = before.member(&table(), "a").filter(|it| it.is_object()) else { continue };
                let mut after = before.clone();
                after.remove(&table(), "a").unwrap_or_else(|error| panic!("{text:?}: {error}"));
                assert!(after.member(&table(), "a").is_none());
                after.insert(&table(), "a", value, Some(&before)).unwrap();
                assert_eq!(after.value, before.value, "{text:?}");
            }
        }
    }
}
