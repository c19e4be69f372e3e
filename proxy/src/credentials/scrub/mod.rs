//! Turns a secret that comes back into its placeholder: a second line of defence, not a promise.
//!
//! [`Finder`] locates secrets in any bytes, through the layers of escaping that `escape` reads. The rest
//! replaces them in a way that suits what the bytes are.

mod escape;
mod finder;
mod json;
mod needle;
mod sieve;
mod skimmer;
mod stream;
mod stretches;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use reeve_policies::json::{Json, JsonBuf};

use super::Secret;
use finder::Finder;
pub(crate) use stream::{Cover, StreamScrubber};

/// A shorter secret is not looked for: it would be found in hashes, ids and ordinary words.
pub const MIN_SECRET_BYTES: usize = 6;

#[derive(Default)]
pub struct Scrubber {
    /// `None` when there is nothing to look for.
    finder: ArcSwapOption<Finder>,
    /// Each secret with its label, by the account that it was learnt from.
    known: Mutex<BTreeMap<Option<String>, Labelled>>,
}

type Labelled = Vec<(String, Secret)>;

/// Where a secret lies, and what takes its place.
#[derive(Debug, Clone)]
struct Hit<'a> {
    range: Range<usize>,
    label: &'a str,
}

impl Scrubber {
    /// Takes each secret with the label that replaces it, which must need no escaping in JSON.
    pub fn new<'a>(secrets: impl IntoIterator<Item = (&'a str, &'a Secret)>) -> Self {
        let scrubber = Scrubber::default();
        scrubber
            .set(None, secrets.into_iter().map(|(label, secret)| (label.into(), secret.clone())).collect());
        scrubber
    }

    /// Hides `tokens` in place of those that `account` last gave, also in streams that are under way.
    pub(crate) fn learn<'a>(&self, account: &str, label: &str, tokens: impl Iterator<Item = &'a Secret>) {
        self.set(Some(account.into()), tokens.map(|token| (label.into(), token.clone())).collect());
    }

    fn set(&self, account: Option<String>, secrets: Labelled) {
        let mut known = self.known.lock();
        known.insert(account, secrets);
        let needles =
            known.values().flatten().flat_map(|(label, secret)| needle::all(label, secret.expose()));
        self.finder.store(Finder::new(needles.collect()).map(Arc::new));
    }

    /// `None` when there is no secret in it. Otherwise valid JSON in which nothing else has changed.
    pub fn scrub_json(&self, json: Json<'_>) -> Option<JsonBuf> {
        json::scrub(self.finder.load().as_ref()?, json)
    }

    /// `None` when there is no secret in them.
    pub(crate) fn scrub_bytes(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        scrub_bytes(self.finder.load().as_ref()?, bytes)
    }

    /// Whether any of them holds a secret.
    pub(crate) fn finds_any<'a>(&self, mut texts: impl Iterator<Item = &'a [u8]>) -> bool {
        self.finder.load().as_ref().is_some_and(|finder| texts.any(|text| !finder.find(text).is_empty()))
    }

    pub fn scrub_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.scrub_bytes(text.as_bytes()) {
            Some(scrubbed) => String::from_utf8_lossy(&scrubbed).into_owned().into(),
            None => text.into(),
        }
    }
}

fn scrub_bytes(finder: &Finder, bytes: &[u8]) -> Option<Vec<u8>> {
    let hits = finder.find(bytes);
    (!hits.is_empty()).then(|| replace(bytes, hits))
}

/// A hit inside another goes with it. Hits that only overlap each leave their label, and nothing of either stays.
fn replace(bytes: &[u8], mut hits: Vec<Hit<'_>>) -> Vec<u8> {
    hits.sort_by_key(|hit| (hit.range.start, std::cmp::Reverse(hit.range.end)));
    let mut scrubbed = Vec::with_capacity(bytes.len());
    let mut done = 0;
    for Hit { range, label } in hits {
        if range.end > done {
            scrubbed.extend_from_slice(&bytes[done..range.start.max(done)]);
            scrubbed.extend_from_slice(label.as_bytes());
            done = range.end;
        }
    }
    scrubbed.extend_from_slice(&bytes[done..]);
    scrubbed
}

#[cfg(test)]
mod tests;
