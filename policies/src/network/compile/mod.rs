//! From `network_policies` as written to endpoints, with OpenShell's load errors.

mod endpoint;
mod inspection;
mod middleware;
mod overlap;
mod rule;

use std::sync::Arc;

pub(crate) use endpoint::{path as endpoint_path, specificity};
pub(crate) use inspection::reads_graphql;

use super::Network;
use crate::Diagnostic;
use crate::load::{Context, Part};
use crate::pattern::{Dialect, Pattern, PatternSet};
use crate::schema::{Binary, NetworkPolicy, Text};
use crate::text::Quoted;

/// The most endpoints in a policy, with all that it includes.
const MAX_ENDPOINTS: usize = 20_000;
/// Programs that run other people's code: a rule for one is a rule for every script.
const INTERPRETERS: [&str; 10] =
    ["bash", "bun", "deno", "java", "node", "perl", "php", "python", "ruby", "sh"];

pub(crate) fn compile(parts: &[Part], cx: &mut Context) -> Network {
    let mut policies: Vec<_> = parts
        .iter()
        .flat_map(|part| part.document.network_policies.iter().map(move |(key, policy)| (key, part, policy)))
        .collect();
    policies.sort_by_key(|(key, ..)| &key.value);
    let mut endpoints = Vec::new();
    'policies: for (key, part, policy) in policies {
        let binaries = binaries(key, policy, cx);
        let name = policy.name.as_ref().filter(|name| !name.is_empty()).unwrap_or(key);
        for (at, written) in policy.endpoints.iter().enumerate() {
            if endpoints.len() == MAX_ENDPOINTS {
                cx.report(
                    Diagnostic::error(format!("the policy has more than {MAX_ENDPOINTS} endpoints"))
                        .at(written),
                );
                break 'policies;
            }
            let origin = part.origin(format_args!("network_policies.{}.endpoints[{at}]", key.value), written);
            if !written.is_left_out {
                let endpoint = endpoint::compile(written, origin, name, &binaries, cx);
                endpoints.extend(endpoint.filter(|_| endpoint::is_current(written, cx)));
            }
        }
    }
    overlap::check(&endpoints, cx);
    let hosts = PatternSet::new(endpoints.iter().map(|endpoint| &endpoint.host).enumerate());
    Network { middlewares: middleware::compile(parts, &endpoints, cx), endpoints, hosts }
}

fn binaries(key: &Text, policy: &NetworkPolicy, cx: &mut Context) -> Arc<[Pattern]> {
    if policy.binaries.is_empty() && !policy.endpoints.is_empty() {
        let warning = Diagnostic::warning(format!(
            "{} has no `binaries`, so no program in a sandbox matches it",
            Quoted(key)
        ));
        cx.report(warning.at(key).help("list the programs, or `{ path: \"/**\" }` for any"));
    }
    let compile = |Binary { path, harness }: &Binary| {
        if let Some(harness) = harness {
            cx.report(Diagnostic::warning("`harness` has no effect").at(harness).help("remove it"));
        }
        let program =
            path.rsplit('/').next().unwrap_or_default().trim_end_matches(|c: char| !c.is_ascii_alphabetic());
        if !path.starts_with(['/', '*']) {
            let warning = Diagnostic::warning("this never matches: a program is known by its absolute path");
            cx.report(warning.at(path).help("write the path that `readlink -f` gives"));
        } else if INTERPRETERS.contains(&program) {
            cx.report(
                Diagnostic::warning(format!(
                    "`{program}` is an interpreter: every script that it runs matches"
                ))
                .at(path),
            );
        }
        if path.contains('*') { cx.glob(path, Dialect::Path) } else { Some(Pattern::literal(path)) }
    };
    policy.binaries.iter().filter_map(compile).collect()
}
