use proptest::prelude::*;
use serde_json::Value::Null;
use serde_json::json;

use super::{audited, endpoints, inspected, route, send};
use crate::Verdict::{Allow, Ask, Deny};
use crate::network::{GraphqlMatcher, Head, Operation, OperationType};
use crate::pattern::Pattern;
use crate::rules::Side;

#[test]
fn graphql_endpoints_intersect_and_rest_cannot_widen_them() {
    let policy = endpoints(&[
        inspected("rest", "access: full, deny_rules: [{ method: GET, path: /graphql }]"),
        inspected("graphql", "path: /graphql, access: read-write, ask_rules: [{ operation_type: mutation, fields: ['add*'] }]"),
        inspected("graphql", "path: /graphql, rules: [{ allow: { operation_type: '*', fields: [a, addB] } }]"),
    ].join(","));
    for (query, verdict) in
        [("{ a }", Allow), ("{ b }", Deny), ("mutation { x: addB }", Ask), ("subscription { a }", Deny)]
    {
        assert_eq!(
            send(&policy, "POST /graphql", Null, json!({ "query": query })).verdict(),
            verdict,
            "{query}"
        );
    }
    assert_eq!(send(&policy, "GET /graphql?query=%7Ba%7D", Null, Null).verdict(), Deny);
}

#[test]
fn graphql_that_could_be_read_two_ways_or_is_too_large_is_refused() {
    let policy = endpoints(&inspected("graphql", "access: read-only"));
    let form = json!({ "Content-Type": "application/x-www-form-urlencoded" });
    let nested = |depth| format!("{{ a(x: {}{}) }}", "[".repeat(depth), "]".repeat(depth));
    for (line, headers, body, verdict) in [
        ("POST /", form.clone(), json!({ "query": "{ a }" }), Allow),
        ("POST /", form, json!({ "query": "{ a }", "x": "&query=mutation{b}&" }), Deny),
        ("POST /?query=mutation%7Bb%7D", Null, json!({ "query": "{ a }" }), Deny),
        ("GET /?query=%7Ba%7D", Null, json!({ "query": "mutation { b }" }), Deny),
        ("POST /", Null, json!({ "query": "{ a }", "Query": "mutation { b }" }), Deny),
        ("POST /", Null, json!({ "query": "{ ...A } fragment A on Q { a ...A }" }), Allow),
        ("POST /", Null, json!({ "query": "{ ...A }" }), Deny),
        ("POST /", Null, json!({ "query": nested(100) }), Allow),
        ("POST /", Null, json!({ "query": nested(50_000) }), Deny),
        (
            "POST /",
            Null,
            json!({ "query": format!(r#"{{ a(x: """{0}\""" """, y: "\"{0}") }} # {0}"#, "{".repeat(200)) }),
            Allow,
        ),
        ("POST /", Null, json!({ "query": format!("{{ {} }}", "a ".repeat(20_001)) }), Deny),
    ] {
        assert_eq!(
            send(&policy, line, headers, body.clone()).verdict(),
            verdict,
            "{line} {:.200}",
            body.to_string()
        );
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(300))]

    #[test]
    fn nothing_before_a_mutation_makes_it_a_query(noise in r#"(\{|\}|"|"""|\\|#|\r| |a|query |é|\(a:|\)){0,8}"#) {
        let policy = endpoints(&inspected("graphql", "access: read-only"));
        let body = json!({ "query": format!("{noise}\nmutation M {{ wipe }}"), "operationName": "M" });
        prop_assert_eq!(send(&policy, "POST /", Null, body).verdict(), Deny);
    }
}

#[test]
fn one_allow_must_cover_every_root_field_and_a_deny_needs_one() {
    let policy = endpoints(&inspected(
        "graphql",
        "rules: [{ allow: { operation_type: query } }, { allow: { operation_type: mutation, fields: [a, b] } },
                 { allow: { operation_type: mutation, operation_name: 'Add*', fields: [c] } }],
         deny_rules: [{ operation_type: query, fields: [secret] }, { operation_type: '*', operation_name: Bad }]",
    ));
    for (query, name, verdict) in [
        ("{ x { secret } secret: y }", None, Allow),
        ("{ x y: secret }", None, Deny),
        ("{ ... on Q { ...F } } fragment F on Q { secret }", None, Deny),
        ("query Bad { x }", None, Deny),
        ("mutation { a b }", None, Allow),
        ("mutation AddC { c }", None, Allow),
        ("mutation { c }", None, Deny),
        ("mutation AddC { a c }", None, Deny),
        ("mutation { a __typename }", None, Deny),
        ("subscription { a }", None, Deny),
        ("query Q { x } mutation M { z }", Some("Q"), Allow),
        ("query Q { x } mutation M { z }", Some("M"), Deny),
        ("query Q { x } query R { x }", None, Deny),
        ("query Q { x }", Some("R"), Deny),
        ("query Q { x }", Some(""), Allow),
    ] {
        let body = json!({ "query": query, "operationName": name });
        assert_eq!(send(&policy, "POST /", Null, body).verdict(), verdict, "{query} {name:?}");
    }
}

#[test]
fn a_matcher_can_be_tried_on_an_operation_alone() {
    let rule = GraphqlMatcher { fields: vec![Pattern::literal("a")], ..GraphqlMatcher::default() };
    for (fields, expected) in
        [("a", [true, true]), ("a b", [false, true]), ("b", [false, false]), ("", [false, false])]
    {
        let fields = fields.split_whitespace().map(String::from).collect();
        let operation = Operation { kind: OperationType::Query, name: String::new(), fields };
        assert_eq!([Side::Allow, Side::Deny].map(|side| rule.matches(&operation, side)), expected);
    }
}

#[test]
fn a_rest_rule_can_hold_an_operation_and_never_grants_one() {
    let rest = inspected(
        "rest",
        "rules: [{ allow: { method: '*', path: '**' }, overrides_ask: true }],
         ask_rules: [{ method: POST, path: /graphql, query: { held: '1' } }]",
    );
    let policy = endpoints(&[rest, inspected("graphql", "path: /graphql, access: read-only")].join(","));
    for (line, query, verdict) in [
        ("POST /graphql", "{ a }", Allow),
        ("POST /graphql", "mutation { a }", Deny),
        ("POST /graphql?held=1", "{ a }", Ask),
        ("POST /graphql?held=1", "mutation { a }", Deny),
    ] {
        assert_eq!(send(&policy, line, Null, json!({ "query": query })).verdict(), verdict, "{line} {query}");
    }
}

#[test]
fn a_persisted_query_is_judged_as_it_was_registered() {
    let registry = "access: read-only, graphql_persisted_queries:
        { q: { operation_type: query, fields: [a] }, m: { operation_type: mutation, fields: [a] } }";
    let open = endpoints(&inspected("graphql", &format!("{registry}, persisted_queries: allow_registered")));
    let closed = endpoints(&inspected("graphql", registry));
    let hash = |hash| json!({ "extensions": { "persistedQuery": { "sha256Hash": hash } } });
    for (line, body, verdict) in [
        ("POST /", hash("q"), Allow),
        ("POST /", hash("m"), Deny),
        ("POST /", hash("other"), Deny),
        ("POST /", json!({ "documentId": "q", "query": null }), Allow),
        ("POST /", json!({ "queryId": "m" }), Deny),
        ("POST /", json!({ "id": "m", "queryId": "q" }), Deny),
        ("POST /", json!({ "id": "m", "documentId": "m", "queryId": "q" }), Deny),
        ("GET /?id=q", Null, Allow),
        (r#"GET /?extensions={"persistedQuery":{"sha256Hash":"q"}}"#, Null, Allow),
        (r#"GET /?extensions={"persistedQuery":{"sha256Hash":"m","sha256Hash":"q"}}"#, Null, Deny),
        ("GET /?id=q&extensions=x", Null, Deny),
    ] {
        let verdicts = [&open, &closed].map(|policy| send(policy, line, Null, body.clone()).verdict());
        assert_eq!(verdicts, [verdict, Deny], "{line} {body}");
    }
}

#[test]
fn a_request_is_a_get_or_a_post_of_up_to_a_thousand_operations() {
    let policy = endpoints(&inspected("graphql", "access: read-only"));
    let (query, mutation) = (json!({ "query": "{a}" }), json!({ "query": "mutation {a}" }));
    for (line, body, verdict) in [
        ("GET /?query={a}&other=1", Null, Allow),
        ("GET /?query=mutation{a}", Null, Deny),
        ("GET /?query=mutation{a}&query={a}", Null, Deny),
        ("GET /?query={a}&QUERY=mutation{a}", Null, Deny),
        ("GET /?query={a}&extensions=x", Null, Deny),
        ("PUT /?query={a}", Null, Deny),
        ("PUT /", query.clone(), Deny),
        ("POST /?other=1", json!([query, query]), Allow),
        ("POST /", json!([query, mutation]), Deny),
        ("POST /", json!([]), Deny),
        ("POST /", json!(vec![&query; 1001]), Deny),
        ("POST /", json!({ "query": "{a}", "note": "&query=mutation{b}&" }), Allow),
        ("POST /", json!({ "query": 1 }), Deny),
    ] {
        assert_eq!(
            send(&policy, line, Null, body.clone()).verdict(),
            verdict,
            "{line} {:.80}",
            body.to_string()
        );
    }
}

#[test]
fn depth_and_tokens_are_counted_outside_strings_and_comments() {
    let policy = endpoints(&audited("graphql", "access: read-only"));
    let is_too_large = |query: &str| {
        let decision = send(&policy, "POST /", Null, json!({ "query": query }));
        decision.verdict() == Deny && decision.reason().contains("128 levels deep or 20000 tokens long")
    };
    // None of these parses, so that only the count is at stake.
    for before in ["", "()", "# {\n", "#\r\n", r#""{""#, r#""""#, r#""\\""#, r#""\"{""#, r#""""{"\""" """"#] {
        let nested = |depth| format!("{before} {}", "[".repeat(depth));
        assert_eq!([128, 129].map(|depth| is_too_large(&nested(depth))), [false, true], "{before}");
    }
    let long = |tokens: usize| format!("!{}", "aB_1, ".repeat(tokens - 1));
    assert_eq!([20_000, 20_001].map(|tokens| is_too_large(&long(tokens))), [false, true]);
}

#[test]
fn operations_are_named_for_the_audit_log() {
    let policy = endpoints(&inspected("graphql", "access: read-only"));
    let route = route(&policy, &Head { method: "POST", target: "/", headers: &[] });
    let body = json!([{ "query": "{ b a(x: 1) }" }, { "query": "mutation { c }" }, { "query": "{ a b }" }]);
    assert_eq!(route.operations(body.to_string().as_bytes()), ["mutation c", "query a b"]);
}
