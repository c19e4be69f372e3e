//! Lists of tools, prompts, resources and templates: filtered by the policy, and merged over servers.

use std::collections::HashSet;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::future::join_all;
use reeve_policies::json::{Json, JsonBuf, Object};
use reeve_policies::jsonrpc::{Call, Reply};
use reeve_policies::text::Quoted;
use tokio::time::{Instant, timeout_at};

use super::relay::Relay;
use super::turn::Turn;
use super::{Mount, names};
use crate::mcp::bridge;
use crate::mcp::headers::Mirrored;
use crate::mcp::protocol::{List, code, key, with_member};
use crate::mcp::upstream::{Link, MAX_PAGES, Page};
use crate::pipeline::Refusal;
use crate::text::printable;

/// A server's share of one merged page. Its remaining pages follow under the cursor.
const SHARE_BYTES: usize = 1 << 20;

/// What one server adds to a merged page.
#[derive(Default)]
struct Share {
    items: Vec<JsonBuf>,
    next: Option<JsonBuf>,
}

impl Turn {
    pub(super) async fn list(self: &Arc<Self>, list: List, call: Call) -> Result<Reply, Refusal> {
        let Mount::One(server) = &self.session.mount else { return self.merge(list, &call).await };
        let relay = Relay::new(self, server, &call.method)?;
        relay.aim(self, &call);
        let (reply, link) = relay.send(&call).await?;
        let Ok(result) = &reply.outcome else { return Ok(relay.fit(&call.method, reply, &link)) };
        let page = Page::open(list, result).map_err(|failure| relay.unavailable(&failure))?;
        relay.judge_questions(&page.result)?;
        if call.params().get("cursor").is_none_or(|cursor| cursor == Json::NULL) {
            relay.observe(list, &link, page.next.is_none().then_some(&page.items));
        }
        let mut shown = relay.show_all(list, &page.items, &link).await?;
        shown.extend(self.session.own_items(list, &call));
        let items = JsonBuf::array(shown.iter().map(JsonBuf::as_json));
        let outcome = Ok(page.result.with(list.member(), items.as_json()).to_buf());
        Ok(relay.fit(&call.method, Reply { outcome, ..reply }, &link))
    }

    /// Reeve follows each server's pages itself, so that a client which reads only one page misses nothing
    /// in any list of ordinary size.
    async fn merge(self: &Arc<Self>, list: List, call: &Call) -> Result<Reply, Refusal> {
        self.subject(call)?;
        let cursor = call.params().get("cursor").filter(|cursor| *cursor != Json::NULL);
        let cursors = cursor
            .map(|cursor| decode(cursor).ok_or_else(|| self.bad_params(call, "Invalid cursor")))
            .transpose()?;
        let cursors = cursors.as_ref().and_then(|cursors| cursors.as_json().as_object());
        let mut servers = self.session.servers();
        servers.retain(|server| cursors.as_ref().is_none_or(|cursors| cursors.has(&server.name)));
        let shares = join_all(servers.iter().map(|server| {
            let cursor = cursors.as_ref().and_then(|cursors| cursors.get(&server.name));
            async move { Relay::new(self, &server.name, &call.method)?.share(list, call, cursor).await }
        }));
        let shares = shares.await;

        let (mut items, mut next, mut missing) = (Vec::new(), Object::default(), serde_json::Map::new());
        for (server, share) in servers.iter().zip(&shares) {
            match share {
                Ok(share) => {
                    items.extend(share.items.iter().map(JsonBuf::as_json));
                    share.next.iter().for_each(|cursor| next.set(&server.name, cursor.as_json()));
                }
                Err(Refusal::Unavailable { cause, .. }) => {
                    drop(missing.insert(server.name.clone(), cause.clone().into()))
                }
                Err(Refusal::Denied(_) | Refusal::NeedsApproval(_) | Refusal::NotApproved(_)) => {}
                Err(refusal) => return Err(refusal.clone()),
            }
        }
        let own = self.session.own_items(list, call);
        items.extend(own.iter().map(JsonBuf::as_json));
        // Two servers may list one URI, and only the first can be reached under it.
        let mut seen = HashSet::new();
        items.retain(|item| seen.insert(item.get(list.name_key()).and_then(Json::as_str)));
        let items = JsonBuf::array(items);
        let cursor = JsonBuf::string(&BASE64_URL_SAFE_NO_PAD.encode(next.to_buf().text()));
        let mut result = Object::default().with(list.member(), items.as_json());
        if !next.is_empty() {
            result.set("nextCursor", cursor.as_json());
        }
        let missing = (!missing.is_empty()).then(|| JsonBuf::from(serde_json::Value::from(missing)));
        Ok(Reply::result(with_member(result, "_meta", |meta| {
            missing.iter().for_each(|missing| meta.set(key::UNAVAILABLE, missing.as_json()));
        })))
    }
}

/// A merged cursor holds each unfinished server's own. Forging one gains nothing: every page is judged.
fn decode(cursor: Json<'_>) -> Option<JsonBuf> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(cursor.as_str()?.as_bytes()).ok()?;
    let cursors = Json::parse(&bytes).ok()?;
    let all = cursors.as_object().filter(|all| !all.is_empty())?;
    all.iter().all(|(_, cursor)| cursor.as_str().is_some()).then(|| cursors.to_buf())
}

impl Relay {
    async fn share(
        self: &Arc<Self>,
        list: List,
        call: &Call,
        start: Option<Json<'_>>,
    ) -> Result<Share, Refusal> {
        let patience = self.session.gateway.pipeline.settings().limits.list_timeout;
        let mut page_call = page_request(call, start);
        let mut permit = self.admit(&page_call).await?;
        let mut link =
            self.seat.channel.link_within(patience).await.map_err(|failure| self.unavailable(&failure))?;
        if !link.greeting.offers(&[list.capability()]) {
            return Ok(Share::default());
        }
        let deadline = Instant::now() + patience;
        let (mut all, mut next, mut size) = (Vec::new(), None, 0);
        for number in 1..=MAX_PAGES {
            let reply;
            (reply, link) = match timeout_at(deadline, self.forward(permit, link.clone(), &page_call)).await {
                Ok(answered) => answered?,
                Err(_) if next.is_some() => break,
                Err(_) => {
                    return Err(
                        self.cannot_list(&format!("it did not answer {} within {patience:?}", call.method))
                    );
                }
            };
            let result = match &reply.outcome {
                Ok(result) => result,
                Err(_) if reply.error_code() == Some(code::METHOD_NOT_FOUND) => break,
                Err(error) => {
                    return Err(self.cannot_list(&format!(
                        "it refused {}: {:.200}",
                        call.method,
                        error.text()
                    )));
                }
            };
            let page = Page::open(list, result).map_err(|failure| self.cannot_list(&failure.to_string()))?;
            all.extend(page.items.iter().map(|item| item.to_buf()));
            size += result.text().len();
            // A server that hands back the cursor it was given would never end.
            next = page.next.filter(|next| Some(*next) != page_call.params().get("cursor")).map(Json::to_buf);
            let Some(cursor) = next.as_ref().filter(|_| size < SHARE_BYTES && number < MAX_PAGES) else {
                break;
            };
            page_call = page_request(call, Some(cursor.as_json()));
            permit = self.admit(&page_call).await?;
        }
        let all: Vec<_> = all.iter().map(JsonBuf::as_json).collect();
        if start.is_none() {
            self.observe(list, &link, next.is_none().then_some(&all));
        }
        Ok(Share { items: self.show_all(list, &all, &link).await?, next })
    }

    /// A merged list has no error of its own to carry the cause, so the operator is told here.
    fn cannot_list(&self, cause: &str) -> Refusal {
        tracing::warn!("server {} is left out of a list: {}", self.seat.server(), printable(cause));
        self.server_fault(cause)
    }

    /// The items that the client may see, as it sees them. One whose name is unclear is not shown.
    async fn show_all(&self, list: List, items: &[Json<'_>], link: &Link) -> Result<Vec<JsonBuf>, Refusal> {
        let (server, policy) = (self.seat.server(), self.session.policy());
        let is_shown = |item: &Json<'_>| {
            let object =
                item.as_object().filter(|object| object.case_variant_of(&[list.name_key()]).is_none());
            let name = object.and_then(|object| object.get_str(list.name_key()));
            name.is_some_and(|name| policy.shows(server, list.item(&name)))
        };
        let mut items: Vec<_> = items.iter().copied().filter(is_shown).collect();
        if list == List::Tools {
            let pinned = self.session.gateway.pipeline.as_pinned(server, link.greeting.revision, items, None);
            items = pinned.await.map_err(|unchecked| self.server_fault(&unchecked.to_string()))?;
        }
        Ok(items.into_iter().filter_map(|item| self.show(list, item, link)).collect())
    }

    fn show(&self, list: List, item: Json<'_>, link: &Link) -> Option<JsonBuf> {
        let (server, object) = (self.seat.server(), item.as_object()?);
        let name = object.get_str(list.name_key())?;
        let is_merged = self.session.mount == Mount::Merged;
        // No server may describe a tool that Reeve answers for.
        let known_as = if is_merged { names::merge(server, &name).into() } else { name.clone() };
        if list == List::Tools && self.session.is_own_tool(&known_as) {
            return None;
        }
        if list == List::Tools && link.takes_mirrored_arguments() && !Mirrored::can_follow(item) {
            let message =
                format_args!("server {server}: {} is left out for a bad `x-mcp-header`", Quoted(&name));
            self.session.gateway.pipeline.warn(message);
            return None;
        }
        let item = match list {
            _ if !is_merged => item.to_buf(),
            List::Tools | List::Prompts => {
                let merged = JsonBuf::string(&known_as);
                bridge::mend(list, object.with("name", merged.as_json()), &name)
            }
            _ => bridge::mend(list, object, &name),
        };
        Some(if list == List::Tools && (is_merged || link.is_modern()) && !self.client.is_modern() {
            bridge::tool_for_legacy(item)
        } else {
            item
        })
    }

    /// Learns from a list that has passed by. `whole` is every item, if they all have.
    fn observe(&self, list: List, link: &Arc<Link>, whole: Option<&Vec<Json<'_>>>) {
        let whole = whole.map(Vec::as_slice);
        link.listed(list, whole);
        if list == List::Tools {
            self.session.gateway.lint.check(self.session.policy(), self.seat.server(), link, whole);
        }
    }
}

fn page_request(call: &Call, cursor: Option<Json<'_>>) -> Call {
    let mut params = call.params();
    params.remove("cursor");
    cursor.into_iter().for_each(|cursor| params.set("cursor", cursor));
    Call { params: Some(params.to_buf()), ..call.clone() }
}
