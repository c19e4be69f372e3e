//! Faults that users of other gateways have met.

use serde_json::{Value, json};

use crate::support::{
    Door, ERAS, EVERYTHING, Extras, LEGACY, MODERN, Rig, Setup, UNAVAILABLE, Upstream, Wire, eventually,
    in_every_setup, until,
};

in_every_setup!(lossy_relay, list_time_and_call_time, revision_mismatch, large_messages, over_eager_masking);

/// What `reeve ps` says of a server.
pub(super) fn status(rig: &Rig, server: &str) -> Value {
    rig.ps()[0]["servers"].as_array().unwrap().iter().find(|status| status["name"] == server).unwrap().clone()
}

#[tokio::test]
async fn junk_on_stdout() {
    for era in ERAS {
        let rig = Rig::new();
        let server = rig.fixture("a").args(&["--noisy"]).stdio();
        let reeve = rig.serve_all(&[&server]).await;
        let client = reeve.client("/mcp").revision(era).connect().await;
        for text in ["one", "two", "three"] {
            assert_eq!(client.call("a__echo", json!({"text": text})).await.text(), text);
        }
        reeve.logged("[info] read").await;
        assert!(server.received().iter().all(|one| one.body.get("method").is_some()), "junk was answered");
        assert!(client.inbox().iter().all(|message| !message.raw.contains("[info]")));
    }
}

async fn lossy_relay(setup: Setup) {
    let vendor = r#""x-vendor":{"nested":[null,{"é":1.5}],"serial":98765432109876543210}"#;
    let scene = setup.scene(EVERYTHING).await;
    let list = scene.client.request("tools/list", json!({})).await;
    assert!(
        list.raw.contains(vendor)
            && list.raw.contains(r#""$schema":"https://json-schema.org/draft/2020-12/schema""#)
    );

    let result = scene.call("exotic", json!({})).await;
    assert_eq!(result.raw.matches(vendor).count(), 2, "{result:?}");
    let question =
        scene.client.receive("the question", |message| message.raw.contains("requestedSchema")).await;
    assert!(question.raw.contains(vendor), "{question:?}");

    let params =
        json!({"name": scene.name("echo"), "arguments": {"mark": 0}, "_meta": {"mark": 0}, "mark": 0});
    let request = scene.client.compose("tools/call", params);
    scene.client.send(request.to_string().replace(r#""mark":0"#, vendor));
    scene.client.response_to(&request["id"]).await.text();
    assert_eq!(scene.server.calls_of("echo")[0].body.raw.matches(vendor).count(), 3);
}

#[tokio::test]
async fn lost_upstream_session() {
    for era in ERAS {
        let rig = Rig::new();
        let steady = rig.fixture("steady").revisions(&[LEGACY]).over(Wire::Http).await;
        let mut restarted = rig.fixture("restarted").revisions(&[LEGACY]).over(Wire::Http).await;
        let reeve = rig.serve_all(&[&steady, &restarted]).await;
        let client = reeve.client("/mcp").revision(era).connect().await;
        let tools = client.tools().await;
        let handshakes = steady.requests("initialize").len();

        restarted.stop().await;
        restarted.start_again().await;
        for tool in ["restarted__echo", "steady__echo"] {
            assert_eq!(client.call(tool, json!({"text": "still here"})).await.text(), "still here");
        }
        assert_eq!(client.tools().await, tools);
        let new_process = restarted.pids()[1];
        assert_eq!(restarted.requests("initialize").iter().filter(|one| one.pid == new_process).count(), 1);
        assert_eq!(steady.requests("initialize").len(), handshakes);
    }
}

async fn one_bad_server(era: &'static str) {
    let rig = Rig::new();
    let missing = Upstream::other("missing", json!({"command": [rig.path("no-such-program")]}));
    let (mute, healthy) = (rig.fixture("mute").args(&["--mute"]).stdio(), rig.fixture("healthy").stdio());
    let reeve = rig.serve_all(&[&missing, &mute, &healthy]).await;
    let client = reeve.client("/mcp").revision(era).connect().await;

    let list = client.request("tools/list", json!({})).await;
    assert!(list.raw.contains("healthy__echo"), "{list:?}");
    let causes = &list.result()["_meta"]["reeve/unavailable"];
    assert_eq!(causes.as_object().unwrap().keys().collect::<Vec<_>>(), ["missing", "mute"]);
    assert!(causes["missing"].as_str().unwrap().contains("no-such-program"), "{causes}");
    for server in ["missing", "mute"] {
        reeve.logged(server).await;
        assert!(status(&rig, server)["error"].is_string(), "{}", status(&rig, server));
    }
    assert_eq!(client.call("missing__echo", json!({})).await.error_code(), UNAVAILABLE);
    assert_eq!(client.call("healthy__echo", json!({"text": "hi"})).await.text(), "hi");
}

#[tokio::test]
async fn one_bad_server_with_a_legacy_client() {
    one_bad_server(LEGACY).await;
}

#[tokio::test]
async fn one_bad_server_with_a_modern_client() {
    one_bad_server(MODERN).await;
}

#[tokio::test]
async fn name_collision() {
    let stem = "analytics.reports.quarterly.revenue.by_region.and_product.export.csv";
    let (long_a, long_b) = (format!("{stem}.a"), format!("{stem}.b"));
    let awkward = ["search", &long_a, &long_b, "a.b", "a_b", "a__b", "_lead", "naïve/tool"];
    let rig = Rig::new();
    let one = rig.fixture("one").args(&awkward.map(|tool| ["--tool", tool]).concat()).stdio();
    let two = rig.fixture("two").args(&["--tool", "search"]).stdio();
    rig.configure(&[&one, &two], json!({}));
    let entry = json!({"rules": [{"allow": {"tool": {"any": awkward}}}]});
    rig.policy(&format!("tool_policies: {}", json!({"one": entry, "two": entry})));

    let names = rig.serve().await.client("/mcp").connect().await.tools().await;
    let fits = |name: &String| {
        name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    assert!(names.iter().all(fits), "{names:?}");
    assert!(["one__search", "two__search"].iter().all(|name| names.iter().any(|listed| listed == name)));

    // Another instance, which has listed nothing, knows the same names.
    let reeve = rig.serve().await;
    let client = reeve.client("/mcp").revision(MODERN).connect().await;
    let mut ran = Vec::new();
    for name in &names {
        ran.push(client.call(name, json!({})).await.text().to_owned());
    }
    let expected: Vec<_> =
        awkward.iter().map(|tool| format!("one ran {tool}")).chain(["two ran search".into()]).collect();
    assert_eq!(ran, expected);
    assert_eq!(client.tools().await, names);
}

async fn list_time_and_call_time(setup: Setup) {
    let scene = setup.scene("{ rules: [{ allow: { tool: sum, arguments: { a: 1 } } }] }").await;
    assert_eq!(scene.client.tools().await, scene.listing(&["sum"]));
    assert_eq!(scene.call("sum", json!({"a": 1, "b": 5})).await.text(), "6");
    let refusal = scene.call("sum", json!({"a": 2, "b": 5})).await;
    let words: Vec<_> = refusal.assert_denied().split(|c: char| !c.is_alphanumeric()).collect();
    assert!(words.contains(&"sum") && words.contains(&"1"), "the reason is missing: {refusal:?}");
    assert_eq!(scene.server.calls_of("sum").len(), 1);
}

#[tokio::test]
async fn shared_child() {
    for shared in [false, true] {
        let rig = Rig::new();
        let server = rig.fixture("a").revisions(&[LEGACY]).stdio().with("shared", shared);
        let reeve = rig.serve_all(&[&server]).await;
        let mut calls = Vec::new();
        for name in ["first", "second"] {
            let client = reeve.client("/mcp/a").connect().await;
            let arguments = json!({"file": rig.path(name), "text": name});
            let pending = client.start("tools/call", json!({"name": "wait", "arguments": arguments}));
            assert_eq!(pending.id, 1);
            calls.push((name, client));
        }
        until("both calls to arrive", || server.calls_of("wait").len() == 2).await;
        for (name, client) in calls.iter().rev() {
            rig.write(name, "");
            assert_eq!(client.response_to(&json!(1)).await.text(), *name);
        }

        let waits = server.calls_of("wait");
        assert_eq!(waits[0].pid == waits[1].pid, shared);
        for pid in server.pids() {
            assert!(server.requests("initialize").iter().filter(|one| one.pid == pid).count() <= 1);
        }
    }
}

#[tokio::test]
async fn child_exits() {
    for era in ERAS {
        let rig = Rig::new();
        let server = rig.fixture("a").stdio();
        let reeve = rig.serve_all(&[&server]).await;
        let client = reeve.client("/mcp/a").revision(era).connect().await;

        let error = client.call("exit", json!({})).await;
        assert_eq!(error.error_code(), UNAVAILABLE);
        assert!(error["error"]["message"].as_str().unwrap().contains("exit"), "{error:?}");
        until("the status to show the exit", || status(&rig, "a")["error"].is_string()).await;
        assert_ne!(status(&rig, "a")["state"], "running");

        eventually("a restart", async || client.call("echo", json!({})).await.get("result").cloned()).await;
        let status = status(&rig, "a");
        assert_eq!((&status["state"], &status["restarts"]), (&json!("running"), &json!(1)));
        assert_eq!(server.calls_of("exit").len(), 1);
    }
}

async fn revision_mismatch(setup: Setup) {
    let scene = setup.scene(EVERYTHING).await;
    assert!(scene.client.tools().await.contains(&scene.name("sum")));
    assert_eq!(scene.call("sum", json!({"a": 2, "b": 3})).await.text(), "5");
}

async fn large_messages(setup: Setup) {
    let limits = Some(json!({"max_message_bytes": 6 << 20}));
    let scene = setup.scene_with(EVERYTHING, Extras { limits, ..Extras::default() }).await;
    let ten_bytes = "aé語🦀";
    let repeat =
        async |bytes: usize| scene.call("repeat", json!({"text": ten_bytes, "times": bytes / 10})).await;
    assert!(repeat(5 << 20).await.text() == ten_bytes.repeat((5 << 20) / 10));
    let argument = ten_bytes.repeat((1 << 20) / 10);
    assert!(scene.call("echo", json!({"text": argument})).await.text() == argument);

    let wait =
        json!({"name": scene.name("wait"), "arguments": {"file": scene.rig.path("go"), "text": "unharmed"}});
    let bystander = scene.client.start("tools/call", wait);
    let error = repeat(7 << 20).await;
    assert!(
        error["error"]["message"].as_str().is_some_and(|why| why.contains("max_message_bytes")),
        "{error:?}"
    );
    if setup.door == Door::Stdio {
        let request = scene
            .client
            .compose("tools/call", json!({"name": scene.name("sum"), "pad": "x".repeat(7 << 20)}));
        scene.client.send(request.to_string());
        let refusal = |message: &crate::support::Message| {
            message["error"]["code"] == -32600 && message["id"] != error["id"]
        };
        scene.client.receive("a refusal", refusal).await;
        assert!(scene.server.calls_of("sum").is_empty());
    }
    scene.rig.write("go", "");
    assert_eq!(scene.client.response_to(&bystander.id).await.text(), "unharmed");
}

async fn over_eager_masking(setup: Setup) {
    let secret = "9f2c4e6a8b0d1f3e5a7c9b1d3f5e7a9c0b2d4f6e";
    let scene = setup.scene_with(EVERYTHING, Extras { secret: Some(secret), ..Extras::default() }).await;
    let harmless = "id 3f2b8c1e-7d4a-4e9b-a6c5-0d1e2f3a4b5c at 9f2c4e6a8b0d1f3e5a7c9b1d3f5e7a9c0b2d4f6f by sk-notasecret";
    let result = scene.call("echo", json!({"text": format!("{harmless} with {secret}.")})).await;
    assert_eq!(result.text(), format!("{harmless} with reeve:resolve:env:TOKEN."));
}
