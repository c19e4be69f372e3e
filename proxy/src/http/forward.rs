//! Sends a request that has its permit, and hands the response to `reply` or to `websocket`.

use std::pin::pin;
use std::sync::Arc;

use http::header::{CONNECTION, SEC_WEBSOCKET_EXTENSIONS, TE, UPGRADE};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version};
use http_body_util::BodyExt;
use reeve_policies::network::is_method_override;

use super::body::{self, Body};
use super::reply::Reply;
use super::{Response, headers, websocket};
use crate::Gateway;
use crate::credentials::is_credential_header;
use crate::dial::Wire;
use crate::pipeline::{Denial, Grant, RequestPermit};

pub(super) async fn forward(
    gateway: &Arc<Gateway>,
    permit: RequestPermit,
    streamed: Option<Body>,
    version: Version,
) -> Result<Response, Denial> {
    let grant = permit.grant.clone();
    let asked = &grant.asked;
    let is_upgrade = version == Version::HTTP_11
        && asked.method == Method::GET
        && headers::asks_for_websocket(&asked.headers);
    let wire = match (asked.is_secure, is_upgrade) {
        (true, true) => Wire::TlsUpgrade,
        (true, false) => Wire::Tls,
        (false, true) => Wire::PlainUpgrade,
        (false, false) if version == Version::HTTP_2 && asked.route.is_none() => Wire::PlainHttp2,
        (false, false) => Wire::Plain,
    };
    let streamed = streamed.map(|body| without_unjudged_trailers(gateway, &grant, body));
    let streamed = streamed.map(|body| while_permitted(gateway, &grant, body));
    let mut reply = Reply::new(gateway, &grant);
    let request = permit.into_request(streamed, |headers| {
        reply.ask(headers);
        adapt_upgrade(headers, is_upgrade);
        // HTTP/2 always takes trailers, and an HTTP/1.1 server must be told.
        if version == Version::HTTP_2 {
            headers.insert(TE, HeaderValue::from_static("trailers"));
        }
    })?;
    let dialler = gateway.dialler();
    let answered = pin!(async {
        let response = dialler.request(&grant.vetted, wire, request).await.map_err(|cause| {
            Denial::unreachable(gateway.pipeline.settings().scrubber.scrub_text(&cause).into_owned())
        })?;
        if response.status() == StatusCode::UNAUTHORIZED && grant.has_credentials {
            gateway.note_rejected_credential();
            grant.tokens.doubt();
        }
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS if is_upgrade => websocket::open(gateway, &grant, response),
            StatusCode::SWITCHING_PROTOCOLS => {
                Err(Denial::unreachable("the upstream switched protocols unasked"))
            }
            _ => reply.pass(response).await,
        }
    });
    tokio::select! {
        biased;
        denial = gateway.pipeline.request_revoked(&grant) => Err(denial),
        response = answered => response,
    }
}

/// A compressed message could be neither judged nor scrubbed, so no extension is offered.
fn adapt_upgrade(headers: &mut HeaderMap, is_websocket: bool) {
    if is_websocket {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    } else {
        headers.remove(UPGRADE);
    }
}

/// Trailers come after the request was judged, and some servers read them as headers.
fn without_unjudged_trailers(gateway: &Arc<Gateway>, grant: &Arc<Grant>, body: Body) -> Body {
    if let Body::Whole(_) = body {
        return body;
    }
    let (gateway, grant) = (gateway.clone(), grant.clone());
    body::boxed(body.map_frame(move |mut frame| {
        if let Some(trailers) = frame.trailers_mut() {
            headers::remove_if(trailers, |name| {
                is_credential_header(name) || is_method_override(name.as_str()) || headers::retargets(name)
            });
            gateway.pipeline.remove_judged(&grant, trailers);
        }
        frame
    }))
}

/// Breaks off a body when a reload takes its request's permission away.
pub(super) fn while_permitted(gateway: &Arc<Gateway>, grant: &Arc<Grant>, body: Body) -> Body {
    if let Body::Whole(_) = body {
        return body;
    }
    let (gateway, grant) = (gateway.clone(), grant.clone());
    body::until(body, Box::pin(async move { gateway.pipeline.request_revoked(&grant).await.into() }))
}
