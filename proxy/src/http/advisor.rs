//! Takes a request for `http://policy.local` to the advisor. Nothing is resolved or dialled.

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, StatusCode};
use reeve_control::counsel::MAX_PROPOSAL_BYTES;
use serde_json::json;

use super::Response;
use super::body::{self, Body, Gathered};
use super::refuse::drain;
use crate::Gateway;
use crate::pipeline::Passage;

pub(super) async fn answer(gateway: &Gateway, passage: &Passage, request: Request<Body>) -> Response {
    let (parts, incoming) = request.into_parts();
    let refusal =
        |status: u16, error: &str, detail: &str| (status, json!({ "error": error, "detail": detail }));
    let (status, json) = match body::gather(incoming, MAX_PROPOSAL_BYTES).await {
        // A connection may outlive its client's token.
        Ok(_) if passage.caller.policy(&gateway.pipeline.settings()).is_none() => {
            refusal(403, "policy_denied", "the config no longer has this caller")
        }
        Ok(Gathered::Whole(body, _)) => {
            let binary = passage.program.as_ref().map(|program| program.binary.clone());
            let asker = passage.caller.asker(binary);
            let target = parts.uri.path_and_query().map_or("/", |target| target.as_str());
            gateway.pipeline.counsel.clone().serve(asker, parts.method.as_str(), target, &body).await
        }
        Ok(Gathered::TooLong(rest)) => {
            drain(rest);
            refusal(400, "invalid_proposal", "the body is over 64 KiB")
        }
        Err(_) => refusal(400, "invalid_request", "the body broke off, or stalled"),
    };
    let mut response = Response::new(body::full(format!("{json}\n")));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
