//! Headers that belong to one hop, and readings of those that do not.

use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, TE, TRANSFER_ENCODING, UPGRADE};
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
    RETARGETING.iter().any(|known| is_same_header(known, name.as_str()))
}

pub(crate) fn remove_if(headers: &mut HeaderMap, is_unwanted: impl Fn(&HeaderName) -> bool) {
    let unwanted: Vec<_> = headers.keys().filter(|name| is_unwanted(name)).cloned().collect();
    unwanted.iter().for_each(|name| drop(headers.remove(name)));
}

/// In lower case, with no parameters. Empty if there is none.
pub(crate) fn media_type(headers: &HeaderMap) -> String {
    let value = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    value.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// The members of a comma-separated header, in lower case.
pub(super) fn list(headers: &HeaderMap, name: HeaderName) -> Vec<String> {
    let values =
        headers.get_all(name).into_iter().flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    let members = values.map(<[u8]>::trim_ascii).filter(|member| !member.is_empty());
    members.map(|member| String::from_utf8_lossy(member).to_ascii_lowercase()).collect()
}

/// Whether the body has no transfer coding but `chunked`, which is the only one that is undone on the way.
pub(crate) fn is_plainly_framed(headers: &HeaderMap) -> bool {
    !headers.contains_key(TRANSFER_ENCODING) || list(headers, TRANSFER_ENCODING) == ["chunked"]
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
    let takes_trailers = list(headers, TE).iter().any(|coding| coding == "trailers");
    for named in list(headers, CONNECTION).iter().filter(|name| !matches!(name.as_str(), "upgrade" | "host"))
    {
        headers.remove(named);
    }
    OF_ONE_HOP.iter().for_each(|name| drop(headers.remove(*name)));
    if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
}
