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
    for glob in ["[a", "[]", "{a", "a}", "a\\", "[z-a]", "[é]", &"{".repeat(2000), &"a".repeat(5000)] {
        assert!(Pattern::glob(glob, Dialect::Path).is_err(), "{glob}");
    }
    for regex in ["a)|(b", "(?=a)", r"(a)\1", r"(\w{500}){500}"] {
        assert!(Pattern::regex(regex, false).is_err(), "{regex}");
    }
}

#[test]
fn a_regex_is_held_to_the_whole_string() {
    let pattern = Pattern::regex("(?x) a | ab # a comment", true).unwrap();
    assert_eq!(
        ["a", "AB", "abc", "ca", "a\n"].map(|text| pattern.matches(text)),
        [true, true, false, false, false]
    );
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
            let mut found = Vec::new();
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
fn a_large_set_names_only_what_matches() {
    let patterns: Vec<_> =
        (0..500).map(|n| Pattern::glob(&format!("/*/r{n}/**"), Dialect::Path).unwrap()).collect();
    let mut found = Vec::new();
    PatternSet::new(patterns.iter().enumerate()).find("/acme/r42/a", &mut found);
    assert_eq!(found, [42]);
    assert!(!patterns[1].may_overlap(&patterns[10]));
}
