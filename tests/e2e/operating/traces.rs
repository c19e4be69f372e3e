//! Spans, as OTLP's own protobuf classes read them, and the context that upstreams are given.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{POLICY, hi, lines, parsed, start};
use crate::egress::stage::{BEARER, READ_ONLY, SECRET, Stage, api, merged, provider};
use crate::support::http::content_headers;
use crate::support::origin::{Origin, reply};
use crate::support::{ERAS, Reeve, Rig, Wire, in_time, until};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const SPAN: &str = "b7ad6b7169203331";

fn parent(flags: &str) -> String {
    format!("00-{TRACE}-{SPAN}-{flags}")
}

async fn collector(status: u16) -> (Origin, Value) {
    let origin = Origin::start(&["localhost"], false, move |_| reply(status, &[], "{}")).await;
    let config = json!({"traces": {"endpoint": format!("http://{}", origin.address)}});
    (origin, config)
}

/// Stops Reeve, which sends what it still has.
async fn spans(rig: &Rig, reeve: &Reeve, collector: &Origin) -> Vec<Value> {
    reeve.signal(Signal::TERM);
    reeve.exited().await;
    let requests = collector.take();
    assert!(
        requests
            .iter()
            .all(|it| it.target == "/v1/traces" && it.header("content-type") == "application/json")
    );
    serde_json::from_value(parsed(rig, "otlp", requests.iter().map(|it| it.text()).collect()).await).unwrap()
}

#[tokio::test]
async fn a_call_is_a_span_between_the_clients_and_the_servers() {
    let (rig, (collector, config)) = (Rig::new(), collector(200).await);
    let server = rig.fixture("main").over(Wire::Http).await;
    rig.configure(&[&server], config);
    rig.policy(POLICY);
    let reeve = rig.serve().await;
    for era in ERAS {
        let client = reeve.client("/mcp").revision(era).connect().await;
        let meta = json!({"traceparent": parent("01"), "tracestate": "a=1", "baggage": "b=2"});
        client.request("tools/call", json!({"name": "main__echo", "arguments": hi(), "_meta": meta})).await;
        let client = reeve
            .client("/mcp/main")
            .revision(era)
            .header("traceparent", &parent("01"))
            .header("tracestate", "a=1");
        client.connect().await.call("echo", json!({"text": "an argument"})).await;
    }
    reeve.client("/mcp/main").connect().await.call("leak", json!({})).await.assert_denied();

    let spans = spans(&rig, &reeve, &collector).await;
    let (echoes, calls): (Vec<_>, _) =
        (spans.iter().filter(|it| it["name"] == "tools/call echo").collect(), server.calls_of("echo"));
    assert_eq!((echoes.len(), calls.len()), (4, 4));
    for (span, call) in echoes.iter().zip(&calls) {
        assert_eq!(json!([span["trace"], span["parent"], span["is_error"]]), json!([TRACE, SPAN, false]));
        let (onward, meta) =
            (format!("00-{TRACE}-{}-01", span["id"].as_str().unwrap()), &call.body["params"]["_meta"]);
        assert_eq!(
            json!([meta["traceparent"], meta["tracestate"], call.entry["headers"]["traceparent"]]),
            json!([onward, "a=1", onward])
        );
        let told = ["service.name", "mcp.method.name", "gen_ai.tool.name", "reeve.server", "reeve.verdict"]
            .map(|key| &span["attributes"][key]);
        assert_eq!(told, ["reeve", "tools/call", "echo", "main", "allow"]);
    }
    assert_eq!(calls[0].body["params"]["_meta"]["baggage"], "b=2");
    let refused = spans.iter().find(|span| span["name"] == "tools/call leak").unwrap();
    assert_eq!(
        json!([refused["parent"], refused["is_error"], refused["attributes"]["error.type"]]),
        json!(["", true, "refused"])
    );
    assert_eq!(lines(&rig.audit_log()).pop().unwrap()["trace_id"], refused["trace"]);
    assert!(!json!(spans).to_string().contains("an argument"));
}

#[tokio::test]
async fn a_proxied_request_is_told_of_a_trace_only_if_it_had_one() {
    let (collector, mut config) = collector(200).await;
    config["traces"]["headers"] = json!({"X-Key": "reeve:resolve:env:TOKEN"});
    let stage = Stage::new(&api(READ_ONLY), merged(config, provider(json!({})))).await;
    let traced = format!("traceparent: {}", parent("01"));
    stage.curl(&["-H", &traced, "-H", BEARER, "https://api.test/traced?private=1"]).await;
    let onward = stage.origin.only().header("traceparent").to_owned();
    until("the first export", || {
        collector.take().iter().any(|it| it.header("x-key") == SECRET && it.text().contains(&onward[36..52]))
    })
    .await;
    assert!(onward.starts_with(&format!("00-{TRACE}-")) && !onward.contains(SPAN));

    stage.curl(&["https://api.test/plain?private=1"]).await;
    assert_eq!(stage.origin.only().header("traceparent"), "");
    stage
        .curl(&["-H", &traced, "-H", "Signature-Input: a=(\"traceparent\")", "https://api.test/signed"])
        .await;
    assert_eq!(stage.origin.only().header("traceparent"), parent("01"));
    stage.refused(&["-X", "DELETE", &format!("https://api.test/{SECRET}")], 403, "policy_denied").await;

    let spans = spans(&stage.rig, &stage.reeve, &collector).await;
    let told = |span: &Value| {
        ["url.path", "server.address", "http.response.status_code"].map(|key| span["attributes"][key].clone())
    };
    assert_eq!(json!([spans[0]["name"], told(&spans[0])]), json!(["GET", ["/plain", "api.test", 200]]));
    assert_eq!(
        json!([spans[2]["name"], spans[2]["is_error"], told(&spans[2])[2]]),
        json!(["DELETE", true, 403])
    );
    assert!(!json!(spans).to_string().contains("S3cret") && !json!(spans).to_string().contains("private"));
}

#[tokio::test]
async fn a_collector_behind_a_placeholder_is_told_of_a_resource_without_its_login_or_query() {
    let (rig, (collector, config)) = (Rig::new(), collector(200).await);
    rig.write("url", config["traces"]["endpoint"].as_str().unwrap());
    let config = json!({
        "providers": {"otel": {"credentials": {"URL": {"file": "url"}}}},
        "traces": {"endpoint": "reeve:resolve:env:URL"},
    });
    let (_, reeve) = start(&rig, config).await;
    let client = reeve.client("/mcp/main").connect().await;
    client.request("resources/read", json!({"uri": "https://ada:private@x.test/a?sig=private"})).await;
    let template = json!({"type": "ref/resource", "uri": "https://ada:private@x.test/{a}?sig=private"});
    client
        .request("completion/complete", json!({"ref": template, "argument": {"name": "a", "value": ""}}))
        .await;
    let spans = spans(&rig, &reeve, &collector).await;
    assert!(!json!(spans).to_string().contains("private"), "{spans:?}");
    for (name, uri) in [("resources/read", "https://x.test/a"), ("completion/complete", "https://x.test/{a}")]
    {
        let span = spans.iter().find(|span| span["name"] == name).unwrap();
        assert_eq!(span["attributes"]["mcp.resource.uri"], uri);
    }
}

#[tokio::test]
async fn the_members_of_a_batch_are_in_the_trace_of_its_headers() {
    let (rig, (_collector, config)) = (Rig::new(), collector(200).await);
    let (server, reeve) = start(&rig, config).await;
    let client = reeve.client("/mcp/main").revision("2025-03-26").header("traceparent", &parent("01"));
    let client = client.connect().await;
    let call = || client.compose("tools/call", json!({"name": "echo", "arguments": hi()}));
    client.send(json!([call(), call()]).to_string());
    until("both calls", || server.calls_of("echo").len() == 2).await;
    for call in server.calls_of("echo") {
        assert!(call.body["params"]["_meta"]["traceparent"].as_str().unwrap().contains(TRACE));
    }
}

#[tokio::test]
async fn a_held_request_that_is_sent_progress_is_traced_to_its_answer() {
    let (collector, config) = collector(200).await;
    let keys = "enforcement: enforce, protocol: mcp, rules: [{ allow: { method: ping } }], ask_rules: [{ method: tools/call }]";
    let stage = Stage::new(&api(keys), config).await;
    let params = json!({"name": "write", "_meta": {"progressToken": "p"}});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let request =
        stage.agent().post("https://api.test/mcp").headers(content_headers()).body(call.to_string());
    let response = in_time("a head", request.send()).await.unwrap();
    stage.rig.answer_held(&["approve"]).await;
    in_time("the outcome", response.text()).await.unwrap();
    let span = spans(&stage.rig, &stage.reeve, &collector).await.pop().unwrap();
    assert_eq!(json!([span["is_error"], span["attributes"]["reeve.verdict"]]), json!([false, "allow"]));
    assert_eq!(stage.rig.records().pop().unwrap()["trace_id"], span["trace"]);
}

#[tokio::test]
async fn the_callers_sampling_stands() {
    let (rig, (collector, mut config)) = (Rig::new(), collector(200).await);
    config["traces"]["sample"] = 0.into();
    let (server, reeve) = start(&rig, config).await;
    let client = reeve.client("/mcp/main").connect().await;
    for parent in [parent("00"), parent("01"), "garbage".into()] {
        client
            .request(
                "tools/call",
                json!({"name": "echo", "arguments": hi(), "_meta": {"traceparent": parent}}),
            )
            .await;
    }
    let onward = |call: &crate::support::Message| {
        call["params"]["_meta"]["traceparent"].as_str().map(|it| (it.contains(TRACE), it[53..].to_owned()))
    };
    let onward: Vec<_> = server.calls_of("echo").iter().map(|call| onward(&call.body).unwrap()).collect();
    assert_eq!(onward, [(true, "00".into()), (true, "01".into()), (false, "00".into())]);
    assert_eq!(spans(&rig, &reeve, &collector).await.len(), 1);
}

#[tokio::test]
async fn with_no_traces_a_context_passes_untouched() {
    let rig = Rig::new();
    let (server, reeve) = start(&rig, json!({})).await;
    let (client, meta) = (reeve.client("/mcp").connect().await, json!({"traceparent": parent("01")}));
    client.request("tools/call", json!({"name": "main__echo", "arguments": hi(), "_meta": meta})).await;
    assert_eq!(server.calls_of("echo")[0].body["params"]["_meta"]["traceparent"], parent("01"));
}

#[tokio::test]
async fn a_collector_that_fails_costs_no_call() {
    let (rig, (_collector, config)) = (Rig::new(), collector(400).await);
    let (_, reeve) = start(&rig, config).await;
    let client = reeve.client("/mcp/main").connect().await;
    assert!(reeve.logged("spans are dropped").await.contains("HTTP 400"));
    assert_eq!(client.call("echo", hi()).await.text(), "hi");
}
