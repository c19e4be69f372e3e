//! `routes` and `upstream_proxy`: the URLs that the operator writes for the egress proxy.

use std::collections::BTreeMap;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use reeve_policies::network::{Scope, canonical_path};
use reeve_policies::yaml::{Map, ScalarOr};
use reeve_policies::{Diagnostic, Host};
use reeve_proxy::credentials::{Credentials, Filled, Place, mentions_placeholder};
use reeve_proxy::settings::{Bypass, Parent, Route};

use super::Loader;
use super::schema::{Text, UpstreamProxy};

const MAX_NAME_CHARS: usize = 64;
const FORM: &str = "write it as `https://HOST/PATH` or `http://HOST:PORT/PATH`";

/// A URL taken apart with nothing decoded or tidied, so that its placeholders stay as they were written.
struct Parts<'a> {
    is_secure: bool,
    login: Option<&'a str>,
    host: Host,
    port: u16,
    path: &'a str,
    query: Option<&'a str>,
}

fn parts(url: &Text) -> Result<Parts<'_>, Diagnostic> {
    let refuse = |why: &str| Diagnostic::error(format!("this URL {why}")).at(url).help(FORM);
    let (is_secure, rest) = match url.split_once("://") {
        Some(("https" | "wss", rest)) => (true, rest),
        Some(("http" | "ws", rest)) => (false, rest),
        _ => return Err(refuse("must start with `http://` or `https://`")),
    };
    if rest.contains(|c: char| !c.is_ascii_graphic() || "#\\\"<>".contains(c)) {
        return Err(refuse("holds a space, `#` or another character that must be percent-encoded"));
    }
    let (rest, query) = rest.split_once('?').map_or((rest, None), |(rest, query)| (rest, Some(query)));
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (login, place) =
        authority.rsplit_once('@').map_or((None, authority), |(it, place)| (Some(it), place));
    if mentions_placeholder(place) {
        return Err(refuse("has a placeholder for its host, which the policy must be able to judge"));
    }
    let (host, port) = Host::split_port(place);
    let port = port.map_or(Some(if is_secure { 443 } else { 80 }), |port| port.parse().ok());
    Ok(Parts {
        is_secure,
        login,
        host: Host::parse(host).map_err(|why| refuse(&format!("has a host that {why}")))?,
        port: port.filter(|port| *port > 0).ok_or_else(|| refuse("needs a port from 1 to 65535"))?,
        path,
        query,
    })
}

/// Where a route leads, if its target has a place for a secret: a placeholder, or a query.
pub(super) fn credentialed_scope(url: &Text) -> Result<Option<Scope>, Diagnostic> {
    let Parts { host, port, query, .. } = parts(url)?;
    let scope = || Scope::new(host.as_str(), vec![port], None).map_err(|why| Diagnostic::error(why).at(url));
    (mentions_placeholder(url) || query.is_some()).then(scope).transpose()
}

pub(super) fn routes(
    written: &Map<Text>,
    credentials: &Credentials,
) -> Result<BTreeMap<String, Arc<Route>>, Diagnostic> {
    let route = |(name, url): &(Text, Text)| Ok((name.value.clone(), route(name, url, credentials)?.into()));
    written.iter().map(route).collect()
}

fn route(name: &Text, url: &Text, credentials: &Credentials) -> Result<Route, Diagnostic> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !is_plain || !(1..=MAX_NAME_CHARS).contains(&name.len()) {
        return Err(Diagnostic::error("this cannot be the name of a route")
            .at(name)
            .help(format!("use up to {MAX_NAME_CHARS} letters, digits, `-` and `_`")));
    }
    let Parts { is_secure, login: None, host, port, path, query } = parts(url)? else {
        return Err(Diagnostic::error("a route's URL cannot hold a user or password")
            .at(url)
            .help("have the client send a placeholder in `Authorization`"));
    };
    let path = canonical_path(if path.is_empty() { "/" } else { path })
        .map_err(|why| Diagnostic::error(format!("this URL's path {why}")).at(url))?;
    let mut used = Vec::new();
    let mut fill = |template: &str, place| {
        let filled = credentials.fill_unbound(template, place, &mut used);
        filled.map_err(|error| Diagnostic::error(error.to_string()).at(url))
    };
    Ok(Route {
        name: name.value.clone(),
        host,
        port,
        is_secure,
        path: fill(path.trim_end_matches('/'), Place::Path)?,
        ends_in_slash: path.ends_with('/'),
        query: query.filter(|query| !query.is_empty()).map(|query| fill(query, Place::Query)).transpose()?,
        credentials: used,
    })
}

impl Loader<'_> {
    pub(super) fn parent(
        &mut self,
        written: &ScalarOr<Text, UpstreamProxy>,
        credentials: &Credentials,
    ) -> Result<Parent, Diagnostic> {
        let (url, bypassed) = match written {
            ScalarOr::Scalar(url) => (url, &[][..]),
            ScalarOr::Other(UpstreamProxy { url, bypass }) => (url, &bypass[..]),
        };
        let Parts { is_secure, login, host, port, path: "" | "/", query: None } = parts(url)? else {
            let error = Diagnostic::error("a proxy's URL has no path or query");
            return Err(error.at(url).help("write `http://HOST:PORT`"));
        };
        let login = login.map(|login| self.login(login, url, credentials)).transpose()?;
        let bypass = bypassed.iter().map(bypass).collect::<Result<_, _>>()?;
        Ok(Parent { host, port, is_secure, login, bypass })
    }

    fn login(&mut self, written: &str, url: &Text, credentials: &Credentials) -> Result<Filled, Diagnostic> {
        let mut login = percent_decode_str(written).decode_utf8_lossy().into_owned();
        if !login.contains(':') {
            login.push(':');
        }
        if !mentions_placeholder(&login) {
            let warning =
                Diagnostic::warning("a password that is written here is not hidden if it comes back");
            self.warnings.push(warning.at(url).help("write `http://USER:reeve:resolve:env:KEY@HOST:PORT`"));
        }
        let filled = credentials.fill_unbound(&login, Place::Header, &mut Vec::new());
        filled.map_err(|error| Diagnostic::error(error.to_string()).at(url))
    }
}

/// Spelled as in `NO_PROXY`.
fn bypass(entry: &Text) -> Result<Bypass, Diagnostic> {
    if let Ok(range) = entry.parse() {
        return Ok(Bypass::Range(range));
    }
    let host = Host::parse(entry.strip_prefix("*.").or(entry.strip_prefix('.')).unwrap_or(entry));
    let host = host.map_err(|why| {
        Diagnostic::error(format!("this host {why}"))
            .at(entry)
            .help("write a domain, an address or a CIDR range")
    })?;
    Ok(host.ip().map_or_else(|| Bypass::Domain(host.as_str().into()), |ip| Bypass::Range(ip.into())))
}
