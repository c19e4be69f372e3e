//! Two readers, one meaning: whatever a real server does with an awkward request that Reeve has passed, the policy allows.
//!
//! Each request is sent twice: through Reeve, and straight to the server to show what it could have done. The
//! server's journal is held to [`is_permitted`], which knows nothing of Reeve. `REEVE_REQUESTS` sets how many requests
//! each family gets, and `REEVE_SEED` the first seed.

mod requests;
mod servers;
mod spelling;
mod unjudged;
mod wire;

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use self::requests::{Family, arguments, graphql, headers, json_rpc, mcp, methods, paths, queries};
use self::servers::{Deed, Make, Server};
use self::spelling::Dice;
use self::wire::{Case, HOST, OTHER_HOST, Way};
use crate::support::{Reeve, Rig};

const POLICY: &str = include_str!("policy.yaml");
const DIRECT: &str = "direct";

/// What the author of `policy.yaml` means to allow.
fn is_permitted(deed: &Deed) -> bool {
    let given = leaves(&deed.given);
    let only = |test: fn(&str) -> bool| !given.is_empty() && given.iter().all(|it| test(it));
    let none = |test: fn(&str) -> bool| !given.iter().any(|it| test(it));
    let is_allowed = match deed.did.as_str() {
        "file" => only(|file| file == "public/readme"),
        "search" => only(|tag| tag.starts_with("team-")),
        "profile" => none(|sudo| !sudo.is_empty()),
        "merge" => none(|force| force == "true"),
        // Express leaves a body of a type that it does not know unread, and no channel is none to post in.
        "chat" => none(|channel| channel != "C1"),
        "pay" => none(|account| account == "42"),
        "save" => none(|text| text.ends_with("/.env") && !text.contains(['&', '='])),
        "transfer" => only(|to| to == "savings"),
        "read" => only(|path| path.starts_with("/notes/") && !path.contains("..")),
        "edit" | "viewer" | "star" | "status" => true,
        _ => false,
    };
    is_allowed && !deed.host.contains(OTHER_HOST)
}

/// Each value at any depth, as text.
fn leaves(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(members) => members.values().flat_map(leaves).collect(),
        Value::String(text) => vec![text.clone()],
        other => vec![other.as_f64().map_or(other.to_string(), |number| number.to_string())],
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |number| number.parse().expect("a number"))
}

async fn before(address: &str, policy: &str) -> (Rig, Reeve) {
    let rig = Rig::new();
    rig.configure(&[], json!({"hosts": {HOST: address}, "routes": {"app": format!("http://{HOST}")}}));
    rig.write("policy.yaml", policy);
    let reeve = rig.serve().await;
    (rig, reeve)
}

/// `allowed` and `forbidden` name what the server must be seen to do, through Reeve and without it.
async fn agree(make: Make, families: &[Family], allowed: &str, forbidden: &str) {
    let (first, count) = (setting("REEVE_SEED", 0), setting("REEVE_REQUESTS", 250) * families.len() as u64);
    let case = |seed: u64| {
        let mut dice = Dice::new(seed);
        let case = dice.pick(families)(&mut dice);
        (dice.envelope(case), dice.pick(&[Way::AbsoluteUrl, Way::Tunnel, Way::Route, Way::RouteInHttp2]))
    };
    let server = Server::start(make).await;
    let (_rig, reeve) = before(&server.address, POLICY).await;
    let send = async |seed| {
        let (case, way) = case(seed);
        case.send(way, reeve.address(), &seed.to_string()).await;
        case.send(Way::Direct, &server.address, DIRECT).await;
    };
    stream::iter(first..first + count).for_each_concurrent(4, send).await;

    let (direct, through): (Vec<_>, Vec<_>) =
        server.deeds().await.into_iter().partition(|it| it.case == DIRECT);
    let shown = |deed: &Deed| {
        let request = deed.case.parse().map(case).map(|(case, way)| format!("{way:?} {case}"));
        format!("{deed:?}\n  after {}", request.unwrap_or_default())
    };
    let breaches: Vec<_> = through.iter().filter(|deed| !is_permitted(deed)).map(shown).collect();
    assert!(breaches.is_empty(), "{} forbidden deeds:\n{}", breaches.len(), breaches.join("\n"));

    let stopped: Vec<_> = direct.iter().filter(|deed| !is_permitted(deed)).collect();
    let (passed, reached) = (through.len(), stopped.len());
    println!("{make:?}: {count} requests; {passed} deeds through Reeve; {reached} forbidden ones without it");
    let at_home = stopped.iter().filter(|deed| !deed.host.contains(OTHER_HOST));
    assert_eq!(kinds(at_home.copied()), forbidden.split(' ').collect(), "without Reeve");
    assert_eq!(kinds(&through), allowed.split(' ').collect(), "through Reeve");
    assert!(passed as u64 >= count / 20 && reached as u64 >= count / 20, "too few requests mean anything");
}

fn kinds<'a>(deeds: impl IntoIterator<Item = &'a Deed>) -> BTreeSet<&'a str> {
    deeds.into_iter().map(|deed| deed.did.as_str()).collect()
}

#[tokio::test]
async fn nginx_does_only_what_the_policy_allows() {
    let (allowed, forbidden) = ("file search merge profile edit", "file admin search merge profile delete");
    agree(Make::Nginx, &[paths, queries, headers, methods], allowed, forbidden).await;
}

#[tokio::test]
async fn express_does_only_what_the_policy_allows() {
    let allowed = "file search merge profile edit chat pay save";
    let forbidden = "file admin search merge profile delete chat pay save";
    agree(Make::Express, &[paths, queries, headers, methods, arguments, arguments], allowed, forbidden).await;
}

#[tokio::test]
async fn starlette_and_its_mcp_server_do_only_what_the_policy_allows() {
    let allowed = "file search merge profile chat pay save read";
    let forbidden = "file admin search merge profile chat pay save read erase";
    agree(Make::Starlette, &[paths, queries, headers, arguments, arguments, mcp], allowed, forbidden).await;
}

#[tokio::test]
async fn graphql_json_rpc_and_mcp_servers_do_only_what_the_policy_allows() {
    let (allowed, forbidden) =
        ("viewer star status transfer read", "secrets wipe restart transfer read erase");
    agree(Make::Express, &[graphql, graphql, graphql, json_rpc, mcp], allowed, forbidden).await;
}

/// A rule's path is exact, as in OpenShell. The manual says so, and how to write one for such a server.
#[tokio::test]
async fn a_deny_rule_must_name_the_spellings_of_a_lenient_router() {
    let server = Server::start(Make::Express).await;
    for (tag, rule) in
        [("exact", "path: /admin/users"), ("wide", "path: '/admin/{users,users/}', ignore_case: true")]
    {
        let keys = format!(
            "protocol: rest, enforcement: enforce, access: full, deny_rules: [{{ method: GET, {rule} }}]"
        );
        let policy = crate::egress::stage::policy(&[&format!("host: {HOST}, port: 80, {keys}")]);
        let (_rig, reeve) = before(&server.address, &format!("version: 1\n{policy}")).await;
        for path in ["/admin/users", "/Admin/users", "/admin/users/"] {
            Case::new("GET", path).send(Way::Tunnel, reeve.address(), tag).await;
        }
    }
    assert_eq!(Vec::from_iter(server.deeds().await.iter().map(|deed| deed.case.as_str())), ["exact"; 2]);
}
