//! The reader of documents, against a table and against async-graphql's parser.

use std::collections::BTreeSet;

use async_graphql_parser::types::Selection;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::document::operation;

/// Such as `query Name a b`.
fn ours(document: &str, wanted: Option<&str>) -> Result<String, String> {
    let operation = operation(document, wanted)?;
    Ok(words(operation.kind.as_str(), &operation.name, operation.fields))
}

fn theirs(document: &str, wanted: Option<&str>) -> Option<String> {
    let parsed = async_graphql_parser::parse_query(document).ok()?;
    let named = parsed.operations.iter().map(|(name, it)| (name.map_or("", |name| name.as_str()), &it.node));
    let [(name, chosen)] =
        named.filter(|it| wanted.is_none_or(|wanted| wanted == it.0)).collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (mut fields, mut spread, mut pending) =
        (BTreeSet::new(), BTreeSet::new(), vec![&chosen.selection_set]);
    while let Some(set) = pending.pop() {
        for selection in &set.node.items {
            match &selection.node {
                Selection::Field(field) => drop(fields.insert(field.node.name.node.to_string())),
                Selection::InlineFragment(inline) => pending.push(&inline.node.selection_set),
                Selection::FragmentSpread(used) => {
                    let name = &used.node.fragment_name.node;
                    pending.extend(
                        spread.insert(name).then_some(&parsed.fragments.get(name)?.node.selection_set),
                    );
                }
            }
        }
    }
    (!fields.is_empty()).then(|| words(&chosen.ty.to_string(), name, fields))
}

fn words(kind: &str, name: &str, fields: BTreeSet<String>) -> String {
    fields.iter().fold(format!("{kind} {name}").trim_end().into(), |all: String, field| all + " " + field)
}

#[test]
fn each_part_of_the_grammar_is_read() {
    for (document, expected) in [
        ("\u{feff}{a,,\t_b1\r\nC}", "query C _b1 a"),
        ("query{x:a{b{c}}on query}#", "query a on query"),
        ("mutation query @d @e(a: 1) { a @d(x: $v) { b } }", "mutation query a"),
        (
            "subscription S($a: [[T!]]! = [{k: null}, []], $b: T @d(x: 1) $c: T = {}) { a }",
            "subscription S a",
        ),
        (
            "{ a(x: [0 -0 10 -1.5 1e3 1.0E-3 1e+3], y: {k: [$v true false null RED truth nullable]}) }",
            "query a",
        ),
        (r#"{ a(x: ["" "é # }" "\"\\\/\b\f\n\r\t\u00e9\ud7ff\uE000"]) b }"#, "query a b"),
        ("{ a(x: [\"\"\"\"\"\" \"\"\"\n\\x \" \"\" \\\"\"\" ) c\"\"\"]) b }", "query a b"),
        ("{ a(x: [1-2 1e-2-3.5]) { ... on #\n T { b } } }", "query a"),
        ("{ a # b \t \" é\r\n c }", "query a c"),
        (
            "{ ... { a } ... @d { b } ... on T @d { c { ...Lacking } } ...one @d } fragment one on T @d { d }",
            "query a b c d",
        ),
        (
            "fragment F on T { b ...G } { ...F ...F } fragment G on T { c ...F } fragment H on T { d }",
            "query b c",
        ),
        ("query F { ...F } fragment F on T { a }", "query F a"),
    ] {
        assert_eq!(ours(document, None).as_deref(), Ok(expected), "{document}");
        assert_eq!(theirs(document, None).as_deref(), Some(expected), "{document}");
    }
}

#[test]
fn what_is_malformed_or_could_be_read_two_ways_is_refused() {
    let values = r#"01 1. .5 1e 1a - 1-2 1e999 $ $1 [1 {k} {k:} {1:1} @ é nullable trueish false_ "\x" "\u12" "\u00g0"
        "\ud800" "\uDFFF" "\u{e9}""#;
    let variables = ["", "a: T", "$a T", "$a:", "$a: [T", "$a: []", "$a: T!!", "$a: [ T]", "$a: T !", "$: T"]
        .into_iter()
        .chain(["$a: T = $b", "$a: T = [$b]", "$a: T = {k: $b}", "$a: T = 1 @d", "$a: T @d = 1"]);
    let others = "|{}|{a|{a}}|a{a}|queryQ{a}|query Q R{a}|query 1{a}|{a{}}|{a:}|{a:b:c}|{1}|{a()}|{a(x)}|{a(x 1)}|{a@}|{a@d()}
        |{a;}|{a..b}|{a ...}|{a ...on{b}}|{a ...on T}|{a}fragment F on #\nT{b}|{a{...F{b}}}|{a(x:\"\n\")}|{a(x:\"\r\")}|{a}\u{ffff}
        |{a}fragment F{b}|{a}fragment F of T{b}|{a}fragment F on{b}|{a}fragment{b}|{a}type T{b:c}";
    let documents = (values.split_whitespace().map(|value| format!("{{ a(x: {value}) }}")))
        .chain(variables.map(|variable| format!("query({variable}) {{ a }}")))
        .chain(others.split('|').map(String::from));
    for document in documents {
        assert!(ours(&document, None).is_err_and(|why| why.contains("malformed")), "{document}");
    }
}

#[test]
fn a_refusal_says_why() {
    for (document, words) in [
        ("{\n  a\n é }", "at line 3, column 2"),
        (r#"{ a(x: "é") ? }"#, "at line 1, column 13"),
        (r#"{ a(x: "b) }"#, "never ends"),
        (r#"{ a(x: "\"#, "never ends"),
        (r#"{ a(x: """b\""") }"#, "never ends"),
        ("{ a #\r b\n }", "a comment"),
        ("{ a #\u{2028} b\n }", "a comment"),
        ("{ a } fragment on on T { b }", "named `on`"),
        ("{ a } { b }", "one name"),
        ("query Q { a } mutation Q { b }", "one name"),
        ("{ a } fragment F on T { b } fragment F on T { c }", "one name"),
        ("query Q { a } { b }", "only one"),
        ("query Q { a } query R { b }", "`operationName`"),
        ("fragment F on T { a }", "`operationName`"),
        ("{ a ...F }", "lacks"),
        ("{ a ... on #\n T { b } }", "lacks"),
        ("{ ...F } fragment F on T { ...F }", "no field"),
    ] {
        let why = ours(document, None).unwrap_err();
        assert!(why.contains(words), "{document}: {why}");
    }
}

#[test]
fn selections_nest_64_deep() {
    for opener in ["a {", "... {"] {
        let nested = |depth| format!("{{ {} a {} }}", opener.repeat(depth), "}".repeat(depth));
        assert_eq!([64, 65].map(|depth| ours(&nested(depth), None).is_ok()), [true, false]);
    }
}

/// Well formed, with a space between every two tokens.
fn documents() -> impl Strategy<Value = String> {
    let name = || select(&["a", "b", "on_", "query", "fragment", "F"][..]);
    let leaf = select(&["1", "-0.5e3", "$ v", "null", "RED", r#""}\"""#, r#""""#, r#""""\"""{""""#][..]);
    let value = leaf.prop_map(String::from).prop_recursive(2, 4, 2, |inner| {
        (inner, any::<bool>()).prop_map(|(it, is_list)| {
            if is_list { format!("[ {it} {it} ]") } else { format!("{{ k : {it} }}") }
        })
    });
    let field = (
        select(&["", "x :"][..]),
        name(),
        prop::option::of(value),
        select(&["", "@ d", "@ d ( k : 1 )"][..]),
    )
        .prop_map(|(alias, name, value, directive)| {
            format!(
                "{alias} {name} {} {directive}",
                value.map(|it| format!("( k : {it} )")).unwrap_or_default()
            )
        })
        .boxed();
    let set = |item| {
        prop::collection::vec(item, 1..3).prop_map(|it: Vec<String>| format!("{{ {} }}", it.join(" ")))
    };
    let flat = set(prop_oneof![4 => field.clone(), 1 => Just("... F".to_owned())].boxed());
    let sets = flat.prop_recursive(2, 6, 2, move |inner| {
        let before = prop_oneof![field.clone(), Just("...".to_owned()), Just("... on T".to_owned())];
        set((before, inner).prop_map(|(before, set)| before + " " + &set).boxed())
    });
    let heads = [
        "",
        "query",
        "query Q",
        "mutation Q ( $ v : [T!] = [ 1 ] ) @ d",
        "subscription R",
        "query R { z } query Q",
    ];
    (select(heads.to_vec()), sets.clone(), sets)
        .prop_map(|(head, a, b)| format!("{head} {a} fragment F on T {b}"))
}

proptest! {
    #![proptest_config(crate::testing::seeded(1000))]

    #[test]
    fn what_is_accepted_is_read_as_another_parser_reads_it(
        document in documents(),
        wanted in select(&[None, None, Some("Q")][..]),
        edits in prop::collection::vec(
            (any::<Index>(), 0..3usize, r#"([{}()\[\]:@$!=.,"\\#\n\-01eé]|\.\.\.|"""|on|true|#\n)?"#),
            8,
        ),
    ) {
        prop_assert_eq!(ours(&document, wanted).ok(), theirs(&document, wanted), "{}", document);
        for (at, removed, inserted) in edits {
            let (mut edited, at) = (document.clone(), at.index(document.len()));
            edited.replace_range(at..document.len().min(at + removed), &inserted);
            if let Ok(read) = ours(&edited, wanted) {
                prop_assert_eq!(Some(read), theirs(&edited, wanted), "{}", edited);
            }
        }
    }
}
