//! The JSON-RPC 2.0 envelope. Payloads stay text, and a message is always written out from its parsed parts,
//! so the reader at the other end sees the envelope that was judged.

use serde_json::json;

use crate::json::{Json, JsonBuf, JsonError, Kind, Object};

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;

const ENVELOPE_KEYS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];

/// The longest `id` or `method`, in bytes.
pub const MAX_NAME_BYTES: usize = 1024;

#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    Request {
        id: JsonBuf,
        call: Call,
    },
    Notification(Call),
    /// The id is `null` when the sender could not tell which request failed.
    Response {
        id: JsonBuf,
        reply: Reply,
    },
}

/// A request or notification without its id.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub method: String,
    pub params: Option<JsonBuf>,
    /// Members of the envelope that JSON-RPC does not define, as an object.
    pub extra: Option<JsonBuf>,
}

/// A response without its id.
#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    /// The `result`, or the `error` object.
    pub outcome: Result<JsonBuf, JsonBuf>,
    /// Members of the envelope that JSON-RPC does not define, as an object.
    pub extra: Option<JsonBuf>,
}

/// Why a message was refused, with the JSON-RPC error code for it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Malformed {
    pub code: i64,
    pub reason: String,
}

impl Malformed {
    pub fn request(reason: impl Into<String>) -> Self {
        Malformed { code: INVALID_REQUEST, reason: reason.into() }
    }

    pub fn params(reason: impl Into<String>) -> Self {
        Malformed { code: INVALID_PARAMS, reason: reason.into() }
    }
}

impl From<JsonError> for Malformed {
    fn from(error: JsonError) -> Self {
        let code = if matches!(error, JsonError::Syntax(_)) { PARSE_ERROR } else { INVALID_REQUEST };
        Malformed { code, reason: error.to_string() }
    }
}

impl Message {
    /// Reads a message that will be judged: nothing anywhere in it may be ambiguous.
    pub fn parse_strict(json: Json<'_>) -> Result<Self, Malformed> {
        json.check_strict()?;
        Self::parse(json)
    }

    /// Reads the envelope and leaves the payload unopened. What will be judged must have passed the strict checks.
    pub fn parse(json: Json<'_>) -> Result<Self, Malformed> {
        let mut envelope = json
            .as_object()
            .ok_or_else(|| Malformed::request("a message must be a JSON object with unique keys"))?;
        refuse_case_variants(&envelope, &ENVELOPE_KEYS).map_err(Malformed::request)?;
        let [version, id, method, params, result, error] = ENVELOPE_KEYS.map(|key| envelope.remove(key));
        if version.and_then(Json::as_str).as_deref() != Some("2.0") {
            return Err(Malformed::request(r#"a message needs "jsonrpc": "2.0""#));
        }
        if id.is_some_and(|id| id.kind() != Kind::Null && !is_id(id)) {
            return Err(Malformed::request("an id must be a short string or a number"));
        }
        let extra = (!envelope.is_empty()).then(|| envelope.to_buf());
        let outcome = match (method, result, error) {
            (Some(method), None, None) => {
                let call = Call { extra, ..Call::read(method, params)? };
                return Ok(match id {
                    Some(id) => Message::Request { id: id.to_buf(), call },
                    None => Message::Notification(call),
                });
            }
            (None, Some(result), None | Some(Json::NULL)) if id.is_some() => Ok(result.to_buf()),
            (None, None | Some(Json::NULL), Some(error)) if error.kind() == Kind::Object => {
                Err(error.to_buf())
            }
            _ => return Err(Malformed::request("a message needs one of method, result and error")),
        };
        Ok(Message::Response { id: id.unwrap_or(Json::NULL).to_buf(), reply: Reply { outcome, extra } })
    }

    /// The message on one line, which is what stdio and SSE framing need.
    pub fn to_line(&self) -> Vec<u8> {
        let mut line = Vec::from(br#"{"jsonrpc":"2.0""#);
        let mut member = |key: &str, value: &str| {
            line.reserve(key.len() + value.len() + 16);
            [",\"", key, "\":", value].iter().for_each(|part| line.extend_from_slice(part.as_bytes()));
        };
        if let Message::Request { id, .. } | Message::Response { id, .. } = self {
            member("id", id.text());
        }
        let extra = match self {
            Message::Request { call, .. } | Message::Notification(call) => {
                member("method", JsonBuf::string(&call.method).text());
                call.params.iter().for_each(|params| member("params", params.text()));
                &call.extra
            }
            Message::Response { reply, .. } => {
                match &reply.outcome {
                    Ok(result) => member("result", result.text()),
                    Err(error) => member("error", error.text()),
                }
                &reply.extra
            }
        };
        match extra {
            Some(extra) => line.extend(b",".iter().chain(&extra.text().as_bytes()[1..])),
            None => line.push(b'}'),
        }
        // JSON escapes line breaks inside strings, so any that remain are white space.
        let mut from = 0;
        while let Some(offset) = memchr::memchr2(b'\n', b'\r', &line[from..]) {
            from += offset;
            line[from] = b' ';
        }
        line
    }
}

impl Call {
    pub fn new(method: impl Into<String>, params: Option<JsonBuf>) -> Self {
        Call { method: method.into(), params, extra: None }
    }

    fn read(method: Json<'_>, params: Option<Json<'_>>) -> Result<Self, Malformed> {
        let method = method
            .as_str()
            .filter(|method| method.len() <= MAX_NAME_BYTES)
            .ok_or_else(|| Malformed::request("a method must be a short string"))?;
        Ok(Call::new(method, params.map(Json::to_buf)))
    }

    /// The members of `params`; none if it is absent or not an object.
    pub fn params(&self) -> Object<'_> {
        self.params.as_ref().and_then(|params| params.as_json().as_object()).unwrap_or_default()
    }

    /// One of them, of a call that has passed the strict checks. What follows it is not read.
    pub fn param(&self, key: &str) -> Option<Json<'_>> {
        self.params.as_ref()?.as_json().first(key)
    }
}

impl Reply {
    pub fn result(result: impl Into<JsonBuf>) -> Self {
        Reply { outcome: Ok(result.into()), extra: None }
    }

    pub fn error(code: i64, message: &str) -> Self {
        Reply { outcome: Err(json!({ "code": code, "message": message }).into()), extra: None }
    }

    pub fn error_with_data(code: i64, message: &str, data: serde_json::Value) -> Self {
        Reply { outcome: Err(json!({ "code": code, "message": message, "data": data }).into()), extra: None }
    }

    pub fn error_code(&self) -> Option<i64> {
        self.outcome.as_ref().err()?.as_json().get("code")?.as_i64()
    }
}

impl From<Malformed> for Reply {
    fn from(malformed: Malformed) -> Self {
        Reply::error(malformed.code, &malformed.reason)
    }
}

/// Whether a value can identify a request.
pub fn is_id(value: Json<'_>) -> bool {
    matches!(value.kind(), Kind::String | Kind::Number) && value.text().len() <= MAX_NAME_BYTES
}

/// Some parsers match keys without regard to case, and would read `Method` where we read `method`.
pub(crate) fn refuse_case_variants(object: &Object<'_>, known: &[&str]) -> Result<(), String> {
    match object.case_variant_of(known) {
        Some(key) => Err(format!("the key {key:?} differs from one of the protocol's only in letter case")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Message, Malformed> {
        Message::parse_strict(Json::parse(text.as_bytes())?)
    }

    #[test]
    fn a_message_is_written_on_one_line_with_its_unknown_members() {
        let message =
            parse("{\"x\":1,\"id\":7,\"jsonrpc\":\"2.0\",\"method\":\"m\",\"params\":{\r\n\"a\":\"\\n\"}}");
        let line = String::from_utf8(message.unwrap().to_line()).unwrap();
        assert_eq!(line, r#"{"jsonrpc":"2.0","id":7,"method":"m","params":{  "a":"\n"},"x":1}"#);
    }

    #[test]
    fn each_fault_has_its_code() {
        for (text, code) in [
            (r#"{"jsonrpc":"2.0","id":1,"method":"m""#, PARSE_ERROR),
            (r#"{"id":1,"method":"m"}"#, INVALID_REQUEST),
            (r#"{"jsonrpc":"2.0","id":1,"method":7}"#, INVALID_REQUEST),
            (r#"{"jsonrpc":"2.0","id":{},"method":"m"}"#, INVALID_REQUEST),
            (r#"{"jsonrpc":"2.0","id":1,"method":"m","Method":"n"}"#, INVALID_REQUEST),
            (r#"{"jsonrpc":"2.0","id":1,"method":"m","result":{}}"#, INVALID_REQUEST),
            (r#"{"jsonrpc":"2.0","id":1,"result":{},"error":{}}"#, INVALID_REQUEST),
            (r#"{"jsonrpc":"2.0","id":1,"method":"m","params":{"a":1,"a":2}}"#, INVALID_REQUEST),
            ("7", INVALID_REQUEST),
        ] {
            assert_eq!(parse(text).unwrap_err().code, code, "{text}");
        }
    }

    #[test]
    fn an_error_may_lack_an_id() {
        let Ok(Message::Response { id, reply }) = parse(r#"{"jsonrpc":"2.0","error":{"code":-1}}"#) else {
            panic!("not a response")
        };
        assert_eq!((id.text(), reply.error_code()), ("null", Some(-1)));
    }
}
