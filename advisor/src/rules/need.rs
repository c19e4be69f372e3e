//! What a request needed of the policy, and the narrowest rule for it and its near repeats.

use std::collections::BTreeSet;
use std::fmt;

use reeve_control::{Event, Side};
use reeve_policies::network::WEBSOCKET_TEXT;
use reeve_policies::pattern::escape;
use reeve_policies::tools::{HOUSEKEEPING, SERVER_METHODS, TASK_METHODS};
use reeve_policies::yaml::Tree;
use serde::{Deserialize, Serialize};

/// Where what is spoken is not HTTP.
const TCP_PORTS: [u16; 11] = [22, 25, 465, 587, 1433, 3306, 5432, 5672, 6379, 11211, 27017];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Need {
    pub(crate) owner: Owner,
    pub(crate) act: Act,
}

/// The entry or endpoint that a rule goes in.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Owner {
    Server(String),
    Endpoint {
        host: String,
        port: u16,
        binary: Option<String>,
        protocol: String,
        /// For a protocol that lives at one path.
        path: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Act {
    /// The owner is all that it needs.
    Nothing,
    /// A connection that was refused before it could carry a request.
    Connect,
    /// An entry of `server_requests`.
    ServerRequest(String),
    /// A JSON-RPC or MCP method, and the rule's key and value for what it names.
    Call {
        method: String,
        names: Option<(String, String)>,
    },
    Http {
        method: String,
        path: String,
    },
    Operation {
        kind: String,
        fields: BTreeSet<String>,
    },
}

impl Need {
    /// One for each operation of a batch. None for what was refused before it could be made out.
    pub(crate) fn of(event: &Event) -> Vec<Need> {
        match (&event.server, &event.host, event.port) {
            (Some(server), ..) => {
                vec![Need { owner: Owner::Server(server.clone()), act: gateway_act(event) }]
            }
            (None, Some(host), Some(port)) => network_needs(event, host, port),
            _ => Vec::new(),
        }
    }

    /// The same for every near repeat.
    pub(crate) fn shape(&self) -> Need {
        let mut shape = self.clone();
        if let Some(path) = shape.act.path_mut() {
            *path = path
                .split('/')
                .map(|part| if is_id(part) { "\0" } else { part })
                .collect::<Vec<_>>()
                .join("/");
        }
        shape
    }
}

fn gateway_act(event: &Event) -> Act {
    let method = event.method.as_str();
    if event.from == Side::Server {
        let is_known = SERVER_METHODS.iter().any(|(name, _)| *name == method);
        return method
            .split('/')
            .next()
            .filter(|_| is_known)
            .map_or(Act::Nothing, |kind| Act::ServerRequest(kind.into()));
    }
    let key = match method {
        "tools/call" => "tool",
        "prompts/get" => "prompt",
        "resources/read" | "resources/subscribe" | "resources/unsubscribe" => "uri",
        "completion/complete" => return Act::Nothing,
        _ if HOUSEKEEPING.contains(&method) || TASK_METHODS.contains(&method) => return Act::Nothing,
        _ => return Act::Call { method: method.into(), names: None },
    };
    let call =
        |target: &String| Act::Call { method: method.into(), names: Some((key.into(), target.clone())) };
    event.target.as_ref().map_or(Act::Nothing, call)
}

fn network_needs(event: &Event, host: &str, port: u16) -> Vec<Need> {
    let need = |protocol: &str, path: Option<&String>, act| {
        let (host, binary, protocol, path) =
            (host.into(), event.binary.clone(), protocol.into(), path.cloned());
        Need { owner: Owner::Endpoint { host, port, binary, protocol, path }, act }
    };
    let Some(path) = event.target.as_ref().filter(|path| path.starts_with('/')) else {
        return match event.protocol.as_deref() {
            _ if event.method != "CONNECT" => Vec::new(),
            Some("tcp") => vec![need("tcp", None, Act::Nothing)],
            None if TCP_PORTS.contains(&port) => vec![need("tcp", None, Act::Nothing)],
            _ => vec![need("rest", None, Act::Connect)],
        };
    };
    let is_message = event.method.starts_with("WEBSOCKET_");
    let spoken = event.protocol.as_deref().filter(|protocol| *protocol != "tcp").unwrap_or("rest");
    // Rules have one name for a client's messages, and only a WebSocket endpoint reads them.
    let (protocol, method) =
        if is_message { ("websocket", WEBSOCKET_TEXT) } else { (spoken, event.method.as_str()) };
    let http = || Act::Http { method: method.into(), path: path.clone() };
    let operation = |text: &String| {
        let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
        match protocol {
            "mcp" if first == "tools/call" => {
                Act::Call { method: first.into(), names: Some(("tool".into(), rest.into())) }
            }
            "mcp" | "json-rpc" => Act::Call { method: text.clone(), names: None },
            _ => Act::Operation { kind: first.into(), fields: rest.split(' ').map(Into::into).collect() },
        }
    };
    match protocol {
        "rest" => vec![need(protocol, None, http())],
        "websocket" if event.operations.is_empty() => vec![need(protocol, Some(path), http())],
        // The audit log ends a list that it has cut with a count in brackets.
        _ => {
            let named = event.operations.iter().filter(|text| !text.starts_with('['));
            named.map(|text| need(protocol, Some(path), operation(text))).collect()
        }
    }
}

/// A number, a hash or a UUID.
fn is_id(part: &str) -> bool {
    let is_hex = part.len() >= 7 && part.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    part.bytes().any(|byte| byte.is_ascii_digit()) && (is_hex || is_number(part))
}

fn is_number(part: &str) -> bool {
    !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())
}

impl Act {
    /// Whether it is a call to a tool or a prompt.
    pub(crate) fn has_arguments(&self) -> bool {
        matches!(self, Act::Call { names: Some((key, _)), .. } if key != "uri")
    }

    pub(crate) fn path(&self) -> Option<&str> {
        match self {
            Act::Http { path, .. } => Some(path),
            Act::Call { names: Some((key, uri)), .. } if key == "uri" => Some(uri),
            _ => None,
        }
    }

    pub(crate) fn path_mut(&mut self) -> Option<&mut String> {
        match self {
            Act::Http { path, .. } => Some(path),
            Act::Call { names: Some((key, uri)), .. } if key == "uri" => Some(uri),
            _ => None,
        }
    }
}

/// A glob for paths of one length, with a wildcard only where they differ.
fn common_glob(paths: &[&str]) -> String {
    let split: Vec<Vec<&str>> = paths.iter().map(|path| path.split('/').collect()).collect();
    let column = |at: usize| split.iter().map(move |parts| parts.get(at).copied().unwrap_or_default());
    let parts = split.first().into_iter().flatten().enumerate().map(|(at, part)| match () {
        () if column(at).all(|other| other == *part) => escape(part),
        () if column(at).all(is_number) => "[0-9]*".into(),
        () => "*".into(),
    });
    parts.collect::<Vec<_>>().join("/")
}

/// What goes under `allow`, for needs that differ at most in their paths. None where they need no rule.
pub(crate) fn rule_of(needs: &[Need]) -> Option<Tree> {
    let Need { owner, act } = needs.first()?;
    let glob = Tree::text(&common_glob(&needs.iter().filter_map(|need| need.act.path()).collect::<Vec<_>>()));
    let literal = |text: &String| Tree::text(&escape(text));
    let on_server = matches!(owner, Owner::Server(_));
    Some(match act {
        Act::Nothing | Act::ServerRequest(_) => return None,
        Act::Connect => Tree::map([("method", Tree::text("GET")), ("path", Tree::text("/**"))]),
        // Neither takes an escape, and so neither may hold a wildcard.
        Act::Http { method, .. } | Act::Call { method, .. } if method.contains('*') => return None,
        Act::Http { method, .. } => Tree::map([("method", Tree::text(method)), ("path", glob)]),
        Act::Call { method, names: None } => Tree::map([("method", literal(method))]),
        Act::Call { method, names: Some((key, _)) } if key == "uri" => {
            Tree::map([("method", literal(method)), (key, glob)])
        }
        Act::Call { names: Some((key, name)), .. } if on_server => Tree::map([(key, literal(name))]),
        Act::Call { method, names: Some((key, name)) } => {
            Tree::map([("method", literal(method)), (key, literal(name))])
        }
        Act::Operation { kind, fields } => Tree::map([
            ("operation_type", Tree::text(kind)),
            ("fields", Tree::List(fields.iter().map(literal).collect())),
        ]),
    })
}

/// With one more need among them, if it widens their rule. Once all places that can differ do, none does.
pub(crate) fn samples(mut known: Vec<Need>, need: &Need, limit: usize) -> Vec<Need> {
    let before = rule_of(&known);
    known.push(need.clone());
    if known.len() > 1 && (known.len() > limit || rule_of(&known) == before) {
        known.pop();
    }
    known
}

/// One line for the queue.
impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.owner {
            Owner::Server(name) => write!(f, "{name}: ")?,
            Owner::Endpoint { host, port, .. } => write!(f, "{}: ", Event::place_of(host, *port))?,
        }
        match &self.act {
            Act::Nothing | Act::Connect => f.write_str("connect"),
            Act::ServerRequest(kind) => f.write_str(kind),
            Act::Call { method, names: None } => f.write_str(method),
            Act::Call { method, names: Some((_, name)) } | Act::Http { method, path: name } => {
                write!(f, "{method} {name}")
            }
            Act::Operation { kind, fields } => {
                write!(f, "{kind} {}", Vec::from_iter(fields.iter().cloned()).join(" "))
            }
        }
    }
}
