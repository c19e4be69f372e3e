//! From the entries of `tool_policies` in every file to one [`Server`] for each name.

use std::collections::BTreeMap;

use super::{
    CALL_TOOL, GET_PROMPT, HOUSEKEEPING, Pin, READ, SERVER_METHODS, SUBSCRIBE, Server, Target, ToolMatcher,
    UNSUBSCRIBE, UriPattern,
};
use crate::arguments::Arguments;
use crate::load::{Context, Lists, Part};
use crate::pattern::{Dialect, Pattern};
use crate::rules::{Effect, Rule, RuleSet};
use crate::schema::{Globs, ServerPin, ServerRequest, Text, ToolPolicy, ToolRule};
use crate::text::{Quoted, closest, list};
use crate::yaml::Spanned;
use crate::{Diagnostic, Enforcement, Origin, Span};

/// The methods that are judged by what they name alone.
const WITHOUT_ARGUMENTS: [&str; 5] =
    [READ, SUBSCRIBE, UNSUBSCRIBE, "subscriptions/listen", "completion/complete"];

pub(crate) fn compile(parts: &[Part], cx: &mut Context) -> BTreeMap<String, Server> {
    let mut entries: BTreeMap<&str, Vec<(Origin, &ToolPolicy)>> = BTreeMap::new();
    for part in parts {
        for (name, entry) in part.document.tool_policies.iter() {
            if name.is_empty() || name.contains('*') {
                let error = Diagnostic::error(format!("{} is not a server's name", Quoted(name))).at(name);
                cx.report(error.help("name each server as the config does: there are no wildcards here"));
            }
            let origin = part.origin(format_args!("tool_policies.{}", name.value), name);
            entries.entry(name).or_default().push((origin, entry));
        }
    }
    entries.into_iter().map(|(name, entries)| (name.to_owned(), server(name, &entries, cx))).collect()
}

fn server(name: &str, entries: &[(Origin, &ToolPolicy)], cx: &mut Context) -> Server {
    let setting = |key: &str| format!("tool_policies.{name}.{key}");
    let written = || entries.iter().map(|(_, entry)| *entry);

    // Saying nothing is saying `enforce`: one file's audit mode must not switch off another's rules.
    let default = |origin: &Origin| Spanned { value: Enforcement::Enforce, span: origin.span.clone() };
    let modes: Vec<_> = entries
        .iter()
        .map(|(origin, entry)| entry.enforcement.clone().unwrap_or_else(|| default(origin)))
        .collect();
    let mode = cx.agreed(&setting("enforcement"), &modes);
    if let Some(audit) = mode.filter(|mode| mode.value == Enforcement::Audit) {
        let warning = Diagnostic::warning(format!("{} is only audited: nothing is blocked", Quoted(name)));
        cx.report(warning.at(audit).help("remove `enforcement: audit` once the rules are right"));
    }

    let requests: Vec<_> = entries
        .iter()
        .filter_map(|(origin, entry)| entry.server_requests.as_ref().map(|kinds| (origin, kinds)))
        .collect();
    let pin = cx.agreed(&setting("server"), written().filter_map(|entry| entry.server.as_ref()));
    let sandboxed = cx.agreed(&setting("sandboxed"), written().filter_map(|entry| entry.sandboxed.as_ref()));
    let rules = entries.iter().flat_map(|(origin, entry)| rules(origin, entry, cx)).collect();
    Server {
        origin: entries[0].0.clone(),
        enforcement: mode.map_or(Enforcement::Enforce, |mode| mode.value),
        rules: RuleSet::new(rules, ToolMatcher::keys),
        server_requests: match requests.is_empty() {
            true => [ServerRequest::Elicitation].into(),
            false => requests.iter().flat_map(|(_, kinds)| kinds.iter().copied()).collect(),
        },
        server_requests_origin: requests
            .first()
            .map(|(origin, kinds)| origin.child("server_requests", kinds)),
        pin: pin.and_then(|pin| compile_pin(pin, cx)),
        pin_span: pin.map_or_else(Span::nowhere, |pin| pin.span.clone()),
        sandboxed: sandboxed.is_some_and(|sandboxed| sandboxed.value),
        sandboxed_span: sandboxed.map_or_else(Span::nowhere, |sandboxed| sandboxed.span.clone()),
    }
}

fn compile_pin(pin: &Spanned<ServerPin>, cx: &mut Context) -> Option<Pin> {
    match &pin.value {
        ServerPin::Url(glob) => Some(Pin::Url(Box::new(uri(cx, glob)?))),
        ServerPin::Command(command) if command.is_empty() => {
            cx.report(
                Diagnostic::error("the pinned command is empty").at(pin).help("copy it from the config"),
            );
            None
        }
        ServerPin::Command(command) => Some(Pin::Command(command.clone())),
    }
}

fn rules(origin: &Origin, entry: &ToolPolicy, cx: &mut Context) -> Vec<Rule<ToolMatcher>> {
    let lists = Lists { allow: &entry.rules, ask: &entry.ask_rules, deny: &entry.deny_rules };
    let mut rules = cx.rules(origin, lists, matcher);
    if let Some(access) = &entry.access {
        if let Some(idle) = entry.rules.iter().find(|rule| !rule.overrides_ask) {
            let warning =
                Diagnostic::warning("this rule limits nothing, because `access: full` allows every call");
            cx.report(
                warning
                    .at(&idle.allow)
                    .label(access, "set here")
                    .help("remove `access`, or use `deny_rules`"),
            );
        }
        let matcher = ToolMatcher {
            methods: vec![Pattern::anything()],
            target: Target::Any,
            arguments: Arguments::default(),
        };
        rules.push(Rule {
            origin: origin.child("access", access),
            effect: Effect::Allow,
            expires: None,
            matcher,
        });
    }
    rules
}

fn matcher(cx: &mut Context, rule: &Spanned<ToolRule>, effect: Effect) -> Option<ToolMatcher> {
    let ToolRule { method, tool, prompt, uri: uris, arguments, other_arguments } = &rule.value;
    let arguments = Arguments::compile(arguments.as_ref(), other_arguments.as_ref(), effect, cx);
    let names = |cx: &mut Context, names: &Globs| cx.each(names, |cx, name| cx.glob(name, Dialect::Name));
    let fail = |cx: &mut Context, message: &str, help: &str| {
        cx.report(Diagnostic::error(message).at(rule).help(help));
        None
    };
    let (target, implied): (_, &[&str]) = match (tool, prompt, uris, method) {
        (None, None, None, Some(method)) => {
            let methods = cx.each(method, method_glob)?;
            let bare = methods.iter().filter(|_| !arguments.is_empty()).find_map(|pattern| {
                Some((pattern, WITHOUT_ARGUMENTS.into_iter().find(|name| pattern.matches(name))?))
            });
            let help = "match resources with `uri`, and calls with `tool` or `prompt`";
            match bare {
                Some((pattern, name)) if !pattern.matches(CALL_TOOL) => {
                    return fail(cx, &format!("`{name}` has no arguments to match"), help);
                }
                Some(_) if !effect.is_allow() => {
                    let warning =
                        Diagnostic::warning("`arguments` sees nothing of resources and completions");
                    cx.report(warning.at(method).help(help));
                }
                _ => {}
            }
            return Some(ToolMatcher { methods, target: Target::Any, arguments });
        }
        (None, None, None, None) => {
            return fail(
                cx,
                "this rule names nothing",
                "add `tool`, `prompt`, `uri` or `method`; `tool: \"*\"` is every tool",
            );
        }
        (Some(tools), None, None, _) => (Target::Tools(names(cx, tools)?), &[CALL_TOOL]),
        (None, Some(prompts), None, _) => (Target::Prompts(names(cx, prompts)?), &[GET_PROMPT]),
        (None, None, Some(_), _) if !arguments.is_empty() => {
            return fail(cx, "a resource has no arguments", "say it all in `uri`");
        }
        (None, None, Some(uris), _) => {
            (Target::Resources(cx.each(uris, uri)?), &[READ, SUBSCRIBE, UNSUBSCRIBE])
        }
        _ => return fail(cx, "a rule takes only one of `tool`, `prompt` and `uri`", "write a rule for each"),
    };
    let mut methods: Vec<&str> = implied.into();
    if let Some(method) = method {
        let given = cx.each(method, method_glob)?;
        if !given.iter().all(|pattern| implied.iter().any(|name| pattern.matches(name))) {
            let help = format!("remove `method`, or make it {}", list(methods, "or"));
            return fail(cx, "this method does not go with what the rule names", &help);
        }
        methods.retain(|name| given.iter().any(|pattern| pattern.matches(name)));
    }
    Some(ToolMatcher { methods: methods.into_iter().map(Pattern::literal).collect(), target, arguments })
}

/// Any name may be an extension's method, so only a near miss of one of MCP's own gets a warning.
fn method_glob(cx: &mut Context, method: &Text) -> Option<Pattern> {
    let pattern = cx.glob(method, Dialect::Name)?;
    if SERVER_METHODS.iter().any(|(name, _)| *name == method.value) {
        let warning =
            Diagnostic::warning("rules are for what the client sends, and this comes from the server");
        cx.report(warning.at(method).help("list what the server may ask in `server_requests`"));
    }
    let known = [
        CALL_TOOL,
        GET_PROMPT,
        READ,
        SUBSCRIBE,
        UNSUBSCRIBE,
        "completion/complete",
        "tasks/list",
        "tasks/get",
    ];
    let meant = pattern.as_literal().and_then(|name| closest(name, known.into_iter().chain(HOUSEKEEPING)));
    if let Some(meant) = meant.filter(|meant| !pattern.matches(meant) && !method.starts_with("tasks/")) {
        let warning = Diagnostic::warning(format!("{} is not a method of MCP", Quoted(method))).at(method);
        cx.report(warning.help(format!("did you mean `{meant}`?")));
    }
    Some(pattern)
}

fn uri(cx: &mut Context, glob: &Text) -> Option<UriPattern> {
    cx.check_braces(glob);
    cx.valid("URI glob", glob, UriPattern::new(glob))
}
