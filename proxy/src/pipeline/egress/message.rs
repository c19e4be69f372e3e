//! Permits for a WebSocket client's messages.

use reeve_control::Event;
use reeve_policies::network::{Frame, WEBSOCKET_TEXT};
use reeve_policies::{Request, decide};
use tokio_tungstenite::tungstenite::Message;

use super::{Asked, Denial, Grant, heed, middleware, protocol};
use crate::credentials::Injection;
use crate::pipeline::Pipeline;
use crate::settings::Settings;

const WEBSOCKET_BINARY: &str = "WEBSOCKET_BINARY";

impl Pipeline {
    /// The message to send, with its secrets. It is text or binary.
    pub(crate) fn admit_message(&self, grant: &Grant, mut message: Message) -> Result<Message, Denial> {
        let (settings, asked) = (self.settings(), &grant.asked);
        let method = if message.is_text() { WEBSOCKET_TEXT } else { WEBSOCKET_BINARY };
        let mut event = asked.passage.event(&settings, method, Some(asked.path()));
        let outcome = examine(&settings, asked, &mut message, &mut event);
        event.credentials = outcome.as_ref().map(|injection| injection.used.clone()).unwrap_or_default();
        let (injection, recorded) = self.conclude(event, outcome)?;
        Ok(injection.into_text(&recorded).map_or(message, Message::text))
    }
}

fn examine(
    settings: &Settings,
    asked: &Asked,
    message: &mut Message,
    event: &mut Event,
) -> Result<Injection, Denial> {
    let (policy, destination) = (asked.passage.policy(settings)?, &asked.passage.destination());
    asked.with_head(|upgrade| {
        let route = policy.route(destination, upgrade)?;
        (event.target, event.protocol) = (Some(route.path().into()), protocol(route.endpoint()));
        let site = asked.site(settings, &route);
        let mut judge =
            |frame: Frame<'_>| heed(event, decide(policy, &Request::Frame { destination, upgrade, frame }));
        let Message::Text(text) = message else {
            judge(Frame::Binary)?;
            middleware::check_unread(policy, destination.host, "a binary message")?;
            return site.check_unread().map(|()| Injection::default());
        };
        judge(Frame::Text(text.as_bytes()))?;
        if middleware::selects(policy, destination.host)
            && let Some(redacted) = middleware::redact(text.as_bytes())
        {
            *text = String::from_utf8_lossy(&redacted).into_owned().into();
            judge(Frame::Text(text.as_bytes()))?;
        }
        site.plan_message(text)
    })
}
