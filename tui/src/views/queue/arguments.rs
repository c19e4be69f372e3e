//! A tool call's arguments, out of the envelope that would push them off a small screen.

use std::collections::HashMap;

use serde_json::value::RawValue;

/// As they were written, for a call through the gateway. Any other request has no part that can stand for the whole.
pub(super) fn of(request: &str) -> Option<String> {
    member(request, "server")?;
    let arguments = member(member(member(request, "body")?, "params")?, "arguments")?;
    // They were laid out as a part of the request, and their closing line tells how far in.
    let last = arguments.rsplit_once('\n').map_or("", |(_, last)| last);
    let indent = &last[..last.len() - last.trim_start_matches(' ').len()];
    Some(arguments.replace(&format!("\n{indent}"), "\n"))
}

fn member<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    Some(serde_json::from_str::<HashMap<String, &RawValue>>(object).ok()?.get(name)?.get())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_gateway_call_has_them() {
        let body =
            "\"body\": {\"params\": {\"arguments\": {\n      \"n\": 123456789012345678901234.0\n    }}}";
        let call = format!("{{\"server\": \"s\", {body}}}");
        assert_eq!(of(&call).as_deref(), Some("{\n  \"n\": 123456789012345678901234.0\n}"));
        assert_eq!(of(&call[..call.len() - 1]), None);
        assert_eq!(of(&format!("{{\"host\": \"h\", {body}}}")), None);
    }
}
