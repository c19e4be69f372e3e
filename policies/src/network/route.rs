//! From a request's head to the endpoint that handles it, with the checks that no rule and no audit mode relaxes.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::connection::Chosen;
use super::head::is_same_header;
use super::matcher::Exchange;
use super::{Destination, Endpoint, Head, Inspection, Pairs, RequestMatcher, target};
use crate::json::{Json, JsonBuf};
use crate::rules::Effect;
use crate::schema::{Access, Protocol};
use crate::text::Quoted;
use crate::tools::CALL_TOOL;
use crate::{Decision, Enforcement, Policy};

/// How one request is to be handled, if the rules allow it.
#[derive(Debug)]
pub struct Route<'p, 'a> {
    pub(super) head: &'a Head<'a>,
    pub(super) endpoint: &'p Endpoint,
    /// Every endpoint that matches the path, or if the connection is inspected, every inspected one.
    on_path: Chosen<'p>,
    path: Cow<'a, str>,
    raw_query: Option<&'a str>,
    pub(super) query: Pairs,
    pub(super) method_override: Option<String>,
}

impl Policy {
    /// The route, or why the request is refused whatever its body.
    pub fn route<'a>(
        &self,
        destination: &Destination<'_>,
        head: &'a Head<'a>,
    ) -> Result<Route<'_, 'a>, Decision<'_>> {
        let connection = self.connection(destination)?;
        let (path, raw_query) =
            head.target.split_once('?').map_or((head.target, None), |(path, query)| (path, Some(query)));
        let endpoint = connection.endpoint();
        let mut route = Route {
            head,
            endpoint,
            on_path: Chosen::default(),
            path: path.into(),
            raw_query,
            query: Pairs::default(),
            method_override: None,
        };
        if connection.is_opaque() {
            return Ok(route);
        }
        head.check(destination)?;
        route.path = target::canonical_path(path).map_err(|why| Decision::deny(format!("the path {why}")))?;

        let inspected = connection.is_inspected();
        route.on_path = connection
            .endpoints
            .those(|it| it.inspection.is_some() == inspected && it.path.matches(&route.path));
        let selected = route.on_path.iter().min_by_key(|endpoint| Reverse(endpoint.specificity));
        if let (None, Some((nearest, _))) = (selected, connection.inspected().next()) {
            let reason =
                format!("no endpoint on `{}` covers the path {}", destination.host, Quoted(&route.path));
            return Err(Decision::deny(reason).near(Some(&nearest.origin)));
        }
        route.endpoint = selected.unwrap_or(endpoint);
        if let Some(meant) = connection.endpoints.iter().find(|other| route.sidesteps(other)) {
            let reason = format!("a server may take {} for {}: write it so", Quoted(&route.path), meant.path);
            return Err(Decision::deny(reason).near(Some(&meant.origin)));
        }
        let near = Some(&route.endpoint.origin);
        route.check().map_err(|why| Decision::deny(why).near(near))?;
        Ok(route)
    }
}

impl<'p> Route<'p, '_> {
    /// The most specific endpoint for the path. Its settings apply.
    pub fn endpoint(&self) -> &'p Endpoint {
        self.endpoint
    }

    /// The canonical path.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// What to send upstream: the canonical path, and the query untouched.
    pub fn target(&self) -> Cow<'_, str> {
        self.raw_query.map_or(self.path().into(), |query| [self.path(), "?", query].concat().into())
    }

    /// The most of the body to buffer, if deciding needs it. Otherwise it can be streamed.
    pub fn body_limit(&self) -> Option<usize> {
        let inspection = self.endpoint.inspection.as_ref()?;
        (inspection.parses_bodies() || self.reads_arguments()).then_some(inspection.max_body_bytes)
    }

    /// Whether a rule that could concern the request looks at this header.
    pub fn reads_header(&self, name: &str) -> bool {
        let mut rules = self.judges().flat_map(|judge| judge.rules.concerning([self.path()]));
        rules.any(|rule| match &rule.matcher {
            RequestMatcher::Rest(rest) => rest.headers.iter().any(|it| is_same_header(&it.written, name)),
            _ => false,
        })
    }

    /// For an MCP endpoint: the result of a `tools/list` without the tools that could never be called.
    /// None if it is not a list of tools, and so must not be passed on.
    pub fn filter_tools(&self, result: Json<'_>) -> Option<JsonBuf> {
        result.check_strict().ok()?;
        let result = result.as_object()?;
        let tools = result.get("tools")?.as_array()?.into_iter();
        let shown = tools.filter(|tool| {
            tool.get("name").and_then(Json::as_str).is_some_and(|name| self.shows_tool(&name))
        });
        Some(result.with("tools", JsonBuf::array(shown).as_json()).to_buf())
    }

    fn shows_tool(&self, name: &str) -> bool {
        if self
            .endpoint
            .inspection
            .as_ref()
            .is_none_or(|inspection| inspection.enforcement == Enforcement::Audit)
        {
            return true;
        }
        let mut granted = false;
        for rule in self.judges().flat_map(|judge| judge.rules.concerning([name, CALL_TOOL, self.path()])) {
            let (names_it, outright) = match &rule.matcher {
                RequestMatcher::Call(call) => {
                    let tool = call.tools.is_empty() || call.tools.iter().any(|tool| tool.matches(name));
                    (
                        tool && call.methods.iter().any(|method| method.matches(CALL_TOOL)),
                        call.arguments.is_empty(),
                    )
                }
                RequestMatcher::Rest(rest) => (rest.covers("POST") && rest.path.matches(self.path()), false),
                RequestMatcher::Graphql(_) => continue,
            };
            if names_it && outright && rule.effect == Effect::Deny {
                return false;
            }
            granted |= names_it && rule.effect != Effect::Deny;
        }
        granted
    }

    /// Each has a say.
    pub(super) fn judges(&self) -> impl Iterator<Item = &'p Inspection> {
        self.on_path.iter().filter_map(|endpoint| endpoint.inspection.as_ref())
    }

    pub(super) fn reads_arguments(&self) -> bool {
        let rules = self
            .judges()
            .filter(|judge| judge.reads_bodies)
            .flat_map(|judge| judge.rules.concerning([self.path()]));
        { rules }.any(|rule| match &rule.matcher {
            RequestMatcher::Rest(rest) => {
                !rest.arguments.is_empty()
                    && (self.method_override.is_some() || rest.covers(self.head.method))
                    && rest.path.matches(self.path())
            }
            _ => false,
        })
    }

    pub(super) fn exchange<'s>(&'s self, method: &'s str) -> Exchange<'s> {
        Exchange { method, path: &self.path, query: &self.query, head: self.head }
    }

    pub(super) fn has_access(&self, needed: Access) -> bool {
        self.judges().any(|judge| judge.protocol != Protocol::Graphql && judge.access >= Some(needed))
    }

    /// Whether the path is another spelling of one that `other` would have parsed.
    fn sidesteps(&self, other: &Endpoint) -> bool {
        other.loose_specificity() > self.endpoint.specificity
            && other.loose_path.as_ref().is_some_and(|loose| loose.matches(&self.path))
    }

    fn check(&mut self) -> Result<(), &'static str> {
        let settings = &self.endpoint.settings;
        if !settings.allow_encoded_slash && self.path.contains("%2F") {
            return Err("the path holds an encoded slash, and the endpoint lacks `allow_encoded_slash`");
        }
        let Some(inspection) = &self.endpoint.inspection else { return Ok(()) };
        if let Some(query) = self.raw_query {
            let pairs = Pairs::parse_strict(query.as_bytes())
                .filter(|_| !query.contains(|c: char| c == '#' || c.is_control()));
            self.query = pairs.ok_or(
                "the query holds a `#`, a malformed escape, text that is not UTF-8 or over 1,000 pairs",
            )?;
        }
        let is_full = self.has_access(Access::Full) || inspection.access == Some(Access::Full);
        let method_override =
            self.head.method_override(&self.query).ok().filter(|it| is_full || it.is_none());
        self.method_override = method_override.ok_or(
            "a method-override header or `_method` needs `access: full`, and must name one method once",
        )?;
        match (self.head.single("upgrade"), inspection.protocol) {
            (Ok(None), _) => Ok(()),
            (Ok(Some(to)), _) if !to.eq_ignore_ascii_case("websocket") => {
                Err("the only upgrade that passes is to WebSocket")
            }
            (Ok(_), Protocol::Websocket) => Ok(()),
            (Ok(_), Protocol::Rest) if is_full || settings.websocket_credential_rewrite => Ok(()),
            _ => Err("an upgrade needs `protocol: websocket`, or a REST endpoint with `access: full`"),
        }
    }
}
