//! How approved rules join a policy.
//!
//! Their file is a plain policy, but it must go on fitting while the operator edits theirs. So it holds no setting:
//! at each load, an approved endpoint takes those of the endpoint that covers it.

mod bar;

use jiff::Timestamp;

use super::recipe::Ingredient;
use super::{Composer, Part};
use crate::network::reads_graphql;
use crate::pattern::{Dialect, Pattern};
use crate::schema::{Binary, Endpoint, McpOptions, Protocol, Text, Tls};
use crate::yaml::Tree;
use crate::{Diagnostic, Host, Source};

/// Leads the ids of approved rules.
const LABEL: &str = "approved";
/// What an approved endpoint never takes from another.
const OWN_KEYS: [&str; 12] = [
    "host",
    "port",
    "ports",
    "path",
    "tls",
    "addresses",
    "allowed_ips",
    "access",
    "rules",
    "ask_rules",
    "deny_rules",
    "expires",
];

/// An endpoint, by its part, its rule of `network_policies`, and its place there.
type Place = (usize, usize, usize);

/// What became of each approved endpoint, in order.
#[derive(Debug, Clone, Default)]
pub(super) struct Joins(Vec<(Place, Join)>);

#[derive(Debug, Clone)]
enum Join {
    /// It has expired, or would start inspecting a host that the policy leaves uninspected.
    LeftOut,
    /// It would keep a written endpoint's rules from judging a request, for this reason.
    Barred(String),
    /// A GraphQL endpoint vetoes what it does not allow, so the rules become its own.
    Into(Vec<Place>),
    /// It stands beside the others, with the settings of one and the `allowed_ips` of one.
    Beside { settings: Option<Place>, addresses: Option<Place> },
}

/// An endpoint as it is written, with its programs.
#[derive(Clone, Copy)]
struct Written<'a> {
    place: Place,
    endpoint: &'a Endpoint,
    binaries: &'a [Binary],
}

impl Composer {
    pub(super) fn join_approved(&mut self, source: &Source) {
        let at = self.parts.len();
        self.add(source, LABEL);
        let (written, [approved]) = self.parts.split_at_mut(at) else { return };
        (approved.prefix, approved.is_approved) = (format!("{LABEL}#"), true);
        self.recipe.ingredients[at] = Ingredient::Approved { source: source.clone() };
        join_servers(written, approved, self.cx.now);
        let places: Vec<Place> = endpoints(&self.parts).map(|it| it.place).filter(|it| it.0 == at).collect();
        for place in places {
            let mut join = Join::of(place, &self.parts, self.cx.now);
            if let Some((why, written)) = bar::find(place, &join, &self.parts, self.cx.now) {
                let warning =
                    Diagnostic::warning(format!("an approved rule is left out: {why}")).at(&written);
                self.cx.report(warning.help("write what it should allow here, or `reeve policy rollback`"));
                join = Join::Barred(why);
            }
            join.apply(place, &mut self.parts);
            self.recipe.joins.0.push((place, join));
        }
    }
}

fn has_passed(time: Option<&Text>, now: Option<Timestamp>) -> bool {
    time.and_then(|time| time.parse().ok()).zip(now).is_some_and(|(time, now): (Timestamp, _)| time <= now)
}

/// An entry is itself a permission, to start the server and read its lists. So it ends with its last rule.
fn join_servers(written: &[Part], approved: &mut Part, now: Option<Timestamp>) {
    let entries = &mut approved.document.tool_policies.0;
    entries.retain(|(_, entry)| !entry.rules.iter().all(|rule| has_passed(rule.expires.as_ref(), now)));
    for (name, entry) in entries {
        let mut theirs = written.iter().filter_map(|part| part.document.tool_policies.get(name));
        entry.enforcement = theirs.next().and_then(|theirs| theirs.enforcement.clone());
    }
}

fn endpoints(parts: &[Part]) -> impl Iterator<Item = Written<'_>> {
    parts.iter().enumerate().flat_map(|(part, it)| {
        it.document.network_policies.0.iter().enumerate().flat_map(move |(rule, (_, it))| {
            let written =
                move |(at, endpoint)| Written { place: (part, rule, at), endpoint, binaries: &it.binaries };
            it.endpoints.iter().map(|endpoint| &endpoint.value).enumerate().map(written)
        })
    })
}

fn endpoint_at(parts: &mut [Part], (part, rule, at): Place) -> &mut Endpoint {
    &mut parts[part].document.network_policies.0[rule].1.endpoints[at].value
}

impl<'a> Written<'a> {
    fn host(self) -> &'a str {
        self.endpoint.host.as_ref().map_or("", |host| host.trim_end_matches('.'))
    }

    fn ports(self) -> impl Iterator<Item = u16> + 'a {
        let Endpoint { port, ports, .. } = self.endpoint;
        if ports.is_empty() { port.as_slice() } else { ports }.iter().map(|port| port.value)
    }

    fn path(self) -> &'a str {
        self.endpoint
            .path
            .as_ref()
            .map(|path| path.as_str())
            .filter(|path| !matches!(*path, "**" | "/**"))
            .unwrap_or("")
    }

    fn protocol(self) -> Option<Protocol> {
        let is_read = self.endpoint.tls.as_deref() != Some(&Tls::Skip);
        self.endpoint.protocol.as_deref().copied().filter(|protocol| is_read && *protocol != Protocol::Tcp)
    }

    /// Whether every connection to `other` is one to this. Settings pass only that way, or they could spread.
    fn covers(self, other: Self) -> bool {
        let is_one_of_its = || {
            let is_one = Host::parse(other.host()).is_ok();
            is_one
                && self.host().contains('*')
                && Host::pattern(self.host()).is_ok_and(|it| it.matches(other.host()))
        };
        other.ports().all(|port| self.ports().any(|own| own == port))
            && (self.host().eq_ignore_ascii_case(other.host()) || is_one_of_its())
    }

    /// A credential that is bound to an endpoint is for that endpoint's programs.
    fn may_lend_to(self, other: Self) -> bool {
        let has_credential =
            self.endpoint.credential_binding.is_some() || self.endpoint.credential_signing.is_some();
        !has_credential || self.stranger_in(other).is_none()
    }

    /// A program of `other` that may not be one of its own.
    fn stranger_in(self, other: Self) -> Option<&'a str> {
        let admits = |program: &str| {
            let matches = |glob: &str| {
                glob.contains('*') && Pattern::glob(glob, Dialect::Path).is_ok_and(|it| it.matches(program))
            };
            let mut own = self.binaries.iter().map(|own| own.path.as_str());
            own.any(|own| own == program || own == "/**" || !program.contains('*') && matches(own))
        };
        other.binaries.iter().map(|program| program.path.as_str()).find(|program| !admits(program))
    }
}

impl Join {
    fn of(place: Place, parts: &[Part], now: Option<Timestamp>) -> Join {
        let is_current =
            |it: &Written<'_>| !it.endpoint.is_left_out && !has_passed(it.endpoint.expires.as_ref(), now);
        let Some(own) = endpoints(parts).find(|it| it.place == place).filter(is_current) else {
            return Join::LeftOut;
        };
        let earlier = endpoints(parts).take_while(|it| it.place != place);
        let covering: Vec<_> = earlier.filter(|it| it.covers(own)).filter(is_current).collect();
        let is_uninspected = !covering.is_empty() && covering.iter().all(|it| it.protocol().is_none());
        if own.protocol().is_some() && is_uninspected {
            return Join::LeftOut;
        }
        let alike =
            covering.iter().copied().filter(|it| it.protocol() == own.protocol() && it.path() == own.path());
        let vetoing = alike.clone().filter(|it| reads_graphql(it.endpoint) && own.covers(*it));
        let vetoing: Vec<Place> = vetoing.map(|it| it.place).collect();
        if !vetoing.is_empty() {
            return Join::Into(vetoing);
        }
        Join::Beside {
            settings: { alike }.find(|it| own.protocol().is_some() && it.may_lend_to(own)).map(|it| it.place),
            addresses: covering.iter().find(|it| !it.endpoint.allowed_ips.is_empty()).map(|it| it.place),
        }
    }

    fn apply(&self, place: Place, parts: &mut [Part]) {
        let mut own = std::mem::take(endpoint_at(parts, place));
        match self {
            Join::LeftOut | Join::Barred(_) => own.is_left_out = true,
            Join::Into(others) => {
                own.is_left_out = true;
                let rules = own.rules.iter().flat_map(|rules| rules.iter().cloned());
                others.iter().for_each(|other| endpoint_at(parts, *other).approved.extend(rules.clone()));
            }
            Join::Beside { settings, addresses } => {
                if let Some(other) = settings {
                    own = with_settings(own, endpoint_at(parts, *other).clone());
                }
                if let Some(other) = addresses {
                    (own.addresses, own.allowed_ips) = (None, endpoint_at(parts, *other).allowed_ips.clone());
                }
            }
        }
        *endpoint_at(parts, place) = own;
    }
}

fn with_settings(own: Endpoint, other: Endpoint) -> Endpoint {
    let Endpoint { host, port, ports, path, tls, addresses, allowed_ips, .. } = own;
    let Endpoint { access, rules, ask_rules, deny_rules, expires, approved, .. } = own;
    let mcp = other
        .mcp
        .as_ref()
        .map(|mcp| mcp.with(McpOptions { allow_all_known_mcp_methods: false, ..mcp.value.clone() }));
    let place = Endpoint { host, port, ports, path, tls, addresses, allowed_ips, mcp, ..other };
    Endpoint { access, rules, ask_rules, deny_rules, expires, approved, ..place }
}

impl Joins {
    pub(super) fn barred(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(_, join)| if let Join::Barred(why) = join { Some(&**why) } else { None })
    }

    /// Does the same to the `network_policies` of each part, so that one file can hold the result.
    pub(super) fn write_out(&self, parts: &mut [Vec<(String, Tree)>]) {
        let blank = Tree::plain("");
        for (place, join) in &self.0 {
            let mut take = |place: Place| tree_at(parts, place).cloned().unwrap_or(blank.clone());
            let mut own = take(*place);
            match join {
                Join::LeftOut | Join::Barred(_) => own = blank.clone(),
                Join::Into(others) => {
                    let rules = std::mem::replace(&mut own, blank.clone()).take("rules");
                    for other in others {
                        tree_at(parts, *other).into_iter().for_each(|other| add_rules(other, rules.clone()));
                    }
                }
                Join::Beside { settings, addresses } => {
                    if let Some(mut other) = settings.map(&mut take) {
                        OWN_KEYS.iter().for_each(|key| drop(other.take(key)));
                        other.get_mut("mcp").map(|mcp| mcp.take("allow_all_known_mcp_methods"));
                        own.take("enforcement");
                        own.merge(other);
                    }
                    if let Some(mut other) = addresses.map(take) {
                        own.take("addresses");
                        own.take("allowed_ips");
                        own.add("allowed_ips", other.take("allowed_ips"));
                    }
                }
            }
            tree_at(parts, *place).into_iter().for_each(|tree| *tree = own.clone());
        }
        let Some(approved) = parts.last_mut().filter(|_| !self.0.is_empty()) else { return };
        approved.retain_mut(|(_, rule)| {
            let Some(Tree::List(endpoints)) = rule.get_mut("endpoints") else { return false };
            endpoints.retain(|endpoint| *endpoint != blank);
            !endpoints.is_empty()
        });
    }
}

fn tree_at(parts: &mut [Vec<(String, Tree)>], (part, rule, at): Place) -> Option<&mut Tree> {
    let Tree::List(endpoints) = parts.get_mut(part)?.get_mut(rule)?.1.get_mut("endpoints")? else {
        return None;
    };
    endpoints.get_mut(at)
}

/// An endpoint takes `access` or `rules`, so a GraphQL endpoint's access is spelled out.
fn add_rules(endpoint: &mut Tree, rules: Tree) {
    if endpoint.get_mut("protocol").is_some_and(|protocol| *protocol == Tree::text("graphql")) {
        let access = endpoint.take("access");
        let level = ["read-only", "read-write", "full"].iter().position(|it| Tree::text(it) == access);
        let kinds =
            ["query", "mutation", "subscription"].into_iter().take(level.map_or(0, |level| level + 1));
        let rule = |kind| Tree::map([("allow", Tree::map([("operation_type", Tree::text(kind))]))]);
        endpoint.add("rules", Tree::List(kinds.map(rule).collect()));
    }
    endpoint.add("rules", rules);
}
