//! One bounded request of Reeve's own: for an issuer's metadata, a token, or a notice to the operator.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::USER_AGENT;
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use reeve_policies::network::{AddressClass, Reach};

use super::{Dialler, Naming, Place, System, Vetted, Wire, root_cause};
use crate::http::body::{self, Body};
use crate::settings::DialSettings;

pub(crate) const OWN_USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("reeve/", env!("CARGO_PKG_VERSION")));

/// Uses the config's `hosts`, `upstream_ca` and `upstream_proxy`. It follows no redirect, and no error holds a URL.
#[derive(Clone)]
pub struct Fetcher(pub(crate) Arc<Dialler>);

/// Whose word a URL is.
#[derive(Debug, Clone, Copy)]
pub enum NamedBy<'a> {
    Operator,
    /// A document that came, at first or second hand, from one of these URLs, which the operator wrote.
    ///
    /// It may name their origins, and public `https` addresses. It may name loopback or a private address only if
    /// one of them is *written* as such: what a name resolves to is for its owner to change.
    Peer(&'a [Uri]),
}

/// For the whole exchange, from the lookup to the body's last byte.
#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    pub time: Duration,
    /// Of the response's body.
    pub bytes: usize,
}

/// How far inside the network an address lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Depth {
    Public,
    Private,
    Loopback,
}

impl Fetcher {
    /// For a command that runs no gateway.
    pub fn new(settings: DialSettings) -> Self {
        Fetcher(Arc::new(Dialler::new(settings, Arc::new(System), Arc::default())))
    }

    /// Any status is a response.
    pub async fn fetch(
        &self,
        request: Request<Bytes>,
        named: NamedBy<'_>,
        bounds: Bounds,
    ) -> Result<Response<Bytes>, String> {
        let exchange = async {
            let (head, body) = self.open(request, named).await?.into_parts();
            match Limited::new(body, bounds.bytes).collect().await {
                Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
                Err(error) if error.is::<LengthLimitError>() => {
                    Err(format!("the response is over {} bytes", bounds.bytes))
                }
                Err(error) => Err(format!("the connection broke: {}", root_cause(&*error))),
            }
        };
        let late = |_| Err(format!("no answer within {} s", bounds.time.as_secs_f32()));
        tokio::time::timeout(bounds.time, exchange).await.unwrap_or_else(late)
    }

    /// Up to the response's head, with no time limit.
    pub(crate) async fn open(
        &self,
        mut request: Request<Bytes>,
        named: NamedBy<'_>,
    ) -> Result<Response<Body>, String> {
        let (to, is_secure) = self.vet(request.uri(), named).await?;
        request.headers_mut().entry(USER_AGENT).or_insert(OWN_USER_AGENT);
        let request = request.map(body::full);
        self.0.request(&to, if is_secure { Wire::Tls } else { Wire::Plain }, request).await
    }

    pub(crate) async fn vet(&self, url: &Uri, named: NamedBy<'_>) -> Result<(Vetted, bool), String> {
        let origin = Place::of_url(url).map_err(|why| format!("the URL {why}"))?;
        let unresolved = |cause| format!("cannot connect: {cause}");
        let peers: Vec<_> = match named {
            NamedBy::Operator => vec![origin.clone()],
            NamedBy::Peer(urls) => urls.iter().filter_map(|url| Place::of_url(url).ok()).collect(),
        };
        let (place, is_secure) = (&origin.0, origin.1);
        if peers.contains(&origin) {
            return Ok((self.0.operators(place).await.map_err(unresolved)?, is_secure));
        }
        let allowed = peers.iter().map(|(peer, _)| self.written_depth(peer)).max().unwrap_or(Depth::Public);
        if !is_secure && (allowed, self.written_depth(place)) != (Depth::Loopback, Depth::Loopback) {
            return Err("the URL is not `https`".into());
        }
        let resolved = self.0.resolve(place, Naming::Agent(&Reach::Public)).await.map_err(unresolved)?;
        Ok((resolved.vet_each(|ip| check(ip, place.port, allowed))?, is_secure))
    }

    /// Without asking a resolver.
    fn written_depth(&self, place: &Place) -> Depth {
        let name = place.host.as_str();
        match self.0.settings.hosts.get(name).map_or(name, |(moved, _)| moved) {
            "localhost" => Depth::Loopback,
            name => name.parse().ok().and_then(depth).unwrap_or(Depth::Public),
        }
    }
}

/// `None` for link-local addresses, which hold cloud metadata, and unspecified ones.
fn depth(ip: IpAddr) -> Option<Depth> {
    match AddressClass::of(ip) {
        AddressClass::Public => Some(Depth::Public),
        AddressClass::Private => Some(Depth::Private),
        AddressClass::Blocked => ip.to_canonical().is_loopback().then_some(Depth::Loopback),
    }
}

fn check(ip: IpAddr, port: u16, allowed: Depth) -> Result<(), String> {
    let what = match depth(ip) {
        None => "a link-local or unspecified address",
        Some(Depth::Public) => return Ok(()),
        Some(Depth::Private) if allowed < Depth::Private => "a private address",
        Some(Depth::Loopback) if allowed < Depth::Loopback => "a loopback address",
        Some(_) if Reach::PublicOrPrivate.refuses_port(port) => "a port of a cluster's control plane",
        Some(_) => return Ok(()),
    };
    Err(format!("it leads to {what}, which the config does not name"))
}

#[cfg(test)]
mod tests {
    use std::io;
    use std::net::SocketAddr;

    use futures_util::future::BoxFuture;
    use tokio::io::AsyncWriteExt;

    use super::*;
    use crate::dial::{Net, Stream};

    /// Every connection is answered with these bytes, and then stays open.
    struct Fake(&'static str);

    impl Net for Fake {
        fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
            let ips: &[&str] = match name {
                "localhost" | "home.test" => &["127.0.0.1"],
                "inside.test" | "sso.inside.test" => &["10.0.0.5"],
                "mixed.test" => &["93.184.216.34", "10.0.0.5"],
                "cloud.test" => &["::ffff:169.254.169.254"],
                _ => &["93.184.216.34"],
            };
            Box::pin(async move { Ok(ips.iter().map(|ip| ip.parse().unwrap()).collect()) })
        }

        fn connect(&self, _: SocketAddr) -> BoxFuture<'_, io::Result<Stream>> {
            let ((ours, mut theirs), answer) = (tokio::io::duplex(4096), self.0);
            tokio::spawn(async move {
                tokio::time::sleep(Duration::from_millis(1)).await;
                theirs.write_all(answer.as_bytes()).await.unwrap();
                std::future::pending::<()>().await;
            });
            Box::pin(async move { Ok(Box::new(ours) as Stream) })
        }
    }

    fn fetcher(answer: &'static str) -> Fetcher {
        let hosts = [("moved.test".to_owned(), ("10.0.0.9".to_owned(), None))].into();
        let settings = DialSettings { hosts, ..DialSettings::default() };
        Fetcher(Arc::new(Dialler::new(settings, Arc::new(Fake(answer)), Arc::default())))
    }

    #[tokio::test]
    async fn a_peer_names_nothing_deeper_than_the_operator_wrote() {
        for (peer, url, refusal) in [
            ("https://mcp.test", "https://sso.test/", None),
            ("https://mcp.test", "https://moved.test/", None),
            ("https://mcp.test", "http://sso.test/", Some("not `https`")),
            ("https://mcp.test", "http://mcp.test:443/", Some("not `https`")),
            ("https://mcp.test", "http://moved.test/", Some("not `https`")),
            ("https://mcp.test", "http://127.0.0.1/", Some("not `https`")),
            ("https://mcp.test", "https://home.test/", Some("a loopback address")),
            ("https://mcp.test", "https://[::1]/", Some("a loopback address")),
            ("https://mcp.test", "https://mixed.test/", Some("a private address")),
            ("https://mcp.test", "https://cloud.test/", Some("link-local")),
            ("https://inside.test", "https://inside.test/token", None),
            ("https://inside.test", "https://inside.test:8443/", Some("a private address")),
            ("https://inside.test", "https://sso.inside.test/", Some("a private address")),
            ("https://home.test", "https://localhost/", Some("a loopback address")),
            ("https://moved.test", "https://sso.inside.test/", None),
            ("https://10.0.0.1", "https://sso.inside.test/", None),
            ("https://10.0.0.1", "https://sso.inside.test:6443/", Some("control plane")),
            ("https://10.0.0.1", "https://localhost/", Some("a loopback address")),
            ("http://localhost:3000", "http://127.0.0.1:4000/", None),
            ("http://localhost:3000", "http://sso.test/", Some("not `https`")),
            ("http://localhost:3000", "https://169.254.169.254/", Some("link-local")),
            ("http://localhost:3000", "https://0.0.0.0/", Some("unspecified")),
        ] {
            let peers = [peer.parse().unwrap()];
            let outcome = fetcher("").vet(&url.parse().unwrap(), NamedBy::Peer(&peers)).await.err();
            match (refusal, &outcome) {
                (None, None) => {}
                (Some(expected), Some(said)) if said.contains(expected) => {}
                _ => panic!("{peer} names {url}: {outcome:?}"),
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_response_is_bounded_in_size_and_time() {
        let fetch = async |answer| {
            let request = Request::get("http://inside.test/").body(Bytes::new()).unwrap();
            let bounds = Bounds { time: Duration::from_secs(3), bytes: 4 };
            let response = fetcher(answer).fetch(request, NamedBy::Operator, bounds).await?;
            Ok::<_, String>((response.status().as_u16(), response.into_body()))
        };
        let moved = fetch("HTTP/1.1 302 Found\r\nlocation: /b\r\ncontent-length: 4\r\n\r\nfour").await;
        assert_eq!(moved, Ok((302, "four".into())));
        let long = fetch("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nfive!").await;
        assert_eq!(long.unwrap_err(), "the response is over 4 bytes");
        let stalled = fetch("HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\nfo").await;
        assert_eq!(stalled.unwrap_err(), "no answer within 3 s");
    }
}
