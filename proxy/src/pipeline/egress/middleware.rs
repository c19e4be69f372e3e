//! The built-in middleware, `openshell/regex`: it redacts `sk-` tokens in what an agent sends.

use bytes::Bytes;
use reeve_policies::schema::OnError;
use reeve_policies::{Host, Policy};

use super::Denial;
use crate::credentials::mentions_placeholder;

const OPENING: &[u8] = b"sk-";
const MIN_TOKEN_CHARS: usize = 16;
const REDACTED: &[u8] = b"[REDACTED]";

pub(super) fn selects(policy: &Policy, host: &Host) -> bool {
    policy.network().middlewares.iter().any(|middleware| middleware.selects(host))
}

/// Refuses `what`, which no middleware can read, unless all that select the host fail open.
pub(super) fn check_unread(policy: &Policy, host: &Host, what: &str) -> Result<(), Denial> {
    let mut selected = policy.network().middlewares.iter().filter(|middleware| middleware.selects(host));
    match selected.find(|middleware| middleware.on_error == OnError::FailClosed) {
        Some(strict) => {
            Err(Denial::new("middleware_denied", format!("{} cannot read {what}", strict.origin.id)))
        }
        None => Ok(()),
    }
}

/// None if there is no token in it.
pub(super) fn redact(text: &[u8]) -> Option<Bytes> {
    let (mut redacted, mut copied, mut from) = (Vec::new(), 0, 0);
    for start in memchr::memmem::find_iter(text, OPENING) {
        // The end of a word such as `task-`, unless the letter belongs to an escape: `\n`, `%3D`.
        let is_in_word = match text[..start] {
            [.., b'\\', _] | [.., b'%', _, _] | [] => false,
            [.., last] => last.is_ascii_alphanumeric(),
        };
        if start < from || is_in_word {
            continue;
        }
        let rest = &text[start + OPENING.len()..];
        let length =
            rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)).count();
        from = start + OPENING.len() + length;
        if length >= MIN_TOKEN_CHARS && !mentions_placeholder(&String::from_utf8_lossy(&rest[..length])) {
            redacted.extend_from_slice(&text[copied..start]);
            redacted.extend_from_slice(REDACTED);
            copied = from;
        }
    }
    (copied > 0).then(|| [&redacted, &text[copied..]].concat().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_go_and_words_stay() {
        let text = br"sk-0123456789abcdef a\nsk-proj-0123456789abcdef, k%3Dsk-0123456789abcdef";
        assert_eq!(redact(text).unwrap(), r"[REDACTED] a\n[REDACTED], k%3D[REDACTED]");
        assert_eq!(redact(b"sk-short risk-assessment-framework sk-REEVE-RESOLVE-ENV-KEY"), None);
    }
}
