//! An MCP client that makes one call at a time, and times only the exchange.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::MODERN;
use super::transport::Transport;

pub(crate) struct Client {
    transport: Box<dyn Transport>,
    revision: String,
    /// What comes before the name of each tool.
    prefix: &'static str,
    last_id: u64,
    reply: Vec<u8>,
}

impl Client {
    pub(crate) fn connect(
        transport: Box<dyn Transport>,
        revision: &str,
        prefix: &'static str,
    ) -> anyhow::Result<Self> {
        let mut client = Client::greet(transport, revision, prefix)?;
        if revision != MODERN {
            client.exchange(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        }
        client.request("tools/list", json!({}))?;
        Ok(client)
    }

    /// Makes only the first request.
    pub(crate) fn greet(
        transport: Box<dyn Transport>,
        revision: &str,
        prefix: &'static str,
    ) -> anyhow::Result<Self> {
        let mut client =
            Client { transport, revision: revision.to_owned(), prefix, last_id: 0, reply: Vec::new() };
        let info = json!({"name": "bench", "version": "1"});
        match revision {
            MODERN => client.request("server/discover", json!({}))?,
            _ => client.request(
                "initialize",
                json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": info}),
            )?,
        };
        Ok(client)
    }

    /// Returns the text of the tool's result, and the time from the first byte sent to the last received.
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> anyhow::Result<(String, Duration)> {
        let params = json!({"name": format!("{}{tool}", self.prefix), "arguments": arguments});
        let (mut result, latency) = self.request("tools/call", params)?;
        Ok((serde_json::from_value(result["content"][0]["text"].take())?, latency))
    }

    /// Ends its session, if it has one.
    pub(crate) fn leave(mut self) -> anyhow::Result<()> {
        self.transport.end_session()
    }

    pub(crate) fn request(&mut self, method: &str, mut params: Value) -> anyhow::Result<(Value, Duration)> {
        if self.revision == MODERN {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        self.last_id += 1;
        let latency = self
            .exchange(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}))?;

        // The reply is the response itself, or an event stream that ends with it.
        let reply = str::from_utf8(&self.reply)?;
        let last_event = reply.lines().rev().find_map(|line| line.strip_prefix("data:"));
        let reply = last_event.unwrap_or(reply);
        let mut response: Value = reply.parse()?;
        ensure!(response["id"] == self.last_id, "{method} got another request's response: {reply:.300}");
        let result = response.get_mut("result").with_context(|| format!("{method} failed: {reply:.300}"))?;
        Ok((result.take(), latency))
    }

    fn exchange(&mut self, message: &Value) -> anyhow::Result<Duration> {
        let mut headers = format!("mcp-protocol-version: {}\r\n", self.revision);
        for (name, value) in [("mcp-method", &message["method"]), ("mcp-name", &message["params"]["name"])] {
            headers.extend(
                value
                    .as_str()
                    .filter(|_| self.revision == MODERN)
                    .map(|value| format!("{name}: {value}\r\n")),
            );
        }
        let frame = self.transport.frame(&message.to_string(), &headers);
        self.reply.clear();
        let start = Instant::now();
        self.transport.exchange(&frame, message.get("id").is_some(), &mut self.reply)?;
        Ok(start.elapsed())
    }
}
