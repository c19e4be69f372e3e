//! What a server has listed, unfiltered, as far as Reeve needs it to route and to bridge. No client sees this.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reeve_control::counsel::Definition;
use reeve_policies::json::{Json, JsonBuf, Object};
use reeve_policies::jsonrpc::Call;
use tokio::time::Instant;

use super::{Failure, Link};
use crate::mcp::headers::Mirrored;
use crate::mcp::protocol::{List, dig};

/// The most pages of one list that are read in one go.
pub(crate) const MAX_PAGES: usize = 100;
/// A server need not announce changes, so a listing is read again after this long.
const MAX_AGE: Duration = Duration::from_secs(300);
/// A name that a listing lacks makes it be read again, but not more often than this.
const MIN_AGE: Duration = Duration::from_secs(1);
/// A list that could not be read is not tried again for this long, or each search would wait for it.
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// One page of a list result.
pub(crate) struct Page<'a> {
    pub(crate) result: Object<'a>,
    pub(crate) items: Vec<Json<'a>>,
    pub(crate) next: Option<Json<'a>>,
}

impl<'a> Page<'a> {
    pub(crate) fn open(list: List, result: &'a JsonBuf) -> Result<Self, Failure> {
        let malformed = || Failure::new(format!("its answer to {} is malformed", list.method()));
        let result = result.as_json().as_object().ok_or_else(malformed)?;
        if result.case_variant_of(&[list.member()]).is_some() {
            return Err(malformed());
        }
        let items = result.get(list.member()).and_then(Json::as_array).ok_or_else(malformed)?;
        Ok(Page { next: result.get("nextCursor").filter(|cursor| *cursor != Json::NULL), items, result })
    }
}

/// What the schema of a tool says about how to call it.
#[derive(Debug, Default)]
pub(crate) struct Tool {
    pub(crate) mirrored: Vec<Mirrored>,
    pub(crate) allows_task: bool,
    pub(crate) needs_task: bool,
    definition: Box<str>,
}

impl Tool {
    fn of(item: Json<'_>) -> Self {
        let support = dig(item, &["execution", "taskSupport"]).and_then(Json::as_str).unwrap_or_default();
        let schema = item.get("inputSchema").filter(|schema| schema.text().contains("x-mcp-header"));
        Tool {
            mirrored: schema.map(Mirrored::in_schema).unwrap_or_default(),
            allows_task: matches!(&*support, "optional" | "required"),
            needs_task: support == "required",
            definition: item.text().into(),
        }
    }

    pub(crate) fn definition<'a>(&'a self, name: &'a str, link: &Link) -> Definition<'a> {
        Definition { name, json: &self.definition, revision: link.greeting.revision.as_str() }
    }
}

struct Listing {
    entries: HashMap<String, Arc<Tool>>,
    read_at: Instant,
}

#[derive(Default)]
pub(super) struct Catalog {
    listings: Mutex<HashMap<List, Arc<Listing>>>,
    /// By capability: when and why a search last failed.
    failed: Mutex<HashMap<&'static str, (Instant, Failure)>>,
    /// Held while a list is read, so that calls which arrive together cause one reading.
    reading: tokio::sync::Mutex<()>,
}

impl Catalog {
    pub(super) fn invalidate(&self, list: List) {
        self.listings.lock().retain(|held, _| held.capability() != list.capability());
        self.failed.lock().remove(list.capability());
    }

    fn younger_than(&self, list: List, age: Duration) -> Option<Arc<Listing>> {
        self.listings.lock().get(&list).filter(|listing| listing.read_at.elapsed() < age).cloned()
    }
}

impl Link {
    /// Every item of a list, up to [`MAX_PAGES`] pages and the size limit of one message.
    pub(crate) async fn read_list(&self, list: List) -> Result<Vec<JsonBuf>, Failure> {
        let (mut items, mut cursor, mut size) = (Vec::new(), None::<JsonBuf>, 0);
        for _ in 0..MAX_PAGES {
            let params =
                cursor.as_ref().map(|cursor| Object::default().with("cursor", cursor.as_json()).to_buf());
            // A server that refuses the method has nothing to list.
            let Ok(result) = self.housekeeping(Call::new(list.method(), params)).await?.outcome else {
                break;
            };
            let page = Page::open(list, &result)?;
            items.extend(page.items.iter().map(|item| item.to_buf()));
            size += result.text().len();
            cursor = page.next.map(Json::to_buf).filter(|next| Some(next) != cursor.as_ref());
            if cursor.is_none() || size > self.connection.inbox.setup.limits.max_message_bytes {
                break;
            }
        }
        Ok(items)
    }

    /// A client has just listed: `whole` is every item, if it all came in one go.
    pub(crate) fn listed(&self, list: List, whole: Option<&[Json<'_>]>) {
        match whole {
            Some(items) => drop(self.store(list, items.iter().copied())),
            None => self.forget(list),
        }
    }

    pub(crate) fn forget(&self, list: List) {
        self.connection.inbox.catalog.listings.lock().remove(&list);
    }

    /// A listed name or URI that `matches`.
    pub(crate) async fn find(
        &self,
        list: List,
        matches: impl Fn(&str) -> bool,
    ) -> Result<Option<String>, Failure> {
        let failed = &self.connection.inbox.catalog.failed;
        if let Some((_, failure)) =
            failed.lock().get(list.capability()).filter(|(at, _)| at.elapsed() < RETRY_AFTER)
        {
            return Err(failure.clone());
        }
        let found =
            self.look_up(list, |listing| listing.entries.keys().find(|name| matches(name)).cloned()).await;
        found.inspect_err(|failure| {
            drop(failed.lock().insert(list.capability(), (Instant::now(), failure.clone())))
        })
    }

    pub(crate) async fn tool(&self, name: &str) -> Result<Option<Arc<Tool>>, Failure> {
        self.look_up(List::Tools, |listing| listing.entries.get(name).cloned()).await
    }

    /// However long ago that was, so that a server which is too busy to list can still be called.
    pub(crate) async fn tool_as_last_listed(&self, name: &str) -> Result<Option<Arc<Tool>>, Failure> {
        match self.connection.inbox.catalog.younger_than(List::Tools, Duration::MAX) {
            Some(listing) => Ok(listing.entries.get(name).cloned()),
            None => Box::pin(self.tool(name)).await,
        }
    }

    async fn look_up<T>(
        &self,
        list: List,
        search: impl Fn(&Listing) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        let catalog = &self.connection.inbox.catalog;
        if let Some(found) = catalog.younger_than(list, MAX_AGE).and_then(|listing| search(&listing)) {
            return Ok(Some(found));
        }
        if !self.greeting.offers(&[list.capability()]) {
            return Ok(None);
        }
        let read = async {
            let _reading = catalog.reading.lock().await;
            if let Some(listing) = catalog.younger_than(list, MIN_AGE) {
                return Ok::<_, Failure>(listing);
            }
            Ok(self.store(list, self.read_list(list).await?.iter().map(JsonBuf::as_json)))
        };
        let limit = self.connection.inbox.upstream.setup().limits.list_timeout;
        let late = |_| Failure::new(format!("it did not answer {} within {limit:?}", list.method()));
        let listing = tokio::time::timeout(limit, Box::pin(read)).await.map_err(late)??;
        Ok(search(&listing))
    }

    fn store<'a>(&self, list: List, items: impl Iterator<Item = Json<'a>>) -> Arc<Listing> {
        let plain = Arc::new(Tool::default());
        let entry = |item: Json<'a>| {
            let name = item.get(list.name_key())?.as_str()?.into_owned();
            Some((name, if list == List::Tools { Arc::new(Tool::of(item)) } else { plain.clone() }))
        };
        let listing =
            Arc::new(Listing { entries: items.filter_map(entry).collect(), read_at: Instant::now() });
        let catalog = &self.connection.inbox.catalog;
        catalog.listings.lock().insert(list, listing.clone());
        catalog.failed.lock().remove(list.capability());
        listing
    }
}
