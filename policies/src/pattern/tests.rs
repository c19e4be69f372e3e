use proptest::prelude::*;

use super::*;

#[test]
fn globs_match_as_documented() {
    use Dialect::*;
    let cases: &[(Dialect, &str, &[&str], &[&str])] = &[
        (Path, "**", &["", "/a/b", "a\nb"], &[]),
        (Path, "/a/*", &["/a/", "/a/b"], &["/a", "/a/b/"]),
        (Path, "/a/**", &["/a/", "/a/b/c"], &["/a", "/ab"]),
        (Path, "/a/**/b", &["/a/b", "/a/x/y/b"], &["/a/xb"]),
        (Path, "/a**", &["/a", "/ab"], &["/a/b"]),
        (Path, "/{a,b/**,}", &["/a", "/b/c/d"], &["/", "/b"]),
        (Path, "/[!x][]a-c-]", &["//]", "/y-", "/yb"], &["/xa", "/yd"]),
        (Path, r"/\*.é", &["/*.é"], &["/a.é"]),
        (Path, "/??", &["/ab", "/é"], &["/a/", "/éé"]),
        (Text, "/??", &["/éé"], &["/é"]),
        (Text, "**/.env", &[".env", "/.env", "a/b/.env"], &["a.env", ".env\n"]),
        (Dotted, "*.x.com", &["a.x.com"], &["x.com", "a.b.x.com"]),
        (Dotted, "**.x.com", &["a.x.com", "a.b.x.com"], &["x.com"]),
        (Dotted, "*", &["", "a/b"], &["1.2"]),
        (Dotted, "a.**", &["a.", "a.b.c"], &["a"]),
        (Dotted, "a.**.b", &["a.x.b"], &["a.b"]),
        (Endpoint, "/a*/?", &["/a/b/c", "/a.b//"], &["/a/é"]),
        (Path, "/a/***", &["/a/b"], &["/a/b/c"]),
        (Path, "/**a", &["/ba"], &["/b/a"]),
        (Path, "/**,a", &["/b,a"], &["/b/c,a"]),
        (Path, "/{**,x}", &["/a/b"], &["a"]),
        (Path, "/a{**,x}", &["/ab"], &["/a/b"]),
        (Path, "/?**", &["/ab"], &["/a/b"]),
        (Path, "**/**/a", &["a", "b/c/a"], &["ba"]),
        (Path, "{a,{b,{c,d}}},e", &["a,e", "d,e"], &["a", "e"]),
        (Path, "{{{{{{{{a}}}}}}}}", &["a"], &[""]),
        (Path, "[a-a][^b-d]", &["aa", "ae"], &["ab", "ac", "ba"]),
        (Text, "[à-é]", &["è"], &["e"]),
        (Name, "get*", &["get", "get.a/b"], &["Get"]),
    ];
    for (dialect, glob, matching, others) in cases {
        let pattern = Pattern::glob(glob, *dialect).unwrap();
        matching.iter().for_each(|text| assert!(pattern.matches(text), "{glob} should match {text:?}"));
        others.iter().for_each(|text| assert!(!pattern.matches(text), "{glob} should not match {text:?}"));
    }
}

#[test]
fn a_malformed_pattern_is_an_error() {
    for glob in [
        "[a",
        "[]",
        "{a",
        "a}",
        "a\\",
        "[z-a]",
        "[é]",
        "{{{{{{{{{a}}}}}}}}}",
        &"{".repeat(2000),
        &"a".repeat(5000),
    ] {
        assert!(Pattern::glob(glob, Dialect::Path).is_err(), "{glob}");
    }
    for regex in ["a)|(b", "(?=a)", r"(a)\1"] {
        assert!(Pattern::regex(regex, false).is_err(), "{regex}");
    }
}

#[test]
fn a_regex_that_compiles_too_large_is_an_error() {
    assert_eq!(Pattern::regex(r"(\w{500}){500}", false).unwrap_err(), "it compiles to more than 10 MiB");
}

#[test]
fn a_regex_is_held_to_the_whole_string() {
    let pattern = Pattern::regex("(?x) a | ab # a comment", true).unwrap();
    assert_eq!(
        ["a", "AB", "abc", "ca", "a\n"].map(|text| pattern.matches(text)),
        [true, true, false, false, false]
    );
}

#[test]
fn braces_stand_for_a_bounded_list_of_globs() {
    let cases: &[(&str, Option<&[&str]>)] = &[
        ("a,b", Some(&["a,b"])),
        ("x{a,b{c,d},}y", Some(&["xay", "xbcy", "xbdy"])),
        ("a{}b", Some(&["ab"])),
        (r"{a\,b,c}", Some(&[r"a\,b", "c"])),
        ("{[!],}],[]{]}", Some(&["[!],}]", "[]{]"])),
        ("{a,b}{c,d,e}", Some(&["ac", "ad", "ae", "bc", "bd", "be"])),
        ("{a,b,c,d,e,f}", Some(&["a", "b", "c", "d", "e", "f"])),
        ("{a,b,c}{d,e,f}", None),
    ];
    for (glob, expected) in cases {
        let expected = expected.map(|globs| globs.iter().map(ToString::to_string).collect());
        assert_eq!(alternatives(glob, 6), expected, "{glob}");
    }
}

#[test]
fn a_pattern_that_has_been_used_can_still_be_widened() {
    let used = || Some(Pattern::glob("/a?", Dialect::Text).unwrap()).filter(|it| it.matches("/ab")).unwrap();
    assert!(used().ignoring_case(true).matches("/Ab") && !used().ignoring_case(false).matches("/Ab"));
    assert!(used().or_below().matches("/ab/c"));
}

#[test]
fn an_endpoints_path_includes_its_folder_and_keeps_its_spelling() {
    let [a, same, other] = ["/a/**", "/a/**", "/a"].map(|path| Pattern::endpoint_path(path).unwrap());
    assert_eq!(["/a", "/a/b/c", "/ab"].map(|path| a.matches(path)), [true, true, false]);
    assert_eq!(a.written(), "/a/**");
    assert!(a == same && a != other);
}

#[test]
fn patterns_overlap_when_some_string_matches_both() {
    for (a, b, expected) in [
        ("/a", "/a", true),
        ("/a", "/b", false),
        ("/a", "/*", true),
        ("/a/b", "/*", false),
        ("/a*", "/*b", true),
        ("/a*", "/b*", false),
        ("/*a", "/*b", false),
        ("/?", "/??", false),
    ] {
        let [x, y] = [a, b].map(|glob| Pattern::glob(glob, Dialect::Path).unwrap());
        assert_eq!([x.may_overlap(&y), y.may_overlap(&x)], [expected; 2], "{a} and {b}");
    }
}

#[test]
fn patterns_that_are_too_costly_to_compare_count_as_overlapping() {
    // Each `?` doubles the states, as the automaton must remember which of those places held an `a`.
    for (places, known) in [(8, Some(false)), (14, None)] {
        let globs = [format!("/*a{}x", "?".repeat(places)), "/*y".into()];
        let [a, b] = globs.map(|glob| Pattern::glob(&glob, Dialect::Path).unwrap());
        assert_eq!((a.overlaps(&b), a.may_overlap(&b)), (known, known.is_none()), "{places}");
    }
}

/// `/` globs of `a`, `b`, `*`, `?` and whole-segment `**`, matched the slow and obvious way.
fn reference(glob: &[&str], text: &[&str]) -> bool {
    fn segment(glob: &[u8], text: &[u8]) -> bool {
        match glob {
            [] => text.is_empty(),
            [b'*', rest @ ..] => (0..=text.len()).any(|skip| segment(rest, &text[skip..])),
            [first, rest @ ..] => {
                text.first().is_some_and(|c| first == c || *first == b'?') && segment(rest, &text[1..])
            }
        }
    }
    match (glob, text) {
        ([], _) => text.is_empty(),
        (["**"], _) => !text.is_empty(),
        (["**", rest @ ..], _) => (0..=text.len()).any(|skip| reference(rest, &text[skip..])),
        (_, []) => false,
        ([first, rest @ ..], [part, more @ ..]) => {
            segment(first.as_bytes(), part.as_bytes()) && reference(rest, more)
        }
    }
}

const GLOB: &str = r"(a|b|/|/|\*|\?|/\*\*/){0,6}";

proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn globs_sets_and_overlaps_agree_with_the_reference(
        globs in prop::collection::vec(GLOB, 8),
        texts in prop::collection::vec("[ab/]{0,5}", 16),
    ) {
        let patterns: Vec<_> = globs.iter().map(|glob| Pattern::glob(glob, Dialect::Path).unwrap()).collect();
        let set = PatternSet::new(patterns.iter().enumerate());
        let overlap = patterns[0].may_overlap(&patterns[1]);
        for text in &texts {
            let mut found = Items::new();
            set.find(text, &mut found);
            for (at, (glob, pattern)) in globs.iter().zip(&patterns).enumerate() {
                let expected = reference(&Vec::from_iter(glob.split('/')), &Vec::from_iter(text.split('/')));
                prop_assert_eq!(pattern.matches(text), expected, "{} on {}", glob, text);
                prop_assert!(!expected || found.contains(&at), "the set missed {} on {}", glob, text);
            }
            prop_assert!(overlap || !(patterns[0].matches(text) && patterns[1].matches(text)));
        }
    }

    #[test]
    fn any_glob_is_refused_or_compiles(glob in r"[\[\]{},!^*?\\/.&~a-cé -]{0,10}", ignore_case: bool) {
        for dialect in [Dialect::Path, Dialect::Text] {
            if let Ok(pattern) = Pattern::glob(&glob, dialect) {
                pattern.ignoring_case(ignore_case).or_below().matches("é/a");
            }
            let escaped = Pattern::glob(&escape(&glob), dialect).unwrap();
            prop_assert_eq!(escaped.as_literal(), Some(glob.as_str()));
        }
    }
}

#[test]
fn a_folder_matches_as_its_expression_does() {
    let path = || Pattern::glob("/a/é", Dialect::Text).unwrap();
    for folder in
        [path().or_below(), path().ignoring_case(true).or_below(), path().or_below().ignoring_case(true)]
    {
        for text in ["", "/a", "/a/é", "/a/é/", "/a/é/b\n/c", "/a/éb", "/A/É/b", "x/a/é"] {
            assert_eq!(folder.matches(text), folder.compiled().is_match(text), "{text}");
        }
    }
}

#[test]
fn a_large_set_names_only_what_matches() {
    let patterns: Vec<_> =
        (0..500).map(|n| Pattern::glob(&format!("/*/r{n}/**"), Dialect::Path).unwrap()).collect();
    let mut found = Items::new();
    PatternSet::new(patterns.iter().enumerate()).find("/acme/r42/a", &mut found);
    assert_eq!(found[..], [42]);
    assert!(!patterns[1].may_overlap(&patterns[10]));
}
