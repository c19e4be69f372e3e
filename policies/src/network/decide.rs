//! Deciding connections, requests and WebSocket messages.
//!
//! The most specific endpoint picks the parser and the enforcement. A request then passes if any endpoint that
//! matches its path allows it and none denies it, except that each GraphQL endpoint vetoes what it does not allow.

use super::body::Body;
use super::graphql::{self, Item};
use super::matcher::Call;
use super::pairs::BLURRED;
use super::{Destination, Head, Inspection, RequestMatcher, Route, WEBSOCKET_TEXT, rpc};
use crate::arguments::Input;
use crate::json::{JsonBuf, JsonError};
use crate::mcp::{self, Subject};
use crate::rules::{Fit, Side, Tally};
use crate::schema::{Access, Protocol};
use crate::text::Quoted;
use crate::tools::CALL_TOOL;
use crate::{Decision, Policy, Verdict, jsonrpc};

const UNINSPECTED: &str = "requests to this endpoint are not inspected";

/// A whole message from a WebSocket's client.
#[derive(Debug, Clone, Copy)]
pub enum Frame<'a> {
    Text(&'a [u8]),
    Binary,
}

/// An error is a refusal that audit mode does not relax.
type Judged<'p> = Result<Decision<'p>, Decision<'p>>;

pub(crate) fn decide_connect<'p>(
    policy: &'p Policy,
    destination: &Destination<'_>,
    raw: bool,
) -> Decision<'p> {
    let connection = match policy.connection(destination) {
        Ok(connection) => connection,
        Err(refusal) => return refusal,
    };
    match connection.inspected().next().filter(|_| raw) {
        Some((endpoint, _)) => {
            Decision::deny("this endpoint is inspected, so it carries only HTTP").by(&endpoint.origin)
        }
        None => Decision::allow("a rule allows the connection").by(&connection.endpoint().origin),
    }
}

pub(crate) fn decide_http<'p>(
    policy: &'p Policy,
    to: &Destination<'_>,
    head: &Head<'_>,
    body: Option<&[u8]>,
) -> Decision<'p> {
    policy.route(to, head).map_or_else(|refusal| refusal, |route| route.decide(body))
}

/// `upgrade` is the request that opened the socket. A message passes only while that would not be refused.
pub(crate) fn decide_frame<'p>(
    policy: &'p Policy,
    to: &Destination<'_>,
    upgrade: &Head<'_>,
    frame: Frame<'_>,
) -> Decision<'p> {
    let opening = decide_http(policy, to, upgrade, Some(&[]));
    if opening.verdict() == Verdict::Deny {
        return opening;
    }
    let route = match policy.route(to, upgrade) {
        Ok(route) => route,
        Err(refusal) => return refusal,
    };
    route.inspect(|endpoint| {
        let parsed = match frame {
            Frame::Text(_) if endpoint.protocol == Protocol::Rest => {
                return Ok(Decision::allow("messages on a REST endpoint are not inspected"));
            }
            Frame::Text(text) if text.len() > endpoint.max_body_bytes => {
                return Err(too_large(endpoint.max_body_bytes));
            }
            Frame::Text(text) if route.judges().any(|judge| judge.reads_bodies) => {
                Body::of_message(text).map_err(ambiguous)?
            }
            Frame::Text(_) => Body::Empty,
            Frame::Binary => Body::Unreadable("is in a binary message"),
        };
        let input = input(&parsed);
        let tally = route.tally_exchange(WEBSOCKET_TEXT, &input);
        match (
            frame,
            route.judges().any(|judge| judge.reads_graphql) && endpoint.protocol == Protocol::Websocket,
        ) {
            (Frame::Binary, true) => Ok(Decision::deny("GraphQL over WebSocket has no binary messages")),
            (Frame::Text(text), true) => Ok(match graphql::of_message(text).map_err(Decision::deny)? {
                Some(item) => route.judge_operation(&item, &tally),
                None => tally.decide(&"this message", Some("the protocol's own messages need no rule")),
            }),
            (Frame::Binary, false) if route.has_access(Access::ReadWrite) => {
                Ok(tally.decide(&"a binary message", Some("the endpoint has write access")))
            }
            (_, false) => Ok(route.conclude_exchange(WEBSOCKET_TEXT, &input, tally)),
        }
    })
}

fn too_large(limit: usize) -> Decision<'static> {
    Decision::deny(format!("this must be inspected, and is larger than the limit of {limit} bytes"))
}

fn ambiguous(error: JsonError) -> Decision<'static> {
    Decision::deny(format!("the body is refused: {error}"))
}

fn input<'a>(body: &'a Body<'a>) -> Input<'a> {
    match body {
        Body::Empty => Input::new(None),
        Body::Json(json) => Input::new(Some(*json)),
        Body::Form(form, _) => Input::new(Some(form.as_json())),
        Body::Unreadable(why) => Input::unreadable(why),
    }
}

/// One part that is refused refuses the whole.
fn all<'p>(parts: impl Iterator<Item = Decision<'p>>) -> Decision<'p> {
    parts.reduce(Decision::and).unwrap_or_else(|| Decision::deny("the request holds nothing to judge"))
}

/// If no rule concerned the request, finds the one most like it, so that the reason can name it.
fn find_nearest<'p>(
    tally: &mut Tally<'p>,
    judges: impl IntoIterator<Item = &'p Inspection>,
    name: &str,
    test: impl Fn(&'p RequestMatcher, Side) -> Fit<'p>,
) {
    if tally.is_silent() {
        judges
            .into_iter()
            .filter_map(|judge| judge.rules.most_like(name))
            .for_each(|rule| tally.add(rule, &test));
    }
}

impl<'p> Route<'p, '_> {
    /// The rest of [`decide`](crate::decide), for one who has the request's route already.
    pub fn decide(&self, body: Option<&[u8]>) -> Decision<'p> {
        self.inspect(|endpoint| self.judge_request(endpoint, body))
    }

    fn inspect(&self, judge: impl FnOnce(&'p Inspection) -> Judged<'p>) -> Decision<'p> {
        let Some(inspection) = &self.endpoint.inspection else {
            return Decision::allow(UNINSPECTED).by(&self.endpoint.origin);
        };
        judge(inspection).map_or_else(|refusal| refusal, |decision| decision.under(inspection.enforcement))
    }

    fn judge_request(&self, endpoint: &'p Inspection, body: Option<&[u8]>) -> Judged<'p> {
        let head = self.head;
        let body = match (self.body_limit(), body) {
            (None, _) => &[],
            (Some(limit), Some(body)) if body.len() <= limit => body,
            (Some(limit), _) => return Err(too_large(limit)),
        };
        let parsed = if self.reads_arguments() { Body::of_request(head, body) } else { Ok(Body::Empty) }
            .map_err(ambiguous)?;
        let doubts = |name: &str| {
            self.query
                .may_hold(name)
                .then_some("is given in the query")
                .or(parsed.blurs(name).then_some(BLURRED))
        };
        let input = input(&parsed).doubting(&doubts);
        let judge = |method: &str| {
            let tally = self.tally_exchange(method, &input);
            match endpoint.protocol {
                Protocol::Graphql => {
                    let items = graphql::of_request(head, &self.query, body).map_err(Decision::deny)?;
                    Ok(all(items.iter().map(|item| self.judge_operation(item, &tally))))
                }
                Protocol::JsonRpc | Protocol::Mcp => {
                    self.judge_calls(&rpc::calls(endpoint, head, body)?, tally)
                }
                _ => Ok(self.conclude_exchange(method, &input, tally)),
            }
        };
        // Under `access: full` a server may act on an override, so the deny rules must see that method too.
        self.method_override
            .iter()
            .try_fold(judge(head.method)?, |decision, method| Ok(decision.and(judge(method)?)))
    }

    /// What the REST rules say, whatever the protocol.
    fn tally_exchange(&self, method: &str, body: &Input<'_>) -> Tally<'p> {
        let (mut tally, exchange) = (Tally::default(), self.exchange(method));
        for rule in self.judges().flat_map(|judge| judge.rules.concerning([self.path()])) {
            tally.add(rule, |matcher, side| matcher.test_exchange(&exchange, body, side));
        }
        tally
    }

    fn conclude_exchange(&self, method: &str, body: &Input<'_>, mut tally: Tally<'p>) -> Decision<'p> {
        let exchange = self.exchange(method);
        find_nearest(&mut tally, self.judges(), self.path(), |matcher, side| {
            matcher.test_exchange(&exchange, body, side)
        });
        tally.decide(&exchange, None)
    }

    fn judge_operation(&self, item: &Item, rest: &Tally<'p>) -> Decision<'p> {
        all(self.judges().filter(|judge| judge.reads_graphql).map(|judge| {
            let operation = match item {
                Item::Given(operation) => operation,
                Item::Persisted(id) => match judge.persisted_queries.get(id) {
                    Some(operation) => operation,
                    None => {
                        return Decision::deny(format!(
                            "the persisted query {} is not registered: send its text",
                            Quoted(id)
                        ));
                    }
                },
            };
            let test = |matcher: &'p RequestMatcher, side| matcher.test_operation(operation, side);
            let mut tally = rest.without_grants();
            judge
                .rules
                .concerning(operation.fields.iter().map(String::as_str))
                .for_each(|rule| tally.add(rule, test));
            find_nearest(&mut tally, [judge], operation.fields.first().map_or("", String::as_str), test);
            tally.decide(operation, None)
        }))
    }

    fn judge_calls(&self, calls: &[jsonrpc::Call], rest: Tally<'p>) -> Judged<'p> {
        let exchange = self.exchange(self.head.method);
        if calls.is_empty() {
            return Ok(rest.decide(&exchange, Some("MCP's own traffic needs no rule")));
        }
        if !self.head.is("POST") {
            return Ok(rest.decide(&format_args!("{exchange}, since calls travel in a POST"), None));
        }
        let reads_mcp = self.judges().any(|judge| judge.protocol == Protocol::Mcp);
        Ok(all(calls.iter().map(|call| {
            let params = call.params.as_ref().map(JsonBuf::as_json);
            let request = reads_mcp.then(|| mcp::Request::of(call).ok()).flatten();
            let (tool, arguments) = match request.as_ref().map(|request| &request.subject) {
                Some(Subject::Tool { name, arguments }) => (Some(name.as_ref()), Some(*arguments)),
                Some(Subject::Prompt { arguments, .. }) => (None, Some(*arguments)),
                other => (None, other.map(|_| params)),
            };
            let call = Call {
                method: &call.method,
                params: Input::new(params),
                tool,
                mcp_arguments: arguments.map(Input::new),
            };
            let test = |matcher: &'p RequestMatcher, side| matcher.test_call(&call, side);
            let mut tally = rest.clone();
            for Inspection { rules, protocol, .. } in self.judges() {
                if *protocol == Protocol::Mcp && request.is_none() && call.method == CALL_TOOL {
                    // It is unclear which tool is called, so the index cannot tell which rules concern it.
                    rules.all().iter().for_each(|rule| tally.add(rule, test));
                } else {
                    let names = tool.into_iter().chain([call.method]);
                    rules.concerning(names).for_each(|rule| tally.add(rule, test));
                }
            }
            find_nearest(&mut tally, self.judges(), tool.unwrap_or(call.method), test);
            tally.decide(&call, None)
        })))
    }
}
