//! Making a client, and opening its conversation.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::Client;
use super::link::Link;
use crate::support::{LEGACY, Process, http};

/// By default a client speaks 2025-11-25, and can sample, elicit and list roots.
pub(crate) struct ClientBuilder {
    target: Target,
    revision: &'static str,
    capabilities: Value,
    headers: HeaderMap,
    ca: Option<PathBuf>,
}

enum Target {
    Url(String),
    Child(Process),
}

impl Client {
    pub(crate) fn http(url: &str) -> ClientBuilder {
        ClientBuilder::new(Target::Url(url.to_owned()))
    }

    pub(crate) fn stdio(command: &mut Command) -> ClientBuilder {
        ClientBuilder::new(Target::Child(Process::spawn(
            command.stdin(Stdio::piped()).stdout(Stdio::piped()),
        )))
    }
}

impl ClientBuilder {
    fn new(target: Target) -> Self {
        let capabilities = json!({"sampling": {}, "elicitation": {}, "roots": {}});
        ClientBuilder { target, revision: LEGACY, capabilities, headers: HeaderMap::new(), ca: None }
    }

    pub(crate) fn revision(self, revision: &'static str) -> Self {
        ClientBuilder { revision, ..self }
    }

    pub(crate) fn capabilities(self, capabilities: Value) -> Self {
        ClientBuilder { capabilities, ..self }
    }

    pub(crate) fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.parse().unwrap());
        self
    }

    pub(crate) fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub(crate) fn trusting(self, ca: &Path) -> Self {
        ClientBuilder { ca: Some(ca.to_owned()), ..self }
    }

    /// A client that has sent nothing yet.
    pub(crate) fn build(self) -> Client {
        let link = match self.target {
            Target::Url(url) => Link::http(http::agent(self.ca.as_deref()), url, self.headers),
            Target::Child(process) => Link::stdio(process),
        };
        let (revision, capabilities) = (self.revision, self.capabilities);
        Client {
            link,
            revision,
            capabilities,
            next_id: 1.into(),
            log_level: None.into(),
            introduction: Value::Null,
        }
    }

    pub(crate) async fn connect(self) -> Client {
        let mut client = self.build();
        let greeting = client.greeting();
        client.send(greeting.to_string());
        client.introduction = client.response_to(&greeting["id"]).await.result().clone();
        if !client.is_modern() {
            assert_eq!(client.introduction["protocolVersion"], client.revision);
            if client.revision >= "2025-06-18" {
                client.link.add_headers(http::headers(&[("mcp-protocol-version", client.revision)]));
            }
            client.notify("notifications/initialized", json!({})).await;
            if client.is_http() {
                client.link.open_stream().await;
            }
        }
        client
    }
}
