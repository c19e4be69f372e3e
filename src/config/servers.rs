//! The `servers` section.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use http::{HeaderName, HeaderValue};
use reeve_policies::text::closest;
use reeve_policies::yaml::Spanned;
use reeve_policies::{Diagnostic, Span};
use reeve_proxy::credentials::{Credentials, FillError, Filled, Place, mentions_placeholder};
use reeve_proxy::settings::{Confinement, Program, Remote, ServerSettings, Transport, Wire};
use url::Url;

use super::loader::{Loader, check_words};
use super::schema::{self, Server, Text};

pub(crate) const MAX_SERVER_NAME_CHARS: usize = 32;

/// All that a child inherits from Reeve's environment, along with `LC_*`.
const BASE_ENV: &[&str] =
    &["HOME", "LANG", "LANGUAGE", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"];

/// Headers that belong to HTTP's framing or to MCP, along with `Mcp-*`.
const OWN_HEADERS: &[&str] = &[
    "accept",
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "host",
    "keep-alive",
    "last-event-id",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// What is needed to resolve one server's placeholders.
struct Filler<'a> {
    server: &'a str,
    credentials: &'a Credentials,
}

impl Loader<'_> {
    pub(super) fn server(
        &mut self,
        name: &Text,
        server: &Server,
        credentials: &Credentials,
        confinement: Confinement,
    ) -> Result<ServerSettings, Diagnostic> {
        check_name(name)?;
        let filler = Filler { server: name, credentials };
        if server.image.is_none() {
            only_with("image", [("args", span(&server.args)), ("backend", span(&server.backend))])?;
        }
        let transport = match (server.command.is_some() || server.image.is_some(), &server.url) {
            (true, None) => {
                only_with(
                    "url",
                    [
                        ("headers", span(&server.headers)),
                        ("transport", span(&server.transport)),
                        ("oauth", span(&server.oauth)),
                    ],
                )?;
                Transport::Stdio(self.program(server, &filler, confinement)?)
            }
            (false, Some(url)) => {
                only_with(
                    "command",
                    [
                        ("env", span(&server.env)),
                        ("cwd", span(&server.cwd)),
                        ("shared", span(&server.shared)),
                        ("sandbox", span(&server.sandbox)),
                    ],
                )?;
                Transport::Http(self.remote(name, url, server, &filler)?)
            }
            _ => return Err(Diagnostic::error("a server needs exactly one of `command` and `url`").at(name)),
        };
        Ok(ServerSettings {
            name: name.value.clone(),
            transport,
            rate_limit: server.rate_limit.map(|rate| rate.0),
        })
    }

    fn program(
        &mut self,
        server: &Server,
        filler: &Filler<'_>,
        confinement: Confinement,
    ) -> Result<Program, Diagnostic> {
        // A sandbox has a minimal environment of its own.
        let mut env: BTreeMap<String, Filled> = env::vars_os()
            .filter(|_| !server.is_sandboxed())
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, _)| BASE_ENV.contains(&name.as_str()) || name.starts_with("LC_"))
            .map(|(name, value)| (name, Filled::plain(value)))
            .collect();
        for (name, value) in server.env.iter().flat_map(|env| env.iter()) {
            if name.is_empty() || name.contains(['=', '\0']) || mentions_placeholder(name) {
                return Err(Diagnostic::error("this cannot be the name of a variable")
                    .at(name)
                    .help("write `NAME: value`"));
            }
            if value.contains('\0') {
                return Err(Diagnostic::error("a variable cannot hold a NUL character").at(value));
            }
            env.insert(name.value.clone(), self.fill(value, Place::Env, filler)?);
        }
        Ok(Program {
            command: match (&server.image, &server.command) {
                (None, Some(command)) => self.command(command)?,
                _ => in_an_image(server)?,
            },
            env: env.into_iter().collect(),
            cwd: self.folder_of(server)?,
            confinement,
            shared: server.shared.as_ref().is_some_and(|shared| shared.value),
        })
    }

    pub(super) fn folder_of(&self, server: &Server) -> Result<PathBuf, Diagnostic> {
        server.cwd.as_ref().map_or_else(|| Ok(self.folder.to_owned()), |cwd| self.path(cwd))
    }

    fn remote(
        &mut self,
        name: &Text,
        url: &Text,
        server: &Server,
        filler: &Filler<'_>,
    ) -> Result<Remote, Diagnostic> {
        let filled = self.fill(url, Place::Url, filler)?;
        check_url(filled.expose()).map_err(|error| error.at(url))?;
        let mut headers: Vec<(HeaderName, Filled)> = Vec::new();
        let mut lent = None;
        for (written, value) in server.headers.iter().flat_map(|headers| headers.iter()) {
            let refuse = |message| Diagnostic::error(message).at(written);
            let name = HeaderName::try_from(written.as_str())
                .map_err(|_| refuse("this cannot be the name of a header"))?;
            if OWN_HEADERS.contains(&name.as_str()) || name.as_str().starts_with("mcp-") {
                return Err(refuse("Reeve sets this header itself").help("remove it"));
            }
            let is_authorization = name == http::header::AUTHORIZATION;
            if headers.iter().any(|(earlier, _)| *earlier == name) || is_authorization && lent.is_some() {
                return Err(refuse("this header is given twice: letter case does not tell headers apart"));
            }
            if is_authorization && let Some(account) = filler.credentials.bearer(value, filler.server) {
                lent = Some(account);
                continue;
            }
            let filled = self.fill(value, Place::Header, filler)?;
            if HeaderValue::from_str(filled.expose()).is_err() {
                return Err(Diagnostic::error(
                    "a header cannot hold a line break or another control character",
                )
                .at(value));
            }
            if is_authorization && !mentions_placeholder(value) {
                let warning = Diagnostic::warning(
                    "a secret that is written here is not hidden if the server sends it back",
                );
                self.warnings.push(warning.at(value).help(USE_A_PROVIDER));
            }
            headers.push((name, filled));
        }
        let wire = match server.transport.as_deref() {
            None => Wire::Detect,
            Some(schema::Transport::Http) => Wire::Streamable,
            Some(schema::Transport::Sse) => Wire::Sse,
        };
        let oauth = self.server_account(name, server, &filled, &headers)?.or(lent);
        Ok(Remote { url: filled, headers, wire, oauth })
    }

    fn fill(&mut self, template: &Text, place: Place, filler: &Filler<'_>) -> Result<Filled, Diagnostic> {
        if template.contains("${") {
            let warning = Diagnostic::warning("`${…}` is not expanded, and is passed on as it stands");
            self.warnings.push(warning.at(template).help(USE_A_PROVIDER));
        }
        filler.credentials.fill(template, filler.server, place).map_err(|error| {
            let keys = filler.credentials.0.iter().map(|credential| credential.key.as_str());
            let help = match &error {
                FillError::Malformed => "write `reeve:resolve:env:KEY`".into(),
                FillError::Unknown { key } => {
                    closest(key, keys).map_or(USE_A_PROVIDER.into(), |key| format!("did you mean `{key}`?"))
                }
                FillError::NotGranted { .. } => {
                    format!("add `{}` to that provider's `servers`", filler.server)
                }
                FillError::Ambiguous { .. } => "rename one of the two credentials".into(),
                FillError::Control { .. } => "make the secret's source give one line".into(),
                FillError::Misplaced { .. } => "send it in one of the server's `headers`".into(),
                FillError::Renewed { .. } => {
                    "send it as `Authorization: Bearer …`, or give a server with a `command` a `sandbox`"
                        .into()
                }
            };
            Diagnostic::error(error.to_string()).at(template).help(help)
        })
    }
}

/// No word is a path of this machine's.
fn in_an_image(server: &Server) -> Result<Vec<String>, Diagnostic> {
    if let Some(none) = server.sandbox.as_ref().filter(|_| server.sandbox_policy().is_none()) {
        return Err(Diagnostic::error("an image always runs in a sandbox").at(none).help("remove it"));
    }
    if let Some(command) = server.command.as_ref().filter(|command| command.is_empty()) {
        return Err(Diagnostic::error("a command needs a program").at(command).help("remove it"));
    }
    check_words(server.words())?;
    Ok(server.words().map(|word| word.value.clone()).collect())
}

const USE_A_PROVIDER: &str =
    "give a provider a credential KEY for this server, and write `reeve:resolve:env:KEY`";

/// `__` parts a server's name from a tool's, so no name may hold it or help to form it.
fn check_name(name: &Text) -> Result<(), Diagnostic> {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    if name.len() <= MAX_SERVER_NAME_CHARS && name.split('_').all(is_word) {
        return Ok(());
    }
    Err(Diagnostic::error("this cannot be the name of a server").at(name).help(format!(
        "use up to {MAX_SERVER_NAME_CHARS} letters, digits, `-` and single `_`, with no `_` at either end"
    )))
}

pub(super) fn check_url(text: &str) -> Result<(), Diagnostic> {
    const FORM: &str = "write it as `https://HOST/PATH` or `http://HOST:PORT/PATH`";
    let url = Url::parse(text)
        .map_err(|error| Diagnostic::error(format!("this is not a URL: {error}")).help(FORM))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(Diagnostic::error("a server's URL must be http or https").help(FORM));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Diagnostic::error("a server's URL cannot hold a user or password")
            .help("send an `Authorization` header"));
    }
    // The URL parser drops or mends these in silence, which would hide a slip.
    if text.contains(['#', '\\']) || !text.parse::<http::Uri>().is_ok_and(|uri| uri.host().is_some()) {
        return Err(Diagnostic::error(
            "this URL holds a space, `#` or another character that must be percent-encoded",
        )
        .help(FORM));
    }
    Ok(())
}

pub(super) fn span<T>(value: &Option<Spanned<T>>) -> Option<&Span> {
    value.as_ref().map(|value| &value.span)
}

fn only_with<const N: usize>(needed: &str, keys: [(&str, Option<&Span>); N]) -> Result<(), Diagnostic> {
    let article = if needed == "image" { "an" } else { "a" };
    match keys.into_iter().find_map(|(key, place)| Some((key, place?))) {
        Some((key, place)) => {
            Err(Diagnostic::error(format!("`{key}` is only for a server with {article} `{needed}`"))
                .at(place)
                .help("remove it"))
        }
        None => Ok(()),
    }
}
