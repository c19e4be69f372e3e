//! One endpoint: where it is, and what the proxy does there.

use std::sync::Arc;

use super::inspection;
use crate::load::Context;
use crate::network::address::{self, HOST_NAMES};
use crate::network::{AddressClass, Endpoint, Inspection, Reach, Settings, Signature, Transport};
use crate::pattern::Pattern;
use crate::schema::{self, Addresses, Protocol, Text, Tls};
use crate::text::Quoted;
use crate::yaml::Spanned;
use crate::{Diagnostic, Enforcement, Host, Origin};

pub(super) type Written = Spanned<schema::Endpoint>;

pub(super) fn compile(
    written: &Written,
    origin: Origin,
    policy: &str,
    binaries: &Arc<[Pattern]>,
    cx: &mut Context,
) -> Option<Endpoint> {
    let (host, ports, path) = (host(written, cx), ports(written, cx), path(written.path.as_ref(), cx));
    let (transport, settings) = (transport(written, cx), settings(written, cx));
    let inspection = inspection::compile(written, &origin, cx).filter(|_| transport == Transport::Terminated);
    let (host, ports, path) = (host?, ports?, path?);
    let reach = reach(written, &host, cx);
    if let Some(port) = ports.iter().find(|port| reach.refuses_port(**port)) {
        let warning =
            Diagnostic::warning(format!("port {port} belongs to a cluster's control plane, and is refused"));
        cx.report(warning.at(written).help("only an endpoint with `addresses: public` can reach it"));
    }
    let specificity = specificity(written);
    let is_guarded = |it: &Inspection| it.parses_bodies() && it.enforcement == Enforcement::Enforce;
    let loose_path = inspection.as_ref().is_some_and(is_guarded).then(|| path.loosely());
    let (policy, binaries) = (policy.to_owned(), binaries.clone());
    Some(Endpoint {
        origin,
        policy,
        binaries,
        host,
        ports,
        path,
        loose_path,
        specificity,
        reach,
        transport,
        settings,
        inspection,
    })
}

/// One that has expired is checked like the rest, and then dropped.
pub(super) fn is_current(written: &Written, cx: &mut Context) -> bool {
    let Some(time) = &written.expires else { return true };
    if let Some(rules) = written.deny_rules.as_ref().or(written.ask_rules.as_ref()) {
        let error = Diagnostic::error("an endpoint with deny or ask rules cannot expire").at(time);
        cx.report(error.label(rules, "these would end too").help("put `expires` on its allow rules"));
    }
    cx.expiry(time).is_some()
}

fn host(written: &Written, cx: &mut Context) -> Option<Pattern> {
    let protocol = written.protocol.as_deref().copied();
    let Some(host) = &written.host else {
        if written.allowed_ips.is_empty() || matches!(protocol, Some(Protocol::Tcp | Protocol::Mcp)) {
            let help = "it can be left out only with `allowed_ips`, and never for `tcp` or `mcp`";
            cx.report(Diagnostic::error("this endpoint has no `host`").at(written).help(help));
            return None;
        }
        return Some(Pattern::anything());
    };
    let pattern = cx.valid("host", host, Host::pattern(host))?;
    let labels: Vec<&str> = pattern.written().split('.').collect();
    let fault = match labels.as_slice() {
        _ if protocol == Some(Protocol::Tcp) && ip_of(&pattern).is_some() => {
            Err("`protocol: tcp` needs a DNS name")
        }
        _ if !host.contains('*') => Ok(()),
        [] | [_] | [_, _] => Err("a wildcard needs at least three labels, as in `*.example.com`"),
        [first, ..] if first.contains("**") && *first != "**" => Err("`**` must be the whole first label"),
        [_, later @ ..] if later.iter().any(|label| label.contains('*') && *label != "*") => {
            Err("after the first label, a wildcard must be exactly `*`")
        }
        _ => Ok(()),
    };
    cx.valid("host", host, fault.map(|()| pattern))
}

fn ip_of(host: &Pattern) -> Option<std::net::IpAddr> {
    host.as_literal()?.parse().ok()
}

fn ports(written: &Written, cx: &mut Context) -> Option<Vec<u16>> {
    let given = if written.ports.is_empty() { written.port.as_slice() } else { &written.ports };
    if let Some(port) = written.port.as_ref().filter(|_| !written.ports.is_empty()) {
        cx.report(
            Diagnostic::warning("`port` has no effect beside `ports`").at(port).help("add it to `ports`"),
        );
    }
    let error = match given.iter().find(|port| port.value == 0) {
        Some(zero) => Diagnostic::error("a port is a number from 1 to 65535").at(zero),
        None if given.is_empty() => {
            Diagnostic::error("this endpoint has no port").at(written).help("add `port: 443`")
        }
        None => return Some(given.iter().map(|port| port.value).collect()),
    };
    cx.report(error);
    None
}

pub(crate) fn specificity(written: &schema::Endpoint) -> usize {
    written.path.as_ref().map_or(0, |path| path.chars().filter(|c| *c != '*').count())
}

pub(crate) fn path(written: Option<&Text>, cx: &mut Context) -> Option<Pattern> {
    let Some(path) = written else { return Some(Pattern::anything()) };
    cx.check_braces(path);
    cx.valid("path", path, Pattern::endpoint_path(path))
}

fn reach(written: &Written, host: &Pattern, cx: &mut Context) -> Reach {
    let is_this_host = host.as_literal().is_some_and(|name| HOST_NAMES.contains(&name));
    if let Some(addresses) =
        written.addresses.as_ref().filter(|_| is_this_host || !written.allowed_ips.is_empty())
    {
        let error =
            Diagnostic::error("`addresses` has no say where `allowed_ips` or the host's own name decides");
        cx.report(error.at(addresses).help("remove it"));
    }
    if let Some(entry) = written.allowed_ips.first().filter(|_| is_this_host) {
        let warning =
            Diagnostic::warning("`allowed_ips` has no effect here: this name is always the host's loopback");
        cx.report(warning.at(entry).help("remove it"));
        return Reach::Host;
    }
    if let Some(name) = &written.host
        && (name.eq_ignore_ascii_case("localhost")
            || ip_of(host).map(AddressClass::of) == Some(AddressClass::Blocked))
    {
        let warning =
            Diagnostic::warning(format!("{} is an address that no rule can open", Quoted(name))).at(name);
        cx.report(warning.help("for a service on this machine, write `host.reeve.internal`"));
    }
    let ranges = written.allowed_ips.iter().map(|entry| {
        let warning =
            |why| Diagnostic::warning(format!("{} {why}, so every connection here fails", Quoted(entry)));
        address::parse_range(entry).map_err(|why| cx.report(warning(why).at(entry))).ok()
    });
    let mut ranges: Vec<_> = ranges.collect::<Option<_>>().unwrap_or_default();
    ranges.sort();
    ranges.dedup();
    match written.addresses.as_deref() {
        _ if is_this_host => Reach::Host,
        _ if !written.allowed_ips.is_empty() => Reach::Listed(ranges),
        Some(Addresses::Private) => Reach::PublicOrPrivate,
        None if host.as_literal().is_some() => Reach::PublicOrPrivate,
        Some(Addresses::Public) | None => Reach::Public,
    }
}

fn transport(written: &Written, cx: &mut Context) -> Transport {
    let skip = written.tls.as_ref().filter(|tls| tls.value == Tls::Skip);
    if let Some(old) = written.tls.as_ref().filter(|_| skip.is_none()) {
        let warning = Diagnostic::warning("this value of `tls` has no effect: TLS is terminated by default");
        cx.report(warning.at(old).help("remove it, or write `tls: skip` to relay TLS unread"));
    }
    match (written.protocol.as_ref(), skip) {
        (Some(protocol), _) if protocol.value == Protocol::Tcp => Transport::Tcp,
        (Some(protocol), Some(skip)) => {
            let warning =
                Diagnostic::warning("with `tls: skip` no request is seen, so this endpoint blocks nothing");
            cx.report(warning.at(skip).label(protocol, "never applied").help("remove one of the two"));
            Transport::SkipTls
        }
        (None, Some(_)) => Transport::SkipTls,
        (_, None) => Transport::Terminated,
    }
}

fn settings(written: &Written, cx: &mut Context) -> Settings {
    let body_rewrite = &written.request_body_credential_rewrite;
    let signing = match (&written.credential_signing, &written.signing_service) {
        (Some(scheme), Some(service)) => {
            if body_rewrite.value {
                let error = Diagnostic::error("a request cannot be both signed and have its body rewritten");
                cx.report(error.at(scheme).at(body_rewrite).help("remove one of the two"));
            }
            let region = written.signing_region.as_ref().map(|region| region.value.clone());
            Some(Signature { scheme: scheme.value, service: service.value.clone(), region })
        }
        (Some(scheme), None) => {
            let error = Diagnostic::error("`credential_signing` needs `signing_service`").at(scheme);
            cx.report(error.help("add the AWS service's name, such as `s3`"));
            None
        }
        (None, service) => {
            if let Some(idle) = service.as_ref().or(written.signing_region.as_ref()) {
                cx.report(Diagnostic::warning("this has no effect without `credential_signing`").at(idle));
            }
            None
        }
    };
    Settings {
        allow_encoded_slash: written.allow_encoded_slash.value,
        request_body_credential_rewrite: body_rewrite.value,
        websocket_credential_rewrite: written.websocket_credential_rewrite.value,
        allow_uninspected_credentials: written.allow_uninspected_credentials.value,
        plaintext: written.plaintext.value,
        credential_binding: written.credential_binding.as_ref().map(|binding| binding.provider.value.clone()),
        signing,
    }
}
