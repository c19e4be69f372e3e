//! The demo's steps through the egress proxy: REST and GraphQL.

use std::io::Write;
use std::process::Stdio;

use anyhow::Context;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, ChildStderr};

use super::api::Api;
use super::report::Step;
use super::stage::{API_HOST, Stage, TOKEN, placeholder};

/// An agent that knows the proxy's address and a placeholder, and the API behind the proxy.
pub(super) struct Web {
    serve: Child,
    proxy: String,
    api: Api,
}

/// One request, as both ends saw it.
struct Exchange {
    request: String,
    /// The `Authorization` that the API got, if the request arrived.
    arrived: Option<String>,
    status: StatusCode,
    answer: Value,
}

pub(super) async fn swapped_token(web: &Web) -> anyhow::Result<Step> {
    let call = web.rest(Method::GET, "/notes/plan").await?;
    let passed = call.status.is_success() && call.arrived == Some(format!("Bearer {TOKEN}"));
    Ok(Step::new("Over HTTP, the agent holds a placeholder and the API gets the token", passed)
        .saw("agent sends", format!("{} with Bearer {}", call.request, placeholder()))
        .saw("API gets", call.arrived.unwrap_or_else(|| "nothing".to_owned())))
}

pub(super) async fn refused_method(web: &Web) -> anyhow::Result<Step> {
    let call = web.rest(Method::DELETE, "/notes/plan").await?;
    Ok(call.add_to(Step::new("A REST request is refused on its method", call.was_refused())))
}

pub(super) async fn refused_mutation(web: &Web) -> anyhow::Result<Step> {
    let query = web.graphql("{ notes { title } }").await?;
    let mutation = web.graphql("mutation { notes: deleteNotes { title } }").await?;
    let passed = query.status.is_success() && query.arrived.is_some() && mutation.was_refused();
    let step = Step::new("GraphQL may query, and a mutation is refused under any alias", passed)
        .saw("agent sends", query.request)
        .saw("agent gets", query.status.to_string());
    Ok(mutation.add_to(step))
}

/// Where the proxy says that it listens.
async fn address(stage: &Stage, log: &mut ChildStderr) -> anyhow::Result<String> {
    let (mut lines, mut kept) = (BufReader::new(log).lines(), stage.gateway_log()?);
    while let Some(line) = lines.next_line().await? {
        if let Some((_, address)) = line.split_once("listening on http://") {
            return Ok(address.trim().to_owned());
        }
        writeln!(kept, "{line}")?;
    }
    anyhow::bail!("the proxy did not start")
}

impl Web {
    pub(super) async fn start(stage: &Stage) -> anyhow::Result<Self> {
        let mut serve = stage.reeve(&["demo-proxy", "--config", "reeve.yaml", "--listen", "127.0.0.1:0"]);
        let mut serve = serve.env_remove("REEVE_LOG").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let proxy = address(stage, serve.stderr.as_mut().context("the proxy has no log")?).await?;
        Ok(Web { serve, proxy, api: Api::start(stage.api.try_clone()?)? })
    }

    pub(super) async fn stop(mut self) -> anyhow::Result<()> {
        drop(self.serve.stdin.take());
        Ok(self.serve.wait_with_output().await.map(drop)?)
    }

    /// Whether the API is still safe from a `DELETE`.
    pub(super) async fn refuses_to_delete(&self) -> anyhow::Result<bool> {
        Ok(self.rest(Method::DELETE, "/notes/plan").await?.was_refused())
    }

    async fn rest(&self, method: Method, path: &str) -> anyhow::Result<Exchange> {
        self.send(format!("{method} {path}"), method, path, String::new()).await
    }

    async fn graphql(&self, document: &str) -> anyhow::Result<Exchange> {
        self.send(document.to_owned(), Method::POST, "/graphql", json!({"query": document}).to_string()).await
    }

    async fn send(
        &self,
        shown: String,
        method: Method,
        path: &str,
        body: String,
    ) -> anyhow::Result<Exchange> {
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{API_HOST}{path}"))
            .header(HOST, API_HOST)
            .header(AUTHORIZATION, format!("Bearer {}", placeholder()))
            .header(CONTENT_TYPE, "application/json");
        let stream = TcpStream::connect(&self.proxy).await.context("cannot reach the proxy")?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let (head, answer) = sender.send_request(request.body(body)?).await?.into_parts();
        let answer = serde_json::from_slice(&answer.collect().await?.to_bytes())?;
        Ok(Exchange { request: shown, arrived: self.api.arrival(), status: head.status, answer })
    }
}

impl Exchange {
    fn was_refused(&self) -> bool {
        self.status == StatusCode::FORBIDDEN
            && self.answer["error"] == "policy_denied"
            && self.arrived.is_none()
    }

    fn add_to(&self, step: Step) -> Step {
        let detail = self.answer["detail"].as_str().unwrap_or_default();
        step.saw("agent sends", &self.request)
            .saw("API gets", if self.arrived.is_some() { "the request" } else { "nothing" })
            .saw("agent gets", format!("{}: {detail}", self.status))
    }
}
