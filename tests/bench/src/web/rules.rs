//! The policies that Reeve is measured with, and a request that each allows and one that it refuses.

use serde_json::{Value, json};

use super::HOST;
use super::origin::{BLOB, ECHO};

pub(crate) const PATH: &str = "/repos/acme/app/issues/1";
const RPC: &str = "/rpc";
const BODY_BYTES: usize = 1024;
const PER_HOST: usize = 10;

#[derive(Clone, Copy)]
pub(crate) enum Rules {
    Ten,
    OnOneEndpoint(usize),
    TenAHost(usize),
    Graphql,
    JsonRpc,
    Mcp,
}

pub(crate) struct Call {
    pub(crate) method: &'static str,
    pub(crate) path: &'static str,
    pub(crate) body: String,
}

impl Rules {
    pub(crate) fn policy(self, port: u16) -> Value {
        let endpoint = |host: &str, protocol, rules: Vec<Value>| {
            let rules: Vec<_> = rules.into_iter().map(|rule| json!({"allow": rule})).collect();
            json!({"host": host, "port": port, "protocol": protocol, "enforcement": "enforce", "rules": rules})
        };
        let rest = |(method, path): (&str, String)| json!({"method": method, "path": path});
        let folders = ["branches", "commits", "issues", "labels", "pulls", "releases", "tags"];
        let reads = folders.map(|folder| ("GET", format!("/repos/acme/*/{folder}/**")));
        let others = [("GET", ECHO.to_owned()), ("GET", format!("{BLOB}*")), ("PUT", format!("{BLOB}*"))];
        let ten = reads.into_iter().chain(others).map(rest);
        let more = |n| rest(("GET", format!("/repos/*/app{n}/contents/**")));
        let inspected = |protocol, rule| {
            let mut endpoint = endpoint(HOST, protocol, vec![rule]);
            endpoint["path"] = RPC.into();
            vec![endpoint]
        };
        let (mut own, mut endpoints) = (Vec::new(), Vec::new());
        match self {
            Rules::Ten => {}
            Rules::OnOneEndpoint(count) => own.extend((PER_HOST..count).map(more)),
            Rules::TenAHost(count) => endpoints.extend((1..count / PER_HOST).map(|host| {
                let rules = (host * PER_HOST..).take(PER_HOST).map(more).collect();
                endpoint(&format!("api{host}.bench.test"), "rest", rules)
            })),
            Rules::Graphql => {
                endpoints =
                    inspected("graphql", json!({"operation_type": "query", "fields": ["repository"]}));
            }
            Rules::JsonRpc => {
                let rule = json!({"method": "eth_call", "arguments": {"0.to": {"any": ["0xdac17f958d"]}}});
                endpoints = inspected("json-rpc", rule);
            }
            Rules::Mcp => {
                let arguments = json!({"path": {"under": "/notes"}});
                endpoints = inspected(
                    "mcp",
                    json!({"method": "tools/call", "tool": "write", "arguments": arguments}),
                );
            }
        }
        // Last, so that no rule is found sooner for its place.
        let mut last = endpoint(HOST, "rest", own.into_iter().chain(ten).collect());
        last["path"] = "/repos/**".into();
        endpoints.push(last);
        json!({"version": 1, "network_policies": {"api": {"binaries": [{"path": "/**"}], "endpoints": endpoints}}})
    }

    pub(crate) fn call(self, is_allowed: bool) -> Call {
        let choose = |allowed, refused| if is_allowed { allowed } else { refused };
        let rpc = |method, params| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let body = match self {
            Rules::Ten | Rules::OnOneEndpoint(_) | Rules::TenAHost(_) => {
                return Call { method: choose("GET", "DELETE"), path: PATH, body: String::new() };
            }
            Rules::Graphql => {
                let query = format!(
                    "query Issues($owner: String!, $name: String!, $after: String) {{ {}(owner: $owner, name: $name) {{ \
                     issues(first: 50, after: $after, states: [OPEN], orderBy: {{field: UPDATED_AT, direction: DESC}}) {{ \
                     totalCount pageInfo {{ hasNextPage endCursor }} nodes {{ ...Issue }} }} }} }} \
                     fragment Issue on Issue {{ number title url createdAt updatedAt author {{ login }} \
                     labels(first: 10) {{ nodes {{ name color }} }} comments {{ totalCount }} }}",
                    choose("repository", "viewer")
                );
                json!({"query": query, "variables": {"owner": "acme", "name": "app", "after": "PADDING"}})
            }
            Rules::JsonRpc => {
                rpc("eth_call", json!([{"to": choose("0xdac17f958d", "0x0"), "data": "PADDING"}, "latest"]))
            }
            Rules::Mcp => {
                let arguments = json!({"path": choose("/notes/a.md", "/etc/passwd"), "text": "PADDING"});
                rpc("tools/call", json!({"name": "write", "arguments": arguments}))
            }
        };
        let body = body.to_string();
        let padding = "x".repeat(BODY_BYTES + "PADDING".len() - body.len());
        Call { method: "POST", path: RPC, body: body.replace("PADDING", &padding) }
    }
}
