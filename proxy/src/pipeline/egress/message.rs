//! Permits for a WebSocket client's messages.

use std::sync::Arc;

use reeve_control::Event;
use reeve_control::counsel::MAX_PROPOSAL_BYTES;
use reeve_policies::network::{Frame, WEBSOCKET_TEXT};
use reeve_policies::{Request, WEBSOCKET_BINARY, decide};
use tokio_tungstenite::tungstenite::Message;

use super::tokens::{self, Lent};
use super::{Asked, Denial, Grant, heed, is_itemised, middleware, protocol};
use crate::credentials::Injection;
use crate::dial::Dialler;
use crate::pipeline::{Approval, Pipeline};
use crate::settings::Settings;

impl Pipeline {
    /// The message to send, with its secrets. It is text or binary. `given_up` is polled only while it is held.
    pub(crate) async fn admit_message(
        &self,
        dialler: &Arc<Dialler>,
        grant: &Grant,
        mut message: Message,
        given_up: impl Future<Output = ()>,
    ) -> Result<Message, Denial> {
        let asked = &grant.asked;
        let method = if message.is_text() { WEBSOCKET_TEXT } else { WEBSOCKET_BINARY };
        let judge = |message: &mut Message, approval: Option<&Approval>| {
            let settings = self.settings();
            let mut event = asked.passage.event(&settings, method, Some(asked.path()));
            let outcome = examine(&settings, asked, message, approval, &mut event);
            (event, outcome)
        };
        let (mut event, mut outcome) = judge(&mut message, None);
        let mut approval = None;
        if outcome.as_ref().is_err_and(Denial::is_ask) {
            let body = message.clone().into_data();
            let (request, identity) = (asked.as_data(method, &body), asked.identity(&event, &body));
            approval = Box::pin(self.hold_traffic(event, &request, identity, given_up)).await?;
            (event, outcome) = judge(&mut message, approval.as_ref());
        }
        if let Some(accounts) =
            outcome.as_ref().ok().and_then(|it| tokens::wanted(&self.settings(), &it.used))
        {
            match Box::pin(Lent::of(accounts, dialler)).await {
                Ok(_) => (event, outcome) = judge(&mut message, approval.as_ref()),
                Err(denial) => outcome = Err(denial),
            }
        }
        event.credentials = outcome.as_ref().map(|injection| injection.used.clone()).unwrap_or_default();
        let for_draft = || {
            (message.len() <= MAX_PROPOSAL_BYTES).then(|| asked.as_data(method, &message.clone().into_data()))
        };
        let (injection, recorded) = self.conclude_with(event, outcome, for_draft)?;
        Ok(injection.into_text(&recorded).map_or(message, Message::text))
    }
}

fn examine(
    settings: &Settings,
    asked: &Asked,
    message: &mut Message,
    approval: Option<&Approval>,
    event: &mut Event,
) -> Result<Injection, Denial> {
    let (policy, destination) = (asked.passage.policy(settings)?, &asked.passage.destination());
    asked.with_head(|upgrade| {
        let route = policy.route(destination, upgrade)?;
        (event.target, event.protocol) = (Some(route.path().into()), protocol(route.endpoint()));
        let site = asked.site(settings, &route);
        let mut judge = |frame: Frame<'_>| {
            let decision = decide(policy, &Request::Frame { destination, upgrade, frame });
            if let (Frame::Text(text), true) = (frame, is_itemised(route.endpoint(), &decision)) {
                event.operations = route.operations_of_message(text);
            }
            heed(event, decision, approval)
        };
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
