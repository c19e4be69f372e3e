//! What is pinned of a tool. A member that is absent is `null`, unless the revision of MCP could not have carried it:
//! then it is left out, and has yet to be seen.

use reeve_policies::json::{Json, Object};

use crate::text;

/// What a model is told of a tool, and the first revision that has each.
const PINNED: [&str; 5] = ["description", "inputSchema", "title", "outputSchema", "annotations"];
const SINCE: [&str; 5] = ["2024-11-05", "2024-11-05", "2025-06-18", "2025-06-18", "2025-03-26"];
const MAX_TOOL_BYTES: usize = 1 << 20;

/// With keys sorted and strings in one spelling, since a server's order and escapes may vary.
pub(super) fn pinned_part(definition: &str, revision: &str) -> Option<String> {
    let json = Json::parse(definition.as_bytes())
        .ok()
        .filter(|json| definition.len() <= MAX_TOOL_BYTES && json.check_strict().is_ok())?;
    let members = json.as_object().filter(|members| members.case_variant_of(&PINNED).is_none())?;
    Some(spelled(|at| members.get(PINNED[at]).or((revision >= SINCE[at]).then_some(Json::NULL))))
}

pub(super) fn changed_members(pin: &str, now: &str) -> Vec<&'static str> {
    let (pin, now) = (open(pin), open(now));
    PINNED.into_iter().filter(|key| pin.get(key).zip(now.get(key)).is_some_and(|(a, b)| a != b)).collect()
}

/// `now`, with the pin's members where it says nothing.
pub(super) fn overlaid(pin: &str, now: &str) -> String {
    let (pin, now) = (open(pin), open(now));
    spelled(|at| now.get(PINNED[at]).or(pin.get(PINNED[at])))
}

/// With each line of a description on a line of its own.
pub(super) fn readable(definition: &str) -> String {
    let members = open(definition);
    let given = spelled(|at| members.get(PINNED[at]).filter(|it| *it != Json::NULL));
    text::pretty(&given).replace("\\n", "\\n\n    ")
}

fn open(part: &str) -> Object<'_> {
    Json::parse(part.as_bytes()).ok().and_then(Json::as_object).unwrap_or_default()
}

fn spelled<'a>(member: impl Fn(usize) -> Option<Json<'a>>) -> String {
    let members = PINNED.into_iter().enumerate().filter_map(|(at, key)| Some((key, member(at)?)));
    let all = members.fold(Object::default(), |all, (key, value)| all.with(key, value));
    all.to_buf().as_json().canonical().text().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "2024-11-05";
    const NEW: &str = "2025-06-18";

    #[test]
    fn only_what_a_model_reads_counts_as_a_change() {
        let pin =
            r#"{"name":"a","description":"x","title":"T","inputSchema":{"a":1,"b":12345678901234567890123}}"#;
        for (now, expected) in [
            (
                r#"{"inputSchema":{"b":12345678901234567890123, "a":1},"description":"\u0078","_meta":{}}"#,
                vec![],
            ),
            (r#"{"description":"x","inputSchema":{"a":1,"b":12345678901234567890124}}"#, vec!["inputSchema"]),
            (
                r#"{"title":"U","inputSchema":{"a":1,"b":12345678901234567890123}}"#,
                vec!["description", "title"],
            ),
        ] {
            let [pin, now] = [pin, now].map(|it| pinned_part(it, OLD).unwrap());
            assert_eq!(changed_members(&pin, &now), expected, "{now}");
        }
        for unclear in
            [r#"{"description":"x","description":"y"}"#, r#"{"description":"x","Description":"y"}"#]
        {
            assert_eq!(pinned_part(unclear, OLD), None);
        }
    }

    #[test]
    fn a_member_may_come_or_go_only_with_a_revision_that_lacks_it() {
        let [bare, titled] = [r#"{"description":"x"}"#, r#"{"description":"x","title":"T"}"#];
        for (pin, now, is_change) in [
            ((bare, OLD), (titled, NEW), false),
            ((titled, NEW), (bare, OLD), false),
            ((bare, NEW), (titled, NEW), true),
            ((bare, NEW), (titled, OLD), true),
            ((titled, NEW), (bare, NEW), true),
        ] {
            let [pin, now] = [pin, now].map(|(tool, revision)| pinned_part(tool, revision).unwrap());
            assert_eq!(changed_members(&pin, &now) == ["title"], is_change, "{pin} {now}");
            assert!(is_change || overlaid(&pin, &now) == pinned_part(titled, NEW).unwrap());
        }
    }

    #[test]
    fn a_tool_past_a_mebibyte_cannot_be_pinned() {
        let is_pinned =
            |bytes| pinned_part(&format!(r#"{{"title":"{}"}}"#, "x".repeat(bytes)), NEW).is_some();
        assert_eq!([(1 << 20) - 12, (1 << 20) - 11].map(is_pinned), [true, false]);
    }
}
