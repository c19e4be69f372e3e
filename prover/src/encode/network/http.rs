//! An HTTP request, and the REST rules.
//!
//! The body is read once as JSON, once as GraphQL and once as JSON-RPC, and the three are separate unknowns.

use std::collections::BTreeMap;

use reeve_policies::WEBSOCKET_BINARY;
use reeve_policies::json::same_but_for_case;
use reeve_policies::network::{
    Inspection, METHOD_KEY, RequestMatcher, RestMatcher, WEBSOCKET_TEXT, canonical_path, passes_for,
};
use reeve_policies::rules::Side;
use reeve_policies::schema::Protocol;

use super::route::Route;
use crate::encode::survey::Survey;
use crate::encode::tally::{Fit, Tally};
use crate::encode::value::{self, BAD_STRING, Input, STRING};
use crate::encode::{Grade, Method, Role, Space};
use crate::logic::{Bag, FALSE, Field, Formula, Lang, Langs, Logic, TRUE};

/// In upper case, since methods are compared without regard to it.
const TOKEN: &str = r"[A-Z0-9!#$%&'*+.^_`|~-]+";
const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
pub(super) const FORM: &str = "application/x-www-form-urlencoded";
pub(super) const READABLE: &str = "readable";
pub(super) const UNREADABLE: &str = "unreadable";
/// JSON with a duplicate key.
pub(super) const AMBIGUOUS: &str = "ambiguous";

/// All that is a field. The unusual comes first, so that a search tries everything else without it.
pub(in crate::encode) struct Head {
    /// The head is refused wherever it is read, as when `Host` names another destination.
    pub(super) misdirected: Formula,
    /// Empty if there is none.
    pub(super) method_override: Field,
    pub(super) upgrades: Formula,
    pub(super) method: Field,
    /// Canonical.
    pub(super) path: Field,
    pub(super) encoding: Field,
}

pub(in crate::encode) struct Unknowns<'p> {
    pub(super) head: Head,
    pub(super) query: BTreeMap<&'p str, Bag>,
    pub(super) headers: BTreeMap<String, Bag>,
    /// Whether this key of the query is in doubt, other than through a key that some rule names.
    pub(super) blurs: BTreeMap<&'p str, Formula>,
    /// Whether this member of the body is in doubt through a key that no rule names, in the query or in a form.
    pub(super) shadows: BTreeMap<&'p str, Formula>,
}

impl Head {
    pub(in crate::encode) fn new(logic: &Logic) -> Self {
        let langs = &logic.langs;
        let overrides = [&[""], &METHODS[..]].concat();
        Head {
            misdirected: logic.switch(),
            method_override: logic.field(langs.optional(langs.regex(TOKEN)), &overrides),
            upgrades: logic.switch(),
            method: logic.field(langs.without(langs.regex(TOKEN), langs.literal(WEBSOCKET_TEXT)), &METHODS),
            path: logic.field(canonical_paths(langs), &["/"]),
            encoding: logic.choice(&[READABLE, UNREADABLE, AMBIGUOUS]),
        }
    }
}

/// Asks the evaluator how each byte is spelled.
fn canonical_paths(langs: &Langs) -> Lang {
    let spellings = (0..=u8::MAX).filter_map(|byte| {
        let path = canonical_path(&format!("/a%{byte:02X}")).ok()?.into_owned();
        Some(path.strip_prefix("/a")?.to_owned()).filter(|spelling| !spelling.is_empty())
    });
    let segment = langs.sequence(&[langs.literal("/"), langs.repeat(langs.one_of(spellings), 1, None)]);
    let paths = langs.sequence(&[langs.repeat(segment, 0, None), langs.regex("/?")]);
    langs.without(paths, langs.regex(r"|.*(/|%2F|%5C)\.\.?((/|%2F|%5C).*)?"))
}

impl<'p> Unknowns<'p> {
    pub(in crate::encode) fn new(
        logic: &Logic,
        survey: &Survey<'p>,
        head: Head,
        value: &value::Unknowns<'_>,
    ) -> Self {
        let is_trimmed = !logic.matches(value.text, logic.langs.regex(r"[ \t\n\f\r].*|.*[ \t\n\f\r]"));
        let header = logic.all([logic.among(value.kind, &[STRING, BAD_STRING]), is_trimmed]);
        Unknowns {
            head,
            query: survey.query_keys.iter().map(|key| (*key, logic.bag(TRUE))).collect(),
            headers: survey.headers.iter().map(|name| (name.clone(), logic.bag(header))).collect(),
            blurs: survey.query_keys.iter().map(|key| (*key, logic.flag())).collect(),
            shadows: survey.body.members.keys().map(|name| (*name, logic.flag())).collect(),
        }
    }
}

impl<'p> Space<'p> {
    pub(super) fn grade_request(&self, route: &Route<'p>, role: Role) -> Grade {
        let head = &self.http.head;
        let body = Input { has_query: true, ..self.body(self.is(head.encoding, UNREADABLE)) };
        let speaks = |protocols: &[Protocol]| self.speaks(route, protocols);
        let rules = self.with_override(route, Method::Any(head.method), |method| {
            let rest = self.tally_exchange(route, method, body);
            let not_graphql = || {
                let calls = speaks(&[Protocol::JsonRpc, Protocol::Mcp]);
                self.branch(calls, || self.grade_calls(route, rest), || self.decide(rest, FALSE))
            };
            self.branch(speaks(&[Protocol::Graphql]), || self.grade_operation(route, rest), not_graphql)
        });
        let parses = |role| {
            self.of_judge(route, |judge| match judge.protocol {
                Protocol::Graphql => self.is_graphql_request(),
                Protocol::JsonRpc => self.is_json_rpc(),
                Protocol::Mcp => self.is_mcp(judge, role),
                Protocol::Rest | Protocol::Websocket | Protocol::Tcp | Protocol::Sql => TRUE,
            })
        };
        self.well_formed.set(self.implies(self.some_judge(route, |_| true), parses(Role::Candidate)));
        let reads = self.reads_arguments(route);
        let is_read = self.any([reads, !speaks(&[Protocol::Rest, Protocol::Websocket])]);
        let refused = self.any([self.all([is_read, self.is(head.encoding, AMBIGUOUS)]), !parses(role)]);
        self.routed(route, head.upgrades, refused, rules)
    }

    pub(super) fn body(&self, unreadable: Formula) -> Input<'_> {
        Input { unreadable, ..Input::of(self.value.body, &self.survey.body) }
    }

    /// The lower of the grades for the method and for any override.
    pub(super) fn with_override(
        &self,
        route: &Route<'p>,
        method: Method,
        grade: impl Fn(Method) -> Grade,
    ) -> Grade {
        // Anywhere else an override is refused.
        let counts = self.is_full(route) != FALSE;
        let other = counts.then(|| grade(Method::Any(self.http.head.method_override)));
        self.lowest(
            other.map(|other| self.unless(!self.is_overridden(), other)).into_iter().chain([grade(method)]),
        )
    }

    pub(super) fn is_overridden(&self) -> Formula {
        !self.is(self.http.head.method_override, "")
    }

    pub(super) fn is_method(&self, methods: &[&str]) -> Formula {
        self.among(self.http.head.method, methods)
    }

    fn reads_arguments(&self, route: &Route<'p>) -> Formula {
        let head = &self.http.head;
        self.any(route.judges.iter().map(|(_, judge, covers)| {
            let mut paths: BTreeMap<Formula, Vec<Lang>> = BTreeMap::new();
            for rule in judge.rules.all() {
                if let RequestMatcher::Rest(rest) = &rule.matcher
                    && !rest.arguments.is_empty()
                {
                    let method =
                        self.any([self.is_overridden(), self.covers(rest, Method::Any(head.method))]);
                    paths.entry(method).or_default().push(self.lang(&rest.path));
                }
            }
            let reads = |(method, paths)| self.all([method, self.matches(head.path, self.langs.any(paths))]);
            self.all([*covers, self.any(paths.into_iter().map(reads))])
        }))
    }

    /// What the REST rules say, whatever the protocol.
    pub(super) fn tally_exchange(&self, route: &Route<'p>, method: Method, body: Input<'_>) -> Tally {
        self.together(route.judges.iter().map(|(_, judge, covers)| {
            // A size limit is no permission, and is not proved. The others are read in `route`, `graphql` and `rpc`.
            let Inspection {
                rules,
                protocol: _,
                enforcement: _,
                access: _,
                max_body_bytes: _,
                reads_bodies: _,
                reads_graphql: _,
                persisted_queries: _,
                mcp_versions: _,
                strict_tool_names: _,
            } = judge;
            self.tally(*covers, rules.all(), |rule, side| match &rule.matcher {
                RequestMatcher::Rest(rest) => self.fit_exchange(rest, method, body, side),
                RequestMatcher::Graphql(_) | RequestMatcher::Call(_) => None,
            })
        }))
    }

    fn fit_exchange(&self, rule: &RestMatcher, method: Method, body: Input<'_>, side: Side) -> Option<Fit> {
        let RestMatcher { method: _, path, query, headers, arguments } = rule;
        let method = Some(self.covers(rule, method)).filter(|covers| *covers != FALSE)?;
        let query = query.iter().map(|(key, globs)| {
            let (values, matches) = (self.http.query[key.as_str()], self.text_in(self.union(globs)));
            let is_blurred = self.passes_in_query(key, false);
            match side {
                Side::Allow => self.all([self.each(values, matches), !is_blurred]),
                Side::Deny => self.any([self.some(values, matches), is_blurred]),
            }
        });
        let headers = headers
            .iter()
            .map(|it| self.header(it, self.http.headers[&it.written.to_ascii_lowercase()], side));
        let rest = self.all(query.chain(headers).chain([method, self.arguments(arguments, body, side)]));
        Some(Fit { key: (self.http.head.path, self.lang(path)), rest })
    }

    fn covers(&self, rule: &RestMatcher, method: Method) -> Formula {
        match rule.method.as_deref() {
            None => TRUE,
            Some("GET") => self.method_in(method, self.langs.one_of(["GET", "HEAD"])),
            Some(own) => self.method_in(method, self.langs.literal(own)),
        }
    }

    /// Whether the query has a key that a server might read in place of this member of the body.
    pub(in crate::encode) fn is_in_query(&self, name: &str) -> Formula {
        let unnamed =
            self.http.shadows.iter().filter(|(key, _)| **key == name || same_but_for_case(key, name));
        self.any(unnamed.map(|(_, flag)| *flag).chain([self.passes_in_query(name, true)]))
    }

    /// Whether a key of the query that some rule names passes for `name`, or is in doubt. `itself` counts `name` too.
    fn passes_in_query(&self, name: &str, itself: bool) -> Formula {
        let alike = self.http.query.iter().filter(|(key, _)| passes_for(key, name));
        self.any(alike.flat_map(|(key, values)| {
            [self.all([(itself || *key != name).into(), self.some(*values, TRUE)]), self.http.blurs[key]]
        }))
    }

    pub(super) fn request_preferences(&self) -> (Formula, Formula) {
        let (head, value, survey) = (&self.http.head, &self.value, &self.survey);
        let usual = self.matches(head.path, self.langs.regex("/|(/[^/]+)+"));
        let headers = self.http.headers.iter().map(|(name, values)| {
            let is_sent = match name.as_str() {
                "content-type" => self.among(value.text, &["application/json", FORM]),
                _ => TRUE,
            };
            !self.some(*values, !self.all([self.kind_in(&[STRING]), is_sent]))
        });
        let values = [
            (value.body, &survey.body),
            (value.params, &survey.params),
            (value.arguments, &survey.arguments),
        ];
        // Written into the query, these would mean more than they did in the solution.
        let is_read =
            |name: &str| self.http.query.keys().chain([&METHOD_KEY]).any(|key| passes_for(name, key));
        let shadows = self.http.shadows.iter().filter(|(name, _)| is_read(name)).map(|(_, flag)| !*flag);
        let plain = headers.chain(shadows).chain(values.map(|(slot, shape)| self.is_plain(slot, shape)));
        let printable = values.map(|(slot, shape)| self.is_printable(slot, shape));
        (
            self.all(printable.into_iter().chain(self.http.blurs.values().map(|flag| !*flag)).chain([usual])),
            self.all(plain.chain([!self.is_method(&[WEBSOCKET_BINARY])])),
        )
    }
}
