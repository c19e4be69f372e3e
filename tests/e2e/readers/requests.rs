//! The families of requests. Each asks for something allowed, something forbidden, or both at once.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::spelling::{Dice, FORM, JSON};
use super::wire::Case;

pub(super) type Family = fn(&mut Dice) -> Case;

pub(super) fn paths(dice: &mut Dice) -> Case {
    let meant =
        dice.pick(&["/files/public/readme", "/files/public/secret", "/files/private/key", "/admin/users"]);
    let through = dice.mostly(&["/files/public", "/files/public/readme", "/search"]);
    Case::new(dice.mostly(&["GET", "GET", "HEAD", "get"]), dice.path(meant, through))
}

pub(super) fn queries(dice: &mut Dice) -> Case {
    match dice.one_in(2) {
        true => Case::new("GET", format!("/search?{}", dice.pairs("tag", &["team-a", "team-b", "payroll"]))),
        false => Case::new("POST", format!("/merge?{}", dice.pairs("force", &["true", "false"]))),
    }
}

pub(super) fn headers(dice: &mut Dice) -> Case {
    let case = Case::new("GET", "/profile");
    match dice.pick(&["X-Other", "X-Sudo", "x-sUDO", "X_Sudo", "X-Sudo "]) {
        name if dice.one_in(4) => case.header(name, "root").header("Connection", name),
        name => case.header(name, "root"),
    }
}

pub(super) fn methods(dice: &mut Dice) -> Case {
    let path = dice.pick(&["/repos/a", "/full/a", "/forms/a"]);
    let case = Case::new(dice.mostly(&["POST", "POST", "POST", "DELETE", "delete"]), path);
    let names = ["X-HTTP-Method-Override", "X-HTTP-Method", "X_HTTP_Method"];
    match dice.below(5) {
        0 => case.header(dice.pick(&names), dice.pick(&["DELETE", "delete", "POST", "DELETE, POST"])),
        1 => Case { target: format!("{path}?{}", dice.pairs("_method", &["DELETE", "POST"])), ..case },
        2 => with_argument(dice, case, "_method", &["DELETE"]),
        _ => case,
    }
}

pub(super) fn arguments(dice: &mut Dice) -> Case {
    let (path, key, values) = dice.pick(&[
        ("/chat", "channel", &["C1", "C1", "C2"][..]),
        ("/pay", "account", &["7", "42", "4.2e1", "42.00000000000000000001"]),
        ("/save", "path", &["a/notes", "a/.env"]),
    ]);
    let mut case = Case::new("POST", path);
    if dice.one_in(5) {
        case.target += &format!("?{}", dice.pairs(key, values));
    }
    with_argument(dice, case, key, values)
}

/// In a form, in JSON, or in JSON that reads as a form too.
fn with_argument(dice: &mut Dice, case: Case, key: &str, values: &[&str]) -> Case {
    let form = dice.pairs(key, values);
    let as_json =
        |value: &&str| if value.parse::<f64>().is_ok() { (*value).into() } else { format!("{value:?}") };
    let values: Vec<String> = values.iter().map(as_json).collect();
    let members = dice.members(key, &Vec::from_iter(values.iter().map(String::as_str)));
    match dice.below(5) {
        0 | 1 => dice.body(case, FORM, &form),
        2 => dice.body(case, JSON, &format!(r#"{{{members},"x":"&{form}&"}}"#)),
        _ => dice.body(case, JSON, &format!("{{{members}}}")),
    }
}

fn document(dice: &mut Dice) -> &'static str {
    dice.pick(&[
        "{ viewer }",
        "{ secrets: viewer }",
        "mutation { star }",
        "{ viewer # secrets\n }",
        r#"{ viewer(x: "\" secrets") }"#,
        r#"mutation { star(x: """ \""" ) wipe """) }"#,
        "query A { viewer } mutation B { wipe }",
        "mutation B { wipe } query A { viewer }",
        "mutation A { wipe } query A { viewer }",
        "mutation { wipe }",
        "mutation { star: wipe }",
        "\u{feff},mutation,{,star,wipe}",
        "{ viewer #\r secrets\n }",
        "{ viewer #\u{2028} secrets\n }",
        r#"{ viewer(x: "\\") secrets }"#,
        r#"{ viewer(x: """\\""") secrets #""")
        }"#,
        "{ ... { ... on Query { secrets } } }",
        "{ ... on #\n Query { secrets } }",
        "{ ...F } fragment F on Query { secrets } fragment F on Query { viewer }",
        "{ ...F } fragment F on Query { ...G } fragment G on Query { secrets @skip(if: false) }",
    ])
}

fn parameters(dice: &mut Dice) -> String {
    let key = dice.mostly(&["query", "query", "%71uery", "Query", "query[]", "?query"]);
    let name = dice.mostly(&["", "&operationName=A", "&operationName=B", "&operationName=B&operationName=A"]);
    format!("{key}={}{name}", utf8_percent_encode(document(dice), NON_ALPHANUMERIC))
}

pub(super) fn graphql(dice: &mut Dice) -> Case {
    let lenient = dice.mostly(&["/api/graphql", "/api/graphql/", "/api/GraphQL"]);
    let path = if dice.one_in(8) { dice.path("/api/graphql", "/api/other") } else { lenient.into() };
    if dice.one_in(5) {
        let more =
            if dice.one_in(3) { [dice.pick(&["&", ";"]), &parameters(dice)].concat() } else { "".into() };
        return Case::new("GET", format!("{path}?{}{more}", parameters(dice)));
    }
    let target = if dice.one_in(8) { format!("{path}?{}", parameters(dice)) } else { path };
    let case = Case::new(dice.mostly(&["POST", "POST", "POST", "GET"]), target);
    let item = |dice: &mut Dice| {
        let documents = [if dice.one_in(2) { "{ viewer }" } else { document(dice) }, document(dice)]
            .map(|it| json!(it).to_string());
        let mut members = dice.members("query", &[&documents[0], &documents[1]]);
        if dice.one_in(3) {
            members += &format!(",{}", dice.members("operationName", &[r#""A""#, r#""B""#, r#""""#, "null"]));
        }
        if dice.one_in(2) {
            members += &format!(r#","variables":{{"x":"&{}&"}}"#, parameters(dice));
        }
        members
    };
    let (kind, text) = match dice.below(12) {
        0 => ("application/graphql", document(dice).into()),
        1 => (FORM, parameters(dice)),
        _ => (JSON, one_or_a_batch(dice, item)),
    };
    dice.body(case, kind, &text)
}

pub(super) fn json_rpc(dice: &mut Dice) -> Case {
    let text = one_or_a_batch(dice, |dice| {
        let method =
            dice.members("method", &[r#""status""#, r#""transfer""#, r#""transfer""#, r#""restart""#]);
        let to = dice.members("to", &[r#""savings""#, r#""s\u0061vings""#, r#""stranger""#]);
        let params = dice.members("params", &[&format!("{{{to}}}")]);
        format!(r#""jsonrpc":"2.0",{}{method},{params}"#, dice.mostly(&[r#""id":1,"#, r#""id":null,"#, ""]))
    });
    let target = dice.mostly(&["/rpc", "/rpc", "/rpc", "/RPC/", "/api/../rpc", "/rpc?method=restart"]);
    dice.body(Case::new("POST", target), JSON, &text)
}

pub(super) fn mcp(dice: &mut Dice) -> Case {
    let name = dice.members("name", &[r#""read""#, r#""r\u0065ad""#, r#""erase""#]);
    let paths =
        [r#""/notes/a""#, r#""\/notes//./a""#, r#""/notes/a/""#, r#""/notes/\u002e./key""#, r#""/key""#];
    let arguments = format!(r#""arguments":{{{}}}"#, dice.members("path", &paths));
    let again = dice.mostly(&["", "", "", r#","arguments":{"path":"/key"}"#, r#","Name":"erase""#]);
    let call =
        format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{{name},{arguments}{again}}}}}"#);
    let text = if dice.one_in(8) { format!("[{call}]") } else { call };
    let case = Case::new("POST", "/mcp").header("Accept", "application/json, text/event-stream");
    dice.body(case, JSON, &text)
}

fn one_or_a_batch(dice: &mut Dice, members: impl Fn(&mut Dice) -> String) -> String {
    match dice.one_in(5) {
        true => format!("[{{{}}},{{{}}}]", members(dice), members(dice)),
        false => format!("{{{}}}", members(dice)),
    }
}
