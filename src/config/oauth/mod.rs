//! The accounts of servers and of providers' credentials.

pub(super) mod schema;
mod terms;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};
use reeve_control::StateDir;
use reeve_policies::Diagnostic;
use reeve_policies::yaml::{ScalarOr, Spanned};
use reeve_proxy::credentials::{Credentials, Filled, Source, mentions_placeholder};
use reeve_proxy::oauth::{self, Account, Grant, Terms, shell_word};
use reeve_proxy::settings::{Confinement, DialSettings, Transport};
use url::{Host, Url};

use self::schema::{OAuth, Whence};
use super::location::{FILE_NAME, xdg_folder};
use super::schema::{File, Server, Text};
use super::{Errors, Inputs, Loader, Location, Role, Secrets, tampering};

/// As much of a config as a login needs, so that another server's missing secret does not stand in its way.
pub(crate) struct Logins {
    pub dial: DialSettings,
    /// Of the servers that were asked for, those that have a login.
    pub accounts: Vec<Arc<Account>>,
    /// Of all servers.
    pub names: Vec<String>,
}

impl Logins {
    pub(crate) fn load(location: &Location, state: &StateDir, only: Option<&str>) -> Result<Self, Errors> {
        let (earlier, mut inputs) = (Secrets::default(), Inputs::default());
        let file = location.read(&mut inputs, Some(state))?;
        let mut loader = Loader::new(location, Role::Stdio, Some(state), &earlier, &mut inputs);
        let named = file.servers.iter().filter(|(name, _)| only.is_none_or(|only| only == name.value));
        let servers: Vec<_> = named.filter(|(_, it)| it.url.is_some() && it.oauth().is_some()).collect();
        let headers = servers.iter().flat_map(|(_, it)| &it.headers).flat_map(|headers| headers.iter());
        let mut credentials = Credentials::default();
        let parent = file.upstream_proxy.as_ref().map(|written| match written {
            ScalarOr::Scalar(url) => url,
            ScalarOr::Other(proxy) => &proxy.url,
        });
        if headers.map(|(_, value)| value).chain(parent).any(|text| mentions_placeholder(text)) {
            loader.read_profiles(&file)?;
            credentials = loader.providers(&file)?.0;
        }
        let parent = file.upstream_proxy.as_ref().map(|it| loader.parent(it, &credentials)).transpose()?;
        let dial = DialSettings { parent, ..loader.dial(&file)? };
        let mut accounts = Vec::new();
        for (name, server) in servers {
            if let Transport::Http(remote) =
                loader.server(name, server, &credentials, Confinement::None)?.transport
            {
                accounts.extend(remote.oauth.filter(|it| matches!(it.terms.grant, Grant::Login { .. })));
            }
        }
        let keys = loader.own_files(&file).keys;
        tampering::check_unchanged(state, &mut inputs, &[], &keys)?;
        Ok(Logins {
            dial,
            accounts,
            names: file.servers.iter().map(|(name, _)| name.value.clone()).collect(),
        })
    }
}

impl Server {
    /// Its `oauth`, if it has a token of its own. Any remote server may be logged in to, unless it is seen to have
    /// another credential.
    fn oauth(&self) -> Option<Option<&OAuth>> {
        match self.oauth.as_deref() {
            Some(ScalarOr::Other(written)) => Some(Some(written)),
            Some(ScalarOr::Scalar(is_on)) => is_on.then_some(None),
            None => (self.url.is_some() && self.other_credential().is_none()).then_some(None),
        }
    }

    fn other_credential(&self) -> Option<&Text> {
        let names = self.headers.iter().flat_map(|headers| headers.iter()).map(|(name, _)| name);
        let mut places = names.filter(|name| AUTHORIZATION == name.as_str());
        places.next().or(self.url.as_ref().filter(|url| mentions_placeholder(url)))
    }
}

/// The secrets of every `oauth` in the file, each named as `OWNER.oauth.KEY`.
pub(super) fn secrets(file: &File) -> impl Iterator<Item = (String, Spanned<&Whence>)> {
    let credentials = file.providers.iter().flat_map(|(name, provider)| {
        let keys = provider.credentials.iter();
        keys.filter_map(|(key, origin)| {
            Some((format!("{}.{}", name.value, key.value), origin.oauth.as_deref()?))
        })
    });
    let servers =
        file.servers.iter().filter_map(|(name, server)| Some((name.value.clone(), server.oauth()??)));
    credentials.chain(servers).flat_map(|(owner, oauth)| {
        oauth.secrets().map(move |(key, whence)| (format!("{owner}.oauth.{key}"), whence))
    })
}

impl Loader<'_> {
    pub(super) fn source_of(&self, whence: &Spanned<&Whence>) -> Result<Source, Diagnostic> {
        self.source_among(&whence.env, &whence.file, &whence.json, &whence.command, whence)
    }

    pub(super) fn server_account(
        &mut self,
        name: &Text,
        server: &Server,
        url: &Filled,
        headers: &[(HeaderName, Filled)],
    ) -> Result<Option<Arc<Account>>, Diagnostic> {
        let (Some(written), Ok(url)) = (server.oauth(), Url::parse(url.expose())) else { return Ok(None) };
        if let Some(other) = server.other_credential() {
            let error = Diagnostic::error(
                "a server with `oauth` has no `Authorization` header, nor a secret in its URL",
            );
            return Err(error.at(other).help("remove one of the two"));
        }
        let headers = headers.iter().filter_map(|(name, value)| {
            let mut value = HeaderValue::from_str(value.expose()).ok()?;
            value.set_sensitive(true);
            Some((name.clone(), value))
        });
        let server = oauth::Server { url, headers: headers.collect() };
        let names = (name.value.clone(), format!("reeve:oauth:{}", name.value));
        let terms = self.terms(name, names, Some(server), written.unwrap_or(&OAuth::default()))?;
        self.account(terms, name).map(Some)
    }

    pub(super) fn credential_account(
        &mut self,
        provider: &str,
        key: &Text,
        placeholder: String,
        written: &OAuth,
    ) -> Result<Arc<Account>, Diagnostic> {
        let terms = self.terms(key, (format!("{provider}/{}", key.value), placeholder), None, written)?;
        self.account(terms, key)
    }

    /// A reload keeps an account whose terms are the same, with all that it knows.
    fn account(&mut self, terms: Terms, place: &Text) -> Result<Arc<Account>, Diagnostic> {
        let state = self.state.ok_or_else(|| Diagnostic::error("`oauth` needs a state folder").at(place))?;
        let kept = self.earlier.accounts.iter().find(|kept| kept.terms == terms).cloned();
        let account = kept.unwrap_or_else(|| Account::new(terms, state));
        self.secrets.accounts.push(account.clone());
        Ok(account)
    }

    /// Whether calls to it may carry a token, which an approval's findings must know. A first login sets off a reload.
    pub(super) fn may_have_a_token(&mut self, name: &str, server: &Server) -> bool {
        let url = server.url.as_ref().and_then(|url| Url::parse(url).ok());
        let (Some(_), Some(url), Some(state)) = (server.oauth(), url, self.state) else { return false };
        let trace = oauth::trace_of_login(state, name, &url);
        server.oauth.is_some() || {
            self.inputs.watch(&trace);
            trace.exists()
        }
    }

    /// With the flags that it needs to mean this config and this state folder, from any folder.
    fn login_command(&self, server: &str) -> String {
        let usual_config = xdg_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join(FILE_NAME));
        let usual_state = xdg_folder("XDG_STATE_HOME", ".local/state");
        let flags = [
            ("--config", Some(self.location.lasting_path()), usual_config),
            ("--state-dir", self.state.map(StateDir::path), usual_state),
        ];
        let flags = flags.iter().filter(|(_, path, usual)| *path != usual.as_deref());
        let flags: String = flags
            .filter_map(|(flag, path, _)| {
                Some(format!(" {flag} {}", shell_word(&(*path)?.to_string_lossy())))
            })
            .collect();
        format!("reeve login {server}{flags}")
    }
}

/// Where Reeve itself can listen for a redirect URI. The first address must be had, and any other may.
pub(crate) fn loopback_of(url: &Url) -> Option<Vec<IpAddr>> {
    let addresses: Vec<IpAddr> = match url.host().filter(|_| url.scheme() == "http")? {
        Host::Domain("localhost") => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        Host::Domain(_) => return None,
        Host::Ipv4(ip) => vec![ip.into()],
        Host::Ipv6(ip) => vec![ip.into()],
    };
    Some(addresses).filter(|addresses| addresses[0].is_loopback())
}
