//! The prover against the evaluator, on random pairs of policies over alphabets small enough to try every request.
//!
//! A proof must survive all of a domain's requests, and an example must replay. `REEVE_PAIRS` sets how many pairs each
//! domain gets, and `REEVE_SEED` the first seed.

mod arguments;
mod dice;
mod files;
mod network;
mod protocols;
mod tools;

use std::time::{Duration, Instant};

use reeve_policies::files::Folders;
use reeve_policies::{Policy, RequestData, Verdict};
use reeve_proof::{Machine, Outcome, Reason};
use serde_json::{Value, json};

use dice::Dice;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |number| number.parse().expect("a number"))
}

fn verdict(request: &RequestData, policy: &Policy) -> Verdict {
    request.decide(policy, Folders::default()).expect("a request").verdict()
}

fn exceeds(request: &RequestData, candidate: &Policy, boundary: &Policy) -> bool {
    let switches =
        |policy| request.endpoint(policy).map(|it| [it.settings.plaintext, it.settings.allow_encoded_slash]);
    let is_switched_on = || {
        let is_sent = request.url.is_some() || request.raw == Some(true);
        is_sent
            && switches(candidate).zip(switches(boundary)).is_some_and(|(a, b)| a[0] & !b[0] || a[1] & !b[1])
    };
    match verdict(request, candidate) {
        Verdict::Deny => false,
        ours => ours > verdict(request, boundary) || is_switched_on(),
    }
}

fn agree(policy: fn(&Dice) -> Value, requests: Vec<Value>) {
    let read = |line: &str| serde_json::from_str::<RequestData>(line).expect("a request");
    let requests: Vec<_> = requests.into_iter().map(|line| (read(&line.to_string()), line)).collect();
    let root = tempfile::tempdir().expect("a folder");
    let machine = Machine { rootfs: Some(root.path().into()), ..Machine::default() };
    let (wanted, mut proofs, mut examples, mut unsupported) = (setting("REEVE_PAIRS", 100), 0, 0, 0);
    for seed in (setting("REEVE_SEED", 0)..).take(100 * wanted as usize) {
        let texts = Dice::pair(seed).map(|dice| merged(json!({"version": 1}), policy(&dice)).to_string());
        let load = || texts.each_ref().map(|text| Policy::from_yaml(text).ok().map(|loaded| loaded.policy));
        let [Some(candidate), Some(boundary)] = load() else { continue };
        if candidate.revision() == boundary.revision() {
            continue;
        }
        let case = format!("seed {seed}\ncandidate: {}\nboundary: {}", texts[0], texts[1]);
        let [ours, theirs] = load().map(|policy| policy.expect("it loaded before"));
        match reeve_prover::check(ours, theirs, &machine, Instant::now() + Duration::from_secs(120)) {
            Outcome::Within => {
                // `mcp.versions` is not proved.
                let boundary = &without_versions(&texts[1]);
                let found = requests.iter().find(|(request, _)| exceeds(request, &candidate, boundary));
                assert!(
                    found.is_none(),
                    "a false proof: {:?}\n{case}",
                    found.map(|(_, line)| line.to_string())
                );
                proofs += 1;
            }
            Outcome::Exceeds(example) => {
                let line = example.request.expect("a request");
                assert!(exceeds(&read(line.get()), &candidate, &boundary), "a false example: {line}\n{case}");
                examples += 1;
            }
            Outcome::Undecided(why) if why.code == Reason::UnsupportedPolicyShape => unsupported += 1,
            Outcome::Undecided(why) => panic!("no answer: {why}\n{case}"),
        }
        if proofs + examples == wanted {
            break;
        }
    }
    let tried = requests.len();
    println!(
        "{proofs} proofs, each held against {tried} requests; {examples} examples; {unsupported} unsupported"
    );
    assert!(unsupported <= wanted / 200, "too much is not modelled");
    assert!(
        proofs + examples == wanted && proofs.min(examples) >= wanted / 10,
        "the pairs are too much alike"
    );
}

fn without_versions(policy: &str) -> Policy {
    let mut policy: Value = policy.parse().expect("JSON");
    let endpoints = policy.pointer_mut("/network_policies/n/endpoints").and_then(Value::as_array_mut);
    for options in endpoints.into_iter().flatten().filter_map(|it| it.get_mut("mcp")?.as_object_mut()) {
        options.remove("versions");
    }
    Policy::from_yaml(&policy.to_string()).expect("it loaded before").policy
}

fn merged(mut base: Value, more: Value) -> Value {
    for (key, value) in more.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        base[key] = value.clone();
    }
    base
}

/// Every way to merge one item of each list.
fn product(lists: &[Vec<Value>]) -> Vec<Value> {
    lists.iter().fold(vec![json!({})], |all, list| {
        all.iter().flat_map(|base| list.iter().map(|more| merged(base.clone(), more.clone()))).collect()
    })
}

/// An object with this key for each item of the array.
fn each(key: &str, values: Value) -> Vec<Value> {
    values.as_array().into_iter().flatten().map(|value| json!({ key: value })).collect()
}
