//! What a body asks for, in words that the audit log can hold: names, and never an argument.

use super::graphql::{self, Item};
use super::{Route, rpc};
use crate::jsonrpc::Call;
use crate::schema::Protocol;
use crate::tools::CALL_TOOL;

impl Route<'_, '_> {
    /// Such as `mutation addStar`, `eth_call` or `tools/call search`, each once. Empty on a REST endpoint, and for a
    /// body that is malformed.
    pub fn operations(&self, body: &[u8]) -> Vec<String> {
        let Some(endpoint) = &self.endpoint.inspection else { return Vec::new() };
        let mut all: Vec<String> = match endpoint.protocol {
            Protocol::Graphql => graphql::of_request(self.head, &self.query, body)
                .iter()
                .flatten()
                .filter_map(of_item)
                .collect(),
            Protocol::JsonRpc | Protocol::Mcp => {
                let calls = rpc::calls(endpoint, self.head, body).unwrap_or_default();
                calls.iter().map(|call| of_call(call, endpoint.protocol)).collect()
            }
            _ => Vec::new(),
        };
        all.sort();
        all.dedup();
        all
    }

    /// The same, for a text message on the WebSocket that this request opened.
    pub fn operations_of_message(&self, text: &[u8]) -> Vec<String> {
        let is_read = self.judges().any(|judge| judge.reads_graphql);
        let item = is_read.then(|| graphql::of_message(text).ok()?).flatten();
        item.iter().filter_map(of_item).collect()
    }
}

fn of_item(item: &Item) -> Option<String> {
    let Item::Given(operation) = item else { return None };
    Some(operation.fields.iter().fold(operation.kind.as_str().into(), |all: String, field| all + " " + field))
}

fn of_call(call: &Call, protocol: Protocol) -> String {
    match call.params().get_str("name") {
        Some(tool) if protocol == Protocol::Mcp && call.method == CALL_TOOL => format!("{CALL_TOOL} {tool}"),
        _ => call.method.clone(),
    }
}
