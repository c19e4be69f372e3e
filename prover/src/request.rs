//! A request in the form that `reeve explain --requests` reads.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::net::IpAddr;
use std::ops::Not;

use reeve_policies::RequestData;
use reeve_policies::json::Json;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

pub(crate) const REPLY: &str = r#"{"jsonrpc":"2.0","id":1,"result":{}}"#;

#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Request {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) server: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) from: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) url: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) body: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) connect: Option<String>,
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) raw: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) binary: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) ancestors: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ip: Option<IpAddr>,
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) mapped: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) access: Option<&'static str>,
}

impl Request {
    pub(crate) fn to_server(server: &str, message: String) -> Self {
        Request { server: Some(server.into()), ..Request::default() }.with_text(message)
    }

    /// Unless a rule has had its say on that header.
    pub(crate) fn add_header(&mut self, name: &str, value: &str) {
        self.headers.entry(name.into()).or_insert_with(|| value.into());
    }

    /// Sends `text` as `application/json`, whatever it is.
    pub(crate) fn with_json(&self, text: String) -> Self {
        let mut request = self.with_text(text);
        if request.body.as_ref().is_some_and(|body| body.get().starts_with('"')) {
            request.add_header("content-type", "application/json");
        }
        request
    }

    /// As JSON if every reader of the report would pass that on unchanged, and otherwise as a string.
    pub(crate) fn with_text(&self, text: String) -> Self {
        let is_safe = Json::parse(text.as_bytes()).and_then(Json::check_strict).is_ok()
            && text.parse().is_ok_and(|json: Value| json.is_object() || json.is_array());
        Request {
            body: if is_safe { RawValue::from_string(text) } else { to_raw_value(&text) }.ok(),
            ..self.clone()
        }
    }

    /// The body, if it is JSON.
    pub(crate) fn json(&self) -> Value {
        self.body.iter().find_map(|body| body.get().parse().ok()).unwrap_or_default()
    }

    pub(crate) fn line(&self) -> Box<RawValue> {
        to_raw_value(self).expect("a request's maps all have text keys")
    }

    /// As the evaluator reads the line that is printed.
    pub(crate) fn data(&self) -> Option<RequestData> {
        serde_json::from_str(self.line().get()).ok()
    }
}

/// One line, for a person.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = self.json();
        match self {
            Request { file: Some(path), access: Some(access), .. } => write!(f, "{access} {path}")?,
            Request { server: Some(server), from: Some(_), .. } => write!(f, "{server} asks the client for")?,
            Request { server: Some(server), .. } => write!(f, "{server}:")?,
            Request { connect: Some(place), raw: true, .. } => write!(f, "raw bytes to {place}")?,
            Request { connect: Some(place), .. } => write!(f, "connect to {place}")?,
            Request { method: Some(method), url: Some(url), .. } => write!(f, "{method} {url}")?,
            _ => {}
        }
        match (json["method"].as_str().filter(|_| json["jsonrpc"].is_string()), json["query"].as_str()) {
            (Some(method), _) if json["params"].is_null() => write!(f, " {method}")?,
            (Some(method), _) => write!(f, " {method} {}", json["params"])?,
            (None, Some(query)) if query.ends_with('}') => write!(f, " {query}")?,
            _ => self.body.iter().try_for_each(|body| write!(f, " {body}"))?,
        }
        self.headers.iter().try_for_each(|(name, value)| write!(f, ", with {name}: {value}"))?;
        self.ip.iter().try_for_each(|ip| write!(f, ", at {ip}"))?;
        f.write_str(if self.mapped { ", at an address that the config names" } else { "" })?;
        self.binary.iter().try_for_each(|binary| write!(f, ", from {binary}"))?;
        self.ancestors.iter().try_for_each(|ancestor| write!(f, " under {ancestor}"))
    }
}

pub(crate) fn string(text: &str) -> String {
    Value::from(text).to_string()
}

/// Each value is JSON text.
pub(crate) fn object<K: AsRef<str>>(members: impl IntoIterator<Item = (K, String)>) -> String {
    let mut json = String::from("{");
    for (key, value) in members {
        let comma = if json.len() > 1 { "," } else { "" };
        // Writing to a string cannot fail.
        let _ = write!(json, "{comma}{}:{value}", string(key.as_ref()));
    }
    json + "}"
}

pub(crate) fn message(method: &str, params: Option<String>) -> String {
    envelope(!method.starts_with("notifications/"), method, params)
}

pub(crate) fn notification(method: &str, params: Option<String>) -> String {
    envelope(false, method, params)
}

fn envelope(has_id: bool, method: &str, params: Option<String>) -> String {
    let opening = [("jsonrpc", string("2.0"))].into_iter().chain(has_id.then(|| ("id", "1".into())));
    object(opening.chain([("method", string(method))]).chain(params.map(|params| ("params", params))))
}
