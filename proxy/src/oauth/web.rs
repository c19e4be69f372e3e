//! The requests of OAuth: JSON documents to get, and forms to post.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{Request, Response, StatusCode, Uri};
use serde::de::DeserializeOwned;
use url::{Host, Url};

use super::Terms;
use crate::{Bounds, Fetcher, NamedBy};

pub(super) const BOUNDS: Bounds = Bounds { time: Duration::from_secs(20), bytes: 256 << 10 };
/// Only a document is followed: a form holds secrets.
const MAX_REDIRECTS: usize = 3;

/// Every URL is taken as named by `peers`, and so goes through the address guards unless it is on their origins.
pub(super) struct Web<'a> {
    pub(super) fetcher: &'a Fetcher,
    peers: Vec<Uri>,
}

impl<'a> Web<'a> {
    pub(super) fn of_server(fetcher: &'a Fetcher, server: &Url) -> Self {
        Web { fetcher, peers: server.as_str().parse().into_iter().collect() }
    }

    /// The issuer speaks for itself if the operator named it, and otherwise on the server's word.
    pub(super) fn of_issuer(fetcher: &'a Fetcher, terms: &Terms) -> Self {
        let issuer = terms.issuer.as_ref().and_then(|issuer| Url::parse(issuer).ok());
        let named = terms.token_url.as_ref().or(issuer.as_ref());
        let peer = named.or(terms.server.as_ref().map(|server| &server.url));
        Web { fetcher, peers: peer.and_then(|url| url.as_str().parse().ok()).into_iter().collect() }
    }

    /// `None` if there is no such document there. Many sites answer any path with their front page.
    pub(super) async fn document<T: DeserializeOwned>(&self, url: &str) -> Result<Option<T>, String> {
        let mut url = parse(url)?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(Request::get(url.as_str()), Bytes::new(), &url).await?;
            let (status, location) = (response.status(), response.headers().get(LOCATION));
            match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                Some(next) if status.is_redirection() => url = parse(next.as_str())?,
                _ if status.is_success() => return Ok(serde_json::from_slice(response.body()).ok()),
                _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                    return Err(format!("{} answered HTTP {status}", origin(&url)));
                }
                _ => break,
            }
        }
        Ok(None)
    }

    pub(super) async fn post(
        &self,
        url: &str,
        head: http::request::Builder,
        media: &str,
        body: String,
    ) -> Result<Response<Bytes>, String> {
        let url = parse(url)?;
        self.send(head.method("POST").uri(url.as_str()).header(CONTENT_TYPE, media), body.into(), &url).await
    }

    /// For an address that a person's browser is sent to. It gets the guards of one that Reeve would fetch.
    pub(super) async fn for_browser(&self, url: &str) -> Result<Url, String> {
        let url = parse(url)?;
        check_private(self.fetcher, &url)?;
        let uri = url.as_str().parse().map_err(|_| NOT_A_URL)?;
        let vetted = self.fetcher.vet(&uri, NamedBy::Peer(&self.peers)).await;
        vetted.map_err(|why| format!("the page at {} is not opened: {why}", origin(&url)))?;
        Ok(url)
    }

    async fn send(
        &self,
        head: http::request::Builder,
        body: Bytes,
        url: &Url,
    ) -> Result<Response<Bytes>, String> {
        check_private(self.fetcher, url)?;
        let request = head.header(ACCEPT, "application/json").body(body).map_err(|_| NOT_A_URL)?;
        let response = self.fetcher.fetch(request, NamedBy::Peer(&self.peers), BOUNDS).await;
        response.map_err(|why| format!("{}: {why}", origin(url)))
    }
}

const NOT_A_URL: &str = "an address in the metadata is not a plain http or https URL";

pub(super) fn parse(url: &str) -> Result<Url, String> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()
    };
    Url::parse(url).ok().filter(is_plain).ok_or_else(|| NOT_A_URL.into())
}

/// That the way there is TLS, stays on this machine, or is one that the operator has laid in `hosts`.
pub(super) fn check_private(fetcher: &Fetcher, url: &Url) -> Result<(), String> {
    let is_near = url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost" || fetcher.0.settings.hosts.contains_key(name),
        Host::Ipv4(ip) => ip.is_loopback(),
        Host::Ipv6(ip) => ip.is_loopback(),
    });
    if is_near || url.scheme() == "https" {
        return Ok(());
    }
    Err(format!(
        "{} is not `https`, which OAuth needs but on loopback and for a name in `hosts`",
        origin(url)
    ))
}

pub(super) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}
