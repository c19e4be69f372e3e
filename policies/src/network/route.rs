//! From a request's head to the endpoint that handles it, with the checks that no rule and no audit mode relaxes.

use std::borrow::Cow;

use super::matcher::Exchange;
use super::{Destination, Endpoint, Inspection, RequestMatcher, WEBSOCKET_TEXT, target};
use crate::json::{Json, JsonBuf};
use crate::rules::Effect;
use crate::schema::{Access, Protocol};
use crate::text::Quoted;
use crate::{Decision, Enforcement, Host, Policy};

const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

/// For a header's name in lower case.
pub fn is_method_override(name: &str) -> bool {
    METHOD_OVERRIDES.contains(&name.replace('_', "-").as_str())
}

/// A request up to its body.
#[derive(Debug, Clone, Copy)]
pub struct Head<'a> {
    pub method: &'a str,
    /// The path and query, as the client wrote them.
    pub target: &'a str,
    pub headers: &'a [(&'a str, &'a [u8])],
}

impl<'a> Head<'a> {
    /// Each value of a header. `None` for one that is not UTF-8, or whose name has `_` for `-`: some servers read
    /// those as the same header, and some do not.
    pub(super) fn readings(&self, name: &str) -> impl Iterator<Item = Option<&'a str>> {
        let fold = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
        let alike = move |given: &str| {
            given.len() == name.len() && given.bytes().map(fold).eq(name.bytes().map(fold))
        };
        self.headers.iter().filter(move |(given, _)| alike(given)).map(move |(given, value)| {
            str::from_utf8(value.trim_ascii()).ok().filter(|_| given.eq_ignore_ascii_case(name))
        })
    }

    /// A header that may be given once. An error if it is repeated or unreadable.
    pub(super) fn single(&self, name: &str) -> Result<Option<&'a str>, ()> {
        let mut readings = self.readings(name);
        match (readings.next(), readings.next()) {
            (None, _) => Ok(None),
            (Some(Some(value)), None) => Ok(Some(value)),
            _ => Err(()),
        }
    }

    pub(super) fn is(&self, method: &str) -> bool {
        self.method.eq_ignore_ascii_case(method)
    }

    pub(super) fn method_overrides(&self) -> impl Iterator<Item = Option<&'a str>> {
        METHOD_OVERRIDES.iter().flat_map(|name| self.readings(name))
    }
}

/// How one request is to be handled, if the rules allow it.
#[derive(Debug)]
pub struct Route<'p, 'a> {
    pub(super) head: &'a Head<'a>,
    pub(super) endpoint: &'p Endpoint,
    /// Every inspected endpoint that matches the path. Each has a say.
    pub(super) judges: Vec<&'p Inspection>,
    path: Cow<'a, str>,
    raw_query: Option<&'a str>,
    pub(super) query: Vec<(String, String)>,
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
        let mut route =
            Route { head, endpoint, judges: Vec::new(), path: path.into(), raw_query, query: Vec::new() };
        if connection.is_opaque() {
            return Ok(route);
        }
        check_head(destination, head)?;
        route.path = target::canonical_path(path).map_err(|why| Decision::deny(format!("the path {why}")))?;

        let inspected = connection.is_inspected();
        let eligible =
            connection.endpoints.iter().filter(|endpoint| endpoint.inspection.is_some() == inspected);
        let mut selected = None::<&Endpoint>;
        for endpoint in eligible.filter(|endpoint| endpoint.path.matches(&route.path)) {
            selected = selected.filter(|best| best.specificity >= endpoint.specificity).or(Some(endpoint));
            route.judges.extend(&endpoint.inspection);
        }
        if let (None, Some((nearest, _))) = (selected, connection.inspected().next()) {
            let reason =
                format!("no endpoint on `{}` covers the path {}", destination.host, Quoted(&route.path));
            return Err(Decision::deny(reason).near(Some(&nearest.origin)));
        }
        route.endpoint = selected.unwrap_or(endpoint);
        let near = Some(&route.endpoint.origin);
        route.check().map_err(|why| Decision::deny(why).near(near))?;
        Ok(route)
    }
}

fn check_head(destination: &Destination<'_>, head: &Head<'_>) -> Result<(), Decision<'static>> {
    if !target::is_token(head.method) || head.is(WEBSOCKET_TEXT) {
        return Err(Decision::deny(format!("{} is not an HTTP method", Quoted(head.method))));
    }
    let names_destination = |authority: &str| {
        let (host, port) = Host::split_port(authority);
        Host::parse(host).is_ok_and(|host| host == *destination.host)
            && port.is_none_or(|port| port.parse() == Ok(destination.port))
    };
    match head.single("host") {
        Ok(authority) if authority.is_none_or(names_destination) => Ok(()),
        _ => Err(Decision::deny("the Host header names another destination")
            .with_code("request_authority_mismatch")),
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
        self.raw_query.map_or(self.path().into(), |query| format!("{}?{query}", self.path).into())
    }

    /// The most of the body to buffer, if deciding needs it. Otherwise it can be streamed.
    pub fn body_limit(&self) -> Option<usize> {
        let inspection = self.endpoint.inspection.as_ref()?;
        let parsed = !matches!(inspection.protocol, Protocol::Rest | Protocol::Websocket);
        (parsed || self.reads_arguments()).then_some(inspection.max_body_bytes)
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
        const CALL: &str = "tools/call";
        if self
            .endpoint
            .inspection
            .as_ref()
            .is_none_or(|inspection| inspection.enforcement == Enforcement::Audit)
        {
            return true;
        }
        let mut granted = false;
        for rule in self.judges.iter().flat_map(|judge| judge.rules.concerning([name, CALL, self.path()])) {
            let (names_it, outright) = match &rule.matcher {
                RequestMatcher::Call(call) => {
                    let tool = call.tools.is_empty() || call.tools.iter().any(|tool| tool.matches(name));
                    (
                        tool && call.methods.iter().any(|method| method.matches(CALL)),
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

    pub(super) fn reads_arguments(&self) -> bool {
        let overridden = self.head.method_overrides().next().is_some();
        let rules = self
            .judges
            .iter()
            .filter(|judge| judge.reads_bodies)
            .flat_map(|judge| judge.rules.concerning([self.path()]));
        { rules }.any(|rule| match &rule.matcher {
            RequestMatcher::Rest(rest) => {
                !rest.arguments.is_empty()
                    && (overridden || rest.covers(self.head.method))
                    && rest.path.matches(self.path())
            }
            _ => false,
        })
    }

    pub(super) fn exchange<'s>(&'s self, method: &'s str) -> Exchange<'s> {
        Exchange { method, path: &self.path, query: &self.query, head: self.head }
    }

    pub(super) fn has_access(&self, needed: Access) -> bool {
        self.judges.iter().any(|judge| judge.protocol != Protocol::Graphql && judge.access >= Some(needed))
    }

    fn check(&mut self) -> Result<(), &'static str> {
        let settings = &self.endpoint.settings;
        if self.path.contains("%2F") && !settings.allow_encoded_slash {
            return Err("the path holds an encoded slash, and the endpoint lacks `allow_encoded_slash`");
        }
        let Some(inspection) = &self.endpoint.inspection else { return Ok(()) };
        if let Some(query) = self.raw_query {
            let pairs = target::pairs(query.as_bytes())
                .filter(|_| !query.contains(|c: char| c == '#' || c.is_control()));
            self.query =
                pairs.ok_or("the query holds a `#`, a malformed escape or text that is not UTF-8")?;
        }
        let is_full = self.has_access(Access::Full) || inspection.access == Some(Access::Full);
        let mut overrides = self.head.method_overrides();
        match (overrides.next(), overrides.next()) {
            (None, _) => {}
            (Some(Some(_)), None) if is_full => {}
            _ => return Err("a method-override header needs `access: full`, and must be the only one"),
        }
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
