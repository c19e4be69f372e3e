//! Deciding what passes through the gateway.

use std::fmt;

use super::uri::Uri;
use super::{
    HOUSEKEEPING, Listed, SERVER_METHODS, SUBSCRIBE, Server, TASK_METHODS, Target, ToolMatcher, UNSUBSCRIBE,
    UriPattern,
};
use crate::arguments::Input;
use crate::json::Json;
use crate::mcp::{self, Subject};
use crate::rules::{Effect, Fit, Side, Tally};
use crate::text::Quoted;
use crate::{Decision, Policy, Verdict};

/// One thing that a request does.
struct Act<'a> {
    method: &'a str,
    on: On<'a>,
    input: Input<'a>,
}

enum On<'a> {
    Nothing,
    Tool(&'a str),
    Prompt(&'a str),
    Resource(Result<Uri, &'static str>),
}

pub(crate) fn decide_client<'p>(policy: &'p Policy, name: &str, request: &mcp::Request<'_>) -> Decision<'p> {
    let Some(server) = policy.servers().get(name) else { return unknown_server(name) };
    let method = request.method;
    let completion = |item| {
        let allowed = server.shows(item).then_some("completion for what is allowed needs no rule");
        server.judge(&Act::new(method, On::Nothing, None), allowed)
    };
    let decision = match &request.subject {
        Subject::Tool { name, arguments } => {
            server.judge(&Act::new(method, On::Tool(name), *arguments), None)
        }
        Subject::Prompt { name, arguments } => {
            server.judge(&Act::new(method, On::Prompt(name), *arguments), None)
        }
        Subject::Resource { uri } => {
            let subscribes = || server.judge(&Act::resource(SUBSCRIBE, uri), None).verdict() != Verdict::Deny;
            let undoes = (method == UNSUBSCRIBE && subscribes()).then_some("subscribing to it is allowed");
            server.judge(&Act::resource(method, uri), undoes)
        }
        Subject::CompletePrompt { name } => completion(Listed::Prompt(name)),
        Subject::CompleteResource { template } => completion(Listed::Template(template)),
        Subject::Listen { uris } => {
            let listening = server.judge(&Act::new(method, On::Nothing, None), needs_no_rule(method));
            let each = uris.iter().map(|uri| server.judge(&Act::resource(SUBSCRIBE, uri), None));
            each.chain([listening.clone()]).reduce(Decision::and).unwrap_or(listening)
        }
        Subject::Other { params } => {
            server.judge(&Act::new(method, On::Nothing, *params), needs_no_rule(method))
        }
    };
    decision.under(server.enforcement)
}

pub(crate) fn decide_server<'p>(policy: &'p Policy, name: &str, method: &str) -> Decision<'p> {
    if method == "ping" {
        return Decision::allow("a ping needs no rule");
    }
    let Some(server) = policy.servers().get(name) else { return unknown_server(name) };
    let allowed = match SERVER_METHODS.iter().find(|(name, _)| *name == method) {
        Some((_, kind)) => server.server_requests.contains(kind),
        // A server follows up a task that it gave the client.
        None => TASK_METHODS.contains(&method) && !server.server_requests.is_empty(),
    };
    let origin = server.server_requests_origin.as_ref();
    let decision = match (allowed, origin) {
        (true, Some(origin)) => Decision::allow("`server_requests` allows it").by(origin),
        (true, None) => Decision::allow("elicitation is allowed by default"),
        (false, _) => {
            let reason = format!("the server {} may not ask the client for {}", Quoted(name), Quoted(method));
            Decision::deny(format!("{reason}: its `server_requests` does not allow that")).near(origin)
        }
    };
    decision.under(server.enforcement)
}

pub(crate) fn unknown_server(name: &str) -> Decision<'static> {
    Decision::deny(format!("the server {} has no entry in `tool_policies`", Quoted(name)))
}

fn needs_no_rule(method: &str) -> Option<&'static str> {
    (HOUSEKEEPING.contains(&method) || TASK_METHODS.contains(&method)).then_some("this method needs no rule")
}

impl Server {
    fn judge<'p>(&'p self, act: &Act<'_>, needs_no_rule: Option<&'static str>) -> Decision<'p> {
        let name = match act.on {
            On::Tool(name) | On::Prompt(name) => Some(name),
            On::Nothing | On::Resource(_) => None,
        };
        let mut tally = Tally::default();
        for rule in self.rules.concerning(name.into_iter().chain([act.method])) {
            // Asking about everything does not mean holding the handshake: for that, an ask must spell out the method.
            let spelled_out =
                || rule.matcher.methods.iter().any(|method| method.as_literal() == Some(act.method));
            if needs_no_rule.is_none() || rule.effect != Effect::Ask || spelled_out() {
                tally.add(rule, |matcher, side| matcher.test(act, side));
            }
        }
        tally.decide(act, needs_no_rule)
    }
}

impl ToolMatcher {
    fn test<'p>(&'p self, act: &Act<'_>, side: Side) -> Fit<'p> {
        if !self.covers(act.method) {
            return Fit::No;
        }
        let target = match (&self.target, &act.on) {
            (Target::Any, _) => Fit::Yes,
            (Target::Tools(names), On::Tool(name)) | (Target::Prompts(names), On::Prompt(name)) => {
                Fit::when(names.iter().any(|pattern| pattern.matches(name)))
            }
            (Target::Resources(patterns), On::Resource(uri)) => UriPattern::test(patterns, uri, side),
            _ => Fit::No,
        };
        target.and(|| self.arguments.test(&act.input, side))
    }
}

impl<'a> Act<'a> {
    fn new(method: &'a str, on: On<'a>, arguments: Option<Json<'a>>) -> Self {
        Act { method, on, input: Input::new(arguments) }
    }

    fn resource(method: &'a str, uri: &str) -> Self {
        Self::new(method, On::Resource(Uri::parse(uri)), None)
    }
}

impl fmt::Display for Act<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.on {
            On::Nothing => write!(f, "the method {}", Quoted(self.method)),
            On::Tool(name) => write!(f, "calling the tool {}", Quoted(name)),
            On::Prompt(name) => write!(f, "getting the prompt {}", Quoted(name)),
            On::Resource(_) => write!(f, "{} of this resource", Quoted(self.method)),
        }
    }
}
