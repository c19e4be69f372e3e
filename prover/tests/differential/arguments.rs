//! Argument matchers and keys, on a tool.

use serde_json::{Value, json};

use crate::tools::call;
use crate::{Dice, agree, each, merged, product};

pub(crate) fn scalar(dice: &Dice) -> Value {
    dice.pick(json!([
        "a", "b", 1, true, {"any": ["a", "b"]}, {"any": ["a", 1, null]}, {"glob": "a*"}, {"glob": "*"},
        {"glob": "A", "ignore_case": true}, {"regex": "[ab]+"}, {"regex": "^a|b$"}, {"min": 1}, {"max": 2},
        {"min": 0.5, "max": 1.5}, {"absent": true}, {"not": {"absent": true}}, {"not": "a"}, {"not": {"max": 1}},
        {"glob": "a*", "optional": true}, {"max": 2, "optional": true},
    ]))
}

/// Up to `most` conditions, and in an allow perhaps `other_arguments`.
pub(crate) fn conditions(
    dice: &Dice,
    is_allow: bool,
    most: usize,
    keys: Value,
    matcher: fn(&Dice) -> Value,
) -> Value {
    let condition =
        |dice: &Dice| json!({ dice.pick(keys.clone()).as_str().unwrap_or_default(): matcher(dice) });
    let all = dice.list(0, most, condition).into_iter().reduce(merged);
    merged(
        json!({}),
        json!({"arguments": all, "other_arguments": dice.rarely(4, |_| json!(is_allow.then_some("deny")))}),
    )
}

fn on_a_tool(dice: &Dice, most: usize, keys: Value, matcher: fn(&Dice) -> Value) -> Value {
    let rule = |dice: &Dice, is_allow| {
        merged(json!({"tool": "t"}), conditions(dice, is_allow, most, keys.clone(), matcher))
    };
    json!({"tool_policies": {"s": dice.rules(rule)}})
}

fn calls(arguments: Vec<Value>) -> Vec<Value> {
    let with = |arguments| call("tools/call", json!({"name": "t", "arguments": arguments}));
    arguments.into_iter().chain([Value::Null]).map(with).collect()
}

/// Each value, and each pair of them, as `x`.
fn alone_and_paired(values: Value) -> Vec<Value> {
    let values = values.as_array().cloned().unwrap_or_default();
    let pairs = values.iter().enumerate().flat_map(|(at, a)| values[..at].iter().map(move |b| json!([a, b])));
    each("x", values.iter().cloned().chain(pairs).chain([json!([])]).collect())
        .into_iter()
        .chain([json!({})])
        .collect()
}

#[test]
fn scalars() {
    let values = json!([
        "a",
        "b",
        "A",
        "ab",
        "ac",
        "c",
        "a/",
        "",
        0,
        0.5,
        0.7,
        1,
        1.2,
        1.5,
        2,
        3,
        true,
        false,
        null,
        {},
        [[]]
    ]);
    let others = [json!({}), json!({"X": "a"}), json!({"z": "a"}), json!({"z": 1}), json!({"z": {"k": "c"}})];
    let beside = |x: Value| others.clone().map(|more| merged(x.clone(), more));
    let arguments = alone_and_paired(values).into_iter().flat_map(beside).collect();
    agree(|dice| on_a_tool(dice, 2, json!(["x", "x", "x", "x", "X", "**"]), scalar), calls(arguments));
}

#[test]
fn nested_keys() {
    fn matcher(dice: &Dice) -> Value {
        dice.pick(json!(["a", {"any": ["a", "b"]}, {"not": "a"}, {"absent": true}, {"glob": "a", "optional": true}]))
    }
    let items = json!(["a", "b", "c", 1, {}, {"k": "a"}, {"k": "b"}, {"k": "c"}, {"K": "a"}, {"k": ["a", "c"]}, {"k": []}, {"k": 1}, ["a"], ["c"], []]);
    let mut xs = alone_and_paired(items);
    let reversed = |x: &Value| Some(json!({"x": x["x"].as_array()?.iter().rev().collect::<Vec<_>>()}));
    xs.extend(
        xs.iter()
            .filter_map(reversed)
            .chain(each("x", json!([["a", "a"], ["a", "a", "c"], [{"k": "a"}]])))
            .collect::<Vec<_>>(),
    );
    let arguments = product(&[xs, each("y", json!([null, "a", "b", "c"]))]);
    agree(
        |dice| {
            on_a_tool(dice, 2, json!(["x", "x.k", "x.0", "x.1", "x.*", "x.*.k", "x.0.k", "y", "**"]), matcher)
        },
        calls(arguments),
    );
}

/// So many patterns on one key that the prover searches it as it does a path.
#[test]
fn crowds() {
    fn policy(dice: &Dice) -> Value {
        let key = dice.pick(json!(["x", "x.*"]));
        let on = |matcher| json!({"tool": "t", "arguments": {key.as_str().unwrap_or_default(): matcher}});
        let others = (0..50).map(|n| json!({"allow": on(json!(format!("n{n}")))}));
        let mut entry = dice.rules(|dice, _| on(scalar(dice)));
        entry["rules"] = entry["rules"].as_array().into_iter().flatten().cloned().chain(others).collect();
        json!({"tool_policies": {"s": entry}})
    }
    agree(
        policy,
        calls(alone_and_paired(json!([
            "a",
            "b",
            "A",
            "ab",
            "c",
            "n1",
            "n2",
            0,
            1,
            1.5,
            2,
            3,
            true,
            null,
            ["n1"],
            []
        ]))),
    );
}

#[test]
fn paths_and_urls() {
    fn matcher(dice: &Dice) -> Value {
        dice.pick(json!([
            {"under": "/a"}, {"under": "/a/b"}, {"under": "/"}, {"under": "a"}, {"path_glob": "/a/*"}, {"path_glob": "**/b"},
            {"path_glob": "/a/**"}, {"path_glob": "*"}, {"not": {"under": "/a"}}, {"glob": "/a/**"}, {"glob": "/a/*"}, "/a/b",
            {"host": "a.test"}, {"host": "*.a.test"}, {"host": "**.a.test"}, {"not": {"host": "a.test"}},
            {"glob": "https://a.test/**"},
        ]))
    }
    let mut texts = json!([
        "/",
        "/a",
        "/a/",
        "/a/b",
        "/a//b/.",
        "/a/c",
        "/a/b/c",
        "/a/c/b",
        "/a/..",
        "/a/../b",
        "/b",
        "/c",
        "/ab",
        "a",
        "./a/b",
        "b",
        "c/c",
        ".",
        "",
        "~",
        "~a",
        "~/a",
        "x y/../c",
        "x y/../b",
        "https://a.test/",
        "http://A.test.",
        "https://b.a.test",
        "https://b.b.a.test/x",
        "https://u@a.test:1",
        "https://b.test",
        "https://a.test\\@b.test",
        " https://a.test",
        "https://%61.test",
        "https://",
        1,
    ]);
    texts
        .as_array_mut()
        .into_iter()
        .for_each(|all| all.push(format!("https://{}.a.test/", "a".repeat(250)).into()));
    agree(|dice| on_a_tool(dice, 1, json!(["x", "x", "**"]), matcher), calls(alone_and_paired(texts)));
}
