//! What deserves a second look in a fragment. It is read from the rules and not from examples, so it may say too
//! much but never too little.

use reeve_control::{Finding, Severity};
use reeve_policies::network::{AddressClass, Endpoint, Reach, RequestMatcher};
use reeve_policies::pattern::Pattern;
use reeve_policies::rules::Effect;
use reeve_policies::tools::{Server, Target};
use reeve_policies::yaml::Tree;
use reeve_policies::{Enforcement, Listed, Policy};

use crate::{Credential, rules};

pub(crate) const CREDENTIAL_REACH: &str = "credential_reach_expansion";
pub(crate) const PRIVATE_ADDRESS: &str = "private_address";
pub(crate) const WILDCARD: &str = "wildcard";
pub(crate) const UNPROVED: &str = "unproved";

const METADATA_HOSTS: [&str; 3] = ["metadata.google.internal", "metadata.goog", "instance-data.ec2.internal"];
const MAX_FINDINGS: usize = 50;

#[derive(Default)]
struct Findings(Vec<Finding>);

/// `added` is the fragment alone, and `current` the policy without it. The gravest come first.
pub(crate) fn of(
    fragment: &Tree,
    added: &Policy,
    current: &Policy,
    credentials: &[Credential],
) -> Vec<Finding> {
    let mut findings = Findings::default();
    added.network().endpoints.iter().for_each(|endpoint| findings.endpoint(endpoint, current, credentials));
    added.servers().iter().for_each(|(name, server)| findings.server(name, server, current, credentials));
    rules::matchers(fragment).into_iter().for_each(|matcher| findings.arguments(matcher));
    if rules::overrides_ask(fragment) {
        rules::matchers(fragment).into_iter().for_each(|matcher| findings.left_open(matcher));
    }
    findings.0.sort_by_key(|finding| (std::cmp::Reverse(finding.severity), finding.code != CREDENTIAL_REACH));
    let more = findings.0.len().saturating_sub(MAX_FINDINGS);
    findings.0.truncate(MAX_FINDINGS);
    if more > 0 {
        findings.add(Severity::High, "more_findings", format!("{more} more findings are not listed"));
    }
    findings.0
}

fn is_wild(pattern: &Pattern) -> bool {
    pattern.as_literal().is_none()
}

impl Findings {
    fn add(&mut self, severity: Severity, code: &str, message: String) {
        let finding = Finding { severity, code: code.into(), message };
        if !self.0.contains(&finding) {
            self.0.push(finding);
        }
    }

    fn endpoint(&mut self, new: &Endpoint, current: &Policy, credentials: &[Credential]) {
        let ports: Vec<_> = new.ports.iter().map(u16::to_string).collect();
        let place = format!("{}:{}", new.host.written(), ports.join(","));
        let is_near = |it: &&Endpoint| it.may_meet(&new.host, &new.ports);
        let near: Vec<&Endpoint> = current.network().endpoints.iter().filter(is_near).collect();

        let scoped = credentials.iter().filter(|it| it.endpoints.iter().any(|scope| scope.may_meet(new)));
        let bound =
            near.iter().copied().chain([new]).filter_map(|it| it.settings.credential_binding.as_ref());
        for name in scoped.map(|it| &it.name).chain(bound) {
            self.add(
                Severity::High,
                CREDENTIAL_REACH,
                format!("more requests to {place} could carry the credential of `{name}`"),
            );
        }
        self.destination(new, &near, &place);
        self.programs(new, &near, &place);
        self.requests(new, &near, &place);
    }

    fn destination(&mut self, new: &Endpoint, near: &[&Endpoint], place: &str) {
        if METADATA_HOSTS.iter().any(|name| new.host.matches(name)) {
            self.add(Severity::High, "link_local_reach", format!("{place} is a cloud's metadata service"));
        }
        let is_private = new.host.as_literal().and_then(|host| host.parse().ok()).map(AddressClass::of)
            == Some(AddressClass::Private);
        let is_listed = near.iter().any(|it| matches!(it.reach, Reach::Listed(_)));
        match &new.reach {
            Reach::Host => {
                self.add(Severity::High, PRIVATE_ADDRESS, format!("{place} is a service on this machine"))
            }
            Reach::Public if !is_listed && is_private => {
                let message = format!(
                    "{place} is a private address, which stays closed unless `addresses` is made `private`"
                );
                self.add(Severity::High, PRIVATE_ADDRESS, message);
            }
            Reach::Public if !is_listed => {}
            _ => self.add(Severity::High, PRIVATE_ADDRESS, format!("{place} may be at a private address")),
        }
        if is_wild(&new.host) {
            self.add(Severity::High, WILDCARD, format!("{place} stands for many hosts"));
        }
        let names_it = |it: &&Endpoint| {
            it.host.written() == new.host.written()
                || new.host.as_literal().is_some_and(|host| it.host.matches(host))
        };
        if !new
            .ports
            .iter()
            .all(|port| near.iter().copied().filter(names_it).any(|it| it.ports.contains(port)))
        {
            self.add(Severity::Medium, "new_host", format!("the policy does not reach {place} yet"));
        }
    }

    fn programs(&mut self, new: &Endpoint, near: &[&Endpoint], place: &str) {
        let reads_graphql = |it: &Endpoint| it.inspection.as_ref().is_some_and(|it| it.reads_graphql);
        let joined = near.iter().filter(|it| reads_graphql(new) && reads_graphql(it) && it.path == new.path);
        for program in joined.flat_map(|it| it.binaries.iter()).filter(|it| !new.binaries.contains(it)) {
            let message =
                format!("the rules join a GraphQL endpoint, and so hold for `{}` too", program.written());
            self.add(Severity::Medium, "new_program", message);
        }
        for program in new.binaries.iter() {
            if is_wild(program) && !near.iter().any(|it| it.binaries.contains(program)) {
                self.add(
                    Severity::Medium,
                    WILDCARD,
                    format!("`{}` stands for many programs", program.written()),
                );
            }
            let has_it = |it: &&Endpoint| {
                it.binaries
                    .iter()
                    .any(|own| own.written() == program.written() || own.matches(program.written()))
            };
            let is_new_at = |port: &u16| {
                let mut there = near.iter().filter(|it| it.ports.contains(port)).peekable();
                there.peek().is_some() && !there.any(has_it)
            };
            if new.ports.iter().any(is_new_at) {
                self.add(
                    Severity::Medium,
                    "new_program",
                    format!("`{}` does not reach {place} yet", program.written()),
                );
            }
        }
    }

    fn requests(&mut self, new: &Endpoint, near: &[&Endpoint], place: &str) {
        let audits =
            |it: &Endpoint| it.inspection.as_ref().is_some_and(|it| it.enforcement == Enforcement::Audit);
        if new.inspection.is_none() || audits(new) || near.iter().copied().any(audits) {
            self.add(Severity::High, "uninspected", format!("nothing limits what is sent to {place}"));
        }
        let known: Vec<String> = near.iter().flat_map(|it| methods(it)).collect();
        for method in methods(new).filter(|method| !known.contains(method)) {
            let severity = if matches!(method.as_str(), "GET" | "HEAD" | "OPTIONS" | "query") {
                Severity::Low
            } else {
                Severity::Medium
            };
            self.add(severity, "new_method", format!("`{method}` is new for {place}"));
        }
        for rule in new.inspection.iter().flat_map(|it| it.rules.all()) {
            let wide = match &rule.matcher {
                RequestMatcher::Rest(rest) if rest.method.is_none() => Some("every method".into()),
                RequestMatcher::Rest(rest) => {
                    is_wild(&rest.path).then(|| format!("many paths, as `{}`", rest.path.written()))
                }
                RequestMatcher::Graphql(it) => {
                    (it.fields.is_empty() || it.fields.iter().any(is_wild)).then(|| "many fields".into())
                }
                RequestMatcher::Call(it) => {
                    it.methods.iter().chain(&it.tools).any(is_wild).then(|| "many methods or tools".into())
                }
            };
            self.rule(place, rule.effect, wide);
        }
    }

    fn server(&mut self, name: &str, new: &Server, current: &Policy, credentials: &[Credential]) {
        if credentials.iter().any(|it| it.servers.iter().any(|server| server == name)) {
            let message = format!("more calls could use a credential that the server `{name}` holds");
            self.add(Severity::High, CREDENTIAL_REACH, message);
        }
        if !current.knows_server(name) {
            self.add(
                Severity::Medium,
                "new_server",
                format!("the policy does not reach the server `{name}` yet"),
            );
        }
        for rule in new.rules.all() {
            let (names, wide): (&[Pattern], _) = match &rule.matcher.target {
                Target::Any => (&rule.matcher.methods, true),
                Target::Tools(names) | Target::Prompts(names) => (names, names.iter().any(is_wild)),
                Target::Resources(uris) => (&[], uris.iter().any(|uri| is_wild(&uri.pattern))),
            };
            let is_shown = |tool: &str| current.shows(name, Listed::Tool(tool));
            for new in names.iter().map(Pattern::written).filter(|tool| !is_shown(tool)) {
                self.add(Severity::Medium, "new_method", format!("`{new}` is new for `{name}`"));
            }
            if !names.is_empty() && rule.matcher.arguments.is_empty() {
                self.add(Severity::Low, WILDCARD, format!("a rule for `{name}` takes any arguments"));
            }
            self.rule(&format!("`{name}`"), rule.effect, wide.then(|| "many names".into()));
        }
    }

    fn arguments(&mut self, mut matcher: Tree) {
        for (key, mut value) in matcher.take("arguments").into_entries() {
            if value.get_mut("not").is_some() {
                self.add(
                    Severity::Medium,
                    WILDCARD,
                    format!("the argument `{key}` may have almost any value"),
                );
            }
        }
    }

    /// A rule that overrides an ask passes for "this call", so what it leaves open is spelled out.
    fn left_open(&mut self, mut matcher: Tree) {
        let is_closed = matcher.get_mut("other_arguments").is_some();
        let keys = matcher.take("arguments").into_entries();
        let is_index = |step: &str| step.bytes().all(|byte| byte.is_ascii_digit());
        let in_object = |key: &str| key.split('.').skip(1).any(|step| !is_index(step));
        let is_nested =
            keys.iter().any(|(key, value)| in_object(key) || value.clone().get_mut("not").is_some());
        let open = [
            (!is_closed, "any other arguments or body"),
            (is_nested, "more keys inside its objects"),
            (matcher.get_mut("path").is_some(), "more query keys"),
        ];
        let open: Vec<_> = open.into_iter().filter_map(|(is_open, what)| is_open.then_some(what)).collect();
        if !open.is_empty() {
            self.add(Severity::Medium, "open_ended", format!("the rule also admits {}", open.join(", and ")));
        }
    }

    fn rule(&mut self, place: &str, effect: Effect, wide: Option<String>) {
        if let Some(wide) = wide {
            self.add(Severity::Medium, WILDCARD, format!("a rule for {place} covers {wide}"));
        }
        if effect == Effect::AllowOverAsk {
            self.add(
                Severity::Medium,
                "overrides_ask",
                format!("calls to {place} that match would no longer be held"),
            );
        }
    }
}

fn methods(endpoint: &Endpoint) -> impl Iterator<Item = String> {
    let granting =
        endpoint.inspection.iter().flat_map(|it| it.rules.all()).filter(|rule| rule.effect != Effect::Deny);
    granting.flat_map(|rule| match &rule.matcher {
        RequestMatcher::Rest(rest) => vec![rest.method.clone().unwrap_or("*".into())],
        RequestMatcher::Graphql(it) => vec![it.operation_type.map_or("*", |kind| kind.as_str()).into()],
        RequestMatcher::Call(it) => {
            let names = if it.tools.is_empty() { &it.methods } else { &it.tools };
            names.iter().map(|name| name.written().into()).collect()
        }
    })
}
