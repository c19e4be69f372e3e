//! W3C Trace Context, in HTTP's headers and in MCP's `_meta`.

use std::fmt;

use http::HeaderMap;
use reeve_policies::json::Object;

const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";
const MAX_STATE_BYTES: usize = 512;

/// A span, as the next hop is told of it. It displays as a `traceparent`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Context {
    pub(super) trace: u128,
    pub(super) span: u64,
    pub(super) is_sampled: bool,
    pub(super) state: Option<String>,
}

impl Context {
    pub(crate) fn in_headers(headers: &HeaderMap) -> Option<Self> {
        let mut parents = headers.get_all(PARENT).iter();
        let parent = parents.next().filter(|_| parents.next().is_none())?.to_str().ok()?;
        let states: Vec<_> = headers.get_all(STATE).iter().filter_map(|state| state.to_str().ok()).collect();
        Context::parse(parent, &states.join(","))
    }

    pub(crate) fn in_params(params: &Object<'_>) -> Option<Self> {
        let meta = params.get_object("_meta")?;
        Context::parse(&meta.get_str(PARENT)?, &meta.get_str(STATE).unwrap_or_default())
    }

    /// A later version may have more fields, and is read as far as this one goes.
    fn parse(parent: &str, state: &str) -> Option<Self> {
        let mut fields = parent.split('-');
        let mut field = |digits| {
            let is_hex = |text: &&str| {
                text.len() == digits && text.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
            };
            u128::from_str_radix(fields.next().filter(is_hex)?, 16).ok()
        };
        let (version, trace, span, flags) = (field(2)?, field(32)?, field(16)?, field(2)?);
        let is_valid = version != 0xff && trace != 0 && span != 0 && (version > 0 || fields.next().is_none());
        let is_fit =
            (1..=MAX_STATE_BYTES).contains(&state.len()) && state.bytes().all(|it| matches!(it, b' '..=b'~'));
        is_valid.then(|| Context {
            trace,
            span: span as u64,
            is_sampled: flags & 1 == 1,
            state: is_fit.then(|| state.into()),
        })
    }

    /// Each key with its value. One with none is to be removed.
    pub(crate) fn fields(&self) -> [(&'static str, Option<String>); 2] {
        [(PARENT, Some(self.to_string())), (STATE, self.state.clone())]
    }

    pub(crate) fn write(&self, headers: &mut HeaderMap) {
        for (name, value) in self.fields() {
            match value.and_then(|value| value.try_into().ok()) {
                Some(value) => headers.insert(name, value),
                None => headers.remove(name),
            };
        }
    }

    pub(super) fn trace_id(&self) -> String {
        format!("{:032x}", self.trace)
    }
}

impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{:02x}", self.trace, self.span, u8::from(self.is_sampled))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01";

    #[test]
    fn a_parent_is_read_as_the_recommendation_says() {
        let read = |text: &str| Context::parse(text, "").map(|context| context.to_string());
        for same in [GOOD.into(), format!("cc{}-more", &GOOD[2..]), GOOD.replace("-01", "-09")] {
            assert_eq!(read(&same).as_deref(), Some(GOOD), "{same}");
        }
        for bad in [
            format!("{GOOD}-more"),
            format!("ff{}", &GOOD[2..]),
            format!("cc{}x", &GOOD[2..]),
            GOOD.to_uppercase(),
            GOOD.replace("-00f", "-+0f"),
            GOOD.replace("00f067aa0ba902b7", "0000000000000000"),
            format!("00-{:032}-00f067aa0ba902b7-01", 0),
            GOOD[..54].into(),
            String::new(),
        ] {
            assert_eq!(read(&bad), None, "{bad}");
        }
    }

    #[test]
    fn only_a_short_printable_state_is_kept() {
        let state = |text: &str| Context::parse(GOOD, text).unwrap().state;
        assert_eq!(state("a=1, b=2").as_deref(), Some("a=1, b=2"));
        assert_eq!([state(""), state("a=1\r\nx: y"), state(&"a".repeat(513))], [None, None, None]);
    }
}
