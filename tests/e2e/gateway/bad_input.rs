//! Bad input gets the protocol's own error, reaches no server, and disturbs no other call.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::{Client, ERAS, LEGACY, MODERN, Reeve, Rig, Upstream, cap, http, until};

const LIMIT: usize = 64 << 10;
const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;
const HEADER_MISMATCH: i64 = -32020;

/// A client with a call in flight. All bad input calls the tool `sum`, which the policy would allow.
struct Victim {
    client: Client,
    server: Upstream,
    reeve: Option<Reeve>,
    rig: Rig,
}

impl Victim {
    async fn new(era: &'static str, over_http: bool) -> Self {
        let rig = Rig::new();
        let server = rig.fixture("a").stdio();
        rig.configure(&[&server], json!({"limits": {"max_message_bytes": LIMIT}}));
        rig.allow_all(&[&server]);
        let reeve = if over_http { Some(rig.serve().await) } else { None };
        let client =
            reeve.as_ref().map_or_else(|| rig.mcp(&["--server", "a"]), |reeve| reeve.client("/mcp/a"));
        let client = client.revision(era).connect().await;
        client.start(
            "tools/call",
            json!({"name": "wait", "arguments": {"file": rig.path("go"), "text": "calm"}}),
        );
        until("the call to arrive", || !server.calls_of("wait").is_empty()).await;
        Victim { client, server, reeve, rig }
    }

    fn call(&self) -> Value {
        self.client.compose("tools/call", json!({"name": "sum", "arguments": {"a": 1}}))
    }

    /// Good calls, each spoilt in one way, with the error that it deserves.
    fn spoilt_calls(&self) -> Vec<(String, i64)> {
        let edit = |from: &str, to: &str| self.call().to_string().replacen(from, to, 1);
        let argument = |value: &str| edit(r#""a":1"#, &format!(r#""a":{value}"#));
        let nested = |depth| argument(&("[".repeat(depth) + &"]".repeat(depth)));
        let with = |key: &str, value: Value| {
            let mut call = self.call();
            call[key] = value;
            call.to_string()
        };
        let malformed =
            [argument(""), argument("NaN"), argument("1,"), argument("01"), edit("}", ""), edit("{", "{} {")];
        let invalid = [
            argument(r#"1,"a":2"#),
            argument(r#"1,"\u0061":2"#),
            argument(r#"[{"b":1,"b":2}]"#),
            edit(r#""name":"sum""#, r#""name":"echo","name":"sum""#),
            edit(r#""method""#, r#""method":"ping","method""#),
            with("Method", "ping".into()),
            with("jsonrpc", "1.0".into()),
            with("id", json!({})),
            with("method", 7.into()),
            nested(101),
            nested(20_000),
            "[]".to_owned(),
            "7".to_owned(),
        ];
        malformed
            .map(|text| (text, PARSE_ERROR))
            .into_iter()
            .chain(invalid.map(|text| (text, INVALID_REQUEST)))
            .collect()
    }

    /// A POST of this body under the headers of a good call.
    fn post(&self, body: impl Into<reqwest::Body>) -> RequestBuilder {
        self.client.post(self.call()).body(body)
    }

    /// A good call with one header changed, or taken away.
    fn post_with_header(&self, call: &Value, name: &'static str, value: Option<&str>) -> RequestBuilder {
        let (agent, request) = self.client.post(call).build_split();
        let mut request = request.unwrap();
        request.headers_mut().remove(name);
        request.headers_mut().extend(value.map(|value| http::headers(&[(name, value)])).unwrap_or_default());
        RequestBuilder::from_parts(agent, request)
    }

    async fn assert_unharmed(self) {
        self.rig.write("go", "");
        assert_eq!(self.client.response_to(&json!(1)).await.text(), "calm");
        assert_eq!(self.client.call("greet", json!({"name": "Ada"})).await.text(), "Hello, Ada!");
        assert_eq!(self.server.requests("tools/call").len(), 2);
        assert!(!self.server.saw(r#""sum""#));
    }
}

async fn refusal(request: RequestBuilder) -> (u16, i64) {
    let reply = http::exchange(request).await;
    (reply.status, reply.body.error_code())
}

#[tokio::test]
async fn bad_messages_over_http() {
    for era in ERAS {
        let victim = Victim::new(era, true).await;
        for (text, code) in victim.spoilt_calls() {
            assert_eq!(refusal(victim.post(text.clone())).await, (400, code), "{text:.300}");
        }
        let mut not_utf8 = victim.call().to_string().replace(r#""a":1"#, r#""a":"?""#).into_bytes();
        not_utf8.iter_mut().filter(|byte| **byte == b'?').for_each(|byte| *byte = 0xff);
        assert_eq!(refusal(victim.post(not_utf8)).await, (400, PARSE_ERROR));
        assert_eq!(refusal(victim.post("")).await, (400, PARSE_ERROR));
        victim.assert_unharmed().await;
    }
}

#[tokio::test]
async fn bad_messages_over_stdio() {
    for era in ERAS {
        let victim = Victim::new(era, false).await;
        let too_large = (victim.call().to_string() + &" ".repeat(LIMIT), INVALID_REQUEST);
        for (text, code) in victim.spoilt_calls().into_iter().chain([too_large]) {
            let earlier = victim.client.inbox().len();
            victim.client.send(text.clone());
            until(&format!("an answer to {text:.300}"), || victim.client.inbox().len() > earlier).await;
            assert_eq!(victim.client.inbox()[earlier].error_code(), code, "{text:.300}");
        }
        victim.assert_unharmed().await;
    }
}

#[tokio::test]
async fn a_message_over_the_limit() {
    cap::apply();
    for era in ERAS {
        let victim = Victim::new(era, true).await;
        let padded = |call: Value, size: usize| call.to_string() + &" ".repeat(size - call.to_string().len());
        assert_eq!(refusal(victim.post(padded(victim.call(), LIMIT + 1))).await, (413, INVALID_REQUEST));

        let of_unstated_length = reqwest::Body::wrap(padded(victim.call(), LIMIT + 1));
        let chunked = victim.post(of_unstated_length).header("transfer-encoding", "chunked");
        assert_eq!(refusal(chunked).await, (413, INVALID_REQUEST));

        let list = victim.client.compose("prompts/list", json!({}));
        http::exchange(victim.client.post(padded(list, LIMIT))).await.body.result();
        victim.assert_unharmed().await;
    }
}

#[tokio::test]
async fn headers_that_disagree_with_the_body() {
    let victim = Victim::new(MODERN, true).await;
    for (name, value) in [
        ("mcp-name", Some("echo")),
        ("mcp-name", Some("SUM")),
        ("mcp-name", Some("=?base64?ZWNobw==?=")),
        ("mcp-name", Some("=?base64?c3Vt!?=")),
        ("mcp-name", None),
        ("mcp-method", Some("tools/list")),
        ("mcp-method", None),
        ("mcp-protocol-version", Some(LEGACY)),
        ("mcp-protocol-version", None),
    ] {
        let request = victim.post_with_header(&victim.call(), name, value);
        assert_eq!(refusal(request).await, (400, HEADER_MISMATCH), "{name}: {value:?}");
    }
    let twice = victim.client.post(victim.call()).header("mcp-name", "echo");
    assert_eq!(refusal(twice).await, (400, HEADER_MISMATCH));

    victim.client.tools().await;
    let regional =
        victim.client.compose("tools/call", json!({"name": "regional", "arguments": {"region": "eu"}}));
    for value in [Some("us"), None] {
        let request = victim.post_with_header(&regional, "mcp-param-region", value);
        assert_eq!(refusal(request).await, (400, HEADER_MISMATCH), "region: {value:?}");
    }
    victim.assert_unharmed().await;
}

#[tokio::test]
async fn a_modern_request_with_bad_meta() {
    let victim = Victim::new(MODERN, true).await;
    let mut incomplete = victim.call();
    incomplete["params"]["_meta"]
        .as_object_mut()
        .unwrap()
        .remove("io.modelcontextprotocol/clientCapabilities");
    assert_eq!(refusal(victim.client.post(incomplete)).await, (400, -32602));
    let futuristic = victim.call().to_string().replace(MODERN, "2099-01-01");
    assert_eq!(refusal(victim.client.post(futuristic)).await, (400, -32022));
    victim.assert_unharmed().await;
}

#[tokio::test]
async fn a_missing_or_unknown_session() {
    let victim = Victim::new(LEGACY, true).await;
    for (name, value, status) in [
        ("mcp-session-id", None, 400),
        ("mcp-session-id", Some("0123456789abcdef0123456789abcdef"), 404),
        ("mcp-protocol-version", Some("1999-01-01"), 400),
    ] {
        assert_eq!(
            refusal(victim.post_with_header(&victim.call(), name, value)).await.0,
            status,
            "{name}: {value:?}"
        );
    }
    let unknown = http::headers(&[("mcp-session-id", "unknown"), ("accept", "text/event-stream")]);
    for method in [Method::GET, Method::DELETE] {
        assert_eq!(
            http::exchange(victim.client.http_request(method).headers(unknown.clone())).await.status,
            404
        );
    }
    victim.assert_unharmed().await;
}

#[tokio::test]
async fn a_request_that_is_not_mcp() {
    let victim = Victim::new(LEGACY, true).await;
    let as_text = victim.post_with_header(&victim.call(), "content-type", Some("text/plain"));
    assert_eq!(http::exchange(as_text).await.status, 415);
    assert_eq!(http::exchange(victim.client.http_request(Method::PUT)).await.status, 405);
    for path in ["/mcp/no-such-server", "/mcp/a/more", "/elsewhere"] {
        let stranger = victim.reeve.as_ref().unwrap().client(path).build();
        assert_eq!(http::exchange(stranger.post(stranger.greeting())).await.status, 404, "{path}");
    }
    victim.assert_unharmed().await;
}

/// Without an id, a call would look like a notification, and a lax server would run it all the same.
#[tokio::test]
async fn a_call_dressed_as_a_notification() {
    for era in ERAS {
        let victim = Victim::new(era, true).await;
        let mut call = victim.call();
        call.as_object_mut().unwrap().remove("id");
        http::exchange(victim.client.post(call)).await;
        victim.assert_unharmed().await;
    }
}

/// A server that ignores the case of keys would run the second name, where Reeve judged the first.
#[tokio::test]
async fn a_parameter_repeated_in_another_case() {
    for era in ERAS {
        let victim = Victim::new(era, true).await;
        for params in [json!({"name": "echo", "Name": "sum"}), json!({"name": "sum", "Arguments": {"a": 2}})]
        {
            assert_eq!(victim.client.request("tools/call", params).await.error_code(), -32602);
        }
        victim.assert_unharmed().await;
    }
}
