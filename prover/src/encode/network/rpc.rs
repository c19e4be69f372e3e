//! JSON-RPC, and MCP in transit. A batch gets the lowest decision of its calls, so one call stands for any batch.

use reeve_policies::mcp::Revision;
use reeve_policies::network::{CORE_METHODS, CallMatcher, Inspection, RequestMatcher, is_client_method};
use reeve_policies::rules::Side;
use reeve_policies::schema::Protocol;
use reeve_policies::tools::{CALL_TOOL, GET_PROMPT, READ, SERVER_METHODS, SUBSCRIBE, UNSUBSCRIBE};

use super::route::Route;
use crate::encode::tally::{Fit, Tally};
use crate::encode::tools::{COMPLETE, LISTEN};
use crate::encode::value::{Input, MISSING, NULL, OBJECT, STRING};
use crate::encode::{Grade, Role, Space};
use crate::logic::{FALSE, Field, Formula, Logic, Model, TRUE};
use crate::request::{REPLY, Request, message, notification, object, string};

/// The members of `params` that MCP requires of some method, and that a rule could see.
pub(in crate::encode) const REQUIRED_PARAMS: [&str; 4] = ["uri", "ref", "notifications", "_meta"];
const CALL: &str = "call";
const RESPONSE: &str = "response";
/// No body: a stream being opened, or a session ended.
const STREAM: &str = "stream";
/// What a request that names no revision counts as.
const ASSUMED: Revision = Revision::V2025_03_26;

pub(in crate::encode) struct Unknowns {
    /// Sound as JSON-RPC, and refused by every MCP endpoint.
    not_mcp: Formula,
    /// `params` lacks what MCP gives this method.
    misshapen: Formula,
    form: Field,
    revision: Field,
    pub(in crate::encode) method: Field,
    /// Of a tool or a prompt.
    pub(in crate::encode) name: Field,
}

impl Unknowns {
    pub(in crate::encode) fn new(logic: &Logic) -> Self {
        let revisions = [&[ASSUMED], &Revision::ALL[..]].concat().into_iter().map(Revision::as_str);
        Unknowns {
            not_mcp: logic.switch(),
            misshapen: logic.switch(),
            form: logic.choice(&[CALL, STREAM, RESPONSE, "malformed"]),
            revision: logic.choice(&Vec::from_iter(revisions)),
            method: logic.field(logic.langs.unicode(), &["a"]),
            name: logic.field(logic.langs.unicode(), &["a"]),
        }
    }
}

impl<'p> Space<'p> {
    pub(super) fn is_json_rpc(&self) -> Formula {
        self.is(self.rpc.form, CALL)
    }

    pub(super) fn is_mcp(&self, judge: &Inspection, role: Role) -> Formula {
        let Unknowns { not_mcp, form, revision, method, name, .. } = self.rpc;
        // Counting to 128 is costly, and tells nothing apart where every endpoint does it.
        let names =
            if self.survey.has_loose_tool_names { "[A-Za-z0-9_.-]{1,128}" } else { "[A-Za-z0-9_.-]+" };
        let strict_name = self.matches(name, self.langs.regex(names));
        let is_named =
            self.implies(self.all([judge.strict_tool_names.into(), self.is(method, CALL_TOOL)]), strict_name);
        let is_call = self.all([self.is(form, CALL), self.is_shaped(), is_named]);
        let is_stream = self.all([self.is(form, STREAM), self.is_method(&["GET", "DELETE"])]);
        let under = |spoken: Revision| {
            let known =
                CORE_METHODS.map(|(name, _)| name).into_iter().chain(SERVER_METHODS.map(|(name, _)| name));
            let foreign: Vec<_> = known.filter(|name| !is_client_method(name, spoken)).collect();
            let is_call = self.all([is_call, !self.among(method, &foreign)]);
            let is_sound = match spoken.is_modern() {
                true => {
                    // Any other method may be sent as a notification, which needs no `_meta`.
                    let requests =
                        CORE_METHODS.iter().filter(|(_, (_, last))| last.is_modern()).map(|(name, _)| *name);
                    self.all([
                        is_call,
                        self.is_method(&["POST"]),
                        self.requires(&Vec::from_iter(requests), "_meta", OBJECT),
                    ])
                }
                false => self.any([is_call, is_stream, self.is(form, RESPONSE)]),
            };
            self.all([self.is(revision, spoken.as_str()), is_sound])
        };
        let is_listed =
            |spoken: &Revision| role == Role::Boundary || judge.mcp_versions.contains(&spoken.as_str());
        let accepted = Revision::ALL.into_iter().filter(is_listed).map(under);
        // The handshake is where a revision is chosen.
        let is_handshake = self.all([is_call, self.is(method, "initialize")]);
        self.all([!not_mcp, self.any(accepted.chain([is_handshake]))])
    }

    fn is_shaped(&self) -> Formula {
        let required = [
            (&[READ, SUBSCRIBE, UNSUBSCRIBE][..], "uri", STRING),
            (&[COMPLETE], "ref", OBJECT),
            (&[LISTEN], "notifications", OBJECT),
        ];
        let has_each = required.map(|(methods, name, kind)| self.requires(methods, name, kind));
        let is_object = self.some(self.value.params, self.kind_in(&[MISSING, NULL, OBJECT]));
        self.all(has_each.into_iter().chain([is_object, !self.rpc.misshapen]))
    }

    /// With any of these methods, `params` has this member.
    fn requires(&self, methods: &[&str], name: &str, kind: &str) -> Formula {
        let has_it = self.all([self.kind_in(&[OBJECT]), self.member(name, self.kind_in(&[kind]))]);
        self.implies(self.among(self.rpc.method, methods), self.some(self.value.params, has_it))
    }

    pub(super) fn grade_calls(&self, route: &Route<'p>, rest: Tally) -> Grade {
        let is_call = self.is_json_rpc();
        let calls = route.judges.iter().map(|(_, judge, covers)| {
            let heard = self.all([*covers, is_call, self.is_method(&["POST"])]);
            self.tally(heard, judge.rules.all(), |rule, side| match &rule.matcher {
                RequestMatcher::Call(rule) => Some(self.fit_call(rule, side)),
                RequestMatcher::Rest(_) | RequestMatcher::Graphql(_) => None,
            })
        });
        // Only a JSON-RPC endpoint passes a call that is not valid MCP. It is in doubt for each MCP rule of its method.
        let is_unclear = self.all([self.speaks(route, &[Protocol::JsonRpc]), !self.is_shaped()]);
        let doubts = route.judges.iter().filter(|_| is_unclear != FALSE).map(|(_, judge, covers)| {
            let heard = self.all([*covers, is_call, self.is_method(&["POST"]), is_unclear]);
            self.tally(heard, judge.rules.all(), |rule, side| match &rule.matcher {
                RequestMatcher::Call(CallMatcher { mcp: true, methods, .. }) if side == Side::Deny => {
                    Some(Fit { key: (self.rpc.method, self.union(methods)), rest: TRUE })
                }
                _ => None,
            })
        });
        self.decide(self.together(calls.chain(doubts).chain([rest])), !is_call)
    }

    fn fit_call(&self, rule: &CallMatcher, side: Side) -> Fit {
        let CallMatcher { mcp, methods, tools, arguments } = rule;
        let Unknowns { method, name, .. } = self.rpc;
        let of_params = || self.arguments(arguments, Input::of(self.value.params, &self.survey.params), side);
        let of_subject =
            || self.arguments(arguments, Input::of(self.value.arguments, &self.survey.arguments), side);
        let methods = self.union(methods);
        let is_read = if *mcp { self.is_shaped() } else { TRUE };
        if !tools.is_empty() {
            let calls = if self.langs.contains(methods, CALL_TOOL.as_bytes()) {
                self.is(method, CALL_TOOL)
            } else {
                FALSE
            };
            return Fit { key: (name, self.union(tools)), rest: self.all([is_read, calls, of_subject()]) };
        }
        let arguments = match mcp {
            true => self.choose(self.among(method, &[CALL_TOOL, GET_PROMPT]), of_subject(), of_params()),
            false => of_params(),
        };
        Fit { key: (method, methods), rest: self.all([is_read, arguments]) }
    }

    /// Ways to send the solution's JSON-RPC message with `head`, if it has one.
    pub(super) fn write_messages(&self, model: &Model, head: &Request) -> Vec<Request> {
        let Unknowns { not_mcp, misshapen, form, revision, method, .. } = self.rpc;
        let (mut head, method) = (head.clone(), self.text(model, method));
        let revision = Revision::parse(&self.text(model, revision)).unwrap_or(ASSUMED);
        if revision != ASSUMED {
            head.add_header("mcp-protocol-version", revision.as_str());
        }
        if self.holds(model, not_mcp) {
            head.add_header("mcp-method", &format!("not {method}"));
        }
        match self.text(model, form).as_str() {
            CALL if self.mentions(model, form) => {
                let mut as_mcp = head.clone();
                let params = self.write_mcp_params(model, &method, revision, &mut as_mcp);
                let given = self.write_json(model, self.value.params, &self.survey.params);
                let given = given.or_else(|| self.holds(model, misshapen).then(|| "[]".into()));
                let as_solved = [message(&method, given.clone()), notification(&method, given)];
                [as_mcp.with_json(message(&method, params))]
                    .into_iter()
                    .chain(as_solved.map(|it| head.with_json(it)))
                    .collect()
            }
            RESPONSE => vec![head.with_json(REPLY.into())],
            STREAM => {
                head.add_header("accept", "text/event-stream");
                vec![head]
            }
            _ => Vec::new(),
        }
    }

    fn write_mcp_params(
        &self,
        model: &Model,
        method: &str,
        revision: Revision,
        request: &mut Request,
    ) -> Option<String> {
        let (slot, shape) = (self.value.params, &self.survey.params);
        let mut members = self.write_members(model, slot, shape);
        let mut needed = self.write_subject(model, method);
        if revision.is_modern() && method != "initialize" {
            let meta = [("protocolVersion", string(revision.as_str())), ("clientCapabilities", "{}".into())];
            needed.push((
                "_meta",
                object(meta.map(|(key, value)| (format!("io.modelcontextprotocol/{key}"), value))),
            ));
            request.add_header("mcp-method", method);
            let uri = members
                .iter()
                .find(|(key, _)| key == "uri")
                .and_then(|(_, uri)| serde_json::from_str(uri).ok());
            let name = [CALL_TOOL, GET_PROMPT].contains(&method).then(|| self.text(model, self.rpc.name));
            name.or(uri).iter().for_each(|name| request.add_header("mcp-name", name));
        }
        if needed.is_empty() {
            return self.write_json(model, slot, shape);
        }
        members.retain(|(key, _)| needed.iter().all(|(needed, _)| key != needed));
        Some(object(needed.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(members)))
    }

    /// The members of `params` that MCP gives this method, but for a resource's `uri`.
    pub(in crate::encode) fn write_subject(
        &self,
        model: &Model,
        method: &str,
    ) -> Vec<(&'static str, String)> {
        let name = string(&self.text(model, self.rpc.name));
        match method {
            CALL_TOOL | GET_PROMPT => {
                let arguments = self.write_json(model, self.value.arguments, &self.survey.arguments);
                [("name", name)].into_iter().chain(arguments.map(|it| ("arguments", it))).collect()
            }
            COMPLETE => vec![("ref", object([("type", string("ref/prompt")), ("name", name)]))],
            LISTEN => vec![("notifications", "{}".into())],
            _ => Vec::new(),
        }
    }
}
