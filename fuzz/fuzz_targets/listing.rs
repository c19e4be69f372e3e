//! The filter on lists of tools in transit. However a reply is split, no parser finds in it a tool that the policy
//! hides, even if it is broken off. One that passes whole has lost those tools and nothing else.

#![no_main]

use std::sync::LazyLock;

use futures_util::FutureExt;
use reeve_fuzz::reference::json::Value;
use reeve_fuzz::{API, dice, endpoints, policy, reference, splits};
use reeve_policies::Policy;
use reeve_policies::network::{Head, Route};
use reeve_proxy::fuzzing::filter_tools;

const BOM: &[u8] = "\u{feff}".as_bytes();
const EVENTS: &str = "text/event-stream";

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    policy(&endpoints(&[
        "host: api.test, protocol: mcp, rules: [{ allow: { method: tools/call, tool: get } }]",
    ]))
});
static HEAD: Head<'static> = Head { method: "POST", target: "/mcp", headers: &[] };
static ROUTE: LazyLock<Route<'static, 'static>> =
    LazyLock::new(|| POLICY.route(&API, &HEAD).unwrap_or_else(|_| panic!("the policy has no such endpoint")));

libfuzzer_sys::fuzz_target!(|reply: &[u8]| {
    let limit = 200 + dice(reply) as usize % 1024;
    for media_type in ["application/json", EVENTS] {
        let outcomes = splits(reply).map(|pieces| {
            let filtered = filter_tools(&ROUTE, media_type, &pieces, limit).now_or_never();
            let (got, is_whole) = filtered.expect("there is nothing to wait for");
            assert_hides(&got);
            is_whole.then_some(got)
        });
        assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]));
        let Some(got) = &outcomes[0] else { continue };
        assert!(
            media_type != EVENTS || !String::from_utf8_lossy(got).contains(['\x0c', '\u{85}', '\u{2028}'])
        );
        if media_type != EVENTS {
            assert!(reply.len() <= limit);
            assert_keeps(reply, got);
            continue;
        }
        let [sent, got] =
            [(reply, limit), (got, usize::MAX)].map(|(it, most)| reference::sse::events(it, most));
        assert_eq!((&sent.last_id, sent.retry, sent.all.len()), (&got.last_id, got.retry, got.all.len()));
        for ((name, sent), (same_name, got)) in sent.all.into_iter().zip(got.all) {
            assert_eq!(name, same_name);
            let sent = sent.expect("it is within the limit");
            assert_keeps(String::from_utf8_lossy(&sent).as_bytes(), &got.unwrap_or_default());
        }
    }
});

fn parse(text: &[u8]) -> Option<Value> {
    Value::parse(String::from_utf8_lossy(text.strip_prefix(BOM).unwrap_or(text)).as_bytes())
}

/// To a client that takes it for JSON or for events, whatever its type, and that takes an unfinished event too.
fn assert_hides(got: &[u8]) {
    let events = reference::sse::events(&[got, b"\n\n"].concat(), usize::MAX).all;
    let texts = events.into_iter().filter_map(|(_, data)| data).chain([got.to_vec()]);
    for messages in texts.filter_map(|text| parse(&text)) {
        let lists = messages.batch().iter().flat_map(|message| message.readings(&["result", "tools"]));
        for tool in lists.flat_map(Value::batch) {
            assert!(is_shown(tool), "{tool:?}");
        }
    }
}

fn is_shown(tool: &Value) -> bool {
    tool.surely(&["name"], |name| name == "get")
}

fn assert_keeps(sent: &[u8], got: &[u8]) {
    let Some(mut expected) = parse(sent) else { return };
    let messages = match &mut expected {
        Value::Array(batch) => batch,
        message => std::slice::from_mut(message),
    };
    for list in messages.iter_mut().filter_map(|message| member(member(message, "result")?, "tools")) {
        if let Value::Array(tools) = list {
            tools.retain(is_shown);
        }
    }
    assert_eq!(parse(got), Some(expected));
}

fn member<'a>(object: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    let Value::Object(members) = object else { return None };
    members.iter_mut().find(|(name, _)| name == key).map(|(_, value)| value)
}
