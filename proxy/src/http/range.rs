//! Range requests to an upstream that may know a secret.
//!
//! A secret that is fetched a few bytes at a time would never be recognised. So more is fetched on both sides,
//! that is scrubbed, and the part that was asked for is cut out of it.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_RANGE, RANGE};
use http::response::Parts;
use http::{HeaderMap, StatusCode};

use super::body::{self, Body, Error, Filter};

const MARGIN: u64 = 16 << 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    From(u64, Option<u64>),
    Last(u64),
}

impl Wanted {
    /// Anything but one range of bytes is dropped, which asks for the whole.
    pub(crate) fn widen(request: &mut HeaderMap) -> Option<Self> {
        let value = request.remove(RANGE)?;
        let (wanted, wider) = match value.to_str().ok()?.strip_prefix("bytes=")?.trim().split_once('-')? {
            ("", count) => {
                let count: u64 = count.parse().ok()?;
                (Wanted::Last(count), format!("bytes=-{}", count.saturating_add(MARGIN)))
            }
            (first, last) => {
                let first: u64 = first.parse().ok()?;
                let last =
                    if last.is_empty() { None } else { Some(last.parse().ok().filter(|it| *it >= first)?) };
                let end = last.map(|last: u64| last.saturating_add(MARGIN).to_string()).unwrap_or_default();
                (Wanted::From(first, last), format!("bytes={}-{end}", first.saturating_sub(MARGIN)))
            }
        };
        request.insert(RANGE, wider.try_into().ok()?);
        Some(wanted)
    }

    /// None if the response does not hold the start of what was wanted, with its margins.
    pub(crate) fn narrow(self, parts: &mut Parts, body: Body) -> Option<Body> {
        let given = parts.headers.get(CONTENT_RANGE)?.to_str().ok()?.strip_prefix("bytes ")?.to_owned();
        let ((start, end), total) =
            given.split_once('/').and_then(|(it, total)| Some((it.split_once('-')?, total)))?;
        let (start, end): (u64, u64) = (start.parse().ok()?, end.parse().ok().filter(|end| *end < u64::MAX)?);
        let (first, last) = match self {
            Wanted::From(first, last) => (first, last.unwrap_or(end).min(end)),
            Wanted::Last(count) => ((end + 1).saturating_sub(count), end),
        };
        if first > last {
            parts.status = StatusCode::RANGE_NOT_SATISFIABLE;
            parts.headers.insert(CONTENT_RANGE, format!("bytes */{total}").try_into().ok()?);
            parts.headers.remove(CONTENT_LENGTH);
            return Some(body::empty());
        }
        // Whatever made the upstream send less, what lies at an edge of its part could not be checked.
        let is_to_the_end = total.parse() == Ok(end + 1);
        let last = if is_to_the_end { last } else { last.min(end.checked_sub(MARGIN)?) };
        if first > last || start > first.saturating_sub(MARGIN) {
            return None;
        }
        let cut = Cut { skip: first.checked_sub(start)?, left: last - first + 1 };
        parts.headers.insert(CONTENT_RANGE, format!("bytes {first}-{last}/{total}").try_into().ok()?);
        parts.headers.insert(CONTENT_LENGTH, cut.left.into());
        Some(body::filtered(body, cut))
    }
}

struct Cut {
    skip: u64,
    left: u64,
}

impl Filter for Cut {
    async fn feed(&mut self, data: Bytes) -> Result<Bytes, Error> {
        let skipped = self.skip.min(data.len() as u64);
        let taken = self.left.min(data.len() as u64 - skipped);
        (self.skip, self.left) = (self.skip - skipped, self.left - taken);
        Ok(data.slice(skipped as usize..(skipped + taken) as usize))
    }
}
