//! A request as data: what `explain` reads, what a policy's tests hold, and what a counterexample shows.

use std::net::IpAddr;

use serde::Deserialize;

use crate::files::{FileAccess, Folders};
use crate::json::Json;
use crate::jsonrpc::Message;
use crate::network::{Address, Caller, Destination, Endpoint, Frame, Head, WEBSOCKET_TEXT};
use crate::text::printable;
use crate::yaml::{Map, RawJson};
use crate::{Decision, Host, Policy, Request, decide, mcp};

/// The method that stands for a client's binary WebSocket message.
pub const WEBSOCKET_BINARY: &str = "WEBSOCKET_BINARY";

/// Exactly one of `server`, `url`, `connect` and `file` says which kind of request this is.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RequestData {
    pub server: Option<String>,
    pub from: Option<Sender>,
    pub method: Option<String>,
    pub url: Option<String>,
    pub headers: Option<Map<String>>,
    /// A string is the raw bytes. Anything else is sent as JSON.
    pub body: Option<RawJson>,
    /// `host:port`
    pub connect: Option<String>,
    /// Whether uninspected bytes may flow.
    pub raw: Option<bool>,
    pub binary: Option<String>,
    pub ancestors: Option<Vec<String>>,
    pub ip: Option<IpAddr>,
    /// The config names the address, in `hosts` or `routes`, so no rule on addresses applies.
    pub mapped: Option<bool>,
    pub file: Option<String>,
    pub access: Option<FileAccess>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sender {
    Client,
    Server,
}

/// The outer error: the keys describe no request. The inner: its host is malformed.
type Built<T> = Result<Result<T, Decision<'static>>, String>;

impl RequestData {
    /// The [code](Decision::code) of a message that was denied before any rule was tried.
    pub const MALFORMED: &str = "malformed_message";

    /// Decides one line of JSON. A line that describes no request is denied.
    pub fn decide_json<'p>(line: &[u8], policy: &'p Policy, folders: Folders<'_>) -> Decision<'p> {
        let parsed = match line.trim_ascii_start().first() {
            Some(b'{') => serde_json::from_slice::<RequestData>(line).map_err(|error| error.to_string()),
            _ => Err("expected a JSON object".into()),
        };
        let decided = parsed.and_then(|data| data.decide(policy, folders));
        decided.unwrap_or_else(|why| malformed(&format!("this is not a request: {why}")))
    }

    /// An error means that the keys describe no request. A request that is itself malformed is denied.
    pub fn decide<'p>(&self, policy: &'p Policy, folders: Folders<'_>) -> Result<Decision<'p>, String> {
        match (&self.server, &self.url, &self.connect, &self.file) {
            (Some(server), None, None, None) => {
                self.takes("server", &["from", "body"])?;
                let body = self.body_bytes().ok_or("`server` needs a `body`: a JSON-RPC message")?;
                Ok(self.decide_message(policy, server, &body).unwrap_or_else(|why| malformed(&why)))
            }
            (None, Some(_), None, None) | (None, None, Some(_), None) => {
                Ok(self.on_network(|request| decide(policy, request))?.unwrap_or_else(|refusal| refusal))
            }
            (None, None, None, Some(path)) => {
                self.takes("file", &["access"])?;
                let access = self.access.ok_or("`file` needs an `access`: `read`, `write` or `connect`")?;
                Ok(decide(policy, &Request::File { path, access, folders }))
            }
            _ => Err("it needs exactly one of `server`, `url`, `connect` and `file`".into()),
        }
    }

    /// For a network request that has one, the endpoint whose settings apply.
    pub fn endpoint<'p>(&self, policy: &'p Policy) -> Option<&'p Endpoint> {
        let find = |request: &Request<'_>| match *request {
            Request::Connect { destination, .. } => Some(policy.connection(destination).ok()?.endpoint()),
            Request::Http { destination, head, .. } | Request::Frame { destination, upgrade: head, .. } => {
                Some(policy.route(destination, head).ok()?.endpoint())
            }
            Request::Client { .. } | Request::Server { .. } | Request::File { .. } => None,
        };
        self.on_network(find).ok()?.ok()?
    }

    fn on_network<T>(&self, with: impl FnOnce(&Request<'_>) -> T) -> Built<T> {
        if let Some(url) = &self.url {
            self.takes("url", &["method", "headers", "body", "binary", "ancestors", "ip", "mapped"])?;
            return self.at_url(self.method.as_deref().ok_or("`url` needs a `method`")?, url, with);
        }
        self.takes("connect", &["raw", "binary", "ancestors", "ip", "mapped"])?;
        let (authority, raw) = (self.connect.as_deref().unwrap_or_default(), self.raw.unwrap_or_default());
        self.toward(authority, None, |destination| with(&Request::Connect { destination, raw }))
    }

    fn takes(&self, kind: &str, known: &[&str]) -> Result<(), String> {
        let given = [
            ("from", self.from.is_some()),
            ("method", self.method.is_some()),
            ("headers", self.headers.is_some()),
            ("body", self.body.is_some()),
            ("mapped", self.mapped.is_some()),
            ("raw", self.raw.is_some()),
            ("binary", self.binary.is_some()),
            ("ancestors", self.ancestors.is_some()),
            ("ip", self.ip.is_some()),
            ("access", self.access.is_some()),
        ];
        let stray = given.into_iter().find(|(key, given)| *given && !known.contains(key));
        stray.map_or(Ok(()), |(key, _)| Err(format!("`{key}` does not go with `{kind}`")))
    }

    fn body_bytes(&self) -> Option<Vec<u8>> {
        let json = self.body.as_ref()?.0.as_json();
        Some(json.as_str().unwrap_or(json.text().into()).into_owned().into_bytes())
    }

    fn decide_message<'p>(
        &self,
        policy: &'p Policy,
        server: &str,
        body: &[u8],
    ) -> Result<Decision<'p>, String> {
        let json = Json::parse(body).map_err(|error| error.to_string())?;
        let mut decisions = Vec::new();
        for member in json.as_array().unwrap_or_else(|| vec![json]) {
            decisions.push(
                match (Message::parse_strict(member).map_err(|malformed| malformed.reason)?, self.from) {
                    (Message::Request { call, .. }, Some(Sender::Server)) => {
                        decide(policy, &Request::Server { server, method: &call.method })
                    }
                    (
                        Message::Request { call, .. } | Message::Notification(call),
                        None | Some(Sender::Client),
                    ) => {
                        let request = &mcp::Request::of(&call).map_err(|malformed| malformed.reason)?;
                        decide(policy, &Request::Client { server, request })
                    }
                    _ if policy.knows_server(server) => {
                        Decision::allow("replies and a server's notifications need no rule")
                    }
                    _ => crate::tools::unknown_server(server),
                },
            );
        }
        decisions.into_iter().reduce(Decision::and).ok_or("the batch is empty".into())
    }

    /// The path and query are taken as written: a URL library would tidy away what the rules are there to judge.
    fn at_url<T>(&self, method: &str, url: &str, with: impl FnOnce(&Request<'_>) -> T) -> Built<T> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (port, is_websocket) = match scheme.to_ascii_lowercase().as_str() {
            "http" => (80, false),
            "https" => (443, false),
            "ws" => (80, true),
            "wss" => (443, true),
            _ => return Err("`url` must start with `http://`, `https://`, `ws://` or `wss://`".into()),
        };
        let (authority, target) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let target = &format!("{}{target}", if target.starts_with('/') { "" } else { "/" });
        let body = self.body_bytes().unwrap_or_default();
        let frame = match method.to_ascii_uppercase().as_str() {
            WEBSOCKET_TEXT => Some(Frame::Text(&body)),
            WEBSOCKET_BINARY => Some(Frame::Binary),
            _ => None,
        };

        let written = self.headers.iter().flat_map(|headers| headers.iter());
        let mut headers: Vec<(&str, &[u8])> =
            written.map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
        let is_json =
            frame.is_none() && self.body.as_ref().is_some_and(|body| body.0.as_json().as_str().is_none());
        for (implied, name, value) in [
            (is_json, "content-type", "application/json"),
            (is_websocket || frame.is_some(), "upgrade", "websocket"),
        ] {
            if implied && !headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name)) {
                headers.push((name, value.as_bytes()));
            }
        }
        let head = Head { method, target, headers: &headers };
        self.toward(authority, Some(port), |destination| match frame {
            Some(frame) => {
                with(&Request::Frame { destination, upgrade: &Head { method: "GET", ..head }, frame })
            }
            None => with(&Request::Http { destination, head: &head, body: Some(&body) }),
        })
    }

    fn toward<T>(
        &self,
        authority: &str,
        default_port: Option<u16>,
        with: impl FnOnce(&Destination<'_>) -> T,
    ) -> Built<T> {
        let ancestors = self.ancestors.as_deref().unwrap_or_default();
        if self.binary.is_none() && !ancestors.is_empty() {
            return Err("`ancestors` needs a `binary`".into());
        }
        let (host, port) = Host::split_port(authority);
        let port =
            port.map_or(default_port, |port| port.parse().ok()).ok_or("it needs a port from 1 to 65535")?;
        let host = match Host::parse(host) {
            Ok(host) => host,
            Err(why) => return Ok(Err(Decision::deny(format!("the host {why}")))),
        };
        let address = match (self.ip, self.mapped == Some(true)) {
            (Some(_), true) => return Err("`ip` does not go with `mapped`".into()),
            (Some(ip), false) => Address::Ip(ip),
            (None, true) => Address::Unchecked,
            (None, false) => Address::SomePublic,
        };
        let caller = self.binary.as_deref().map(|binary| Caller { binary, ancestors });
        Ok(Ok(with(&Destination { host: &host, port, address, caller })))
    }
}

fn malformed(why: &str) -> Decision<'static> {
    Decision::deny(printable(&why.chars().take(400).collect::<String>()).into_owned())
        .with_code(RequestData::MALFORMED)
}
