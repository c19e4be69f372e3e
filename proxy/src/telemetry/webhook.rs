//! Tells the operator's webhook of what awaits approval, in the manner of Standard Webhooks.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName};
use jiff::Timestamp;
use parking_lot::Mutex;
use reeve_control::{Kind, Pending};
use reeve_policies::text::printable;
use ring::hmac;
use serde_json::json;
use tokio::time::Instant;

use super::sink::Outbox;
use super::{Sink, Telemetry, without_login_or_query};
use crate::Gateway;
use crate::credentials::Scrubber;

const PEER: &str = "webhook";
const MAX_WAITING: usize = 256;
/// For each caller, so that one agent can neither flood the channel nor crowd the others out.
const MAX_PER_MINUTE: usize = 30;

/// The config's `approvals.webhook`.
#[derive(Debug)]
pub struct Webhook {
    pub sink: Sink,
    pub key: Option<hmac::Key>,
}

#[derive(Default)]
pub(super) struct Notices {
    /// Each item's id, and its body.
    pub(super) outbox: Outbox<(String, String)>,
    recent: Mutex<Recent>,
}

#[derive(Default)]
struct Recent {
    /// A changed file is announced at each reload that it fails.
    ids: VecDeque<String>,
    minute: Option<Instant>,
    counts: HashMap<(String, Option<String>), usize>,
}

impl Webhook {
    /// The key in `whsec_` and base64. None if it is not in that form, or too short.
    pub fn key(secret: &str) -> Option<hmac::Key> {
        let bytes = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok()?;
        (bytes.len() >= 24).then(|| hmac::Key::new(hmac::HMAC_SHA256, &bytes))
    }

    fn headers(&self, id: &str, body: &str) -> HeaderMap {
        let time = Timestamp::now().as_second().to_string();
        let tag = self.key.as_ref().map(|key| hmac::sign(key, format!("{id}.{time}.{body}").as_bytes()));
        let signature = tag.map(|tag| ("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(tag))));
        let all = [("webhook-id", id.into()), ("webhook-timestamp", time)].into_iter().chain(signature);
        all.filter_map(|(name, value)| Some((HeaderName::from_static(name), value.try_into().ok()?)))
            .collect()
    }
}

impl Recent {
    fn is_new(&mut self, id: &str) -> bool {
        if self.ids.iter().any(|known| known == id) {
            return false;
        }
        self.ids.truncate(MAX_WAITING);
        self.ids.push_front(id.into());
        true
    }

    fn has_room(&mut self, item: &Pending) -> bool {
        if self.minute.is_none_or(|start| start.elapsed() >= Duration::from_mins(1)) {
            (self.minute, self.counts) = (Some(Instant::now()), HashMap::new());
        }
        let count = self.counts.entry((item.caller.clone(), item.subject.clone())).or_default();
        *count += 1;
        *count <= MAX_PER_MINUTE
    }
}

impl Gateway {
    /// Never waits.
    pub fn announce_pending(&self, item: &Pending) {
        let (settings, telemetry) = (self.pipeline.settings(), &self.pipeline.telemetry);
        let Notices { outbox, recent } = &telemetry.notices;
        if settings.webhook.is_none() || !recent.lock().is_new(&item.id) {
            return;
        }
        let notice = || (item.id.clone(), body(item, self.pipeline.audit.instance(), &settings.scrubber));
        if !(recent.lock().has_room(item) && outbox.offer(notice(), MAX_WAITING)) {
            telemetry.count_dropped(PEER, 1);
            self.pipeline.warn(format_args!("the webhook is not told of {}: too many came at once", item.id));
        }
    }
}

/// Neither the request nor the rule, which may hold arguments; nor the token, which an answer needs.
fn body(item: &Pending, instance: &str, scrubber: &Scrubber) -> String {
    let (id, title) = (&item.id, without_login_or_query(&scrubber.scrub_text(&item.title)));
    let what = match item.kind {
        Kind::Call => "A held call",
        Kind::Proposal => "A proposed rule",
        Kind::ToolChange => "A changed tool",
        Kind::PolicyChange => "A changed file",
    };
    let asker = item.subject.as_deref().or(item.asker()).map(|asker| format!(" from {}", as_code(asker)));
    let text = format!(
        "{what}{} awaits approval: {}. See `reeve pending {id}`",
        asker.unwrap_or_default(),
        as_code(&title)
    );
    let data = json!({
        "id": id,
        "kind": item.kind,
        "title": title,
        "caller": item.asker(),
        "subject": item.subject,
        "deadline": item.deadline,
        "findings": item.findings.iter().map(|it| json!({ "severity": it.severity, "code": it.code })).collect::<Vec<_>>(),
        "instance": instance,
    });
    json!({ "type": "approval.pending", "timestamp": item.created, "text": text, "data": data }).to_string()
}

/// An agent's words must make no link and mention nobody in a chat.
fn as_code(text: &str) -> String {
    let text =
        printable(text).replace('`', "'").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("`{text}`")
}

pub(super) async fn deliver(telemetry: Arc<Telemetry>, gateway: Weak<Gateway>) {
    loop {
        for (id, body) in telemetry.notices.outbox.next(1, Duration::ZERO).await {
            let Some(gateway) = gateway.upgrade() else { return };
            let Some(webhook) = gateway.pipeline.settings().webhook.clone() else { continue };
            let (message, is_passing) =
                ((webhook.headers(&id, &body), body.into()), |it| matches!(it, 408 | 429 | 500..));
            if let Err(why) = Box::pin(webhook.sink.post(&gateway, PEER, message, is_passing)).await {
                telemetry.count_dropped(PEER, 1);
                gateway.pipeline.warn(format_args!("the webhook is not told of {id}: {why}"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_words_stay_code() {
        assert_eq!(as_code("a` <!channel> &\n"), "`a' &lt;!channel&gt; &amp;\\n`");
    }

    #[tokio::test(start_paused = true)]
    async fn a_caller_uses_up_only_its_own_minute() {
        let (mut recent, from) = (Recent::default(), |subject: &str| Pending {
            subject: Some(subject.into()),
            ..Pending::default()
        });
        assert_eq!((0..100).filter(|_| recent.has_room(&from("a"))).count(), MAX_PER_MINUTE);
        assert!(recent.has_room(&from("b")));
        tokio::time::advance(Duration::from_mins(1)).await;
        assert!(recent.has_room(&from("a")));
    }
}
