//! What a request needed of the policy.

use std::collections::BTreeSet;
use std::fmt;

use reeve_control::{Event, Side, with_ids_as};
use reeve_policies::network::WEBSOCKET_TEXT;
use reeve_policies::tools::{
    CALL_TOOL, GET_PROMPT, HOUSEKEEPING, READ, SERVER_METHODS, SUBSCRIBE, TASK_METHODS, UNSUBSCRIBE,
};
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
            *path = with_ids_as("\0", path);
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
        CALL_TOOL => "tool",
        GET_PROMPT => "prompt",
        READ | SUBSCRIBE | UNSUBSCRIBE => "uri",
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
            "mcp" if first == CALL_TOOL => {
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
