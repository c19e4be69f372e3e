use proptest::prelude::*;
use serde_json::json;

use super::Decimal;
use crate::testing::{ask, policy, seeded};
use crate::{Policy, Verdict};

/// How a call meets some conditions, as an allow and as a deny.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Reading {
    /// Passes the allow, and is caught by the deny.
    Match,
    /// Fails the allow, and escapes the deny.
    Miss,
    /// Fails the allow, and is caught by the deny.
    Doubt,
}
use Reading::*;

fn verdict(policy: &Policy, server: &str, arguments: &str) -> Verdict {
    let body = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"t","arguments":{arguments}}}}}"#
    );
    ask(policy, &json!({ "server": server, "body": body })).verdict()
}

fn both_ways(conditions: &str) -> Policy {
    policy(&format!(
        "tool_policies:
          allow: {{ rules: [{{ allow: {{ tool: t, arguments: {conditions} }} }}] }}
          deny: {{ access: full, deny_rules: [{{ tool: t, arguments: {conditions} }}] }}"
    ))
}

fn read(policy: &Policy, arguments: &str) -> Reading {
    match (verdict(policy, "allow", arguments), verdict(policy, "deny", arguments)) {
        (Verdict::Allow, Verdict::Deny) => Match,
        (Verdict::Deny, Verdict::Allow) => Miss,
        (Verdict::Deny, Verdict::Deny) => Doubt,
        other => panic!("{arguments} passes an allow and escapes the same deny: {other:?}"),
    }
}

/// Each list holds JSON values for the one argument, with a space between them.
#[track_caller]
fn check(matcher: &str, matches: &str, misses: &str, doubts: &str) {
    let policy = both_ways(&format!("{{ k: {matcher} }}"));
    for (values, expected) in [(matches, Match), (misses, Miss), (doubts, Doubt)] {
        for value in values.split_whitespace() {
            assert_eq!(read(&policy, &format!(r#"{{"k":{value}}}"#)), expected, "{matcher} on {value}");
        }
    }
}

#[test]
fn scalars_are_equal_as_json_values() {
    check(
        "1",
        "1 1.0 10e-1 [1,1]",
        "2 1.000000000000001 []",
        r#""1" true null {} [[1]] [1,2] 1e9999999999 1.0000000000000000000001"#,
    );
    check("'1'", r#""1" "\u0031""#, r#""1.0""#, r#"1 "\ud800""#);
    check("true", "true", "false", r#""true" 1"#);
    check("{ any: [a, 2, null] }", r#""a" 2 null ["a",2]"#, r#""A" 3"#, "false");
    check("{ any: [é, k], ignore_case: true }", r#""É" "K" "\u212a""#, r#""e\u0301""#, "");
    check("12345678901234567890123", "12345678901234567890123", "12345678901234567890124", "");
    check("-0.5", "-5e-1 -0.50", "0.5 -5 -0.05", "");
    check("0x10", "16", "10", r#""0x10""#);
}

#[test]
fn text_matchers_read_a_string_as_written() {
    check("{ glob: 'a/*' }", r#""a/b" "a/..""#, r#""a/b/c" "A/b""#, "1");
    check("{ glob: acme, ignore_case: true }", r#""ACME""#, r#""acme2""#, "");
    check("{ regex: '[a-z]+' }", r#""ab""#, r#""ab1" "ab\n" """#, "null");
}

#[test]
fn paths_are_tidied_and_never_resolved() {
    check(
        "{ under: /srv/docs/ }",
        r#""/srv/docs" "/srv/docs/" "//srv/./docs//a" "/srv/docs/a..b" "/srv/docs/a\nb""#,
        r#""/srv/docs2" "/srv" "/SRV/docs""#,
        r#""/srv/docs/../x" "/srv/docs/a/.." "/srv/docs/..\\x" "/srv/docs/a\u0000" "~/a" "srv/docs" "" 7"#,
    );
    check("{ under: docs }", r#""docs" "./docs/a""#, r#""src/docs""#, r#""/docs" "../docs""#);
    check("{ under: . }", r#""a" ".""#, "", r#""/a" "..""#);
    check("{ under: / }", r#""/" "/a/b""#, "", r#""a""#);
    check("{ under: '/a[1]' }", r#""/a[1]/b""#, r#""/a1/b""#, "");
    check(
        "{ path_glob: '**/.env' }",
        r#"".env" "/a/.env/" "a/./.env""#,
        r#""a.env""#,
        r#""~/.env" "a/../b""#,
    );
    check("{ path_glob: '/a/*.md', ignore_case: true }", r#""/A/b.MD""#, r#""/a/b/c.md""#, r#""a/b.md""#);
    check("{ path_glob: '{/etc,/root}/**' }", r#""/etc/a" "/root/a""#, r#""/srv/a""#, r#""etc/a""#);
    check("{ path_glob: '{**/.env,**/*.{pem,[,}]}}' }", r#""/a/.env" "b.pem" "/a.}""#, r#""/a" "a""#, "");
}

#[test]
fn a_host_is_the_parsed_one() {
    check(
        "{ host: '*.example.com' }",
        r#""https://a.example.com" "HTTP://A.Example.COM.:8080/x?y" "https://me@a.example.com/""#,
        r#""https://a.example.com.other.test" "https://a.example.com@other.test" "https://other.test#a.example.com""#,
        r#""a.example.com" "ftp://a.example.com" "https:a.example.com" "https://a.example.com\\@other.test" "https://a.exam\tple.com" "https://" "https:///a.example.com" "https://a@b@a.example.com" "https://a\u0020b@a.example.com" "https://a\u0001@a.example.com""#,
    );
    check(
        "{ host: 10.0.0.1 }",
        r#""http://167772161/" "http://[::ffff:10.0.0.1]/""#,
        r#""http://10.0.0.2""#,
        "",
    );
}

#[test]
fn ranges_are_closed_and_exact() {
    check("{ min: -1.5, max: '100' }", "-1.5 -0 1e2", "-1.51 1e400", r#""5" null 100.00000000000000000001"#);
    check("{ max: 0 }", "-1e400 0.0", "1e-300", "1e-400");
}

#[test]
fn not_and_absent_do_not_turn_doubt_into_a_match() {
    check("{ not: { any: [main] }, ignore_case: true }", r#""dev""#, r#""MAIN""#, r#"1 null ["dev","main"]"#);
    check("{ not: { under: /etc } }", r#""/srv""#, r#""/etc/a""#, r#""/srv/../etc" "etc""#);
    check("{ absent: true }", "", r#"1 "" [] {}"#, "null");
    check("{ not: { absent: true } }", "1 [] {}", "", "null");
    for (matcher, expected) in [
        ("a", Miss),
        ("{ not: a }", Miss),
        ("{ absent: true }", Match),
        ("{ glob: a, optional: true }", Match),
    ] {
        let policy = both_ways(&format!("{{ k: {matcher} }}"));
        assert_eq!((read(&policy, "{}"), read(&policy, "null")), (expected, expected), "{matcher}");
        assert_eq!(read(&policy, r#"{"K":"a"}"#), Doubt, "{matcher}");
        assert_eq!(read(&policy, r#"{"k":"a","\u212a":"b"}"#), Doubt, "{matcher}");
    }
}

#[test]
fn keys_walk_objects_and_arrays() {
    for (key, arguments, expected) in [
        ("a.*.p", r#"{"a":[{"p":1},{"p":1}]}"#, Match),
        ("a.*.p", r#"{"a":[{"p":1},{}]}"#, Doubt),
        ("a.*.p", r#"{"a":[{"p":2},{}]}"#, Miss),
        ("a.*.p", r#"{"a":[]}"#, Miss),
        ("a.*.p", r#"{"a":{"p":1}}"#, Doubt),
        ("a.*.p", r#"{"a":[{"P":1}]}"#, Doubt),
        ("é", r#"{"é":1,"è":2}"#, Match),
        ("a.1", r#"{"a":[0,1]}"#, Match),
        ("a.1", r#"{"a":[1]}"#, Miss),
        ("a.1", r#"{"a":{"1":1}}"#, Doubt),
        ("a.b", r#"{"a":null}"#, Doubt),
        ("a.b", r#"{"a":[{"b":1}]}"#, Doubt),
        (r"a.\1", r#"{"a":{"1":1}}"#, Match),
        (r"a.\*", r#"{"a":{"*":1}}"#, Match),
        ("a.*", r#"{"a":[[1],[]]}"#, Doubt),
        ("a.*.*", r#"{"a":[[1],[]]}"#, Doubt),
        ("a.*", r#"{"a":[[],[1]]}"#, Doubt),
        (r"a\.b", r#"{"a.b":1}"#, Match),
    ] {
        assert_eq!(
            read(&both_ways(&format!("{{ '{key}': 1 }}")), arguments),
            expected,
            "{key} on {arguments}"
        );
    }
}

#[test]
fn a_doubt_does_not_stand_when_another_key_rules_the_deny_out() {
    let policy = both_ways("{ a: 1, b: 1 }");
    assert_eq!(read(&policy, r#"{"a":"x","b":2}"#), Miss);
    assert_eq!(read(&policy, r#"{"a":"x","b":1}"#), Doubt);
}

#[test]
fn a_deny_can_look_at_every_string() {
    let cases: &[(&str, &[&str], &[&str])] = &[
        (
            "{ path_glob: '**/.env' }",
            &["/a/.env", "../.env", "/a/../b", "~/.env", "my dir/../.env", "/a/.env\0 b"],
            &["hello", "wait.. what", "import a from '../../a'", "~5", "~ 5 minutes", "edit .env please"],
        ),
        (
            "{ under: /etc }",
            &["/etc/a", "/a b/../etc/a", "../etc"],
            &["etc", "a sentence", "/* x */ '../../a'"],
        ),
        ("{ path_glob: '{/etc,/root}/**' }", &["/root/a", "a b/../etc/a"], &["root", "a b/../c"]),
        ("{ under: /home/me/.ssh }", &["a b/../../.ssh/id"], &["see ../../a"]),
        ("{ not: { under: /srv } }", &["/etc/a", "/a b/../etc/a"], &["/srv/a", "a sentence"]),
        (
            "{ host: other.test }",
            &["https://other.test/a b", " https://other.test", r"https://a.test\@other.test"],
            &["other.test", "https://a.test is up"],
        ),
        ("{ under: / }", &["/a", "~", "~a/b", "a b/../c"], &["a", "~a"]),
        ("{ not: { not: { under: /etc } } }", &["/etc/a"], &["see ../../a"]),
        (
            "{ not: { host: a.test } }",
            &["https://b.test", "HTTPS://", "http://a..b"],
            &["https://a.test", "ftp://b.test", "https: a b"],
        ),
        ("{ regex: '(?s).*secret.*' }", &["a\nsecret\""], &["public"]),
    ];
    for (matcher, caught, others) in cases {
        let policy = policy(&format!(
            "tool_policies: {{ s: {{ access: full, deny_rules: [{{ tool: t, arguments: {{ '**': {matcher} }} }}] }} }}"
        ));
        for (texts, expected) in [(caught, Verdict::Deny), (others, Verdict::Allow)] {
            for text in *texts {
                let arguments = json!({ "secret": 1, "a": [null, { "b": [["x", text]] }] }).to_string();
                assert_eq!(verdict(&policy, "s", &arguments), expected, "{matcher} on {text:?}");
            }
        }
    }
}

#[test]
fn every_string_leaves_out_keys_and_doubts_what_is_not_unicode() {
    let policy =
        policy("tool_policies: { s: { access: full, deny_rules: [{ tool: t, arguments: { '**': a } }] } }");
    for (arguments, expected) in [
        (r#"{"a" : {"a":"b"}}"#, Verdict::Allow),
        (r#"{"b":"\"","c":"\u0061"}"#, Verdict::Deny),
        (r#"{"b":"\ud800"}"#, Verdict::Deny),
    ] {
        assert_eq!(verdict(&policy, "s", arguments), expected, "{arguments}");
    }
}

#[test]
fn other_arguments_can_be_refused() {
    let policy = policy(
        "tool_policies: { s: { rules: [{ allow: { tool: t, arguments: { a.b: 1 }, other_arguments: deny } }] } }",
    );
    assert_eq!(verdict(&policy, "s", r#"{"a":{"b":1,"c":2}}"#), Verdict::Allow);
    assert_eq!(verdict(&policy, "s", r#"{"a":{"b":1},"c":2}"#), Verdict::Deny);
}

fn any_json() -> impl Strategy<Value = String> {
    let leaf = prop::sample::select(
        &["null", "true", "1", "2.5", r#""a""#, r#""/a/b""#, r#""/a/..""#, r#""http://a/""#][..],
    );
    leaf.prop_map(String::from).prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(|items| format!("[{}]", items.join(","))),
            ("[kK]", inner).prop_map(|(key, value)| format!(r#"{{"{key}":{value}}}"#)),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn decimals_order_and_print_as_numbers_do(a in -999_i64..999, b in -999_i64..999, i in 0_u32..4, j in 0_u32..4) {
        let (x, y) = (Decimal::parse(&format!("{a}e-{i}")).unwrap(), Decimal::parse(&format!("{b}.00E-{j}")).unwrap());
        prop_assert_eq!(x.cmp(&y), (a * 10_i64.pow(j)).cmp(&(b * 10_i64.pow(i))));
        prop_assert_eq!(Decimal::parse(&x.to_string()), Some(x));
    }

    /// `read` fails if a value passes an allow and escapes the same deny.
    #[test]
    fn no_value_passes_both_a_matcher_and_its_negation(
        key in prop::sample::select(&["k", "k.k", "k.*", "k.0", "k.*.k"][..]),
        matcher in prop::sample::select(&["1", "a", "{ under: /a }", "{ max: 2 }", "{ host: a }", "{ absent: true }"][..]),
        value in any_json(),
    ) {
        let arguments = format!(r#"{{"k":{value}}}"#);
        let plain = read(&both_ways(&format!("{{ '{key}': {matcher} }}")), &arguments);
        let negated = read(&both_ways(&format!("{{ '{key}': {{ not: {matcher} }} }}")), &arguments);
        prop_assert!(plain != Match || negated == Miss, "{:?} and {:?}", plain, negated);
    }
}
