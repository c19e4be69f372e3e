//! Resolves placeholders in what the operator wrote. Nothing that an agent sends comes through here.

use std::fmt;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::placeholder::{self, Placeholder};
use super::{Secret, Supply};
use crate::oauth::Account;

pub(crate) const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
pub(super) const IN_PATH: &AsciiSet = &IN_QUERY.remove(b':').remove(b'@');

/// Operator-written text with its placeholders resolved. `Debug` and `Display` show what was written.
#[derive(Clone, PartialEq)]
pub struct Filled {
    template: String,
    value: Secret,
}

impl Filled {
    /// Text that is used as it stands.
    pub fn plain(text: impl Into<String>) -> Self {
        let template = text.into();
        Filled { value: template.as_str().into(), template }
    }

    /// The same URL, with a path in place of any `/` at its end.
    #[must_use]
    pub fn with_path(&self, path: &str) -> Self {
        let join = |base: &str| format!("{}{path}", base.trim_end_matches('/'));
        Filled { template: join(&self.template), value: join(self.expose()).as_str().into() }
    }

    /// With its placeholders.
    pub fn written(&self) -> &str {
        &self.template
    }

    pub fn expose(&self) -> &str {
        self.value.expose()
    }
}

impl fmt::Display for Filled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.template.fmt(f)
    }
}

impl fmt::Debug for Filled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.template.fmt(f)
    }
}

#[derive(Debug, Clone)]
pub struct Credential {
    pub provider: String,
    pub key: String,
    pub secret: Supply,
    /// The servers that may be given it.
    pub servers: Vec<String>,
}

/// The credentials of every provider.
#[derive(Debug, Clone, Default)]
pub struct Credentials(pub Vec<Credential>);

/// What a template will be used as, which decides how a secret is encoded and what it may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Url,
    /// The path of a URL, by itself.
    Path,
    /// The query of a URL, by itself.
    Query,
    Header,
    Env,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FillError {
    #[error("a placeholder is malformed")]
    Malformed,
    #[error("no provider has a credential named `{key}`")]
    Unknown { key: String },
    #[error("`{key}` belongs to the provider `{provider}`, which does not name this server")]
    NotGranted { key: String, provider: String },
    #[error("the providers `{first}` and `{second}` both give `{key}` here")]
    Ambiguous { key: String, first: String, second: String },
    #[error("`{key}` holds a line break or another control character, which cannot be sent here")]
    Control { key: String },
    #[error("`{key}` can be the whole URL, or part of its path or query, and nothing else")]
    Misplaced { key: String },
    #[error("`{key}` is an OAuth token, which changes too often to be written in here")]
    Renewed { key: String },
}

impl Credentials {
    pub fn fill(&self, template: &str, server: &str, place: Place) -> Result<Filled, FillError> {
        self.fill_for(template, Some(server), place, &mut Vec::new())
    }

    /// For text that is no server's, and may use any credential. `used` gains the provider and key of each.
    pub fn fill_unbound(
        &self,
        template: &str,
        place: Place,
        used: &mut Vec<(String, String)>,
    ) -> Result<Filled, FillError> {
        self.fill_for(template, None, place, used)
    }

    /// The account behind a header's value, if that is `Bearer` and the placeholder of one of this server's tokens.
    pub fn bearer(&self, template: &str, server: &str) -> Option<Arc<Account>> {
        let (_, token) =
            template.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))?;
        let found = placeholder::all(token).next().filter(|found| found.range.len() == token.len())?;
        match &self.granted(&found, Some(server)).ok()?.secret {
            Supply::Fixed(_) => None,
            Supply::Renewed(account) => Some(account.clone()),
        }
    }

    fn fill_for(
        &self,
        template: &str,
        server: Option<&str>,
        place: Place,
        used: &mut Vec<(String, String)>,
    ) -> Result<Filled, FillError> {
        let (mut value, mut copied) = (String::new(), 0);
        for found in placeholder::all(template) {
            let Credential { provider, key, secret, .. } = self.granted(&found, server)?;
            let Supply::Fixed(secret) = secret else { return Err(FillError::Renewed { key: key.clone() }) };
            let secret = secret.expose();
            // A variable may hold a key of several lines.
            if place != Place::Env && secret.contains(char::is_control) {
                return Err(FillError::Control { key: key.clone() });
            }
            value.push_str(&template[copied..found.range.start]);
            let misplaced = || FillError::Misplaced { key: key.clone() };
            let reserved = match place {
                Place::Url if found.range.len() < template.len() => {
                    Some(reserved_after(&value, secret).ok_or_else(misplaced)?)
                }
                Place::Path if matches!(secret, "." | "..") => return Err(misplaced()),
                Place::Path => Some(IN_PATH),
                Place::Query => Some(IN_QUERY),
                Place::Url | Place::Header | Place::Env => None,
            };
            match reserved {
                Some(reserved) => value.extend(utf8_percent_encode(secret, reserved)),
                None => value.push_str(secret),
            }
            used.push((provider.clone(), key.clone()));
            copied = found.range.end;
        }
        value.push_str(&template[copied..]);
        Ok(Filled { template: template.into(), value: value.as_str().into() })
    }

    fn granted(&self, found: &Placeholder<'_>, server: Option<&str>) -> Result<&Credential, FillError> {
        if found.key.is_empty() {
            return Err(FillError::Malformed);
        }
        let mut spellings = [Some(found.key), found.unversioned_key()].into_iter().flatten();
        let known = spellings.find_map(|key| self.0.iter().find(|credential| credential.key == key));
        let Credential { key, provider, .. } =
            known.ok_or_else(|| FillError::Unknown { key: found.key.into() })?;
        let mut granted = self.0.iter().filter(|credential| {
            credential.key == *key
                && server.is_none_or(|server| credential.servers.iter().any(|name| name == server))
        });
        match (granted.next(), granted.next()) {
            (Some(credential), None) => Ok(credential),
            (Some(first), Some(second)) => Err(FillError::Ambiguous {
                key: key.clone(),
                first: first.provider.clone(),
                second: second.provider.clone(),
            }),
            (None, _) => Err(FillError::NotGranted { key: key.clone(), provider: provider.clone() }),
        }
    }
}

/// What must be encoded of a secret that follows `url`. `None` where it would go to DNS, nowhere, or up the path.
fn reserved_after(url: &str, secret: &str) -> Option<&'static AsciiSet> {
    let (_, after_scheme) = url.split_once("://").filter(|_| !url.contains('#'))?;
    if after_scheme.contains('?') {
        Some(IN_QUERY)
    } else {
        (after_scheme.trim_start_matches('/').contains('/') && !matches!(secret, "." | ".."))
            .then_some(IN_PATH)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn credential(provider: &str, secret: &str, server: &str) -> Credential {
        Credential {
            provider: provider.into(),
            key: "KEY".into(),
            secret: Supply::Fixed(secret.into()),
            servers: vec![server.into()],
        }
    }

    fn fill(template: &str, secret: &str, place: Place) -> Result<String, FillError> {
        let filled = Credentials(vec![credential("p", secret, "s")]).fill(template, "s", place)?;
        assert_eq!((filled.to_string(), format!("{filled:?}")), (template.into(), format!("{template:?}")));
        Ok(filled.expose().into())
    }

    #[test]
    fn every_spelling_resolves() {
        let stable = format!("openshell:resolve:env:s{}_KEY", "a1".repeat(32));
        for spelling in [
            "reeve:resolve:env:KEY",
            "openshell:resolve:env:KEY",
            "openshell:resolve:env:v12_KEY",
            &stable,
            "xoxb-OPENSHELL-RESOLVE-ENV-KEY",
        ] {
            assert_eq!(
                fill(&format!("a {spelling}, {spelling}"), "tok", Place::Header).unwrap(),
                "a tok, tok"
            );
        }
    }

    #[test]
    fn a_secret_is_never_read_as_a_template() {
        let filled = fill("reeve:resolve:env:KEY", "reeve:resolve:env:OTHER", Place::Env);
        assert_eq!(filled.unwrap(), "reeve:resolve:env:OTHER");
    }

    #[test]
    fn a_url_encodes_as_the_place_needs() {
        let url = |template: &str, secret| {
            fill(&template.replace('$', "reeve:resolve:env:KEY"), secret, Place::Url)
        };
        assert_eq!(
            url("https://h/bot$/x?k=$", "1:a/b&é").unwrap(),
            "https://h/bot1:a%2Fb%26%C3%A9/x?k=1%3Aa%2Fb%26%C3%A9"
        );
        assert_eq!(url("$", "https://h/a?b=c").unwrap(), "https://h/a?b=c");
        for (template, secret) in
            [("https://$.h/", "a"), ("https://u:$@h/", "a"), ("https://h/#$", "a"), ("https://h/$", "..")]
        {
            assert_eq!(url(template, secret), Err(FillError::Misplaced { key: "KEY".into() }), "{template}");
        }
    }

    #[test]
    fn only_a_variable_may_hold_a_line_break() {
        assert_eq!(fill("reeve:resolve:env:KEY", "a\r\nb", Place::Env).unwrap(), "a\r\nb");
        for place in [Place::Header, Place::Url] {
            assert_eq!(
                fill("reeve:resolve:env:KEY", "a\r\nb", place),
                Err(FillError::Control { key: "KEY".into() })
            );
        }
    }

    #[test]
    fn a_server_gets_only_what_a_provider_gives_it() {
        let credentials = Credentials(vec![
            credential("work", "w", "a"),
            credential("home", "h", "b"),
            credential("x", "x", "c"),
            credential("y", "y", "c"),
        ]);
        let fill = |template, server| credentials.fill(template, server, Place::Env);
        assert_eq!(fill("reeve:resolve:env:KEY", "b").unwrap().expose(), "h");
        assert!(matches!(fill("reeve:resolve:env:KEY", "c"), Err(FillError::Ambiguous { .. })));
        assert!(matches!(fill("reeve:resolve:env:KEY", "d"), Err(FillError::NotGranted { .. })));
        assert!(matches!(fill("reeve:resolve:env:KEY2", "a"), Err(FillError::Unknown { .. })));
        assert_eq!(fill("reeve:resolve:file:KEY", "a"), Err(FillError::Malformed));
    }
}
