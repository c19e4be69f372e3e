//! A JSON-RPC message as it arrived.

use std::fmt;
use std::ops::Deref;

use serde_json::Value;

/// Indexes like the JSON that it holds.
#[derive(Clone)]
pub(crate) struct Message {
    /// The exact text, for what parsing would lose.
    pub(crate) raw: String,
    json: Value,
}

impl Message {
    /// Text that is not JSON reads as null.
    pub(crate) fn new(raw: impl Into<String>) -> Self {
        let raw = raw.into();
        Message { json: raw.parse().unwrap_or_default(), raw }
    }

    #[track_caller]
    pub(crate) fn result(&self) -> &Value {
        self.get("result").unwrap_or_else(|| panic!("expected a result: {self:?}"))
    }

    #[track_caller]
    pub(crate) fn error_code(&self) -> i64 {
        self["error"]["code"].as_i64().unwrap_or_else(|| panic!("expected an error: {self:?}"))
    }

    /// The text of a tool's successful result.
    #[track_caller]
    pub(crate) fn text(&self) -> &str {
        assert_ne!(self.result()["isError"], true, "expected a success: {self:?}");
        self.result()["content"][0]["text"].as_str().unwrap_or_else(|| panic!("expected text: {self:?}"))
    }

    /// The text of a tool's failed result.
    #[track_caller]
    pub(crate) fn failure(&self) -> &str {
        assert_eq!(self.result()["isError"], true, "expected a failure: {self:?}");
        self.result()["content"][0]["text"].as_str().unwrap()
    }

    /// Checks that the policy refused this tool call, and returns the explanation.
    #[track_caller]
    pub(crate) fn assert_denied(&self) -> &str {
        assert!(self.failure().starts_with("Denied by policy:"), "expected a denial: {self:?}");
        self.failure()
    }
}

impl Deref for Message {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1500}", self.raw)
    }
}
