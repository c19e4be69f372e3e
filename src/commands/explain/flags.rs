//! One request, described by flags.

use std::net::IpAddr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use reeve_policies::files::FileAccess;
use reeve_policies::json::{Json, JsonBuf, Object};
use reeve_policies::yaml::{Map, RawJson, Spanned};
use reeve_policies::{RequestData, Sender};

const HTTP: &str = "An HTTP request or a connection";
const MCP: &str = "A call through the MCP gateway";
const FILE: &str = "File access";

#[derive(clap::Args)]
pub(super) struct RequestFlags {
    /// An HTTP method, or WEBSOCKET_TEXT or WEBSOCKET_BINARY for a client's message
    #[arg(value_name = "METHOD", requires = "url")]
    http_method: Option<String>,

    /// The URL. Its path and query are taken as written
    url: Option<String>,

    /// A header, as 'Name: value' (repeatable)
    #[arg(long, short = 'H', value_parser = header, help_heading = HTTP)]
    header: Vec<(String, String)>,

    /// The body. A JSON object or array is sent as application/json
    #[arg(long, value_name = "TEXT", conflicts_with = "server", help_heading = HTTP)]
    body: Option<String>,

    /// Ask whether a connection opens
    #[arg(long, value_name = "HOST:PORT", help_heading = HTTP)]
    connect: Option<String>,

    /// With --connect: ask whether bytes that are not HTTP may flow
    #[arg(long, help_heading = HTTP)]
    raw: bool,

    /// The calling program [default: not checked]
    #[arg(long, value_name = "PATH", help_heading = HTTP)]
    binary: Option<String>,

    /// One of the program's ancestors (repeatable)
    #[arg(long, value_name = "PATH", help_heading = HTTP)]
    ancestor: Vec<String>,

    /// What the host resolves to [default: some public address]
    #[arg(long, help_heading = HTTP)]
    ip: Option<IpAddr>,

    /// The server's name in tool_policies
    #[arg(long, value_name = "NAME", requires = "call", help_heading = MCP)]
    server: Option<String>,

    #[command(flatten)]
    call: Call,

    /// The arguments of the tool or prompt, or the params of --method
    #[arg(long, value_name = "JSON", value_parser = json, requires = "call", conflicts_with = "uri", help_heading = MCP)]
    arguments: Option<JsonBuf>,

    /// It is the server that sends --method
    #[arg(long, conflicts_with_all = ["tool", "prompt", "uri"], help_heading = MCP)]
    from_server: bool,

    /// A path inside a sandbox
    #[arg(long, value_name = "PATH", help_heading = FILE)]
    file: Option<String>,

    /// What is done with --file; connect is to a Unix socket [default: read]
    #[arg(long, value_parser = access(), help_heading = FILE)]
    access: Option<FileAccess>,
}

#[derive(clap::Args)]
#[group(id = "call", multiple = false, conflicts_with_all = ["http_method", "connect", "file", "requests"])]
struct Call {
    /// Call this tool
    #[arg(long, value_name = "NAME", help_heading = MCP)]
    tool: Option<String>,

    /// Get this prompt
    #[arg(long, value_name = "NAME", help_heading = MCP)]
    prompt: Option<String>,

    /// Read this resource
    #[arg(long, help_heading = MCP)]
    uri: Option<String>,

    /// Send any other method
    #[arg(long, help_heading = MCP)]
    method: Option<String>,
}

impl RequestFlags {
    pub(super) fn into_data(self) -> RequestData {
        let body = self.body.map(|text| match json(&text) {
            Ok(parsed) if text.trim_start().starts_with(['{', '[']) => parsed,
            _ => JsonBuf::string(&text),
        });
        let headers: Vec<_> =
            self.header.into_iter().map(|(name, value)| (Spanned::unplaced(name), value)).collect();
        RequestData {
            body: self.call.message(self.arguments.as_ref()).or(body).map(RawJson),
            server: self.server,
            from: self.from_server.then_some(Sender::Server),
            method: self.http_method,
            url: self.url,
            headers: (!headers.is_empty()).then_some(Map(headers)),
            connect: self.connect,
            raw: self.raw.then_some(true),
            binary: self.binary,
            ancestors: (!self.ancestor.is_empty()).then_some(self.ancestor),
            ip: self.ip,
            access: self.access.or(self.file.as_ref().map(|_| FileAccess::Read)),
            file: self.file,
            ..RequestData::default()
        }
    }
}

impl Call {
    /// Built from text, so that the arguments keep their digits, and any key that they repeat.
    fn message(&self, arguments: Option<&JsonBuf>) -> Option<JsonBuf> {
        let naming = |key: &str, name: &str| {
            let name = JsonBuf::string(name);
            let params = Object::default().with(key, name.as_json());
            arguments.iter().fold(params, |params, given| params.with("arguments", given.as_json())).to_buf()
        };
        let (method, params) = match self {
            Call { tool: Some(name), .. } => ("tools/call", naming("name", name)),
            Call { prompt: Some(name), .. } => ("prompts/get", naming("name", name)),
            Call { uri: Some(uri), .. } => ("resources/read", naming("uri", uri)),
            Call { method, .. } => {
                (method.as_deref()?, arguments.cloned().unwrap_or(Json::EMPTY_OBJECT.to_buf()))
            }
        };
        let (version, name) = (JsonBuf::string("2.0"), JsonBuf::string(method));
        let mut message = Object::default().with("jsonrpc", version.as_json()).with("method", name.as_json());
        if !method.starts_with("notifications/") {
            message.set("id", Json::ZERO);
        }
        Some(message.with("params", params.as_json()).to_buf())
    }
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("write it as 'Name: value'")?;
    Ok((name.trim().into(), value.trim().into()))
}

fn json(text: &str) -> Result<JsonBuf, String> {
    Json::parse(text.as_bytes()).map(Json::to_buf).map_err(|error| error.to_string())
}

fn access() -> impl TypedValueParser<Value = FileAccess> {
    PossibleValuesParser::new(["read", "write", "connect"]).map(|name| match name.as_str() {
        "read" => FileAccess::Read,
        "write" => FileAccess::Write,
        _ => FileAccess::Connect,
    })
}
