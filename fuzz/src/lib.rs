//! What the fuzz targets share. Each target states its properties at the top of its file.

pub mod credentials;
pub mod files;
pub mod reference;

use std::hash::{DefaultHasher, Hasher};
use std::sync::LazyLock;

use reeve_policies::network::{Address, Destination};
use reeve_policies::{Decision, Host, Policy, RequestData, Verdict};

/// `api.test:443`
pub static API: LazyLock<Destination<'static>> = LazyLock::new(|| destination("api.test"));

pub fn destination(host: &str) -> Destination<'static> {
    let host = Box::leak(Box::new(Host::parse(host).expect("it is a host")));
    Destination { host, port: 443, address: Address::Unchecked, caller: None }
}

/// `yaml` is a policy without its version.
pub fn policy(yaml: &str) -> Policy {
    Policy::from_yaml(&format!("version: 1\n{yaml}")).unwrap_or_else(|error| panic!("{error}")).policy
}

/// The `network_policies` of a policy. Each endpoint is given by its keys, and is enforced on port 443.
pub fn endpoints(each: &[&str]) -> String {
    let each: Vec<_> =
        each.iter().map(|keys| format!("{{ port: 443, enforcement: enforce, {keys} }}")).collect();
    format!("network_policies: {{ n: {{ binaries: [{{ path: /a }}], endpoints: [{}] }} }}\n", each.join(", "))
}

/// Whatever the verdict, its reason must be fit for a log.
pub fn is_allowed(decision: Decision<'_>) -> bool {
    assert!(!decision.reason().contains(char::is_control), "{:?}", decision.reason());
    decision.verdict() == Verdict::Allow
}

/// Whether a client may send this message to the server `s`.
pub fn allows_message(policy: &Policy, message: &str) -> bool {
    let request = serde_json::json!({ "server": "s", "body": message }).to_string();
    is_allowed(RequestData::decide_json(request.as_bytes(), policy, Default::default()))
}

/// The same, for a request with this method and these `params`.
pub fn allows_call(policy: &Policy, method: &str, params: serde_json::Value) -> bool {
    let message = serde_json::json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    allows_message(policy, &message.to_string())
}

/// The first lines of an input, and then all the rest. What is missing is empty.
pub fn fields<const N: usize>(input: &str) -> [&str; N] {
    let mut fields = input.splitn(N, '\n');
    [(); N].map(|()| fields.next().unwrap_or_default())
}

/// A number that changes with every byte, so that an input makes its own further choices.
pub fn dice(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

/// Ways for a stream to arrive: whole, in two, in small pieces, and byte by byte.
pub fn splits(bytes: &[u8]) -> [Vec<&[u8]>; 4] {
    let dice = dice(bytes) as usize;
    let (head, tail) = bytes.split_at(dice % (bytes.len() + 1));
    [vec![bytes], vec![head, tail], bytes.chunks(2 + (dice >> 24) % 14).collect(), bytes.chunks(1).collect()]
}
