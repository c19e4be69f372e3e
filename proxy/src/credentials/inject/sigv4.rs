//! AWS Signature Version 4. The agent signs with placeholders; its signature is dropped, and a real one made.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, Request};
use reeve_policies::network::Signature;
use reeve_policies::schema::Signing;

use super::{Site, UNAVAILABLE};
use crate::pipeline::Denial;

const PAYLOAD_HASH: &str = "x-amz-content-sha256";
const REPLACED: [&str; 4] = ["authorization", "x-amz-date", "x-amz-security-token", PAYLOAD_HASH];

pub(super) struct Signer {
    credentials: Credentials,
    service: String,
    region: String,
    /// What stands for the body in the signature, unless that is its own hash.
    payload: Option<String>,
}

pub(super) fn is_replaced(name: &HeaderName) -> bool {
    REPLACED.contains(&name.as_str())
}

/// Whether the whole body must be at hand.
pub(crate) fn signs_body(signature: &Signature, headers: &HeaderMap) -> bool {
    payload(signature, headers).is_none()
}

fn payload<'h>(signature: &Signature, headers: &'h HeaderMap) -> Option<&'h str> {
    let declared = headers.get(PAYLOAD_HASH).and_then(|value| value.to_str().ok());
    match signature.scheme {
        // These say how the body is framed, so they must stay.
        _ if declared.is_some_and(|declared| declared.starts_with("STREAMING-")) => declared,
        Signing::SigV4 => declared,
        Signing::SigV4Body => None,
        Signing::SigV4NoBody => Some("UNSIGNED-PAYLOAD"),
    }
}

/// The label that looks like `eu-west-1`. AWS's global endpoints have none, and are signed for `us-east-1`.
fn region_of(host: &str) -> Option<&str> {
    let is_region = |label: &&str| {
        let parts: Vec<_> = label.split('-').collect();
        matches!(parts[..], [area, _, .., number] if matches!(area.len(), 2 | 4) && number.parse::<u8>().is_ok())
    };
    let mut labels = host.rsplit('.').map(|label| label.strip_prefix("s3-").unwrap_or(label));
    labels.find(is_region).or(host.ends_with(".amazonaws.com").then_some("us-east-1"))
}

impl Site<'_> {
    pub(super) fn signer(
        &self,
        signature: &Signature,
        headers: &HeaderMap,
        used: &mut Vec<String>,
    ) -> Result<Signer, Denial> {
        let lacks = |what: &str| Denial::new(UNAVAILABLE, format!("the request cannot be signed: {what}"));
        let mut usable = self.bound().filter(|provider| self.holds(provider));
        let (provider, id, secret) = usable
            .find_map(|it| Some((it, it.key("AWS_ACCESS_KEY_ID")?, it.key("AWS_SECRET_ACCESS_KEY")?)))
            .ok_or_else(|| {
                lacks("this caller has no `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY` here")
            })?;
        let (id, secret) = (self.release(provider, id, used)?, self.release(provider, secret, used)?);
        let token =
            provider.key("AWS_SESSION_TOKEN").map(|key| self.release(provider, key, used)).transpose()?;
        let region = signature.region.as_deref().or(region_of(self.place.host.as_str()));
        let payload = payload(signature, headers);
        if payload.is_some_and(|payload| payload.starts_with("STREAMING-AWS4")) {
            return Err(lacks("each of its chunks has a signature; turn off chunked signing in the client"));
        }
        Ok(Signer {
            credentials: Credentials::new(id, secret, token.map(Into::into), None, "reeve"),
            service: signature.service.clone(),
            region: region.ok_or_else(|| lacks("the endpoint needs a `signing_region`"))?.into(),
            payload: payload.map(Into::into),
        })
    }
}

impl Signer {
    pub(super) fn sign<B>(self, request: &mut Request<B>, whole: Option<&Bytes>) -> Option<()> {
        self.sign_at(request, whole, SystemTime::now())
    }

    fn sign_at<B>(self, request: &mut Request<B>, whole: Option<&Bytes>, time: SystemTime) -> Option<()> {
        let mut settings = SigningSettings::default();
        let is_s3 = self.service.starts_with("s3");
        if is_s3 {
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        }
        if is_s3 || self.payload.is_some() || request.headers().contains_key(PAYLOAD_HASH) {
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        }
        REPLACED.iter().for_each(|name| drop(request.headers_mut().remove(*name)));
        let body = match self.payload {
            Some(payload) => SignableBody::Precomputed(payload),
            None => SignableBody::Bytes(whole?),
        };
        let identity = self.credentials.into();
        let params = SigningParams::builder().identity(&identity).region(&self.region).name(&self.service);
        let params = params.time(time).settings(settings).build().ok()?.into();
        // Only headers that no hop rewrites.
        let signed = request.headers().iter().filter(|(name, _)| {
            matches!(name.as_str(), "host" | "content-type" | "content-md5")
                || name.as_str().starts_with("x-amz")
        });
        let signed =
            signed.map(|(name, value)| Some((name.as_str(), str::from_utf8(value.as_bytes()).ok()?)));
        let signed: Vec<_> = signed.collect::<Option<_>>()?;
        let url = request.uri().to_string();
        let signable = SignableRequest::new(request.method().as_str(), url, signed.into_iter(), body).ok()?;
        sign(signable, &params).ok()?.into_parts().0.apply_to_request_http1x(request);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_is_read_from_the_host() {
        for (host, region) in [
            ("bedrock-runtime.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("my-logs-1.s3.us-gov-west-1.amazonaws.com", Some("us-gov-west-1")),
            ("s3-ap-south-1.amazonaws.com", Some("ap-south-1")),
            ("iam.amazonaws.com", Some("us-east-1")),
            ("minio.test", None),
        ] {
            assert_eq!(region_of(host), region, "{host}");
        }
    }
}
