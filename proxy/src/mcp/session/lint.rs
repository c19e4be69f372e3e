//! Warns of rules that name tools or arguments which the server does not have. Such a deny blocks nothing.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use parking_lot::Mutex;
use reeve_policies::Policy;
use reeve_policies::json::{Json, JsonBuf};

use crate::mcp::protocol::List;
use crate::mcp::upstream::Link;

/// Past this many, what was checked is forgotten, and is warned of again.
const MAX_REMEMBERED: usize = 4096;

/// The pairs of policy revision and server that have been checked. Each is a hash: a string kept from every
/// reload would hold on to the page of the heap around it.
#[derive(Default)]
pub(crate) struct Lint(Mutex<HashSet<u64>>);

impl Lint {
    /// `tools` is the server's whole list, if that is at hand.
    pub(super) fn check(
        &self,
        policy: Arc<Policy>,
        server: &str,
        link: &Arc<Link>,
        tools: Option<&[Json<'_>]>,
    ) {
        let mut checked = self.0.lock();
        if checked.len() >= MAX_REMEMBERED {
            checked.clear();
        }
        let pair = checked.hasher().hash_one((policy.revision(), server));
        if !checked.insert(pair) {
            return;
        }
        drop(checked);
        if let Some(tools) = tools {
            return warn(&policy, server, tools);
        }
        let (link, server) = (link.clone(), server.to_owned());
        tokio::spawn(async move {
            if let Ok(tools) = link.read_list(List::Tools).await {
                warn(&policy, &server, &tools.iter().map(JsonBuf::as_json).collect::<Vec<_>>());
            }
        });
    }
}

fn warn(policy: &Policy, server: &str, tools: &[Json<'_>]) {
    policy.check_against_tools(server, tools).iter().for_each(|warning| tracing::warn!("{warning}"));
}
