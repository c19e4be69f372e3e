//! The `Bearer` challenge of a `WWW-Authenticate` header (RFC 9110 section 11.6.1, RFC 6750 section 3).

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;

use super::is_scope;

/// More than any server asks for at once.
const MAX_SCOPES: usize = 256;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Challenge {
    pub(crate) resource_metadata: Option<String>,
    pub(crate) scopes: Vec<String>,
    pub(crate) wants_more_scopes: bool,
}

impl Challenge {
    /// Empty if there is none.
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let mut challenge = Challenge::default();
        for header in headers.get_all(WWW_AUTHENTICATE) {
            for (name, value) in bearer_parameters(&String::from_utf8_lossy(header.as_bytes())) {
                match name.as_str() {
                    "resource_metadata" => challenge.resource_metadata = Some(value),
                    "scope" => challenge.scopes = scopes(value.split(' ')),
                    "error" => challenge.wants_more_scopes = value == "insufficient_scope",
                    _ => {}
                }
            }
        }
        challenge
    }

    /// Whether it is more than the bare `Bearer` with which a server turns down any key.
    pub(crate) fn speaks_of_oauth(&self) -> bool {
        self.resource_metadata.is_some()
    }
}

/// Those of a peer's words that can be scopes.
pub(super) fn scopes<'a>(words: impl Iterator<Item = &'a str>) -> Vec<String> {
    words.filter(|word| is_scope(word)).take(MAX_SCOPES).map(Into::into).collect()
}

/// A word that no `=` follows names a scheme, whose parameters come after it.
fn bearer_parameters(mut rest: &str) -> Vec<(String, String)> {
    const GAPS: [char; 3] = [' ', '\t', ','];
    let (mut found, mut is_bearer) = (Vec::new(), false);
    while let Some(start) = rest.find(|c| !GAPS.contains(&c)) {
        rest = &rest[start..];
        let (word, after) = rest.split_at(rest.find(|c| c == '=' || GAPS.contains(&c)).unwrap_or(rest.len()));
        let Some(after) = after.trim_start().strip_prefix('=').map(str::trim_start) else {
            (is_bearer, rest) = (word.eq_ignore_ascii_case("bearer"), after);
            continue;
        };
        let value;
        (value, rest) = after.strip_prefix('"').map(unquote).unwrap_or_else(|| {
            let (value, rest) = after.split_at(after.find(GAPS).unwrap_or(after.len()));
            (value.into(), rest)
        });
        found.extend(is_bearer.then(|| (word.to_ascii_lowercase(), value)));
    }
    found
}

/// Up to the closing quote, and what follows it.
fn unquote(text: &str) -> (String, &str) {
    let (mut value, mut chars) = (String::new(), text.chars());
    while let Some(next) = chars.next().filter(|next| *next != '"') {
        value.extend(if next == '\\' { chars.next() } else { Some(next) });
    }
    (value, chars.as_str())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(values: &[&str]) -> Challenge {
        Challenge::of(&values.iter().map(|value| (WWW_AUTHENTICATE, value.parse().unwrap())).collect())
    }

    #[test]
    fn only_the_bearer_challenge_is_read() {
        let expected = Challenge {
            resource_metadata: Some("https://a.test/m?x=1".into()),
            scopes: vec!["read".into(), "files:write".into()],
            wants_more_scopes: true,
        };
        let parameters = r#"error=insufficient_scope,Scope = "read  files:write", resource_metadata="https://a.test/m?x=1""#;
        for values in [
            &[&*format!("Bearer {parameters}")][..],
            &[&format!(r#"Negotiate abc==, Basic scope="no", bearer {parameters}, DPoP scope="no""#)],
            &[r#"Basic realm="Bearer scope=no""#, &format!(r#"Bearer realm="a\", scope=no", {parameters}"#)],
        ] {
            assert_eq!(read(values), expected, "{values:?}");
        }
        assert_eq!(read(&[r#"Basic scope="no""#]), Challenge::default());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_quoted_value_comes_back_whole_whatever_follows(value: String, junk in r#"[ ,="\\aé\u{a0}]{0,12}"#) {
            let quoted = value.replace('\\', r"\\").replace('"', r#"\""#);
            let found = bearer_parameters(&format!(r#"Bearer realm="{quoted}"{junk}"#));
            prop_assert_eq!(&found[0], &("realm".to_owned(), value));
        }
    }
}
