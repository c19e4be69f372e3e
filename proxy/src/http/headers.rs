//! Headers that belong to one hop, and readings of those that do not.

use std::borrow::Cow;

use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue};
use reeve_policies::network::is_same_header;

const OF_ONE_HOP: [&str; 9] = [
    "connection",
    "expect",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
];

/// With these a proxy tells a server which host or path was asked for, and the server takes that over the request's own.
const RETARGETING: [&str; 8] = [
    "forwarded",
    "x-forwarded-host",
    "x-forwarded-prefix",
    "x-forwarded-server",
    "x-forwarded-uri",
    "x-original-uri",
    "x-original-url",
    "x-rewrite-url",
];

pub(super) fn retargets(name: &HeaderName) -> bool {
    let name = name.as_str();
    RETARGETING.iter().any(|known| is_same_header(known, name))
}

pub(crate) fn remove_if(headers: &mut HeaderMap, is_unwanted: impl Fn(&HeaderName) -> bool) {
    if headers.keys().any(&is_unwanted) {
        let unwanted: Vec<_> = headers.keys().filter(|name| is_unwanted(name)).cloned().collect();
        unwanted.iter().for_each(|name| drop(headers.remove(name)));
    }
}

/// In lower case, with no parameters. Empty if there is none.
pub(crate) fn media_type(headers: &HeaderMap) -> Cow<'_, str> {
    let value = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let kind = value[..memchr::memchr(b';', value.as_bytes()).unwrap_or(value.len())].trim_ascii();
    if kind.bytes().any(|byte| byte.is_ascii_uppercase()) {
        kind.to_ascii_lowercase().into()
    } else {
        kind.into()
    }
}

/// Those of a comma-separated value.
pub(crate) fn members(value: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii)
}

/// Whether a comma-separated value has this member, in any case.
pub(crate) fn lists(value: &[u8], member: &str) -> bool {
    members(value).any(|listed| listed.eq_ignore_ascii_case(member.as_bytes()))
}

/// The headers that these values list.
pub(crate) fn names(values: &[HeaderValue]) -> impl Iterator<Item = HeaderName> {
    values.iter().flat_map(|value| members(value.as_bytes())).filter_map(|it| HeaderName::from_bytes(it).ok())
}

/// The members of a comma-separated header, in lower case.
pub(super) fn list(headers: &HeaderMap, name: HeaderName) -> Vec<String> {
    if !headers.contains_key(&name) {
        return Vec::new();
    }
    let all = headers.get_all(name).into_iter().flat_map(|value| members(value.as_bytes()));
    all.filter(|it| !it.is_empty()).map(|it| String::from_utf8_lossy(it).to_ascii_lowercase()).collect()
}

/// Whether the body has no transfer coding but `chunked`, which is the only one that is undone on the way.
pub(crate) fn is_plainly_framed(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
    codings
        .next()
        .is_none_or(|only| only.as_bytes().eq_ignore_ascii_case(b"chunked") && codings.next().is_none())
}

/// No honest client sends both a length and chunks.
pub(crate) fn is_framed_twice(headers: &HeaderMap) -> bool {
    headers.contains_key(TRANSFER_ENCODING) && headers.contains_key(CONTENT_LENGTH)
}

pub(super) fn asks_for_websocket(headers: &HeaderMap) -> bool {
    list(headers, UPGRADE) == ["websocket"]
}

/// `Upgrade` and `Host` stay, for the policy to see.
pub(super) fn strip_hop(headers: &mut HeaderMap) {
    if !headers.keys().any(|name| OF_ONE_HOP.contains(&name.as_str())) {
        return;
    }
    let takes_trailers = headers.get_all(TE).iter().any(|codings| lists(codings.as_bytes(), "trailers"));
    let connection: Vec<_> = headers.get_all(CONNECTION).iter().cloned().collect();
    for name in names(&connection).filter(|name| name != UPGRADE && name != HOST) {
        headers.remove(name);
    }
    remove_if(headers, |name| OF_ONE_HOP.contains(&name.as_str()));
    if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
}
