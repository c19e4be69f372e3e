//! Names and addresses: who may call the listener, and where upstreams live.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reeve_policies::Diagnostic;
use reeve_policies::yaml::{Map, Spanned};
use reeve_proxy::settings::DialSettings;
use url::{Host, Url};

use super::schema::{File, Text};
use super::{Loader, Role};

const DEFAULT_LISTEN: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 7411);

type Hosts = BTreeMap<String, (String, Option<u16>)>;

impl Loader<'_> {
    pub(super) fn listen(&self, file: &File) -> Result<Option<SocketAddr>, Diagnostic> {
        let Role::Http { listen: flag, .. } = self.role else { return Ok(None) };
        let written = file.listen.as_ref().filter(|_| flag.is_none()).map(|listen| listen.with(listen.0));
        let listen = written.unwrap_or_else(|| Spanned::unplaced(flag.unwrap_or(DEFAULT_LISTEN.into())));
        let missing = match (&file.clients, &file.tls) {
            _ if listen.ip().to_canonical().is_loopback() => return Ok(Some(listen.value)),
            (Some(_), Some(_)) => return Ok(Some(listen.value)),
            (None, Some(_)) => "`clients`",
            (Some(_), None) => "`tls`",
            (None, None) => "`clients` and `tls`",
        };
        Err(Diagnostic::error(format!(
            "listening on {}, which is not loopback, needs {missing}",
            listen.value
        ))
        .at(&listen)
        .help("other machines could otherwise call the tools or read the tokens; or listen on 127.0.0.1"))
    }

    /// With no parent yet, since that may need a secret.
    pub(super) fn dial(&mut self, file: &File) -> Result<DialSettings, Diagnostic> {
        let roots = file.upstream_ca.as_ref().map(|file| self.roots(file)).transpose()?;
        Ok(DialSettings { extra_roots: roots.unwrap_or_default(), hosts: hosts(&file.hosts)?, parent: None })
    }
}

pub(super) fn hosts(written: &Map<Text>) -> Result<Hosts, Diagnostic> {
    let mut hosts = Hosts::new();
    for (name, target) in written.iter() {
        let place = host_and_port(target).ok_or_else(|| {
            Diagnostic::error("expected a host, with a port or without")
                .at(target)
                .help("write `127.0.0.1:8443`, for example")
        })?;
        if hosts.insert(host_name(name)?, place).is_some() {
            return Err(
                Diagnostic::error("this name is given twice: letter case does not tell names apart").at(name)
            );
        }
    }
    Ok(hosts)
}

/// In lower case, and an IPv6 address in brackets, as in a URL.
pub(super) fn host_name(text: &Text) -> Result<String, Diagnostic> {
    host(text).map(|host| host.to_string()).ok_or_else(|| {
        Diagnostic::error("expected one host name or address")
            .at(text)
            .help("leave out any scheme, port, path or `*`")
    })
}

pub(super) fn origin(text: &Text) -> Result<String, Diagnostic> {
    let bare = |url: &Url| {
        matches!(url.path(), "" | "/") && !text.contains(['*', '@', '?', '#']) && url.host().is_some()
    };
    let url = Url::parse(text).ok().filter(bare).ok_or_else(|| {
        Diagnostic::error("expected one origin")
            .at(text)
            .help("write `https://app.example.com`, with no path or `*`")
    })?;
    Ok(url.as_str().trim_end_matches('/').to_lowercase())
}

/// Whether dialling `url` reaches `listener`, as far as can be told without asking DNS.
pub(super) fn reaches(url: &str, listener: SocketAddr, hosts: &Hosts, own_names: &[String]) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    let name = url.host_str().unwrap_or_default();
    let (name, port) = hosts.get(name).map_or((name, None), |(name, port)| (name, *port));
    let Some(host) = host(name).filter(|_| port.or(url.port_or_known_default()) == Some(listener.port()))
    else {
        return false;
    };
    let own = listener.ip().to_canonical();
    let is_local_name = |name: &str| name.trim_end_matches('.').rsplit('.').next() == Some("localhost");
    let addresses: Vec<IpAddr> = match &host {
        Host::Ipv4(ip) if !ip.is_unspecified() => vec![(*ip).into()],
        Host::Ipv6(ip) if !ip.is_unspecified() => vec![ip.to_canonical()],
        Host::Domain(name) if !is_local_name(name) => vec![],
        _ => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
    };
    own_names.contains(&host.to_string())
        || addresses.iter().any(|ip| *ip == own || own.is_unspecified() && ip.is_loopback())
}

fn host(text: &str) -> Option<Host> {
    text.parse().map(Host::Ipv6).or_else(|_| Host::parse(text)).ok().filter(|_| !text.contains('*'))
}

/// An IPv6 address comes back without brackets, as a resolver wants it.
fn host_and_port(text: &str) -> Option<(String, Option<u16>)> {
    let (host, port) = match host(text) {
        Some(host) => (host, None),
        None => {
            let (name, port) = text.rsplit_once(':')?;
            (Host::parse(name).ok()?, Some(port.parse().ok().filter(|port| *port > 0)?))
        }
    };
    Some((host.to_string().trim_matches(['[', ']']).to_owned(), port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_listener_is_recognised() {
        let hosts = Hosts::from([("alias.test".into(), ("127.0.0.1".into(), Some(7411)))]);
        let reaches =
            |url, listener: &str| reaches(url, listener.parse().unwrap(), &hosts, &["gateway.test".into()]);
        for url in [
            "http://127.0.0.1:7411/mcp",
            "http://LOCALHOST.:7411",
            "http://127.1:7411",
            "http://0.0.0.0:7411",
            "http://[::ffff:127.0.0.1]:7411",
            "https://alias.test/mcp",
            "https://gateway.test:7411",
        ] {
            assert!(reaches(url, "127.0.0.1:7411") && reaches(url, "[::]:7411"), "{url}");
        }
        for url in ["http://127.0.0.1:7412", "http://127.0.0.2:7411", "http://other.test:7411"] {
            assert!(!reaches(url, "127.0.0.1:7411"), "{url}");
        }
    }

    #[test]
    fn a_place_is_a_host_and_perhaps_a_port() {
        assert_eq!(host_and_port("Db.Test:8443"), Some(("db.test".into(), Some(8443))));
        assert_eq!(host_and_port("[::1]:8443"), Some(("::1".into(), Some(8443))));
        assert_eq!(host_and_port("::1"), Some(("::1".into(), None)));
        assert_eq!([host_and_port("http://a"), host_and_port("a:0"), host_and_port("")], [None, None, None]);
    }

    #[test]
    fn an_origin_is_spelled_as_a_browser_sends_it() {
        let origin = |text: &str| origin(&Text::unplaced(text.into())).ok();
        assert_eq!(origin("HTTPS://App.Test:443/").as_deref(), Some("https://app.test"));
        assert_eq!(origin("vscode-webview://abc").as_deref(), Some("vscode-webview://abc"));
        assert_eq!([origin("*"), origin("https://*.test"), origin("https://a.test/x")], [None, None, None]);
    }
}
