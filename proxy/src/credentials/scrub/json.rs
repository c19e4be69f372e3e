//! Replaces secrets in JSON text, and keeps it JSON.
//!
//! Secrets are found in the text as a whole. Only then is it walked, to fit each hit to the tokens that it touches.

use std::ops::Range;
use std::sync::LazyLock;

use base64::prelude::*;
use memchr::memmem;
use reeve_policies::json::{Json, JsonBuf};

use super::finder::Finder;
use super::{Hit, escape, replace, scrub_bytes};

static TEXT_KEY: LazyLock<memmem::Finder<'static>> = LazyLock::new(|| memmem::Finder::new("\"text\""));

pub(super) fn scrub(finder: &Finder, json: Json<'_>) -> Option<JsonBuf> {
    let text = json.text().as_bytes();
    let mut hits = finder.find(text);
    hits.extend(split_hits(finder, text));
    if hits.is_empty() {
        return None;
    }
    hits.sort_by_key(|hit| hit.range.start);
    let has_media = memmem::find(text, b"\"mimeType\"").is_some();
    let scrubbed = Rewriter { finder, text, has_media }.rewrite(hits);
    // Should the result ever not be JSON, nothing is safer to pass on than the original.
    (scrubbed != text).then(|| Json::parse(&scrubbed).unwrap_or(Json::NULL).to_buf())
}

/// Secrets that run from one `text` member into the next, which a client shows as one text.
/// The first piece becomes the placeholder and the others go.
fn split_hits<'a>(finder: &'a Finder, text: &[u8]) -> Vec<Hit<'a>> {
    let starts = || {
        TEXT_KEY.find_iter(text).filter_map(|at| {
            let value = text[at + TEXT_KEY.needle().len()..].trim_ascii_start().strip_prefix(b":")?;
            Some(text.len() - value.trim_ascii_start().strip_prefix(b"\"")?.len())
        })
    };
    if starts().nth(1).is_none() {
        return Vec::new();
    }
    let mut joined = Vec::new();
    // Where each piece lies in `joined`, and where it begins in `text`.
    let mut pieces: Vec<(Range<usize>, usize)> = Vec::new();
    for start in starts() {
        let from = joined.len();
        joined.extend_from_slice(&text[start..closing_quote(text, start)]);
        pieces.push((from..joined.len(), start));
    }
    let mut hits = Vec::new();
    for Hit { range, mut label } in finder.find(&joined) {
        let first = pieces.partition_point(|(piece, _)| piece.end <= range.start);
        let touched = &pieces[first..pieces.partition_point(|(piece, _)| piece.start < range.end)];
        for (piece, start) in touched.iter().filter(|(piece, _)| touched.len() > 1 && !piece.is_empty()) {
            let within = clip(&range, piece);
            hits.push(Hit {
                range: start + within.start..start + within.end,
                label: std::mem::take(&mut label),
            });
        }
    }
    hits
}

struct Rewriter<'a> {
    finder: &'a Finder,
    text: &'a [u8],
    /// Images and audio carry a `mimeType`. Without one, `data` is a log's or an error's and may be any text.
    has_media: bool,
}

impl Rewriter<'_> {
    /// `hits` are in order of their starts.
    fn rewrite(&self, hits: Vec<Hit<'_>>) -> Vec<u8> {
        let text = self.text;
        let mut scrubbed = Vec::with_capacity(text.len());
        let mut ahead = hits.into_iter().peekable();
        let mut touching: Vec<Hit<'_>> = Vec::new();
        let (mut last_token, mut key) = (0..0, None);
        let mut at = 0;
        while at < text.len() {
            let mut token = at..token_end(text, at);
            touching.retain(|hit| hit.range.end > token.start);
            touching.extend(std::iter::from_fn(|| ahead.next_if(|hit| hit.range.start < token.end)));
            // A secret that is itself a JSON document, sent back as one.
            let is_document =
                |hit: &&Hit<'_>| hit.range.start == at && Json::parse(&text[hit.range.clone()]).is_ok();
            match text[at] {
                _ if touching.is_empty() => scrubbed.extend_from_slice(&text[token.clone()]),
                b'"' => scrubbed.extend(quoted(&self.string(token.clone(), key.clone(), &touching))),
                b'-' | b'0'..=b'9' => {
                    scrubbed.extend(quoted(&replace(&text[token.clone()], clip_all(&touching, &token))))
                }
                b'{' | b'[' if let Some(hit) = touching.iter().find(is_document) => {
                    scrubbed.extend(quoted(hit.label.as_bytes()));
                    token.end = hit.range.end;
                    while ahead.next_if(|hit| hit.range.end <= token.end).is_some() {}
                }
                _ => scrubbed.extend_from_slice(&text[token.clone()]),
            }
            if !text[at].is_ascii_whitespace() {
                key = (text[at] == b':').then_some(last_token);
                last_token = token.clone();
            }
            at = token.end;
        }
        scrubbed
    }

    /// The new content of a string.
    fn string(&self, token: Range<usize>, key: Option<Range<usize>>, hits: &[Hit<'_>]) -> Vec<u8> {
        let decode = |token: Range<usize>| Json::parse(&self.text[token]).ok()?.as_str();
        let key = key.and_then(decode).filter(|key| key == "blob" || key == "data");
        if let Some(key) = key
            && let Some((engine, bytes)) = decode(token.clone()).and_then(|value| decode_base64(&value))
        {
            let encoded =
                scrub_bytes(self.finder, &bytes).map(|scrubbed| engine.encode(scrubbed).into_bytes());
            match encoded.filter(|encoded| self.finder.find(encoded).is_empty()) {
                Some(encoded) => return encoded,
                // The base64 text is itself the secret.
                None if key == "blob" || self.has_media => return engine.encode(hits[0].label).into_bytes(),
                None => {}
            }
        }
        let content = token.start + 1..token.end - 1;
        let hits = clip_all(hits, &content);
        let content = &self.text[content];
        replace(content, fit_to_escapes(content, hits))
    }
}

/// Widens hits to whole escapes, so that no half of one is left.
fn fit_to_escapes<'a>(content: &[u8], hits: Vec<Hit<'a>>) -> Vec<Hit<'a>> {
    let mut escapes: Vec<Range<usize>> = Vec::new();
    for at in memchr::memchr_iter(b'\\', content) {
        if escapes.last().is_none_or(|last| last.end <= at) {
            // Half a surrogate pair cannot be read, and is still an escape.
            let end = escape::read(content, at, 1).map(|unit| unit.end).filter(|&end| end > at + 1);
            escapes.push(at..end.unwrap_or(at + br"\uD800".len()));
        }
    }
    let around = |at: usize| {
        escapes.get(escapes.partition_point(|escape| escape.end <= at)).filter(|escape| escape.start < at)
    };
    let starting_at = |at: usize| {
        hits[hits.partition_point(|hit| hit.range.start < at)..]
            .iter()
            .take_while(move |hit| hit.range.start == at)
    };
    let fit = |hit: &Hit<'a>| {
        let start = match around(hit.range.start) {
            // In `\\\u0041`, the secret also seems to begin at the second backslash, which is not part of it.
            Some(escape) if starting_at(escape.end).any(|other| other.range.end == hit.range.end) => {
                return None;
            }
            Some(escape) => escape.start,
            None => hit.range.start,
        };
        Some(Hit {
            range: start..around(hit.range.end).map_or(hit.range.end, |escape| escape.end),
            label: hit.label,
        })
    };
    hits.iter().filter_map(fit).collect()
}

pub(super) fn decode_base64(value: &str) -> Option<(base64::engine::GeneralPurpose, Vec<u8>)> {
    let unwrapped: Vec<u8> = value.bytes().filter(|byte| !matches!(byte, b'\r' | b'\n')).collect();
    [BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD]
        .into_iter()
        .find_map(|engine| engine.decode(&unwrapped).ok().map(|bytes| (engine, bytes)))
}

/// The end of a string or a number. Any other byte is a token by itself.
fn token_end(text: &[u8], start: usize) -> usize {
    match text[start] {
        b'"' => closing_quote(text, start + 1) + 1,
        b'-' | b'0'..=b'9' => {
            start + text[start..].iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count()
        }
        _ => start + 1,
    }
}

fn closing_quote(text: &[u8], mut at: usize) -> usize {
    while let Some(offset) = text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text[at + offset] == b'"' {
            return at + offset;
        }
        at += offset + 2;
    }
    text.len()
}

/// The part of `range` that is inside `bounds`, counted from their start.
fn clip(range: &Range<usize>, bounds: &Range<usize>) -> Range<usize> {
    let within = |at: usize| at.clamp(bounds.start, bounds.end) - bounds.start;
    within(range.start)..within(range.end)
}

fn clip_all<'a>(hits: &[Hit<'a>], bounds: &Range<usize>) -> Vec<Hit<'a>> {
    let clipped = hits.iter().map(|hit| Hit { range: clip(&hit.range, bounds), label: hit.label });
    clipped.filter(|hit| !hit.range.is_empty()).collect()
}

fn quoted(content: &[u8]) -> Vec<u8> {
    [b"\"", content, b"\""].concat()
}
