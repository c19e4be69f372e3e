//! `filesystem_policy`

use serde_json::{Value, json};

use crate::{Dice, agree, each, product};

#[test]
fn paths() {
    fn policy(dice: &Dice) -> Value {
        let paths =
            |most| dice.list(0, most, |dice| dice.pick(json!(["/a", "/a/b", "/a/b/c", "/ab", "/b", "/"])));
        let section = json!({
            "read_only": paths(2), "read_write": paths(2), "deny": paths(1), "protect": paths(1), "unix_sockets": paths(1),
        });
        json!({"filesystem_policy": section})
    }
    let paths = json!(["/", "/a", "/a/x", "/a/b", "/a/b/x", "/a/b/c", "/a/b/c/x", "/ab", "/b", "/b/x", "/x"]);
    agree(policy, product(&[each("file", paths), each("access", json!(["read", "write", "connect"]))]));
}
