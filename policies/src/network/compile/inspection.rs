//! What an endpoint's `protocol` needs, refuses, and makes of `access`.

use std::collections::BTreeMap;

use super::endpoint::Written;
use super::rule::{self, RuleCompiler};
use crate::load::{Context, Lists};
use crate::mcp::Revision;
use crate::network::rpc::CORE_METHODS;
use crate::network::{
    CallMatcher, DEFAULT_MAX_BODY_BYTES, GraphqlMatcher, Inspection, Operation, OperationType,
    RequestMatcher, RestMatcher, WEBSOCKET_TEXT,
};
use crate::pattern::Pattern;
use crate::rules::{Effect, Rule, RuleSet};
use crate::schema::{self, Access, McpOptions, PersistedQueries, Protocol};
use crate::text::{Quoted, suggest};
use crate::yaml::Spanned;
use crate::{Diagnostic, Enforcement, Origin, Span};

pub(super) fn compile(written: &Written, origin: &Origin, cx: &mut Context) -> Option<Inspection> {
    check_options(written, cx);
    let protocol = inspected_protocol(written, cx)?;
    let default = McpOptions::default();
    let mcp = written.mcp.as_deref().unwrap_or(&default);
    check_grants(written, protocol, mcp.allow_all_known_mcp_methods, cx);

    let strict_tool_names = mcp.strict_tool_names.unwrap_or(true);
    let compiler = RuleCompiler { protocol, allow_all: mcp.allow_all_known_mcp_methods, strict_tool_names };
    let lists = Lists {
        allow: items(&written.rules),
        ask: items(&written.ask_rules),
        deny: items(&written.deny_rules),
    };
    // From the rules as written, so that one that expires does not widen the rest.
    let names_tools = lists.allow.iter().any(|rule| rule.allow.tool.is_some() || rule.allow.params.is_some());
    let reads_graphql = reads_graphql(written);
    let compile = |cx: &mut Context, rule: &_, effect| compiler.compile(rule, effect, cx);
    let mut rules = cx.rules(origin, lists, compile);
    if !written.approved.is_empty() {
        let approved = Lists { allow: &written.approved, ask: &[], deny: &[] };
        rules.extend(cx.rules(&origin.child("approved", written), approved, compile));
    }
    check_together(&rules, names_tools, reads_graphql, cx);

    let implied = |origin: Origin, matcher| Rule { origin, effect: Effect::Allow, expires: None, matcher };
    if let Some(access) = &written.access {
        rules.extend(
            preset(protocol, access.value)
                .into_iter()
                .map(|matcher| implied(origin.child("access", access), matcher)),
        );
    }
    if let Some(options) = written.mcp.as_ref().filter(|mcp| mcp.allow_all_known_mcp_methods) {
        let methods =
            CORE_METHODS.iter().map(|(name, _)| *name).filter(|name| !names_tools || *name != "tools/call");
        let matcher = CallMatcher {
            mcp: true,
            methods: methods.map(Pattern::literal).collect(),
            ..CallMatcher::default()
        };
        rules.push(implied(
            origin.child("mcp.allow_all_known_mcp_methods", options),
            RequestMatcher::Call(matcher),
        ));
    }

    let json_rpc_limit = written.json_rpc.as_ref().map(|options| options.max_body_bytes);
    let limit = match protocol {
        Protocol::Mcp if mcp.max_body_bytes > 0 => Some(mcp.max_body_bytes),
        Protocol::Mcp | Protocol::JsonRpc => json_rpc_limit,
        _ => written.graphql_max_body_bytes.as_deref().copied().filter(|_| reads_graphql),
    };
    Some(Inspection {
        protocol,
        enforcement: enforcement(written, cx),
        access: written.access.as_deref().copied(),
        reads_bodies: rules
            .iter()
            .any(|rule| matches!(&rule.matcher, RequestMatcher::Rest(rest) if !rest.arguments.is_empty())),
        rules: RuleSet::new(rules, RequestMatcher::keys),
        max_body_bytes: limit
            .filter(|limit| *limit > 0)
            .map_or(DEFAULT_MAX_BODY_BYTES, |limit| limit as usize),
        reads_graphql,
        persisted_queries: persisted_queries(written, cx),
        mcp_versions: versions(mcp, cx),
        strict_tool_names,
    })
}

/// Whether operations are judged there.
pub(crate) fn reads_graphql(written: &schema::Endpoint) -> bool {
    let allows = items(&written.rules).iter().map(|rule| &rule.allow);
    let mut rules = allows.chain(items(&written.ask_rules)).chain(items(&written.deny_rules));
    written.protocol.as_deref() == Some(&Protocol::Graphql) || rules.any(|rule| rule::is_graphql(rule))
}

fn items<T>(list: &Option<Spanned<Vec<T>>>) -> &[T] {
    list.as_ref().map_or(&[], |list| list)
}

fn place<T>(key: &Option<Spanned<T>>) -> Option<&Span> {
    key.as_ref().map(|key| &key.span)
}

/// The protocol, if it is one whose requests are judged.
fn inspected_protocol(written: &Written, cx: &mut Context) -> Option<Protocol> {
    let grants = place(&written.access).or(place(&written.rules));
    let restrictions =
        [&written.deny_rules, &written.ask_rules].into_iter().flatten().find(|rules| !rules.is_empty());
    let Some(protocol) = &written.protocol else {
        if let Some(rules) = restrictions {
            cx.report(
                Diagnostic::error("deny and ask rules need a `protocol`")
                    .at(rules)
                    .help("add `protocol: rest`"),
            );
        } else if let Some(idle) = grants.or(place(&written.enforcement)) {
            let warning =
                Diagnostic::warning("with no `protocol` this has no effect: requests here are not inspected");
            cx.report(warning.at(idle).help("add `protocol: rest` and `enforcement: enforce`"));
        }
        return None;
    };
    match protocol.value {
        Protocol::Tcp => {
            let switches = [
                &written.allow_encoded_slash,
                &written.request_body_credential_rewrite,
                &written.websocket_credential_rewrite,
            ];
            let extra = grants
                .or(restrictions.map(|rules| &rules.span))
                .or(place(&written.enforcement))
                .or(place(&written.path))
                .or(place(&written.credential_signing))
                .or(switches.into_iter().find(|switch| switch.value).map(|switch| &switch.span));
            if let Some(extra) = extra {
                let error =
                    Diagnostic::error("`protocol: tcp` relays bytes, and takes no setting for requests");
                cx.report(error.at(extra).help("remove this, or change the protocol"));
            }
        }
        Protocol::Sql if written.enforcement.as_deref() == Some(&Enforcement::Enforce) => {
            cx.report(
                Diagnostic::error("`protocol: sql` cannot be enforced")
                    .at(protocol)
                    .help("use `protocol: tcp`"),
            );
        }
        Protocol::Sql => {
            let warning =
                Diagnostic::warning("Reeve does not read SQL, so it cannot audit this endpoint").at(protocol);
            cx.cannot_enforce(warning.help("use `protocol: tcp`, with no rules"));
        }
        inspected => return Some(inspected),
    }
    None
}

/// Options that belong to another protocol.
fn check_options(written: &Written, cx: &mut Context) {
    let is = |protocols: &[Protocol]| {
        written.protocol.as_ref().is_some_and(|protocol| protocols.contains(protocol))
    };
    if let Some(mcp) = written.mcp.as_ref().filter(|_| !is(&[Protocol::Mcp])) {
        cx.report(Diagnostic::error("`mcp` options need `protocol: mcp`").at(mcp));
    }
    let graphql = place(&written.persisted_queries)
        .or(place(&written.graphql_persisted_queries))
        .or(place(&written.graphql_max_body_bytes));
    for (option, protocols) in [
        (place(&written.json_rpc), [Protocol::JsonRpc, Protocol::Mcp]),
        (graphql, [Protocol::Graphql, Protocol::Websocket]),
    ] {
        if let Some(option) = option.filter(|_| !is(&protocols)) {
            let message = "this option has no effect with this endpoint's `protocol`";
            cx.report(
                if is(&[Protocol::Tcp]) { Diagnostic::error(message) } else { Diagnostic::warning(message) }
                    .at(option),
            );
        }
    }
}

fn check_grants(written: &Written, protocol: Protocol, allow_all: bool, cx: &mut Context) {
    let has_rules = !items(&written.rules).is_empty();
    let error = match (&written.access, protocol) {
        (Some(access), Protocol::Mcp | Protocol::JsonRpc) => {
            Diagnostic::error("`access` has no meaning for MCP and JSON-RPC")
                .at(access)
                .help("list the methods in `rules`")
        }
        (Some(access), _) if has_rules => {
            Diagnostic::error("an endpoint takes `access` or `rules`, not both")
                .at(access)
                .help("spell the access out as rules, or put the rules on a second endpoint")
        }
        (None, _) if !has_rules && !allow_all && items(&written.ask_rules).is_empty() => {
            Diagnostic::error("an endpoint with a `protocol` needs `rules` or `access`")
                .at(written)
                .help("say what is allowed: deny rules only take away from that")
        }
        _ => return,
    };
    cx.report(error);
}

/// Rules that cannot stand on one endpoint.
fn check_together(rules: &[Rule<RequestMatcher>], names_tools: bool, reads_graphql: bool, cx: &mut Context) {
    for rule in rules {
        let (message, help) = match &rule.matcher {
            RequestMatcher::Call(call)
                if names_tools && rule.effect != Effect::Ask && call.covers_every_tool() =>
            {
                (
                    "this rule covers every tool, which leaves the rules for single tools without effect",
                    "name its tools, or remove it",
                )
            }
            RequestMatcher::Rest(rest)
                if reads_graphql
                    && rule.effect.is_allow()
                    && rest.method.as_deref() == Some(WEBSOCKET_TEXT) =>
            {
                ("beside GraphQL rules, messages are judged as operations", "remove this rule")
            }
            _ => continue,
        };
        cx.report(Diagnostic::error(message).at(&rule.origin).help(help));
    }
}

fn preset(protocol: Protocol, access: Access) -> Vec<RequestMatcher> {
    let methods: &[&str] = match (protocol, access) {
        (Protocol::Graphql, _) => {
            let types = [OperationType::Query, OperationType::Mutation, OperationType::Subscription];
            let granted = types.into_iter().zip([Access::ReadOnly, Access::ReadWrite, Access::Full]);
            let matcher = |(kind, _)| {
                RequestMatcher::Graphql(GraphqlMatcher {
                    operation_type: Some(kind),
                    ..GraphqlMatcher::default()
                })
            };
            return granted.filter(|(_, needed)| *needed <= access).map(matcher).collect();
        }
        (_, Access::Full) => return vec![RequestMatcher::Rest(RestMatcher::any_path(None))],
        (Protocol::Websocket, Access::ReadOnly) => &["GET"],
        (Protocol::Websocket, Access::ReadWrite) => &["GET", WEBSOCKET_TEXT],
        (_, Access::ReadOnly) => &["GET", "OPTIONS"],
        (_, Access::ReadWrite) => &["GET", "OPTIONS", "POST", "PUT", "PATCH"],
    };
    methods.iter().map(|method| RequestMatcher::Rest(RestMatcher::any_path(Some(method)))).collect()
}

fn enforcement(written: &Written, cx: &mut Context) -> Enforcement {
    written.enforcement.as_deref().copied().unwrap_or_else(|| {
        let warning =
            Diagnostic::warning("with no `enforcement`, this endpoint is only audited: it blocks nothing");
        cx.report(
            warning.at(written).help("add `enforcement: enforce`, or `enforcement: audit` if that is meant"),
        );
        Enforcement::Audit
    })
}

fn persisted_queries(written: &Written, cx: &mut Context) -> BTreeMap<String, Operation> {
    let Some(registry) = &written.graphql_persisted_queries else { return BTreeMap::new() };
    let allowed = written.persisted_queries.as_deref() == Some(&PersistedQueries::AllowRegistered);
    if !allowed {
        let warning =
            Diagnostic::warning("these queries are denied like any other persisted one").at(registry);
        cx.report(warning.help("add `persisted_queries: allow_registered`"));
    }
    let entries = registry.iter().filter_map(|(id, query)| {
        let kind = rule::operation_type(&query.operation_type, cx)?;
        let fields = query.fields.iter().cloned().collect();
        Some((id.value.clone(), Operation { kind, name: query.operation_name.clone(), fields }))
    });
    entries.filter(|_| allowed).collect()
}

fn versions(mcp: &McpOptions, cx: &mut Context) -> Vec<&'static str> {
    let known = Revision::ALL.map(Revision::as_str);
    let Some(listed) = &mcp.versions else { return known.into() };
    if listed.is_empty() {
        cx.report(
            Diagnostic::error("`versions` is empty").at(listed).help("leave it out to accept every revision"),
        );
    }
    for (at, version) in listed.iter().enumerate() {
        if !known.contains(&version.as_str()) {
            let error = Diagnostic::error(format!("{} is not a revision of MCP", Quoted(version)));
            cx.report(error.at(version).help(suggest(version, &known)));
        } else if listed[..at].contains(version) {
            cx.report(Diagnostic::error("this revision is listed twice").at(version));
        }
    }
    known.into_iter().filter(|known| listed.iter().any(|version| version.value == *known)).collect()
}
