use serde_json::json;

use super::{entry, send};
use crate::Policy;
use crate::Verdict::{self, Allow, Deny};
use crate::tools::{Listed, READ, SUBSCRIBE, UNSUBSCRIBE};

fn on_uri(policy: &Policy, method: &str, uri: &str) -> Verdict {
    send(policy, method, json!({ "uri": uri })).verdict()
}

#[test]
fn no_spelling_of_a_uri_dodges_a_deny() {
    let policy = entry(
        "access: full, deny_rules: [{ uri: { any: ['file:///srv/my key', 'https://Example.com:443/private/**'] } }]",
    );
    for uri in [
        "FILE:///srv/my%20key",
        "file:/srv/%6Dy key",
        "file://localhost/srv/my key",
        "file://other/srv/my key",
        "file:///srv/my key?a#b",
        "file:///srv/my key/",
        "file:///srv/my key;v=1",
        "file:///srv/my key ",
        "file:///srv//my key",
        "file:///srv/a/%2e%2E/my key",
        "file:///srv/a/%252e%252e/my key",
        "file:///srv%2Fmy key",
        "file:///srv%5cmy key",
        "file:///srv/my\t key",
        "file:///srv/my key%00",
        "file:///srv/%c0%ae",
        "/srv/my key",
        "https://EXAMPLE.com./private/a",
        "https://me@example.com/private/a",
        "https:example.com/private/a",
    ] {
        assert_eq!(on_uri(&policy, "resources/read", uri), Deny, "{uri}");
        assert!(!policy.shows("s", Listed::Resource(uri)), "{uri}");
    }
    for uri in ["file:///srv/my keys", "file:///srv/100%25", "https://example.com/public?a=1.5", "urn:isbn:1"]
    {
        assert_eq!(on_uri(&policy, "resources/read", uri), Allow, "{uri}");
    }
}

#[test]
fn an_allow_must_fit_a_uri_with_and_without_its_query() {
    let policy = entry(
        "rules: [{ allow: { uri: { any: ['file:///d/*.md', 'file:///all/**', 'db://t/rows?limit=*'] } } }]",
    );
    for (uri, verdict) in [
        ("file:///d/caf%C3%A9.md", Allow),
        ("file:///d/key.pem?.md", Deny),
        ("file:///d/key.pem#.md", Deny),
        ("file:///all/a?v=1", Allow),
        ("file:///all/a?/../../etc", Deny),
        ("file:///all//etc", Deny),
        ("db://T/rows?limit=5", Allow),
        ("db://t/rowsXlimit=5", Deny),
    ] {
        assert_eq!(on_uri(&policy, "resources/read", uri), verdict, "{uri}");
    }
}

#[test]
fn subscriptions_follow_the_rules_for_their_resources() {
    let policy = entry(
        "rules: [{ allow: { uri: 'x://all' } }, { allow: { method: resources/read, uri: 'x://read' } },
                 { allow: { method: resources/subscribe, uri: 'x://sub' } }]",
    );
    let methods = [READ, SUBSCRIBE, UNSUBSCRIBE];
    assert_eq!(methods.map(|method| on_uri(&policy, method, "x://all")), [Allow, Allow, Allow]);
    assert_eq!(methods.map(|method| on_uri(&policy, method, "x://read")), [Allow, Deny, Deny]);
    assert_eq!(methods.map(|method| on_uri(&policy, method, "x://sub")), [Deny, Allow, Allow]);
    for (uris, verdict) in
        [(json!([]), Allow), (json!(["x://all", "x://sub"]), Allow), (json!(["x://all", "x://read"]), Deny)]
    {
        let params = json!({ "notifications": { "resourceSubscriptions": uris } });
        assert_eq!(send(&policy, "subscriptions/listen", params).verdict(), verdict, "{uris}");
    }
}

#[test]
fn no_mix_of_spellings_dodges_a_deny() {
    let policy = entry(
        "access: full, deny_rules: [{ uri: { any: ['file:///srv/key', 'https://a.test/private/key', 'db://t/rows?all=1'] } }]",
    );
    for (uri, verdict) in [
        ("https://a.test/private;x/key", Deny),
        ("https://a.test/private;x/key;y/?a#b", Deny),
        ("https://a.test/private/;x/key", Deny),
        ("https://a.test/private/key;x/y", Deny),
        ("file:///srv/key/;v=1", Deny),
        ("file://other/srv/key/", Deny),
        ("file://srv/key;v=1", Deny),
        ("db://t/rows?all=1#a", Deny),
        ("db://t/rows/?all=1", Deny),
        ("db://t/rows;v=1?all=1", Deny),
        ("db://t/rows?all=0", Allow),
        ("https://a.test/public;x/key/;y", Allow),
    ] {
        assert_eq!(on_uri(&policy, READ, uri), verdict, "{uri}");
    }
}

#[test]
fn an_allow_must_fit_a_web_uri_with_and_without_its_parameters() {
    let policy = entry("rules: [{ allow: { uri: { any: ['**/d/*.md', 'https://a.test/rows;v=*'] } } }]");
    for (uri, verdict) in [
        ("https://a.test/d/key.pem;.md", Deny),
        ("http://a.test/d/key.pem%3B.md", Deny),
        ("https://a.test/a;v=1/d/a.md", Allow),
        ("https://a.test/rows;v=1", Allow),
        ("file:///d/a;b.md", Allow),
    ] {
        assert_eq!(on_uri(&policy, READ, uri), verdict, "{uri}");
    }
}

#[test]
fn a_uri_in_doubt_fails_even_the_widest_allow() {
    let policy = entry("rules: [{ allow: { uri: '**' } }]");
    let longest = format!("x:{}", "a".repeat((64 << 10) - 2));
    for uri in ["x:", "x://a/b?c//d", "x:a%3Fb", "file://localhost", &longest] {
        assert_eq!(on_uri(&policy, READ, uri), Allow, "{uri:.40}");
    }
    let too_long = format!("{longest}a");
    for uri in [
        ":a",
        "a/b:c",
        "a?b:c",
        " x:a",
        "x:a\\b",
        "x:%",
        "x:%4",
        "x:a%2Fb",
        "x://me@a",
        "file:a",
        "http://a..b",
        &too_long,
    ] {
        assert_eq!(on_uri(&policy, READ, uri), Deny, "{uri:.40}");
    }
}

#[test]
fn a_glob_and_a_uri_are_normalised_alike() {
    for (glob, matching, other) in [
        ("file:/a/*", "file:///a/b", "file:///b/b"),
        ("FILE://localhost/a", "file:/a", "file://other/a"),
        ("file://localhost", "file://localhost", "file:///"),
        ("https://A.test.", "https://a.test:443", "https://a.test:80"),
        ("http://*.a.test:80/*", "http://b.a.test/c", "http://b.a.test:443/c"),
        ("https://*.a.test:80", "https://b.a.test:80", "https://b.a.test"),
        ("https://**", "https://a.test/b/c", "http://a.test/b/c"),
        ("https://[::1]/a", "https://[0::1]/a", "https://[::2]/a"),
        ("x:a%2Ab", "x:a*b", "x:acb"),
        ("x:a%3fb", "x:a%3Fb", "x:a?b"),
        ("x:a?b", "x:acb", "x:a/b"),
        ("x:a#*", "x:a#b", "x:a"),
    ] {
        let policy = entry(&format!("rules: [{{ allow: {{ uri: '{glob}' }} }}]"));
        assert_eq!([matching, other].map(|uri| on_uri(&policy, READ, uri)), [Allow, Deny], "{glob}");
    }
}

#[test]
fn a_template_is_read_as_its_expressions_expand() {
    let policy = entry("rules: [{ allow: { uri: { any: ['x://a/*', 'x://b/c.*', 'x://d'] } } }]");
    for (template, shown) in [
        ("x://a{/id}", true),
        ("x://d{/id}", false),
        ("x://b/c{.ext}", true),
        ("x://d{?q}", true),
        ("x://a{?q}", false),
    ] {
        assert_eq!(policy.shows("s", Listed::Template(template)), shown, "{template}");
    }
    let denying = entry("access: full, deny_rules: [{ uri: 'x://a' }]");
    assert_eq!(["x://a/{}", "x://a/{b}"].map(|it| denying.shows("s", Listed::Template(it))), [false, true]);
}
