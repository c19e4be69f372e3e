//! Results that a CI system pins to a line of a file.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reeve_policies::text::printable;
use serde_json::{Value, json};

use super::Checked;
use crate::{Outcome, VERSION};

const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const RULES: [(&str, &str); 4] = [
    ("exceeds_boundary", "The policy allows something that its boundary does not"),
    ("unsupported", "The policy has a part that cannot be proved"),
    ("inconclusive", "The proof did not finish"),
    ("error", "The policy or its boundary does not load"),
];

impl Checked {
    /// The rule's file, line and column. A default or a preset is pinned to the top of the candidate.
    fn place(&self) -> (&str, usize, usize) {
        let written =
            self.outcome.rule().and_then(|rule| Some((rule.file.as_deref()?, rule.line?, rule.column?)));
        let (file, line, column) =
            written.filter(|(file, ..)| !file.starts_with("preset:")).unwrap_or((&self.candidate, 1, 1));
        (file.trim_start_matches("./"), line, column)
    }

    fn message(&self) -> String {
        let mut lines = vec![format!("Against {}, {}", printable(&self.boundary), self.outcome)];
        if let Outcome::Exceeds(example) = &self.outcome {
            lines.extend(
                example.request.iter().map(|request| format!("Request: {}", printable(request.get()))),
            );
            lines.extend(example.hint.iter().map(|hint| format!("Hint: {hint}")));
        }
        lines.join("\n")
    }
}

/// SARIF 2.1.0.
pub(super) fn sarif(all: &[Checked]) -> Value {
    let results = all.iter().filter(|one| !one.outcome.is_within()).map(|one| {
        let (file, line, column) = one.place();
        json!({
            "ruleId": one.outcome.result(),
            "level": "error",
            "message": { "text": one.message() },
            "locations": [{ "physicalLocation": {
                "artifactLocation": { "uri": utf8_percent_encode(file, ESCAPED_IN_URI).to_string() },
                "region": { "startLine": line, "startColumn": column },
            }}],
        })
    });
    let rules = RULES.map(|(id, text)| json!({ "id": id, "shortDescription": { "text": text } }));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": crate::PROGRAM, "version": VERSION, "rules": rules } },
            "columnKind": "unicodeCodePoints",
            "results": results.collect::<Vec<_>>(),
        }],
    })
}

/// One workflow command. Escaping keeps a policy's text from starting another.
pub(super) fn github(one: &Checked) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let (file, line, column) = one.place();
    let file = data(file).replace(':', "%3A").replace(',', "%2C");
    let level = if one.outcome.is_within() { "notice" } else { "error" };
    format!(
        "::{level} file={file},line={line},col={column},title={}::{}\n",
        one.outcome.result(),
        data(&one.message())
    )
}
