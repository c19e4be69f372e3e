//! A WebSocket client's text messages. One that is allowed is allowed as any parser reads it, and still parses to what
//! was judged once its placeholders are filled.

#![no_main]

use std::sync::LazyLock;

use reeve_fuzz::credentials::{PROVIDERS, TELLTALE, assert_filled};
use reeve_fuzz::reference::graphql::operations;
use reeve_fuzz::reference::json::Value;
use reeve_fuzz::{API, endpoints, is_allowed, policy};
use reeve_policies::json::Json;
use reeve_policies::network::{Frame, Head};
use reeve_policies::{Policy, Request, decide};
use reeve_proxy::fuzzing::Outbound;

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    policy(&endpoints(&[
        "host: api.test, path: /chat, protocol: websocket, websocket_credential_rewrite: true, rules: [
            { allow: { method: GET, path: /chat } },
            { allow: { method: WEBSOCKET_TEXT, path: /chat, arguments: { type: say, to.room: { glob: 'a*' } } } }]",
        "host: api.test, path: /graphql, protocol: websocket, rules: [
            { allow: { method: GET, path: /graphql } },
            { allow: { operation_type: subscription, fields: [news] } }]",
    ]))
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let upgrade = |target| Head { method: "GET", target, headers: &[("upgrade", b"websocket")] };
    let allows = |upgrade: &Head<'_>| {
        let frame = Frame::Text(text.as_bytes());
        is_allowed(decide(&POLICY, &Request::Frame { destination: &API, upgrade, frame }))
    };
    let (chat, message) = (upgrade("/chat"), Value::parse(text.as_bytes()));
    if let (true, Some(message)) = (allows(&chat), &message) {
        let strings = |path| message.readings(path).into_iter().flat_map(Value::batch).map(Value::as_str);
        assert!(strings(&["type"]).count() > 0 && strings(&["type"]).all(|kind| kind == Some("say")));
        let rooms: Vec<_> = strings(&["to", "room"]).collect();
        assert!(!rooms.is_empty() && rooms.iter().all(|room| room.is_some_and(|room| room.starts_with('a'))));
    }
    if let (true, Some(message)) = (allows(&upgrade("/graphql")), &message)
        && !message.surely(&["type"], |kind| kind != "subscribe" && kind != "start")
    {
        let run: Vec<_> = message.readings(&["payload"]).into_iter().flat_map(operations).collect();
        assert!(run.iter().all(|operation| operation == "subscription news"), "{run:?}");
    }
    let route = &POLICY.route(&API, &chat).expect("the endpoint is there");
    let filled = Outbound { providers: &*PROVIDERS, destination: &API, route }.message(text);
    // A secret that the input holds itself could not be told from one that was put in.
    if let Some(sent) = filled.ok().and_then(|filled| filled.body).filter(|_| !text.contains(TELLTALE)) {
        assert_filled(text, &sent, Json::parse(text.as_bytes()).is_ok());
    }
});
