//! Reads a message's head, and from it how the body is framed. Framing that is in doubt is an error.

use std::mem::MaybeUninit;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, TE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, Version};

use super::decode::Decoder;
use super::{Fault, MAX_FIELDS};
use crate::http::body::Body;
use crate::http::headers::{lists, members};

const MAX_TARGET_BYTES: usize = 65_534;
/// Of empty lines before a head, which old clients send after a body.
const MAX_LEADING_BYTES: usize = 16;
/// For those that are added on the way.
const SPARE_FIELDS: usize = 2;

/// A message that has no body yet.
pub(super) struct Head<M> {
    pub(super) message: M,
    pub(super) decoder: Decoder,
    /// Whether the connection may carry another.
    pub(super) keeps_alive: bool,
    pub(super) expects_continue: bool,
    pub(super) takes_trailers: bool,
}

/// What a head's fields say of this hop.
#[derive(Default)]
struct Hop {
    /// An error if there is one that cannot be read, or two that differ.
    length: Option<Result<u64, ()>>,
    /// Some servers send one, and no client does.
    has_list_of_lengths: bool,
    /// If there are transfer codings, whether the last is `chunked`.
    is_chunked: Option<bool>,
    says_close: bool,
    says_keep_alive: bool,
    expects_continue: bool,
    takes_trailers: bool,
}

/// The length of the head that `bytes` start with, if it is all there. No head ends in the first `searched` bytes.
pub(super) fn end(bytes: &[u8], searched: usize) -> Result<Option<usize>, Fault> {
    let leading = bytes.iter().take(MAX_LEADING_BYTES + 1).take_while(|byte| b"\r\n".contains(byte)).count();
    if leading > MAX_LEADING_BYTES {
        return Err(Fault::Malformed("too many empty lines before it"));
    }
    let from = leading.max(searched.saturating_sub(2));
    let mut lines = memchr::memchr_iter(b'\n', &bytes[from..]).map(|at| from + at + 1);
    Ok(lines.find_map(|line| match bytes[line..] {
        [b'\r', b'\n', ..] => Some(line + 2),
        [b'\n', ..] => Some(line + 1),
        _ => None,
    }))
}

/// None if `bytes` are the start of a head.
///
/// One with both a length and chunks is read by its chunks and keeps both fields, so that it can be refused on record.
pub(super) fn request(bytes: &Bytes) -> Result<Option<Head<Request<Body>>>, Fault> {
    let (mut fields, mut parsed) = ([MaybeUninit::uninit(); MAX_FIELDS], httparse::Request::new(&mut []));
    if !is_whole(bytes, parsed.parse_with_uninit_headers(bytes, &mut fields))? {
        return Ok(None);
    }
    let (method, target) = (parsed.method.unwrap_or_default(), parsed.path.unwrap_or_default());
    if target.len() > MAX_TARGET_BYTES {
        return Err(Fault::TargetTooLong);
    }
    let (mut request, mut hop, version) = (Request::default(), Hop::default(), version(parsed.version));
    *request.method_mut() =
        Method::from_bytes(method.as_bytes()).map_err(|_| Fault::Malformed("a bad method"))?;
    *request.uri_mut() = Uri::from_maybe_shared(bytes.slice_ref(target.as_bytes()))
        .map_err(|_| Fault::Malformed("a bad target"))?;
    *request.version_mut() = version;
    *request.headers_mut() = read_fields(bytes, parsed.headers, |name, value| hop.note(name, value))?;
    let decoder = match hop.decoder(version)? {
        _ if hop.has_list_of_lengths => return Err(Fault::Malformed("a bad Content-Length")),
        Some(Decoder::UntilClosed) => return Err(Fault::Malformed("a last coding other than `chunked`")),
        decoder => decoder.unwrap_or(Decoder::Done),
    };
    Ok(Some(hop.head(request, version, decoder)))
}

/// None if `bytes` are the start of a head.
pub(super) fn response(bytes: &Bytes, to: &Method) -> Result<Option<Head<Response<Body>>>, Fault> {
    let (mut fields, mut parsed) = ([MaybeUninit::uninit(); MAX_FIELDS], httparse::Response::new(&mut []));
    let config = httparse::ParserConfig::default();
    if !is_whole(bytes, config.parse_response_with_uninit_headers(&mut parsed, bytes, &mut fields))? {
        return Ok(None);
    }
    let status = StatusCode::from_u16(parsed.code.unwrap_or_default())
        .map_err(|_| Fault::Malformed("a bad status"))?;
    let (mut response, mut hop, version) = (Response::default(), Hop::default(), version(parsed.version));
    (*response.status_mut(), *response.version_mut()) = (status, version);
    *response.headers_mut() = read_fields(bytes, parsed.headers, |name, value| hop.note(name, value))?;
    let decoder = match to == Method::HEAD || ends_http(to, status) || !may_have_body(status) {
        true => Decoder::Done,
        false => hop.decoder(version)?.unwrap_or(Decoder::UntilClosed),
    };
    Ok(Some(hop.head(response, version, decoder)))
}

/// `bytes` end with their empty line.
pub(super) fn trailers(bytes: &Bytes) -> Result<HeaderMap, Fault> {
    let is_strict = bytes.split_inclusive(|byte| *byte == b'\n').all(|line| line.ends_with(b"\r\n"));
    match httparse::parse_headers(bytes, &mut [httparse::EMPTY_HEADER; MAX_FIELDS]) {
        Ok(httparse::Status::Complete((length, fields))) if is_strict && length == bytes.len() => {
            read_fields(bytes, fields, |_, _| ())
        }
        _ => Err(Fault::Malformed("bad trailers")),
    }
}

/// Whether what follows a response's head is no longer HTTP.
pub(super) fn ends_http(method: &Method, status: StatusCode) -> bool {
    status == StatusCode::SWITCHING_PROTOCOLS || method == Method::CONNECT && status.is_success()
}

pub(super) fn may_have_body(status: StatusCode) -> bool {
    !status.is_informational() && !matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
}

/// Digits alone: no sign and no space.
pub(super) fn number(digits: &[u8], radix: u32) -> Option<u64> {
    let add = |sum: u64, digit: &u8| {
        sum.checked_mul(radix.into())?.checked_add(char::from(*digit).to_digit(radix)?.into())
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}

fn is_whole(bytes: &[u8], parsed: httparse::Result<usize>) -> Result<bool, Fault> {
    match parsed {
        Ok(httparse::Status::Complete(length)) if length == bytes.len() => Ok(true),
        Ok(httparse::Status::Partial) => Ok(false),
        Err(httparse::Error::TooManyHeaders) => Err(Fault::HeadTooLarge),
        _ => Err(Fault::Malformed("a head that is not HTTP/1")),
    }
}

fn version(minor: Option<u8>) -> Version {
    if minor == Some(1) { Version::HTTP_11 } else { Version::HTTP_10 }
}

fn read_fields(
    bytes: &Bytes,
    fields: &[httparse::Header<'_>],
    mut note: impl FnMut(&HeaderName, &[u8]),
) -> Result<HeaderMap, Fault> {
    let mut headers = HeaderMap::with_capacity(fields.len() + SPARE_FIELDS);
    for field in fields {
        // httparse has checked all of a name but its length.
        let name = HeaderName::from_bytes(field.name.as_bytes()).map_err(|_| Fault::HeadTooLarge)?;
        let value = HeaderValue::from_maybe_shared(bytes.slice_ref(field.value));
        note(&name, field.value);
        headers.append(name, value.map_err(|_| Fault::Malformed("a bad field"))?);
    }
    Ok(headers)
}

impl Hop {
    fn note(&mut self, name: &HeaderName, value: &[u8]) {
        if name == CONTENT_LENGTH {
            self.has_list_of_lengths |= value.contains(&b',');
            for length in members(value).map(|digits| number(digits, 10).ok_or(())) {
                self.length =
                    Some(if self.length.is_none_or(|other| other == length) { length } else { Err(()) });
            }
        } else if name == TRANSFER_ENCODING {
            self.is_chunked = members(value).next_back().map(|last| last.eq_ignore_ascii_case(b"chunked"));
        } else if name == CONNECTION {
            self.says_close |= lists(value, "close");
            self.says_keep_alive |= lists(value, "keep-alive");
        } else if name == EXPECT {
            self.expects_continue = value.eq_ignore_ascii_case(b"100-continue");
        } else if name == TE {
            self.takes_trailers |= lists(value, "trailers");
        }
    }

    /// None if the fields do not say.
    fn decoder(&self, version: Version) -> Result<Option<Decoder>, Fault> {
        match (self.is_chunked, self.length) {
            (Some(_), _) if version == Version::HTTP_10 => Err(Fault::Malformed("a coding in HTTP/1.0")),
            (Some(true), _) => Ok(Some(Decoder::ChunkSize)),
            (Some(false), _) => Ok(Some(Decoder::UntilClosed)),
            (None, Some(Err(()))) => Err(Fault::Malformed("a bad Content-Length")),
            (None, Some(Ok(length))) => Ok(Some(Decoder::of_length(length))),
            (None, None) => Ok(None),
        }
    }

    fn head<M>(self, message: M, version: Version, decoder: Decoder) -> Head<M> {
        let is_modern = version == Version::HTTP_11;
        let is_ambiguous = self.is_chunked.is_some() && self.length.is_some();
        let is_last = self.says_close || is_ambiguous || decoder == Decoder::UntilClosed;
        Head {
            message,
            decoder,
            keeps_alive: !is_last && (is_modern || self.says_keep_alive),
            expects_continue: is_modern && self.expects_continue,
            takes_trailers: self.takes_trailers,
        }
    }
}
