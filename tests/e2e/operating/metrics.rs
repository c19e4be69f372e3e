//! The metrics, as Prometheus's own Python client reads them.

use serde_json::json;

use super::{get, hi, monitor, monitored, parsed, start, sum};
use crate::egress::stage::{FULL, Stage, policy};
use crate::support::http::{agent, exchange};
use crate::support::{Reeve, Rig};

async fn scrape(reeve: &Reeve) -> String {
    get(&monitor(reeve, "/metrics").await).await.1
}

#[tokio::test]
async fn they_count_what_happened() {
    let rig = Rig::new();
    let (_, reeve) = start(&rig, monitored()).await;
    let client = reeve.client("/mcp").connect().await;
    for tool in ["main__echo", "main__echo", "main__leak"] {
        client.call(tool, hi()).await;
    }
    tokio::join!(client.call("main__sum", sum()), rig.answer_held(&["approve"]));
    client.start("tools/call", json!({"name": "main__sum", "arguments": sum()}));
    rig.held().await;
    exchange(client.post("{}").header("origin", "https://other.test")).await;
    rig.write("policy.yaml", "version: 1\nbroken");
    reeve.logged("reload refused").await;

    let samples = parsed(&rig, "metrics", scrape(&reeve).await.into()).await;
    let call = "method=tools/call";
    for (series, value) in [
        (format!("reeve_decisions_total caller=local door=http {call} server=main verdict=allow"), 3),
        (format!("reeve_decisions_total caller=local door=http {call} server=main verdict=ask"), 2),
        (format!("reeve_decisions_total caller=local door=http {call} server=main verdict=deny"), 1),
        (format!("reeve_request_duration_seconds_count {call} outcome=ok server=main"), 3),
        (format!("reeve_request_duration_seconds_bucket le=+Inf {call} outcome=refused server=main"), 1),
        ("reeve_answers_total answer=approved kind=call".into(), 1),
        ("reeve_turned_away_total reason=origin".into(), 1),
        ("reeve_pending kind=call".into(), 1),
        ("reeve_pending kind=proposal".into(), 0),
        ("reeve_server_connections server=main".into(), 1),
        ("reeve_server_failed server=main".into(), 0),
        ("reeve_sessions".into(), 1),
        ("reeve_config_current".into(), 0),
        ("reeve_ready".into(), 1),
    ] {
        assert_eq!(samples[&series].as_f64(), Some(value.into()), "{series} in {samples:#}");
    }
}

#[tokio::test]
async fn no_text_of_an_agents_becomes_a_label() {
    let rig = Rig::new();
    let (_, reeve) = start(&rig, monitored()).await;
    let (merged, single) = (reeve.client("/mcp").connect().await, reeve.client("/mcp/main").connect().await);
    let proxied = reqwest::Client::builder()
        .proxy(reqwest::Proxy::all(&reeve.origin).unwrap())
        .tls_certs_only([])
        .build()
        .unwrap();
    let mut sizes = Vec::new();
    for name in (0..5).map(|number| format!("zzz{number}")) {
        merged.call(&format!("{name}__{name}"), hi()).await;
        single.call(&name, hi()).await;
        single.request(&name, json!({})).await;
        exchange(proxied.request(name.to_uppercase().parse().unwrap(), format!("http://{name}.test/{name}")))
            .await;
        let text = scrape(&reeve).await;
        assert!(
            text.contains(r#"door="proxy",method="other""#) && !text.to_lowercase().contains("zzz"),
            "{text}"
        );
        sizes.push(text.lines().count());
    }
    assert_eq!(sizes, [sizes[0]; 5]);
}

#[tokio::test]
async fn the_listener_is_out_of_an_agents_and_a_web_pages_reach() {
    let stage = Stage::new("", monitored()).await;
    let url = monitor(&stage.reeve, "/metrics").await;
    let port = url::Url::parse(&url).unwrap().port().unwrap();
    stage.rig.policy(&policy(&[&format!("host: host.reeve.internal, port: {port}, {FULL}")]));
    stage.reeve.logged("reloaded").await;
    stage.refused(&[&format!("http://host.reeve.internal:{port}/metrics")], 403, "ssrf_denied").await;
    assert_eq!(exchange(agent(None).get(&url).header("host", "rebound.test")).await.status, 403);
    assert_eq!(
        [get(&stage.reeve.url("/metrics")).await.0, get(&monitor(&stage.reeve, "/mcp").await).await.0],
        [404, 404]
    );
}
