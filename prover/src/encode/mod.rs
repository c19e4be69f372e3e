//! The evaluator, restated as formulas.
//!
//! A [`Space`] holds the unknowns of every request. Each [`Scene`] is one kind of request, and a policy's [`Stance`]
//! says what it decides there. Every real request has values for which each stance is exactly the evaluator's
//! decision, so a formula with no solution is a proof. A few parts have values that no real request has, so a
//! solution counts only once the evaluator has confirmed it.
//!
//! Every struct of a policy is taken apart with no `..`: a new field does not compile until it is handled here.

mod network;
mod survey;
mod tally;
mod tools;
mod value;

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::time::Instant;

use reeve_policies::pattern::Pattern;
use reeve_policies::rules::Effect;
use reeve_policies::{Origin, Policy};
use reeve_proof::Undecided;
use rustc_hash::FxHashMap;

pub(crate) use network::Links;
use survey::Survey;
pub(crate) use tally::Grade;
pub(crate) use tools::Subject;

use crate::logic::{FALSE, Field, Formula, Lang, Logic, Model, TRUE};
use crate::request::Request;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Scene<'p> {
    /// Bytes that are not HTTP.
    Raw,
    Http,
    TextMessage,
    BinaryMessage,
    Connect,
    Server(&'p str, Subject),
}

/// `mcp.versions` is no permission, so a boundary is taken to accept every revision.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Candidate,
    Boundary,
}

pub(crate) struct Stance<'p> {
    pub(crate) grade: Grade,
    /// The body is one that the endpoint's protocol can read. It makes for a better example.
    pub(crate) well_formed: Formula,
    /// When each rule matches, and each endpoint speaks for the connection.
    pub(crate) hits: Vec<Hit<'p>>,
}

pub(crate) struct Hit<'p> {
    pub(crate) origin: &'p Origin,
    /// None for an endpoint.
    pub(crate) effect: Option<Effect>,
    pub(crate) when: Formula,
}

pub(crate) struct Space<'p> {
    logic: Logic,
    survey: Survey<'p>,
    connection: network::connection::Unknowns,
    http: network::http::Unknowns<'p>,
    graphql: network::graphql::Unknowns,
    rpc: network::rpc::Unknowns,
    uri: tools::uri::Unknowns,
    value: value::Unknowns<'p>,
    languages: RefCell<FxHashMap<*const Pattern, Option<Lang>>>,
    /// These two are of the stance that is being made.
    hits: RefCell<Vec<Hit<'p>>>,
    well_formed: Cell<Formula>,
}

/// A method: the request's own, or one that the scene fixes.
#[derive(Clone, Copy)]
enum Method {
    Any(Field),
    Is(&'static str),
}

impl<'p> Space<'p> {
    /// For stances of these policies, and no others.
    pub(crate) fn new(policies: &[&'p Policy], links: Links, deadline: Instant) -> Result<Self, Undecided> {
        let (survey, logic) = (Survey::of(policies)?, Logic::new(deadline));
        // In the order that they are solved for: what tells most rules apart comes first.
        let connection = network::connection::Unknowns::new(&logic, &survey, links);
        let head = network::http::Head::new(&logic);
        let graphql = network::graphql::Fields::new(&logic);
        let rpc = network::rpc::Unknowns::new(&logic);
        let uri = tools::uri::Unknowns::new(&logic);
        let value = value::Unknowns::new(&logic, &survey);
        let http = network::http::Unknowns::new(&logic, &survey, head, &value);
        let graphql = network::graphql::Unknowns::new(&logic, graphql, &value);
        let (languages, hits) = Default::default();
        Ok(Space {
            logic,
            survey,
            connection,
            http,
            graphql,
            rpc,
            uri,
            value,
            languages,
            hits,
            well_formed: TRUE.into(),
        })
    }

    pub(crate) fn stance(&self, policy: &'p Policy, scene: Scene<'p>, role: Role) -> Stance<'p> {
        let grade = match scene {
            Scene::Server(name, subject) => self.grade_call(policy, name, subject),
            _ => self.grade_network(policy, scene, role),
        };
        Stance { grade, well_formed: self.well_formed.replace(TRUE), hits: self.hits.take() }
    }

    /// What is true of every real request.
    pub(crate) fn possible(&self, scene: Scene<'_>) -> Formula {
        let own = match scene {
            Scene::Server(_, subject) => self.possible_call(subject),
            _ => self.possible_connection(),
        };
        self.all([own, self.possible_arguments()])
    }

    /// What makes a solution a good example, best first: one that looks usual, then one that can be written down.
    pub(crate) fn preferences(&self, scene: Scene<'_>, well_formed: Formula) -> [Formula; 2] {
        let (usual, plain) = match scene {
            Scene::Server(_, subject) => self.call_preferences(subject),
            _ => self.network_preferences(scene),
        };
        [self.all([usual, well_formed, plain]), plain]
    }

    /// Ways to write a solution as a request, best first.
    pub(crate) fn requests(&self, scene: Scene<'_>, model: &Model) -> Vec<Request> {
        match scene {
            Scene::Server(name, subject) => vec![self.write_call(model, name, subject)],
            _ => self.write_network(model, scene),
        }
    }

    /// The rules whose meaning has values that no real request has, and which part does.
    pub(crate) fn approximations(&self) -> &[(&'p Origin, &'static str)] {
        &self.survey.approximations
    }

    /// None for a regex with an assertion inside it, such as `\b`.
    fn try_lang(&self, pattern: &Pattern) -> Option<Lang> {
        let translate = || match pattern.as_literal() {
            Some(text) => Some(self.langs.literal(text)),
            None => self.langs.of_hir(&pattern.hir()),
        };
        *self.languages.borrow_mut().entry(pattern).or_insert_with(translate)
    }

    /// For a literal or a glob.
    fn lang(&self, pattern: &Pattern) -> Lang {
        self.try_lang(pattern).expect("only a regex has assertions")
    }

    fn union(&self, patterns: &[Pattern]) -> Lang {
        self.langs.any(patterns.iter().map(|pattern| self.lang(pattern)))
    }

    fn method_in(&self, method: Method, lang: Lang) -> Formula {
        match method {
            Method::Any(field) => self.matches(field, lang),
            Method::Is(name) => self.langs.contains(lang, name.as_bytes()).into(),
        }
    }

    fn note(&self, origin: &'p Origin, effect: Option<Effect>, when: Formula) {
        self.hits.borrow_mut().extend((when != FALSE).then_some(Hit { origin, effect, when }));
    }
}

impl Deref for Space<'_> {
    type Target = Logic;

    fn deref(&self) -> &Logic {
        &self.logic
    }
}
