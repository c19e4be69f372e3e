//! One allow, ask or deny rule of an endpoint, read as its protocol says.

use crate::Diagnostic;
use crate::arguments::{Arguments, Condition};
use crate::load::Context;
use crate::network::rpc::CORE_METHODS;
use crate::network::target::is_token;
use crate::network::{
    CallMatcher, GraphqlMatcher, OperationType, RequestMatcher, RestMatcher, WEBSOCKET_TEXT,
};
use crate::pattern::{Dialect, Pattern};
use crate::rules::Effect;
use crate::schema::{Protocol, RequestRule, Text};
use crate::text::{Quoted, closest, list, suggest};
use crate::yaml::Spanned;

const HTTP_METHODS: [&str; 9] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", WEBSOCKET_TEXT];

type Written = Spanned<RequestRule>;

pub(super) struct RuleCompiler {
    pub(super) protocol: Protocol,
    pub(super) allow_all: bool,
    pub(super) strict_tool_names: bool,
}

impl RuleCompiler {
    pub(super) fn compile(&self, rule: &Written, effect: Effect, cx: &mut Context) -> Option<RequestMatcher> {
        let arguments = |cx: &mut Context| {
            Arguments::compile(rule.arguments.as_deref(), rule.other_arguments.as_ref(), effect, cx)
        };
        Some(match self.protocol {
            Protocol::Mcp => {
                only(rule, "an MCP", &["method", "tool", "params", "arguments", "other_arguments"], cx)?;
                RequestMatcher::Call(CallMatcher { arguments: arguments(cx), ..self.mcp(rule, effect, cx)? })
            }
            Protocol::JsonRpc => {
                only(rule, "a JSON-RPC", &["method", "arguments", "other_arguments"], cx)?;
                let methods = vec![json_rpc_method(required(rule, &rule.method, "method", cx)?, cx)?];
                RequestMatcher::Call(CallMatcher {
                    mcp: false,
                    methods,
                    tools: Vec::new(),
                    arguments: arguments(cx),
                })
            }
            protocol
                if protocol == Protocol::Graphql || protocol == Protocol::Websocket && is_graphql(rule) =>
            {
                only(rule, "a GraphQL", &["operation_type", "operation_name", "fields"], cx)?;
                RequestMatcher::Graphql(graphql(rule, cx)?)
            }
            _ => {
                let keys =
                    ["method", "path", "ignore_case", "query", "headers", "arguments", "other_arguments"];
                only(rule, "a REST or WebSocket", &keys, cx)?;
                RequestMatcher::Rest(RestMatcher { arguments: arguments(cx), ..rest(rule, effect, cx)? })
            }
        })
    }

    fn mcp(&self, rule: &Written, effect: Effect, cx: &mut Context) -> Option<CallMatcher> {
        let fail = |cx: &mut Context, message: &str, help: &str| {
            cx.report(Diagnostic::error(message).at(rule).help(help));
            None
        };
        let tools = match (&rule.tool, rule.params.as_ref().map(|params| &params.name)) {
            (Some(_), Some(_)) => return fail(cx, "`tool` and `params.name` are the same thing", "keep one"),
            (Some(names), _) | (_, Some(names)) => {
                cx.each(names, |cx, name| cx.glob(name, Dialect::Dotted))?
            }
            (None, None) => Vec::new(),
        };
        if !self.strict_tool_names && tools.iter().any(|tool| tool.as_literal().is_none()) {
            return fail(
                cx,
                "with `strict_tool_names: false`, a tool cannot be a glob",
                "list the tools with `any`",
            );
        }
        let method = match rule.method.as_deref().map(String::as_str) {
            None if self.allow_all && !tools.is_empty() => Pattern::literal("tools/call"),
            None | Some("*") if self.allow_all => Pattern::anything(),
            _ => {
                let written = required(rule, &rule.method, "method", cx)?;
                let method = cx.glob(written, Dialect::Dotted)?;
                if method.as_literal().is_none() && !written.starts_with("tools/") {
                    return fail(cx, "a glob over MCP methods must start with `tools/`", "name each method");
                }
                method
            }
        };
        if !tools.is_empty() && method.as_literal() != Some("tools/call") {
            return fail(cx, "`tool` needs `method: tools/call`", "change the method, or remove `tool`");
        }
        // An extension's method is allowed only by its exact name.
        let methods = match method.as_literal().is_none() && effect.is_allow() {
            true => CORE_METHODS
                .iter()
                .filter(|(name, _)| method.matches(name))
                .map(|(name, _)| Pattern::literal(name))
                .collect(),
            false => vec![method],
        };
        Some(CallMatcher { mcp: true, methods, tools, arguments: Arguments::default() })
    }
}

pub(super) fn is_graphql(rule: &RequestRule) -> bool {
    rule.operation_type.is_some() || rule.operation_name.is_some() || rule.fields.is_some()
}

/// Refuses the keys of other protocols' rules.
fn only(rule: &RequestRule, kind: &str, known: &[&str], cx: &mut Context) -> Option<()> {
    macro_rules! given {
        ($($key:ident),*) => {{
            let RequestRule { $($key),* } = rule;
            [$($key.as_ref().map(|value| (stringify!($key), &value.span))),*]
        }};
    }
    let given = given!(
        method,
        path,
        ignore_case,
        query,
        headers,
        arguments,
        other_arguments,
        operation_type,
        operation_name,
        fields,
        tool,
        params,
        command
    );
    let Some((key, span)) = given.into_iter().flatten().find(|(key, _)| !known.contains(key)) else {
        return Some(());
    };
    let error = Diagnostic::error(format!("{kind} rule has no `{key}`")).at(span);
    cx.report(error.help(format!("it takes {}", list(known.iter().copied(), "and"))));
    None
}

fn required<'a>(rule: &Written, value: &'a Option<Text>, key: &str, cx: &mut Context) -> Option<&'a Text> {
    let value = value.as_ref().filter(|value| !value.is_empty());
    if value.is_none() {
        let help = if key == "path" {
            "for every path, write `path: \"**\"`".into()
        } else {
            format!("add `{key}`")
        };
        cx.report(Diagnostic::error(format!("this rule has no `{key}`")).at(rule).help(help));
    }
    value
}

fn rest(rule: &Written, effect: Effect, cx: &mut Context) -> Option<RestMatcher> {
    let (method, path) = (required(rule, &rule.method, "method", cx), required(rule, &rule.path, "path", cx));
    let (method, path) = (http_method(method?, cx)?, path?);
    check_path(path, cx);
    let path = cx.glob(path, Dialect::Path)?.ignoring_case(rule.ignore_case.as_deref() == Some(&true));
    let query = rule.query.iter().flat_map(|query| query.iter()).map(|(key, globs)| {
        Some((key.value.clone(), cx.each(globs, |cx, glob| cx.glob(glob, Dialect::Dotted))?))
    });
    let query = query.collect::<Option<_>>()?;
    let headers = rule.headers.iter().flat_map(|headers| headers.iter()).map(|(name, matcher)| {
        cx.valid("header name", name, is_token(name).then_some(()).ok_or("it is not an HTTP token"))?;
        Condition::compile_header(name, matcher, effect, cx)
    });
    let mut headers: Vec<_> = headers.collect::<Option<_>>()?;
    headers.sort_by_key(|header| header.written.to_ascii_lowercase());
    Some(RestMatcher { method, path, query, headers, arguments: Arguments::default() })
}

/// `None` inside is `*`.
fn http_method(written: &Text, cx: &mut Context) -> Option<Option<String>> {
    let method = written.to_ascii_uppercase();
    if method == "*" {
        return Some(None);
    }
    let valid = is_token(&method) && !method.contains(['*', '|']);
    cx.valid("method", written, valid.then_some(()).ok_or("write one method, or `*` for all"))?;
    if let Some(meant) = closest(&method, HTTP_METHODS).filter(|meant| *meant != method) {
        let warning = Diagnostic::warning(format!("{} is not a standard method", Quoted(written)));
        cx.report(warning.at(written).help(format!("did you mean `{meant}`?")));
    }
    Some(Some(method))
}

/// Rules see the canonical path, so a pattern in another spelling silently matches nothing.
fn check_path(path: &Text, cx: &mut Context) {
    let lower_case_escape = |after: &str| after.bytes().take(2).any(|byte| byte.is_ascii_lowercase());
    let help = if !path.starts_with(['/', '{']) && !path.starts_with("**") {
        "start it with `/`, or write `**` for every path"
    } else if path.contains('?') && path.contains('=') {
        "match the query with `query`"
    } else if path.contains(|c: char| !c.is_ascii_graphic()) || path.split('%').skip(1).any(lower_case_escape)
    {
        "write spaces and non-ASCII characters as upper-case escapes, such as `%20`"
    } else if path.contains("//")
        || path.contains([';', '#'])
        || path.split('/').any(|segment| matches!(segment, "." | ".."))
    {
        "remove `;`, `#`, `//` and dot segments"
    } else {
        if ["{,", ",}"].iter().any(|empty| path.contains(empty)) {
            let warning =
                Diagnostic::warning("an empty alternative is dropped, so the others are not optional");
            cx.report(warning.at(path).help("write each in full, as in `/{admin,admin/}`"));
        }
        return;
    };
    cx.report(Diagnostic::warning("no request's canonical path is spelled like this").at(path).help(help));
}

fn json_rpc_method(method: &Text, cx: &mut Context) -> Option<Pattern> {
    let pattern = match method.as_str() {
        "*" => Ok(Pattern::anything()),
        name if name.contains(['*', '?', '[', ']', '{', '}']) => Err("write one exact name, or `*` for all"),
        name => Ok(Pattern::literal(name)),
    };
    cx.valid("JSON-RPC method", method, pattern)
}

fn graphql(rule: &Written, cx: &mut Context) -> Option<GraphqlMatcher> {
    let kind = required(rule, &rule.operation_type, "operation_type", cx)?;
    let operation_type = if kind.value == "*" { None } else { Some(operation_type(kind, cx)?) };
    let operation_name = match rule.operation_name.as_ref().filter(|name| !name.is_empty()) {
        Some(name) => Some(cx.glob(name, Dialect::Dotted)?),
        None => None,
    };
    if let Some(empty) = rule.fields.as_ref().filter(|fields| fields.is_empty()) {
        cx.report(
            Diagnostic::warning("an empty `fields` means every field")
                .at(empty)
                .help("list them, or remove the key"),
        );
    }
    let fields =
        rule.fields.iter().flat_map(|fields| fields.iter()).map(|field| cx.glob(field, Dialect::Dotted));
    Some(GraphqlMatcher { operation_type, operation_name, fields: fields.collect::<Option<_>>()? })
}

pub(super) fn operation_type(written: &Text, cx: &mut Context) -> Option<OperationType> {
    let found = OperationType::ALL.into_iter().find(|kind| kind.as_str().eq_ignore_ascii_case(written));
    if found.is_none() {
        let error = Diagnostic::error(format!("{} is not a type of operation", Quoted(written))).at(written);
        cx.report(error.help(suggest(written, &OperationType::ALL.map(OperationType::as_str))));
    }
    found
}
