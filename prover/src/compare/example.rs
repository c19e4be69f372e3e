//! Replaying a request through the real evaluator, and putting the difference into words.

use reeve_policies::files::Folders;
use reeve_policies::network::{AddressClass, Endpoint, Reach, Transport};
use reeve_policies::text::printable;
use reeve_policies::{Decision, Host, Origin};
use reeve_proof::{Domain, Example};
use serde_json::{Map, Value, json};

use super::Pair;
use crate::request::Request;

impl<'p> Pair<'p> {
    /// The example, if the wider policy does decide higher, and the id of the rule by which the narrower holds back.
    pub(super) fn replay(self, request: &Request) -> Option<(Example, Option<&'p str>)> {
        let data = request.data()?;
        let [wider, narrower] =
            [self.wider, self.narrower].map(|policy| data.decide(policy, Folders::default()).ok());
        let (wider, narrower) =
            wider.zip(narrower).filter(|(wider, narrower)| wider.verdict() > narrower.verdict())?;
        let endpoint = data.endpoint(self.wider);
        let server = request.server.as_ref().and_then(|name| self.wider.servers().get(name));
        let entry = endpoint.map(|it| &it.origin).or(server.map(|it| &it.origin));
        let rule = wider.origin().filter(|_| !wider.audited()).or(entry);
        let example = Example {
            decisions: Some((wider.verdict(), narrower.verdict())),
            hint: hint(request, endpoint, &wider, &narrower).map(String::from),
            ..of_request(request, endpoint, rule, narrower.reason())
        };
        Some((example, narrower.rule()))
    }
}

pub(super) fn of_request(
    request: &Request,
    endpoint: Option<&Endpoint>,
    rule: Option<&Origin>,
    why: &str,
) -> Example {
    let (domain, details) = match request {
        Request { file: Some(path), access, .. } => {
            (Domain::Filesystem, json!({ "access": access, "path": path }))
        }
        Request { server: Some(server), .. } => {
            let message = request.json();
            let target =
                [&message["params"]["name"], &message["params"]["uri"]].into_iter().find(|it| it.is_string());
            (Domain::Tools, json!({ "server": server, "method": message["method"], "target": target }))
        }
        _ => (Domain::Network, network_details(request, endpoint)),
    };
    Example { request: Some(request.line()), ..of_setting(domain, &request.to_string(), rule, why, details) }
}

pub(super) fn of_setting(
    domain: Domain,
    summary: &str,
    rule: Option<&Origin>,
    why: &str,
    details: Value,
) -> Example {
    Example {
        domain,
        summary: printable(summary).into_owned(),
        request: None,
        decisions: None,
        rule: rule.map(Into::into),
        reason: printable(why).into_owned(),
        hint: None,
        details: if let Value::Object(details) = details { details } else { Map::new() },
    }
}

/// Under the keys that OpenShell's prover has.
fn network_details(request: &Request, endpoint: Option<&Endpoint>) -> Value {
    let (scheme, rest) = request.url.as_deref().and_then(|url| url.split_once("://")).unwrap_or_default();
    let (authority, target) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (host, port) = Host::split_port(request.connect.as_deref().unwrap_or(authority));
    let usual_port = if matches!(scheme, "https" | "wss") { 443 } else { 80 };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut parameters = Map::new();
    for (key, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
        let [key, value] =
            [key, value].map(|it| percent_encoding::percent_decode_str(it).decode_utf8_lossy());
        if let Value::Array(values) = parameters.entry(key).or_insert(json!([])) {
            values.push(value.into());
        }
    }
    let inspection = endpoint.and_then(|it| it.inspection.as_ref());
    let protocol = request
        .url
        .as_ref()
        .map_or(json!("l4"), |_| inspection.map_or(json!("rest"), |it| json!(it.protocol)));
    json!({
        "binary": request.binary,
        "ancestor_binary": request.ancestors.first(),
        "binary_identity_required": request.binary.is_some(),
        "host": host.trim_matches(['[', ']']),
        "destination_ip": request.ip,
        "trusted_gateway": endpoint.is_some_and(|it| it.reach == Reach::Host),
        "port": port.and_then(|port| port.parse().ok()).unwrap_or(usual_port),
        "protocol": protocol,
        "method": request.method,
        "path": request.url.as_ref().map(|_| path),
        "query_params": request.url.as_ref().map(|_| parameters),
    })
}

/// For a cause that surprises.
fn hint(
    request: &Request,
    endpoint: Option<&Endpoint>,
    wider: &Decision<'_>,
    narrower: &Decision<'_>,
) -> Option<&'static str> {
    let is_private = request.ip.map(AddressClass::of) == Some(AddressClass::Private);
    let is_upgrade = request.url.as_ref().is_some_and(|url| url.starts_with("ws"));
    let is_full = wider.rule().is_some_and(|rule| rule.ends_with(".access"));
    Some(match wider.rule() {
        _ if wider.audited() => {
            "audit mode blocks nothing, and an endpoint with no `enforcement` is in it: write `enforcement: enforce`"
        }
        _ if is_private && endpoint.is_some_and(|it| it.reach == Reach::PublicOrPrivate) => {
            "an exact host may resolve to a private address, and a wildcard may not: add `addresses: public`"
        }
        _ if request.raw => {
            "an endpoint that is not inspected carries anything: add `protocol`, `enforcement` and rules"
        }
        _ if request.url.is_some() && endpoint.is_some_and(|it| it.transport != Transport::Terminated) => {
            "on `tls: skip` and `tcp`, no request is read or checked"
        }
        _ if is_full && (is_upgrade || request.headers.contains_key("x-http-method-override")) => {
            "`access: full` also passes WebSockets and method overrides: list the methods in `rules`"
        }
        _ if !request.ancestors.is_empty() => "a program also has the rules of those that started it",
        _ if narrower.reason().contains("holds `..`") => {
            "`glob` and `regex` match text: for paths use `under` or `path_glob`"
        }
        Some("baseline") => "any network rule brings this grant with it: add it to the boundary",
        Some("default") => "a policy with no `filesystem_policy` has this grant: write the section",
        _ => return None,
    })
}
