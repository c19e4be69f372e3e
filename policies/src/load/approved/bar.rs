//! No approved rule gets round what is written, whichever came first.
//!
//! A deny outranks any allow that it is tried beside. So only an endpoint can get round one, by keeping it from being
//! tried or obeyed: it admits another program, or it picks another parser or audit mode. It is then left out.

use jiff::Timestamp;

use super::{Join, Place, Written, endpoints, has_passed};
use crate::load::{Context, Part};
use crate::network::{endpoint_path, reads_graphql, specificity};
use crate::pattern::Pattern;
use crate::schema::{Protocol, Tls};
use crate::text::Quoted;
use crate::{Enforcement, Host, Span};

/// Why the approved endpoint at `place` cannot join, and where the written one is that it would get round.
pub(super) fn find(
    place: Place,
    join: &Join,
    parts: &[Part],
    now: Option<Timestamp>,
) -> Option<(String, Span)> {
    let Join::Beside { settings, .. } = join else { return None };
    let at = |place: Place| endpoints(parts).find(|it| it.place == place);
    let own = at(place)?;
    let audits = settings.and_then(at).is_some_and(|it| !it.enforces());
    let written = || {
        let current = endpoints(parts).filter(|it| !has_passed(it.endpoint.expires.as_ref(), now));
        current.filter(|it| it.place.0 != place.0 && it.protocol().is_some())
    };
    // The policy itself has these requests read this way, so joining changes no parser.
    let has_a_twin = written().any(|it| {
        (it.protocol(), it.path(), it.enforces()) == (own.protocol(), own.path(), !audits)
            && it.covers(own)
            && it.stranger_in(own).is_none()
    });
    written().filter(|it| it.ports().any(|port| own.ports().any(|own| own == port))).find_map(|it| {
        let how = it.misses(own).or_else(|| it.is_misread(own, audits).filter(|_| !has_a_twin))?;
        let (part, rule, at) = it.place;
        let (key, rule) = &parts[part].document.network_policies.0[rule];
        let origin = parts[part]
            .origin(format_args!("network_policies.{}.endpoints[{at}]", key.value), &rule.endpoints[at]);
        it.may_meet(own).then(|| (format!("{} {how}", origin.id), origin.span))
    })
}

impl Written<'_> {
    fn restricts(self) -> bool {
        [&self.endpoint.deny_rules, &self.endpoint.ask_rules].into_iter().flatten().any(|it| !it.is_empty())
    }

    fn enforces(self) -> bool {
        self.endpoint.enforcement.as_deref() == Some(&Enforcement::Enforce)
    }

    /// How its deny and ask rules would never see what `other` allows.
    fn misses(self, other: Self) -> Option<String> {
        if !self.restricts() {
            return None;
        }
        let is_opaque = other.protocol().is_none() && other.endpoint.protocol.is_some()
            || other.endpoint.tls.as_deref() == Some(&Tls::Skip);
        match self.stranger_in(other) {
            Some(program) => Some(format!(
                "has deny or ask rules that would not bind {}: only the policy can add a program there",
                Quoted(program)
            )),
            None => is_opaque.then(|| "has deny or ask rules, so its traffic cannot pass unread".into()),
        }
    }

    /// How `other` would take over the reading of its requests.
    fn is_misread(self, other: Self, audits: bool) -> Option<String> {
        let (own, theirs) = (specificity(self.endpoint), specificity(other.endpoint));
        if other.protocol().is_none() || theirs < own {
            return None;
        }
        // A REST endpoint's rules are tried on every request, whichever endpoint reads its body.
        let stands_aside =
            self.protocol() == Some(Protocol::Rest) && !reads_graphql(self.endpoint) && theirs > own;
        if other.protocol() != self.protocol() && !stands_aside {
            return Some(
                "reads these requests, and a rule for them must use its `protocol` and `path`".into(),
            );
        }
        (audits && self.enforces() && self.restricts())
            .then(|| "has deny or ask rules that would only be audited".into())
    }

    /// Whether one request could match both. In doubt, one could.
    fn may_meet(self, other: Self) -> bool {
        let host = |it: Self| Host::pattern(it.host()).ok();
        // Only an endpoint that reads requests is limited by its path.
        let path = |it: Self| {
            it.protocol().and_then(|_| endpoint_path(it.endpoint.path.as_ref(), &mut Context::default()))
        };
        let overlap =
            |a: Option<Pattern>, b: Option<Pattern>| a.zip(b).is_none_or(|(a, b)| a.may_overlap(&b));
        overlap(host(self), host(other)) && overlap(path(self), path(other))
    }
}
