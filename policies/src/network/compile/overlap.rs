//! Endpoints that one connection or request could match must agree on how it is handled.

use std::collections::BTreeMap;

use crate::Diagnostic;
use crate::load::Context;
use crate::network::{Endpoint, Reach};

pub(super) fn check(endpoints: &[Endpoint], cx: &mut Context) {
    let mut by_name: BTreeMap<&str, Vec<&Endpoint>> = BTreeMap::new();
    let mut wildcards: Vec<&Endpoint> = Vec::new();
    let (named, wild): (Vec<_>, Vec<_>) =
        endpoints.iter().partition(|endpoint| endpoint.host.as_literal().is_some());
    for endpoint in wild.into_iter().chain(named) {
        let namesakes = endpoint.host.as_literal().map(|name| by_name.entry(name).or_default());
        let earlier = wildcards.iter().chain(namesakes.iter().flat_map(|namesakes| namesakes.iter()));
        if let Some((other, setting)) =
            { earlier }.find_map(|other| Some((other, disagreement(endpoint, other)?)))
        {
            let error = Diagnostic::error(format!("these endpoints overlap, and differ in {setting}"));
            let help = "make them agree, or keep them apart by host, port or path";
            cx.report(error.at(&endpoint.origin).label(&other.origin, "the other endpoint").help(help));
        }
        namesakes.unwrap_or(&mut wildcards).push(endpoint);
    }
}

fn disagreement(a: &Endpoint, b: &Endpoint) -> Option<&'static str> {
    let (setting, by_path) = connection_setting(a, b)
        .map(|setting| (setting, false))
        .or_else(|| Some((request_setting(a, b)?, true)))?;
    let overlap = a.may_meet(&b.host, &b.ports) && (!by_path || a.path.may_overlap(&b.path));
    overlap.then_some(setting)
}

fn connection_setting(a: &Endpoint, b: &Endpoint) -> Option<&'static str> {
    let is_listed = |endpoint: &Endpoint| matches!(endpoint.reach, Reach::Listed(_));
    if a.transport != b.transport {
        Some("`tls`, or in being `tcp`")
    } else {
        ((is_listed(a) || is_listed(b)) && a.reach != b.reach).then_some("`allowed_ips`")
    }
}

/// Between equally specific paths, nothing would say which endpoint's setting holds.
fn request_setting(a: &Endpoint, b: &Endpoint) -> Option<&'static str> {
    let (x, y) =
        a.inspection.as_ref().zip(b.inspection.as_ref()).filter(|_| a.specificity == b.specificity)?;
    let differences = [
        (x.protocol != y.protocol, "`protocol`"),
        (x.enforcement != y.enforcement, "`enforcement`"),
        (a.settings.allow_encoded_slash != b.settings.allow_encoded_slash, "`allow_encoded_slash`"),
        (a.settings != b.settings, "their credential settings"),
        (x.max_body_bytes != y.max_body_bytes, "their body limits"),
        (x.strict_tool_names != y.strict_tool_names, "`strict_tool_names`"),
    ];
    differences.into_iter().find_map(|(differs, setting)| differs.then_some(setting))
}
