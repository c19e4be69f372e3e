//! The usual decision as JSON, in a third of the instructions that serde takes. It is written for every request.

use crate::event::MAX_FIELD_BYTES;
use crate::{Event, Side, Verdict};

/// Members in which no text is escaped, and how many quotes they have if none needed to be.
struct Members {
    json: String,
    quotes: usize,
}

/// What [`members`](super::record::members) gives. None if anything would have to be escaped or cut.
pub(super) fn members(event: &Event) -> Option<String> {
    let Event {
        caller,
        subject,
        session,
        door,
        server,
        host,
        port,
        binary,
        from,
        method,
        target,
        verdict,
        audited,
        rule,
        reason,
        policy_revision,
        protocol,
        error,
        deferred,
        credentials,
        operations,
        approval,
        trace_id,
    } = event;
    let mut out = Members { json: String::with_capacity(512), quotes: 0 };
    out.key("caller").text(caller);
    out.if_any("subject", subject);
    out.key("session").or_null(session);
    out.key("door").text(door);
    out.key("server").or_null(server);
    out.if_any("host", host);
    port.inspect(|port| out.key("port").literal(itoa::Buffer::new().format(*port)));
    out.if_any("binary", binary);
    out.key("from").text(match from {
        Side::Client => "client",
        Side::Server => "server",
    });
    out.key("method").text(method);
    out.key("target").or_null(target);
    out.key("verdict").text(match verdict {
        Verdict::Allow => "allow",
        Verdict::Ask => "ask",
        Verdict::Deny => "deny",
    });
    out.key("audited").literal(if *audited { "true" } else { "false" });
    out.key("rule").or_null(rule);
    out.key("reason").text(reason);
    out.key("policy_revision").text(policy_revision);
    out.if_any("protocol", protocol);
    out.if_any("error", error);
    if *deferred {
        out.key("deferred").literal("true");
    }
    out.list("credentials", credentials);
    out.list("operations", operations);
    out.if_any("approval", approval);
    out.if_any("trace_id", trace_id);
    out.is_plain().then_some(out.json)
}

impl Members {
    #[inline(always)]
    fn key(&mut self, key: &str) -> &mut Self {
        if self.quotes > 0 {
            self.literal(",");
        }
        self.text(key);
        self.literal(":");
        self
    }

    #[inline(always)]
    fn literal(&mut self, json: &str) {
        self.json.push_str(json);
    }

    #[inline(always)]
    fn text(&mut self, text: &str) {
        self.literal("\"");
        self.literal(text);
        self.literal("\"");
        self.quotes += 2;
    }

    fn or_null(&mut self, text: &Option<String>) {
        match text {
            Some(text) => self.text(text),
            None => self.literal("null"),
        }
    }

    fn if_any(&mut self, key: &str, text: &Option<String>) {
        text.iter().for_each(|text| self.key(key).text(text));
    }

    fn list(&mut self, key: &str, texts: &[String]) {
        let Some((first, rest)) = texts.split_first() else { return };
        self.key(key).literal("[");
        self.text(first);
        for text in rest {
            self.literal(",");
            self.text(text);
        }
        self.literal("]");
    }

    /// With no early exit, so that many bytes are looked at in one step.
    fn is_plain(&self) -> bool {
        let json = self.json.as_bytes();
        json.len() <= MAX_FIELD_BYTES
            && json
                .iter()
                .fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(byte) & (*byte != b'\\'))
            && memchr::memchr_iter(b'"', json).count() == self.quotes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::super::record;
    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_is_what_serde_writes_unless_a_text_is_awkward(
            texts in prop::collection::vec("[ -!#-\\[\\]-~]{0,9}", 19),
            awkward in prop::sample::select(&["", "\"", "\",\"a\":\"", "\\", "\n", "\x7f", "é", "long"][..]),
            (place, dice) in (0..19_usize, any::<u32>()),
        ) {
            let (mut texts, has) = (texts, |bit: usize| dice >> bit & 1 == 1);
            texts[place] += &awkward.replace("long", &"a".repeat(MAX_FIELD_BYTES + 1));
            let (text, some) = (|at: usize| texts[at].clone(), |at| (has(at) || at == place).then(|| texts[at].clone()));
            let event = Event {
                caller: text(0), subject: some(1), session: some(2), door: text(3), server: some(4), host: some(5),
                port: has(20).then_some(dice as u16), binary: some(6),
                from: if has(21) { Side::Client } else { Side::Server },
                method: text(7), target: some(8),
                verdict: [Verdict::Allow, Verdict::Ask, Verdict::Deny][dice as usize % 3],
                audited: has(22), rule: some(9), reason: text(10), policy_revision: text(11), protocol: some(12),
                error: some(13), deferred: has(23), credentials: (14..16).filter_map(some).collect(),
                operations: some(16).into_iter().collect(), approval: some(17), trace_id: some(18),
            };
            prop_assert_eq!(members(&event), awkward.is_empty().then(|| record::members(&event).unwrap()));
        }
    }
}
