//! The rules of an endpoint, and how a request meets them.

use std::collections::BTreeMap;
use std::{fmt, slice};

use serde::Serialize;

use super::pairs::BLURRED;
use super::{Head, Operation, OperationType, Pairs};
use crate::arguments::{Arguments, Condition, Input};
use crate::pattern::Pattern;
use crate::rules::{Fault, Fit, Problem, Side};
use crate::text::Quoted;
use crate::tools::CALL_TOOL;

#[derive(Debug, Serialize)]
pub enum RequestMatcher {
    /// On REST and WebSocket endpoints.
    Rest(RestMatcher),
    Graphql(GraphqlMatcher),
    /// On JSON-RPC and MCP endpoints.
    Call(CallMatcher),
}

#[derive(Debug, Serialize)]
pub struct RestMatcher {
    /// In upper case; none for `*`. `GET` matches `HEAD` too.
    pub method: Option<String>,
    pub path: Pattern,
    pub query: BTreeMap<String, Vec<Pattern>>,
    pub headers: Vec<Condition>,
    pub arguments: Arguments,
}

#[derive(Debug, Default, Serialize)]
pub struct GraphqlMatcher {
    pub operation_type: Option<OperationType>,
    pub operation_name: Option<Pattern>,
    /// Empty for every field.
    pub fields: Vec<Pattern>,
}

#[derive(Debug, Default, Serialize)]
pub struct CallMatcher {
    /// Whether `arguments` are those of a tool or prompt, rather than all of `params`.
    pub mcp: bool,
    pub methods: Vec<Pattern>,
    /// Empty for every tool.
    pub tools: Vec<Pattern>,
    pub arguments: Arguments,
}

/// An HTTP request or a WebSocket message, as REST rules see it.
#[derive(Clone, Copy)]
pub(super) struct Exchange<'a> {
    pub(super) method: &'a str,
    pub(super) path: &'a str,
    pub(super) query: &'a Pairs,
    pub(super) head: &'a Head<'a>,
}

/// One JSON-RPC call.
pub(super) struct Call<'a> {
    pub(super) method: &'a str,
    pub(super) params: Input<'a>,
    pub(super) tool: Option<&'a str>,
    /// None if the call is not valid MCP.
    pub(super) mcp_arguments: Option<Input<'a>>,
}

impl RequestMatcher {
    pub(super) fn keys(&self) -> &[Pattern] {
        match self {
            RequestMatcher::Rest(rest) => slice::from_ref(&rest.path),
            RequestMatcher::Graphql(graphql) => &graphql.fields,
            RequestMatcher::Call(call) if call.tools.is_empty() => &call.methods,
            RequestMatcher::Call(call) => &call.tools,
        }
    }

    pub(super) fn test_exchange<'p>(
        &'p self,
        exchange: &Exchange<'_>,
        body: &Input<'_>,
        side: Side,
    ) -> Fit<'p> {
        let RequestMatcher::Rest(rule) = self else { return Fit::No };
        let line =
            check(rule.path.matches(exchange.path), "the path", &rule.path).and(|| match &rule.method {
                Some(method) => check(rule.covers(exchange.method), "the method", method),
                None => Fit::Yes,
            });
        let query = rule.query.iter().fold(line, |fit, (key, globs)| {
            fit.and(|| test_query(key, globs, exchange.query, side).after(1))
        });
        let headers = rule.headers.iter().fold(query, |fit, header| {
            fit.and(|| header.test_header(exchange.head.readings(&header.written), side).after(2))
        });
        headers.and(|| rule.arguments.test(body, side).after(3))
    }

    pub(super) fn test_operation<'p>(&'p self, operation: &Operation, side: Side) -> Fit<'p> {
        let RequestMatcher::Graphql(rule) = self else { return Fit::No };
        rule.test(operation, side)
    }

    pub(super) fn test_call<'p>(&'p self, call: &Call<'_>, side: Side) -> Fit<'p> {
        let RequestMatcher::Call(rule) = self else { return Fit::No };
        let among = |patterns: &[Pattern], part, name: &str| match patterns
            .iter()
            .any(|pattern| pattern.matches(name))
        {
            true => Fit::Yes,
            false => Fit::Fails(Fault::new(part, None, Problem::Unlisted(name.into()))),
        };
        let method = among(&rule.methods, "the method", call.method);
        let Some(input) = (if rule.mcp { call.mcp_arguments.as_ref() } else { Some(&call.params) }) else {
            return method.and(|| Fit::Doubt(Fault::new("`params`", None, Problem::Is("is not valid MCP"))));
        };
        method
            .and(|| {
                if rule.tools.is_empty() {
                    Fit::Yes
                } else {
                    call.tool.map_or(Fit::No, |tool| among(&rule.tools, "the tool", tool))
                }
            })
            .and(|| rule.arguments.test(input, side))
    }
}

fn check<'p>(holds: bool, part: &'static str, wanted: &'p dyn fmt::Display) -> Fit<'p> {
    if holds { Fit::Yes } else { Fit::Fails(Fault::new(part, None, Problem::Mismatch(wanted))) }
}

/// The key must be there. An allow needs all of its values to match, and a deny one.
fn test_query<'p>(key: &'p str, globs: &'p [Pattern], query: &Pairs, side: Side) -> Fit<'p> {
    let fault = |problem| Fault::new("the query parameter", Some(key), problem);
    if query.blurs(key) {
        return Fit::Doubt(fault(Problem::Is(BLURRED)));
    }
    let each = query.values(key).map(|value| globs.iter().any(|glob| glob.matches(value)));
    let problem = match (if side == Side::Allow { each.min() } else { each.max() }, globs) {
        (Some(true), _) => return Fit::Yes,
        (Some(false), [only]) => Problem::Mismatch(only),
        (Some(false), _) => Problem::Is("must match one of its globs"),
        (None, _) => Problem::Is("is missing"),
    };
    Fit::Fails(fault(problem))
}

impl RestMatcher {
    pub(super) fn any_path(method: Option<&str>) -> Self {
        let (query, headers, arguments) = Default::default();
        RestMatcher {
            method: method.map(str::to_owned),
            path: Pattern::anything(),
            query,
            headers,
            arguments,
        }
    }

    pub(super) fn covers(&self, method: &str) -> bool {
        self.method.as_ref().is_none_or(|own| {
            own.eq_ignore_ascii_case(method) || own == "GET" && method.eq_ignore_ascii_case("HEAD")
        })
    }
}

impl GraphqlMatcher {
    pub fn matches(&self, operation: &Operation, side: Side) -> bool {
        self.test(operation, side).holds(side)
    }

    fn test<'p>(&'p self, operation: &Operation, side: Side) -> Fit<'p> {
        let kind = self
            .operation_type
            .as_ref()
            .map_or(Fit::Yes, |kind| check(*kind == operation.kind, "the operation", kind));
        let name = || {
            self.operation_name
                .as_ref()
                .map_or(Fit::Yes, |name| check(name.matches(&operation.name), "its name", name))
        };
        let listed = |field: &&String| self.fields.iter().any(|pattern| pattern.matches(field));
        kind.and(name).and(|| match side {
            _ if self.fields.is_empty() => Fit::Yes,
            Side::Deny => Fit::when(operation.fields.iter().any(|field| listed(&field))),
            Side::Allow => match operation.fields.iter().find(|field| !listed(field)) {
                Some(field) => {
                    Fit::Fails(Fault::new("the root field", None, Problem::Unlisted(field.clone())))
                }
                None => Fit::when(!operation.fields.is_empty()),
            },
        })
    }
}

impl CallMatcher {
    pub(super) fn covers_every_tool(&self) -> bool {
        self.tools.is_empty()
            && self.arguments.is_empty()
            && self.methods.iter().any(|method| method.matches(CALL_TOOL))
    }
}

impl fmt::Display for Exchange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Quoted(&format!("{} {}", self.method, self.path)).fmt(f)
    }
}

impl fmt::Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.tool {
            Some(tool) => write!(f, "calling the tool {}", Quoted(tool)),
            None => write!(f, "the method {}", Quoted(self.method)),
        }
    }
}
