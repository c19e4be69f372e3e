//! `tool_policies`: what a client may ask of one of the gateway's servers.

pub(super) mod uri;

use reeve_policies::Policy;
use reeve_policies::pattern::Pattern;
use reeve_policies::rules::{Effect, Rule, Side};
use reeve_policies::tools::{
    CALL_TOOL, GET_PROMPT, HOUSEKEEPING, READ, SUBSCRIBE, Server, TASK_METHODS, Target, ToolMatcher,
    UNSUBSCRIBE,
};

use super::tally::{Fit, is_audited};
use super::value::Input;
use super::{Grade, Method, Space};
use crate::logic::{FALSE, Formula, Lang, Model, TRUE};
use crate::request::{Request, message, object, string};

pub(super) const COMPLETE: &str = "completion/complete";
pub(super) const LISTEN: &str = "subscriptions/listen";

/// What a call acts on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Subject {
    Tool,
    Prompt,
    Resource(&'static str),
    /// Any method that is not another subject's.
    Other,
    /// With no resources. Each one is judged as a subscription, and the lowest decision stands.
    Listen,
    CompletePrompt,
    CompleteTemplate,
}

impl Subject {
    pub(crate) const ALL: [Subject; 9] = [
        Subject::Tool,
        Subject::Prompt,
        Subject::Resource(READ),
        Subject::Resource(SUBSCRIBE),
        Subject::Resource(UNSUBSCRIBE),
        Subject::Other,
        Subject::Listen,
        Subject::CompletePrompt,
        Subject::CompleteTemplate,
    ];

    fn method(self) -> Option<&'static str> {
        match self {
            Subject::Tool => Some(CALL_TOOL),
            Subject::Prompt => Some(GET_PROMPT),
            Subject::Resource(method) => Some(method),
            Subject::Other => None,
            Subject::Listen => Some(LISTEN),
            Subject::CompletePrompt | Subject::CompleteTemplate => Some(COMPLETE),
        }
    }
}

impl<'p> Space<'p> {
    pub(super) fn grade_call(&self, policy: &'p Policy, name: &str, subject: Subject) -> Grade {
        let Some(server) = policy.sections().servers.get(name) else { return Grade::DENY };
        let needs_no_rule = match subject {
            Subject::Resource(UNSUBSCRIBE) => {
                self.judge(server, Subject::Resource(SUBSCRIBE), FALSE).permitted
            }
            Subject::Tool | Subject::Prompt | Subject::Resource(_) => FALSE,
            Subject::Other => self.among(self.rpc.method, &[&HOUSEKEEPING[..], &TASK_METHODS].concat()),
            Subject::Listen => TRUE,
            Subject::CompletePrompt => self.shows(server, &[GET_PROMPT], |target, _| match target {
                Target::Prompts(names) => self.matches(self.rpc.name, self.union(names)),
                Target::Any => TRUE,
                Target::Tools(_) | Target::Resources(_) => FALSE,
            }),
            Subject::CompleteTemplate => {
                self.shows(server, &[READ, SUBSCRIBE], |target, side| match target {
                    Target::Resources(patterns) => self.template_in(patterns, side),
                    Target::Any => TRUE,
                    Target::Tools(_) | Target::Prompts(_) => FALSE,
                })
            }
        };
        self.unless(is_audited(server.enforcement), self.judge(server, subject, needs_no_rule))
    }

    fn judge(&self, server: &'p Server, subject: Subject, needs_no_rule: Formula) -> Grade {
        let method = subject.method().map_or(Method::Any(self.rpc.method), Method::Is);
        let input = match subject {
            Subject::Tool | Subject::Prompt | Subject::Other => {
                Input::of(self.value.arguments, &self.survey.arguments)
            }
            _ => Input::NONE,
        };
        let fit = |rule: &Rule<ToolMatcher>, side| {
            let ToolMatcher { methods, target, arguments } = &rule.matcher;
            let covers =
                Some(self.method_in(method, self.union(methods))).filter(|covers| *covers != FALSE)?;
            // An ask holds what needs no rule only if it spells the method out.
            let spelled_out =
                self.method_in(method, self.langs.one_of(methods.iter().filter_map(Pattern::as_literal)));
            let counts = self.any([(rule.effect != Effect::Ask).into(), !needs_no_rule, spelled_out]);
            let (key, named) = match (target, subject) {
                (Target::Any, Subject::Other) => ((self.rpc.method, self.union(methods)), TRUE),
                (Target::Any, _) => ((self.rpc.name, Lang::ANYTHING), covers),
                (Target::Tools(names), Subject::Tool) | (Target::Prompts(names), Subject::Prompt) => {
                    ((self.rpc.name, self.union(names)), covers)
                }
                (Target::Resources(patterns), Subject::Resource(_)) => (self.uri_in(patterns, side), covers),
                (Target::Tools(_) | Target::Prompts(_) | Target::Resources(_), _) => return None,
            };
            Some(Fit { key, rest: self.all([named, counts, self.arguments(arguments, input, side)]) })
        };
        self.decide(self.tally(TRUE, server.rules.all(), fit), needs_no_rule)
    }

    /// A grant for any of `methods` shows an item, and a deny of the first with no arguments hides it.
    fn shows(
        &self,
        server: &'p Server,
        methods: &[&str],
        names: impl Fn(&Target, Side) -> Formula,
    ) -> Formula {
        let (mut grants, mut denies) = (Vec::new(), Vec::new());
        for Rule { effect, matcher, .. } in server.rules.all() {
            let covers = |method: &&str| matcher.methods.iter().any(|pattern| pattern.matches(method));
            if *effect != Effect::Deny && methods.iter().any(covers) {
                grants.push(names(&matcher.target, Side::Allow));
            } else if *effect == Effect::Deny && matcher.arguments.is_empty() && covers(&methods[0]) {
                denies.push(names(&matcher.target, Side::Deny));
            }
        }
        self.all([self.any(grants), !self.any(denies)])
    }

    pub(super) fn possible_call(&self, subject: Subject) -> Formula {
        match subject {
            Subject::Other => !self.matches(
                self.rpc.method,
                self.langs.one_of(Subject::ALL.into_iter().filter_map(Subject::method)),
            ),
            _ => TRUE,
        }
    }

    pub(super) fn call_preferences(&self, subject: Subject) -> (Formula, Formula) {
        match subject {
            Subject::Resource(_) | Subject::CompleteTemplate => {
                self.uri_preferences(subject == Subject::CompleteTemplate)
            }
            _ => {
                let is_named = self.all([!self.is(self.rpc.name, ""), !self.is(self.rpc.method, "")]);
                let is_printable = self.is_printable(self.value.arguments, &self.survey.arguments);
                (
                    self.all([is_named, is_printable]),
                    self.is_plain(self.value.arguments, &self.survey.arguments),
                )
            }
        }
    }

    pub(super) fn write_call(&self, model: &Model, server: &str, subject: Subject) -> Request {
        let method = subject.method().map_or_else(|| self.text(model, self.rpc.method), String::from);
        let params = match subject {
            Subject::Other => self.write_json(model, self.value.arguments, &self.survey.arguments),
            Subject::Resource(_) => Some(object([("uri", string(&self.write_uri(model)))])),
            Subject::CompleteTemplate => {
                let reference =
                    [("type", string("ref/resource")), ("uri", string(&self.write_template(model)))];
                Some(object([("ref", object(reference))]))
            }
            _ => Some(object(self.write_subject(model, &method))),
        };
        Request::to_server(server, message(&method, params))
    }
}
