//! From `network_middlewares` as written to the middlewares, in the order that they run.

use crate::load::{Context, Part};
use crate::network::{Endpoint, Middleware, Transport};
use crate::pattern::Pattern;
use crate::schema::{self, OnError, Text};
use crate::text::Quoted;
use crate::{Diagnostic, Host};

const MAX_MIDDLEWARES: usize = 10;
const MAX_HOST_PATTERNS: usize = 32;
/// The one that is built in. Any other name is a remote service.
const BUILT_IN: &str = "openshell/regex";

impl Middleware {
    fn may_select(&self, hosts: &Pattern) -> bool {
        let excludes = |excluded: &Pattern| {
            excluded == hosts || hosts.as_literal().is_some_and(|host| excluded.matches(host))
        };
        self.include.iter().any(|included| included.may_overlap(hosts)) && !self.exclude.iter().any(excludes)
    }
}

pub(super) fn compile(parts: &[Part], endpoints: &[Endpoint], cx: &mut Context) -> Vec<Middleware> {
    let mut all: Vec<(&Text, Middleware)> = Vec::new();
    for (part, (key, written)) in
        parts.iter().flat_map(|part| part.document.network_middlewares.iter().map(move |entry| (part, entry)))
    {
        if all.len() == MAX_MIDDLEWARES {
            cx.report(
                Diagnostic::error(format!("a policy may have at most {MAX_MIDDLEWARES} middlewares")).at(key),
            );
            break;
        }
        let middleware = one(part, key, written, cx);
        if let Some((first, twin)) = all.iter().find(|(other, _)| other.value == key.value) {
            if serde_json::to_value(twin).ok() != serde_json::to_value(&middleware).ok() {
                cx.conflict(&format!("network_middlewares.{}", key.value), &first.span, &key.span);
            }
            continue;
        }
        if let Some((first, _)) = all.iter().find(|(_, other)| other.order == middleware.order) {
            let error = Diagnostic::error(format!("two middlewares have the order {}", middleware.order));
            cx.report(error.at(key).label(first, "the other").help("give each its own `order`"));
        }
        let mut opaque = endpoints.iter().filter(|endpoint| endpoint.transport == Transport::SkipTls);
        if middleware.on_error == OnError::FailClosed
            && let Some(endpoint) = opaque.find(|endpoint| middleware.may_select(&endpoint.host))
        {
            let error = Diagnostic::error(
                "a `fail_closed` middleware selects an endpoint whose traffic it cannot see",
            );
            cx.report(
                error.at(key).label(&endpoint.origin, "has `tls: skip`").help("add the host to `exclude`"),
            );
        }
        all.push((key, middleware));
    }
    all.sort_by_key(|(_, middleware)| middleware.order);
    all.into_iter().map(|(_, middleware)| middleware).collect()
}

fn one(part: &Part, key: &Text, written: &schema::Middleware, cx: &mut Context) -> Middleware {
    let schema::Middleware { name, middleware, endpoints, order, config, on_error } = written;
    if middleware.value != BUILT_IN {
        let warning =
            Diagnostic::warning(format!("Reeve cannot call the remote middleware {}", Quoted(middleware)));
        cx.cannot_enforce(
            warning.at(middleware).help(format!("remove it, or use the built-in `{BUILT_IN}`")),
        );
    }
    if endpoints.include.is_empty() || endpoints.include.len() + endpoints.exclude.len() > MAX_HOST_PATTERNS {
        let message =
            format!("`endpoints` needs a host in `include`, and takes at most {MAX_HOST_PATTERNS} in all");
        cx.report(Diagnostic::error(message).at(endpoints));
    }
    let mut hosts = |hosts: &[Text]| {
        hosts.iter().filter_map(|host| cx.valid("host", host, Host::pattern(host))).collect()
    };
    Middleware {
        origin: part.origin(format_args!("network_middlewares.{}", key.value), key),
        name: name.clone().unwrap_or_else(|| key.value.clone()),
        middleware: middleware.value.clone(),
        order: order.value,
        include: hosts(&endpoints.include),
        exclude: hosts(&endpoints.exclude),
        config: config.iter().map(|(key, value)| (key.value.clone(), value.0.to_string())).collect(),
        on_error: *on_error,
    }
}
