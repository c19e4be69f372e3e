//! A compiled policy, and the one function that decides.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use crate::files::{FileAccess, Files, Folders};
use crate::load::{Context, Part};
use crate::network::{self, Destination, Endpoint, Frame, Head, Middleware, Network};
use crate::text::hex;
use crate::tools::{self, Server};
use crate::{Composer, Decision, Diagnostic, LoadError, Loaded, Origin, Recipe, Source, mcp};

/// Everything that the files said, composed, checked and indexed. It serializes as its meaning, without places.
#[derive(Debug, Serialize)]
pub struct Policy {
    servers: BTreeMap<String, Server>,
    pub(crate) network: Network,
    pub(crate) files: Files,
    #[serde(skip)]
    pub(crate) recipe: Recipe,
    #[serde(skip)]
    revision: String,
    #[serde(skip)]
    pub(crate) next_expiry: Option<Timestamp>,
    #[serde(skip)]
    pub(crate) unenforceable: Vec<Diagnostic>,
}

/// All that a policy means. The prover takes this apart field by field, so it cannot miss a new one.
pub struct Sections<'p> {
    pub servers: &'p BTreeMap<String, Server>,
    pub endpoints: &'p [Endpoint],
    pub middlewares: &'p [Middleware],
    pub files: &'p Files,
}

/// Something that an agent, or a server, wants to do.
#[derive(Debug, Clone, Copy)]
pub enum Request<'a> {
    /// A client's request or notification to one of the gateway's servers.
    Client { server: &'a str, request: &'a mcp::Request<'a> },
    /// A server's own request to the client.
    Server { server: &'a str, method: &'a str },
    /// Opening a connection. With `raw`, sending bytes on it that are not HTTP.
    Connect { destination: &'a Destination<'a>, raw: bool },
    /// An HTTP request. `body` is the whole body, and is needed only if the route has a
    /// [`body_limit`](network::Route::body_limit); leave it out when it is over that.
    Http { destination: &'a Destination<'a>, head: &'a Head<'a>, body: Option<&'a [u8]> },
    /// A client's message on the WebSocket that `upgrade` opened.
    Frame { destination: &'a Destination<'a>, upgrade: &'a Head<'a>, frame: Frame<'a> },
    /// Access to a file from inside a sandbox.
    File { path: &'a str, access: FileAccess, folders: Folders<'a> },
}

/// Decides a request. It reads nothing but its arguments.
pub fn decide<'p>(policy: &'p Policy, request: &Request<'_>) -> Decision<'p> {
    match *request {
        Request::Client { server, request } => tools::decide_client(policy, server, request),
        Request::Server { server, method } => tools::decide_server(policy, server, method),
        Request::Connect { destination, raw } => network::decide_connect(policy, destination, raw),
        Request::Http { destination, head, body } => network::decide_http(policy, destination, head, body),
        Request::Frame { destination, upgrade, frame } => {
            network::decide_frame(policy, destination, upgrade, frame)
        }
        Request::File { path, access, folders } => policy.files.decide(path, access, folders),
    }
}

impl Policy {
    /// Loads a file and what it includes, without the rules that have expired by `now`.
    pub fn load(path: &Path, now: Timestamp) -> Result<Loaded, LoadError> {
        Composer::new(Some(now)).file(path).finish()
    }

    /// Loads text. It can include no file, and none of its rules has expired.
    pub fn from_yaml(text: &str) -> Result<Loaded, LoadError> {
        Composer::new(None).source(&Source::new("policy", text)).finish()
    }

    /// Denies everything.
    pub fn empty() -> Policy {
        Self::compile(&[], &mut Context::default())
    }

    pub(crate) fn compile(parts: &[Part], cx: &mut Context) -> Policy {
        let network = network::compile(parts, cx);
        // An approval grants no file, not even those that come with a first network rule.
        let written = &parts[..parts.partition_point(|part| !part.is_approved)];
        let mut rules = written.iter().flat_map(|part| part.document.network_policies.iter());
        let mut policy = Policy {
            files: Files::compile(written, rules.any(|(_, rule)| !rule.endpoints.is_empty()), cx),
            network,
            servers: tools::compile(parts, cx),
            recipe: Recipe::default(),
            revision: String::new(),
            next_expiry: None,
            unenforceable: Vec::new(),
        };
        let meaning = serde_json::to_vec(&policy).expect("a policy's maps all have text keys");
        let digest = ring::digest::digest(&ring::digest::SHA256, &meaning);
        policy.revision = hex(&digest.as_ref()[..8]);
        policy
    }

    /// Sixteen hex digits that change with the rules in force, and not with how the files were saved or laid out.
    pub fn revision(&self) -> &str {
        &self.revision
    }

    pub fn sections(&self) -> Sections<'_> {
        let Policy { servers, network, files, recipe: _, revision: _, next_expiry: _, unenforceable: _ } =
            self;
        let Network { endpoints, middlewares, hosts: _ } = network;
        Sections { servers, endpoints, middlewares, files }
    }

    /// Where each allow, ask and deny rule was written. The rules that one `access` stands for share a place.
    pub fn rule_origins(&self) -> impl Iterator<Item = &Origin> {
        let inspections = self.network.endpoints.iter().filter_map(|endpoint| endpoint.inspection.as_ref());
        let requests = inspections.flat_map(|inspection| inspection.rules.all()).map(|rule| &rule.origin);
        requests.chain(self.servers.values().flat_map(|server| server.rules.all()).map(|rule| &rule.origin))
    }

    /// The texts that it was composed from.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// The same policy as of `now`, with these approved rules in place of any that it has.
    pub fn with_approved(&self, approved: Option<&Source>, now: Timestamp) -> Result<Loaded, LoadError> {
        self.recipe.with_approved(approved).compose(Some(now))
    }

    /// When the next rule expires. Load the policy again then.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.next_expiry
    }

    /// Warnings about features that nothing carries out. An instance must refuse to run with any.
    pub fn unenforceable(&self) -> &[Diagnostic] {
        &self.unenforceable
    }

    /// `tool_policies`, by server name.
    pub fn servers(&self) -> &BTreeMap<String, Server> {
        &self.servers
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn knows_server(&self, server: &str) -> bool {
        self.servers.contains_key(server)
    }
}
