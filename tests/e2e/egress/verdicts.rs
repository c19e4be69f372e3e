//! The live proxy agrees with `reeve explain` on every recorded request.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::stage::{Stage, ask};
use crate::policy::references::references;
use crate::support::origin::{Origin, echo};
use crate::support::{Rig, programs};

/// Without `binary` and `ancestors`, which only a sandbox can vouch for.
#[derive(Serialize, Deserialize)]
struct Request {
    connect: Option<String>,
    method: Option<String>,
    url: Option<String>,
    headers: Option<Map<String, Value>>,
    body: Option<Box<RawValue>>,
}

impl Request {
    /// The authority and the target, as they were written.
    fn place(&self) -> (&str, &str) {
        let Some(url) = &self.url else { return (self.connect.as_ref().unwrap(), "") };
        let (_, rest) = url.split_once("://").unwrap();
        rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()))
    }

    fn host(&self) -> String {
        self.place().0.split(':').next().unwrap().to_lowercase()
    }

    fn written(&self, target: &str) -> String {
        let json = self.body.as_ref().map_or("", |body| body.get());
        let body = serde_json::from_str(json).unwrap_or_else(|_| json.to_owned());
        let headers = self.headers.iter().flatten();
        let headers: String =
            headers.map(|(name, value)| format!("{name}: {}\r\n", value.as_str().unwrap())).collect();
        let (method, host, length) = (self.method.as_ref().unwrap(), self.place().0, body.len());
        format!(
            "{method} {target} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {length}\r\n{headers}\r\n{body}"
        )
    }

    async fn passes(&self, stage: &Stage) -> bool {
        let (authority, target) = self.place();
        let head = match &self.url {
            None => return stage.connect(authority).await.is_ok(),
            Some(url) if url.starts_with("http:") => ask(&mut stage.port().await, &self.written(url)).await,
            Some(_) => {
                let port = if authority.contains(':') { "" } else { ":443" };
                let Ok(stream) = stage.connect(&format!("{authority}{port}")).await else { return false };
                let tls = stage.tls(&["ca.pem", "origin-ca.pem"], "http/1.1");
                let mut stream = tls.connect(self.host().try_into().unwrap(), stream).await.unwrap();
                let root = if target.starts_with('/') { "" } else { "/" };
                ask(&mut stream, &self.written(&format!("{root}{target}"))).await
            }
        };
        let arrived = !stage.origin.take().is_empty();
        assert!(head.starts_with(if arrived { "HTTP/1.1 200" } else { "HTTP/1.1 40" }), "{head}");
        arrived
    }
}

async fn agree_on(theme: &Path) {
    #[derive(Deserialize)]
    struct Case {
        request: Request,
    }
    let lines = fs::read_to_string(theme.join("cases.jsonl")).unwrap();
    let requests: Vec<_> =
        lines.lines().map(|line| serde_json::from_str::<Case>(line).unwrap().request).collect();
    let names: BTreeSet<_> = requests.iter().map(Request::host).collect();
    let origin = Origin::start(&names.iter().map(String::as_str).collect::<Vec<_>>(), true, echo).await;
    let hosts: Value = names.iter().map(|name| (name, origin.address.to_string())).collect();
    let rig = Rig::new();
    rig.write("policy.yaml", fs::read(theme.join("policy.yaml")).unwrap());
    let lines: Vec<_> = requests.iter().map(|request| serde_json::to_string(request).unwrap()).collect();
    rig.write("requests.jsonl", lines.join("\n"));
    let explain = rig.reeve(&["explain", "--requests", "requests.jsonl", "--policy", "policy.yaml"]);
    let (_, answers, stderr) = programs::run(explain).await;
    assert_eq!(answers.lines().count(), requests.len(), "{stderr}");

    let stage = Stage::before(origin, rig, "", json!({"hosts": hosts})).await;
    for ((request, line), answer) in requests.iter().zip(&lines).zip(answers.lines()) {
        let is_allowed = answer.parse::<Value>().unwrap()["decision"] == "allow";
        assert_eq!(
            request.passes(&stage).await,
            is_allowed,
            "{}: {line} is explained as {answer}",
            theme.display()
        );
    }
}

#[tokio::test]
async fn the_proxy_does_what_explain_says() {
    for theme in references("cases/verdicts", Path::is_dir) {
        agree_on(&theme).await;
    }
}
