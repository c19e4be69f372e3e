//! Requests that some server reads in another way than Reeve does.

use serde_json::Value::Null;
use serde_json::json;

use super::{endpoints, inspected, send};
use crate::Policy;
use crate::Verdict::{self, Allow, Deny};
use crate::network::{canonical_path, passes_for};

const FORM: &str = "application/x-www-form-urlencoded";
/// Under a policy that allows only this, and under one that denies only this.
const MATCH: [Verdict; 2] = [Allow, Deny];
const MISS: [Verdict; 2] = [Deny, Allow];
const DOUBT: [Verdict; 2] = [Deny, Deny];

fn both_ways(condition: &str) -> [Policy; 2] {
    let rule = format!("{{ method: POST, path: /, {condition} }}");
    [format!("rules: [{{ allow: {rule} }}]"), format!("access: full, deny_rules: [{rule}]")]
        .map(|keys| endpoints(&inspected("rest", &keys)))
}

fn post(policy: &Policy, query: &str, content_type: &str, body: &str) -> Verdict {
    send(policy, &format!("POST /?{query}"), json!({ "Content-Type": content_type }), json!(body)).verdict()
}

#[test]
fn a_key_passes_for_the_names_that_servers_make_of_it() {
    for key in ["dry_run", "DRY_RUN", "dry.run", "dry run", "dry[run", " dry_run", "?dry_run", "[dry_run]"] {
        assert!(
            ["", "[]", "[a][b]", "\0a"].iter().all(|end| passes_for(&[key, end].concat(), "dry_run")),
            "{key}"
        );
    }
    for (key, name) in
        [("dry", "dry_run"), ("dry_run", "dry"), ("a.b", "a"), ("f[b]", "f[a]"), ("a_b", "a[b")]
    {
        assert!(!passes_for(key, name), "{key}");
    }
}

#[test]
fn a_lookalike_key_puts_a_query_or_a_form_in_doubt() {
    let (by_query, by_form) = (both_ways("query: { tag: a }"), both_ways("arguments: { tag: a }"));
    let after = |count| format!("{}tag=a", "x&".repeat(count));
    for (pairs, expected) in [
        ("t%61g=a&tags=b&x[tag]=b&y=1;2", MATCH),
        ("tag=b&x=%3Btag=a", MISS),
        (&after(999), MATCH),
        (&after(1000), DOUBT),
        ("tag=a&Tag=b", DOUBT),
        ("tag=b&tag[]=a", DOUBT),
        ("x&[tag]=a", DOUBT),
        ("?tag=a", DOUBT),
        ("x=1;tag=a", DOUBT),
        ("tag=a;x", DOUBT),
    ] {
        assert_eq!(by_query.each_ref().map(|it| post(it, pairs, FORM, "")), expected, "?{pairs:.40}");
        assert_eq!(by_form.each_ref().map(|it| post(it, "", FORM, pairs)), expected, "{pairs:.40}");
        assert_eq!(by_form.each_ref().map(|it| post(it, pairs, FORM, "tag=a")), DOUBT, "both: {pairs:.40}");
    }
}

#[test]
fn every_value_of_a_form_is_seen() {
    let denying = endpoints(&inspected(
        "rest",
        "access: full, deny_rules: [{ method: POST, path: /, arguments: { '**': { path_glob: '**/.env' } } }]",
    ));
    assert_eq!(["a[b]=x/.env", "a[b]=x"].map(|form| post(&denying, "", FORM, form)), [Deny, Allow]);
    assert_eq!(["f=x/.env;a=1", "f=x;a=1"].map(|form| post(&denying, "", FORM, form)), [Deny, Allow]);
}

#[test]
fn a_name_with_brackets_has_lookalikes_too() {
    for (name, alike, unlike) in [
        (
            "user[admin]",
            ["[user][admin]", "user[admin]x", "User[admin][]"],
            ["user", "user[name]", "a[admin]"],
        ),
        ("ids[]", ["ids[0]", "ids", "[ids][12]"], ["ids[a]", "id[]", "idsx[]"]),
        ("ids[0]", ["ids[]", "ids", "ids[0]x"], ["ids[1]", "ids[a]", "id[0]"]),
    ] {
        assert_eq!(alike.map(|key| passes_for(key, name)), [true; 3], "{name}");
        assert_eq!(unlike.map(|key| passes_for(key, name)), [false; 3], "{name}");
    }
}

#[test]
fn a_body_that_could_be_of_another_type_is_in_doubt() {
    let policies = both_ways("arguments: { to: a }");
    let both = r#"{"to":"a","x":"&to=b&"}"#;
    let utf16: String = both.chars().flat_map(|c| ['\0', c]).collect();
    for (content_type, body, expected) in [
        ("application/vnd.a+json ; v=1; charset=\"UTF-8\"", both, MATCH),
        ("application/json; charset=us-ascii", both, MATCH),
        ("application/json; charset=us-ascii", r#"{"to":"a","x":"¢"}"#, DOUBT),
        ("application/json; x=charset=utf-7", both, DOUBT),
        ("application/json; v=1, text/plain", both, DOUBT),
        ("text/plain, application/a+json", both, DOUBT),
        (&format!("{FORM}+json"), both, DOUBT),
        ("multipart/a+json", both, DOUBT),
        (FORM, &format!("\u{feff}{both}"), DOUBT),
        (FORM, &format!("/**/{both}"), DOUBT),
        (FORM, &utf16, DOUBT),
    ] {
        assert_eq!(
            policies.each_ref().map(|it| post(it, "", content_type, body)),
            expected,
            "{content_type} {body}"
        );
    }
}

#[test]
fn a_fraction_must_mean_the_same_as_a_double() {
    let policies = both_ways("arguments: { n: { min: 0.1, max: 42 } }");
    for (number, expected) in [
        ("41.99999999999999999999", MATCH),
        ("42.00000000000001", MISS),
        ("42.000000000000001", DOUBT),
        ("0.09999999999999999999", DOUBT),
    ] {
        let body = format!(r#"{{"n":{number}}}"#);
        assert_eq!(
            policies.each_ref().map(|it| post(it, "", "application/json", &body)),
            expected,
            "{number}"
        );
    }
}

#[test]
fn a_method_in_the_query_is_an_override() {
    let narrow = endpoints(&inspected("rest", "access: read-write"));
    let full = endpoints(&inspected("rest", "access: full, deny_rules: [{ method: DELETE, path: '**' }]"));
    for (query, headers, expected) in [
        ("method=DELETE", Null, [Allow, Allow]),
        ("_method=PUT", Null, [Deny, Allow]),
        ("%5Fmethod=delete", Null, [Deny, Deny]),
        ("_method=PUT&_method=PUT", Null, [Deny, Deny]),
        ("_method[]=PUT", Null, [Deny, Deny]),
        ("_method=PUT", json!({ "X-HTTP-Method": "PUT" }), [Deny, Deny]),
        ("", json!({ "X-HTTP-Method": "DELETE, PUT" }), [Deny, Deny]),
    ] {
        let verdict = |policy| send(policy, &format!("POST /?{query}"), headers.clone(), Null).verdict();
        assert_eq!([&narrow, &full].map(verdict), expected, "{query} {headers}");
    }
}

#[test]
fn no_dot_segment_hides_behind_a_backslash() {
    for path in ["/a/..%5Cb", "/a/b\\..", "/a/b%5c.%2Fc"] {
        assert!(canonical_path(path).is_err(), "{path}");
    }
    assert_eq!(canonical_path("/a\\..b").as_deref(), Ok("/a%5C..b"));
}

#[test]
fn a_broad_grant_does_not_pass_another_spelling_of_a_parsed_endpoint() {
    let beside = |endpoint: &str| endpoints(&[&inspected("rest", "access: full"), endpoint].join(","));
    let graphql = |path| inspected("graphql", &format!("path: {path}, access: read-only"));
    let body = json!({ "query": "mutation { wipe }" });
    for (other, path, verdict) in [
        (graphql("/graphql"), "/graphql/", Deny),
        (graphql("/graphql"), "/GraphQL", Deny),
        (graphql("/graphql/"), "/graphql", Deny),
        ([graphql("/a"), graphql("/a/")].join(",").replace("read-only", "full"), "/a", Allow),
        (graphql("'/graph/**'"), "/Graph/a", Deny),
        (graphql("/graphql"), "/graphql/schema", Allow),
        (graphql("/graphql").replace("enforce,", "audit,"), "/graphql/", Allow),
        (inspected("rest", "path: /a, access: read-only"), "/A", Allow),
        ([graphql("/a"), inspected("rest", "path: /A, access: full")].join(","), "/A", Allow),
    ] {
        let policy = beside(&other);
        assert_eq!(
            send(&policy, &format!("POST {path}"), Null, body.clone()).verdict(),
            verdict,
            "{other} {path}"
        );
    }
}

#[test]
fn graphql_has_one_reading_or_is_refused() {
    let policy = endpoints(&inspected(
        "graphql",
        "access: read-only, persisted_queries: allow_registered,
         graphql_persisted_queries: { home: { operation_type: query, fields: [a] } }",
    ));
    let hash = json!({ "persistedQuery": { "sha256Hash": "home" } });
    for (body, verdict) in [
        (json!({ "query": "{ a # é\tb\r\n }" }), Allow),
        (json!({ "query": "{ a # \r b \n }" }), Deny),
        (json!({ "query": "{ a # \u{2028} b \n }" }), Deny),
        (json!({ "query": "{ ... on #\n Q { b } } fragment on on Q { a }" }), Deny),
        (json!({ "id": "home", "extensions": hash }), Allow),
        (json!({ "id": "wipe", "extensions": hash }), Deny),
        (json!({ "id": "home", "extensions": { "PersistedQuery": { "sha256Hash": "wipe" } } }), Deny),
        (json!({ "id": "home", "extensions": r#"{"persistedQuery":{"sha256Hash":"wipe"}}"# }), Deny),
    ] {
        assert_eq!(send(&policy, "POST /", Null, body.clone()).verdict(), verdict, "{body}");
    }
    let both = r#"{"query":"{ a }","x":"&query=mutation{b}&"}"#;
    assert_eq!(post(&policy, "", "application/json", both), Allow);
    for content_type in ["", &format!("{FORM}, application/json")] {
        assert_eq!(post(&policy, "", content_type, both), Deny, "{content_type}");
    }
    assert_eq!(post(&policy, "x;query=b", "application/json", both), Deny);
    for (query, verdict) in [("x=1;y", Allow), ("?query=b", Deny), ("x;query=b", Deny), ("x&query[]=b", Deny)]
    {
        assert_eq!(
            send(&policy, &format!("GET /?{query}&query=%7Ba%7D"), Null, Null).verdict(),
            verdict,
            "{query}"
        );
    }
}

#[test]
fn a_last_slash_written_as_an_empty_alternative_draws_a_warning() {
    for (path, warnings) in [("/a{,/}", 1), ("/a{/,}", 1), ("/{a,a/}", 0)] {
        let keys = format!("access: full, deny_rules: [{{ method: GET, path: '{path}' }}]");
        let entry = format!("{{ binaries: [{{ path: /a }}], endpoints: [{}] }}", inspected("rest", &keys));
        let loaded = Policy::from_yaml(&format!("version: 1\nnetwork_policies: {{ n: {entry} }}")).unwrap();
        assert_eq!(loaded.warnings.len(), warnings, "{path}");
    }
}
