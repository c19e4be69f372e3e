//! A solution as network requests.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reeve_policies::WEBSOCKET_BINARY;
use reeve_policies::network::WEBSOCKET_TEXT;
use serde_json::Value;

use super::http::{AMBIGUOUS, FORM, UNREADABLE};
use crate::encode::value::{BAD_STRING, other_cases};
use crate::encode::{Scene, Space};
use crate::logic::Model;
use crate::request::{Request, object, string};

impl Space<'_> {
    /// A solution may have a body for each protocol, and a request has one. So each is tried.
    pub(in crate::encode) fn write_network(&self, model: &Model, scene: Scene<'_>) -> Vec<Request> {
        let connect = self.write_connection(model);
        match scene {
            Scene::Connect | Scene::Server(..) => vec![connect],
            Scene::Raw => vec![connect.clone(), Request { raw: true, ..connect }],
            Scene::BinaryMessage => vec![self.write_head(model, connect, WEBSOCKET_BINARY)],
            Scene::TextMessage => self.write_texts(model, self.write_head(model, connect, WEBSOCKET_TEXT)),
            Scene::Http => {
                let method = self.text(model, self.http.head.method);
                self.write_requests(model, self.write_head(model, connect, &method))
            }
        }
    }

    fn write_head(&self, model: &Model, mut request: Request, method: &str) -> Request {
        let (http, head) = (&self.http, &self.http.head);
        let upgrades =
            [WEBSOCKET_TEXT, WEBSOCKET_BINARY].contains(&method) || self.holds(model, head.upgrades);
        let authority = request.connect.take().unwrap_or_default();
        let (scheme, authority) = match authority.strip_suffix(":80") {
            Some(host) => (if upgrades { "ws" } else { "http" }, host),
            None => {
                (if upgrades { "wss" } else { "https" }, authority.strip_suffix(":443").unwrap_or(&authority))
            }
        };
        request.method = Some(method.into());
        request.url = Some(format!("{scheme}://{authority}{}", self.text(model, head.path)));
        for (key, values) in &http.query {
            self.elements(model, *values)
                .iter()
                .for_each(|it| add_query(&mut request, key, &self.write_text(it)));
        }
        for (name, _) in http.shadows.iter().filter(|(_, shadows)| self.holds(model, **shadows)) {
            add_query(&mut request, name, "a");
        }
        for (key, _) in http.blurs.iter().filter(|(_, blurs)| self.holds(model, **blurs)) {
            add_query(&mut request, &format!("{key}[a]"), "a");
        }
        for (name, values) in &http.headers {
            // The keys of `headers` must differ, and a header's name has no case.
            let spellings = [name.clone()].into_iter().chain(other_cases(name));
            for (name, value) in spellings.zip(self.elements(model, *values)) {
                let is_ambiguous = self.text(&value, self.value.kind) == BAD_STRING;
                let name = if is_ambiguous { with_dashes_swapped(&name) } else { name };
                request.headers.insert(name, self.write_text(&value));
            }
        }
        if self.holds(model, head.misdirected) {
            request.add_header("host", "elsewhere.example");
        }
        if self.holds(model, self.is_overridden()) {
            request.add_header("x-http-method-override", &self.text(model, head.method_override));
        }
        request
    }

    fn write_body(&self, model: &Model) -> Option<String> {
        match self.text(model, self.http.head.encoding).as_str() {
            UNREADABLE => Some("not JSON".into()),
            AMBIGUOUS => Some(r#"{"a":1,"a":2}"#.into()),
            _ => self.write_json(model, self.value.body, &self.survey.body),
        }
    }

    fn write_requests(&self, model: &Model, head: Request) -> Vec<Request> {
        let post = Request { method: Some("POST".into()), ..head.clone() };
        let mut requests = Vec::new();
        if let Some((key, value)) = self.write_operation(model) {
            let mut get = head.clone();
            add_query(&mut get, key, &value);
            requests.push(post.with_json(self.write_beside_body(model, key, string(&value))));
            requests.extend(self.holds(model, self.is_method(&["GET"])).then_some(get));
        }
        requests.extend([&post, &head].into_iter().flat_map(|head| self.write_messages(model, head)));
        let body = self.write_body(model);
        let is_form = head.headers.get("content-type").is_some_and(|it| it == FORM);
        requests.extend(body.iter().filter(|_| is_form).filter_map(|json| Some(head.with_text(form(json)?))));
        requests.push(body.map_or(head.clone(), |json| head.with_json(json)));
        requests
    }

    fn write_texts(&self, model: &Model, head: Request) -> Vec<Request> {
        let operation = self.write_operation(model).map(|(key, value)| {
            object([
                ("type", string("subscribe")),
                ("id", string("1")),
                ("payload", object([(key, string(&value))])),
            ])
        });
        let control = self.holds(model, self.is_control_message());
        let control = control.then(|| self.write_beside_body(model, "type", string("ping")));
        let texts =
            operation.into_iter().chain(control).chain([self.write_body(model).unwrap_or("hello".into())]);
        texts.map(|text| head.with_text(text)).collect()
    }

    /// An object with this member, and those that REST rules look for.
    fn write_beside_body(&self, model: &Model, key: &str, value: String) -> String {
        let others = self.write_members(model, self.value.body, &self.survey.body);
        object(
            [(key.to_owned(), value)].into_iter().chain(others.into_iter().filter(|(other, _)| other != key)),
        )
    }
}

/// A name that some servers take for the same header, and others do not.
fn with_dashes_swapped(name: &str) -> String {
    name.split('-').map(|part| part.replace('_', "-")).collect::<Vec<_>>().join("_")
}

fn add_query(request: &mut Request, key: &str, value: &str) {
    let url = request.url.get_or_insert_default();
    *url += &format!("{}{}", if url.contains('?') { '&' } else { '?' }, pair(key, value));
}

/// None unless it is an object of strings, and arrays of strings.
fn form(json: &str) -> Option<String> {
    let mut pairs = Vec::new();
    for (key, value) in json.parse::<Value>().ok()?.as_object()? {
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            pairs.push(pair(key, value.as_str()?));
        }
    }
    Some(pairs.join("&"))
}

fn pair(key: &str, value: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/');
    [key, value].map(|text| utf8_percent_encode(text, ESCAPED).to_string()).join("=")
}
