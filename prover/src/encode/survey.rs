//! One pass over the policies, for all that they name. What no rule names needs no unknown of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use reeve_policies::arguments::{Arguments, Constant, Decimal, Matcher, Step};
use reeve_policies::network::{Endpoint, Reach, RequestMatcher};
use reeve_policies::schema::Protocol;
use reeve_policies::tools::Target;
use reeve_policies::{Origin, Policy};
use reeve_proof::{Reason, Undecided};

use super::network::rpc::REQUIRED_PARAMS;
use crate::logic::has_inner_assertion;

/// Each item of an array up to the highest index that a rule names has unknowns of its own.
const MAX_INDEX: usize = 255;

#[derive(Default)]
pub(super) struct Survey<'p> {
    pub(super) ranges: BTreeSet<IpNet>,
    /// The hosts that are addresses.
    pub(super) literal_hosts: BTreeSet<IpAddr>,
    pub(super) query_keys: BTreeSet<&'p str>,
    /// In lower case.
    pub(super) headers: BTreeSet<String>,
    pub(super) numbers: BTreeSet<&'p Decimal>,
    pub(super) names: BTreeSet<&'p str>,
    /// One more than the highest index.
    pub(super) indices: usize,
    pub(super) reads_urls: bool,
    pub(super) has_loose_tool_names: bool,
    /// Of a REST body or a WebSocket message.
    pub(super) body: Shape<'p>,
    pub(super) params: Shape<'p>,
    /// Of a tool or a prompt.
    pub(super) arguments: Shape<'p>,
    pub(super) approximations: Vec<(&'p Origin, &'static str)>,
}

/// The parts of a JSON value that some rule looks at.
#[derive(Default)]
pub(super) struct Shape<'p> {
    pub(super) members: BTreeMap<&'p str, Shape<'p>>,
    /// Of every item, if it is an array.
    pub(super) item: Option<Box<Shape<'p>>>,
    /// One more than the highest index.
    pub(super) indices: usize,
}

impl<'p> Shape<'p> {
    fn add(&mut self, steps: &'p [Step]) {
        match steps.split_first() {
            Some((Step::Name(name), rest)) => self.members.entry(name).or_default().add(rest),
            Some((step, rest)) => {
                self.indices = self.indices.max(if let Step::Index(index) = step { index + 1 } else { 0 });
                self.item.get_or_insert_default().add(rest);
            }
            // A value that turns out to be an array has each item judged.
            None => drop(self.item.get_or_insert_default()),
        }
    }
}

impl<'p> Survey<'p> {
    pub(super) fn of(policies: &[&'p Policy]) -> Result<Self, Undecided> {
        let mut survey = Survey::default();
        survey.names.extend(REQUIRED_PARAMS);
        survey.params.members.extend(REQUIRED_PARAMS.map(|name| (name, Shape::default())));
        let endpoints = || policies.iter().flat_map(|policy| policy.sections().endpoints);
        let mut protocols =
            endpoints().filter_map(|it| it.inspection.as_ref()).map(|it| (it.protocol, it.reads_graphql));
        let first = protocols.next();
        let mixes_protocols = protocols.any(|protocol| Some(protocol) != first);
        endpoints().try_for_each(|endpoint| survey.endpoint(endpoint, mixes_protocols))?;
        for rule in
            policies.iter().flat_map(|it| it.sections().servers.values()).flat_map(|it| it.rules.all())
        {
            survey.conditions(&rule.origin, &rule.matcher.arguments, |survey| &mut survey.arguments)?;
            if matches!(rule.matcher.target, Target::Resources(_)) {
                survey.approximate(
                    &rule.origin,
                    "which resource templates a `uri` rule lets a client complete",
                );
            }
        }
        Ok(survey)
    }

    fn endpoint(&mut self, endpoint: &'p Endpoint, mixes_protocols: bool) -> Result<(), Undecided> {
        if let Reach::Listed(ranges) = &endpoint.reach {
            self.ranges.extend(ranges);
        }
        self.literal_hosts.extend(endpoint.host.as_literal().and_then(|host| host.parse::<IpAddr>().ok()));
        let Some(inspection) = &endpoint.inspection else { return Ok(()) };
        self.has_loose_tool_names |= !inspection.strict_tool_names;
        for rule in inspection.rules.all() {
            let reads_more = match &rule.matcher {
                RequestMatcher::Rest(rest) => {
                    self.query_keys.extend(rest.query.keys().map(String::as_str));
                    for header in &rest.headers {
                        self.headers.insert(header.written.to_ascii_lowercase());
                        self.matcher(&rule.origin, &header.matcher);
                        self.approximate(&rule.origin, "a header that the proxy itself reads too");
                    }
                    self.conditions(&rule.origin, &rest.arguments, |survey| &mut survey.body)?;
                    !(rest.arguments.is_empty() && rest.query.is_empty())
                }
                RequestMatcher::Call(call) => {
                    self.conditions(&rule.origin, &call.arguments, |survey| &mut survey.params)?;
                    if inspection.protocol == Protocol::Mcp {
                        self.conditions(&rule.origin, &call.arguments, |survey| &mut survey.arguments)?;
                    }
                    !call.arguments.is_empty()
                }
                RequestMatcher::Graphql(_) => false,
            };
            if reads_more && mixes_protocols {
                self.approximate(&rule.origin, "one body or query that is read as two protocols");
            }
        }
        Ok(())
    }

    fn conditions(
        &mut self,
        origin: &'p Origin,
        arguments: &'p Arguments,
        shape: for<'s> fn(&'s mut Self) -> &'s mut Shape<'p>,
    ) -> Result<(), Undecided> {
        for condition in &arguments.conditions {
            for step in condition.key.steps() {
                match step {
                    Step::Name(name) => drop(self.names.insert(name)),
                    Step::Index(index @ ..=MAX_INDEX) => self.indices = self.indices.max(index + 1),
                    Step::Index(_) => {
                        let why = format!("an index above {MAX_INDEX} is not modelled");
                        return Err(Undecided::new(Reason::UnsupportedPolicyShape, why).at(origin));
                    }
                    Step::Each => {}
                }
            }
            shape(self).add(condition.key.steps());
            self.matcher(origin, &condition.matcher);
        }
        Ok(())
    }

    fn matcher(&mut self, origin: &'p Origin, matcher: &'p Matcher) {
        match matcher {
            Matcher::Equals(constants) => self.numbers.extend(
                constants
                    .iter()
                    .filter_map(|it| if let Constant::Number(number) = it { Some(number) } else { None }),
            ),
            Matcher::Range { min, max } => self.numbers.extend(min.iter().chain(max)),
            Matcher::Not(inner) => self.matcher(origin, inner),
            Matcher::Regex(regex) if has_inner_assertion(&regex.hir()) => {
                self.approximate(origin, "an assertion such as `\\b` inside a regex");
            }
            Matcher::Host(_) => {
                self.reads_urls = true;
                self.approximate(origin, "the host of a URL that is spelled unusually");
            }
            Matcher::Glob(_)
            | Matcher::Regex(_)
            | Matcher::PathGlob(_)
            | Matcher::Under(_)
            | Matcher::Absent => {}
        }
    }

    fn approximate(&mut self, origin: &'p Origin, what: &'static str) {
        self.approximations.push((origin, what));
    }
}
