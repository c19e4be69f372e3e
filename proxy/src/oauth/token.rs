//! A client's requests to its issuer, and the tokens and errors that come back (RFC 6749 sections 2.3 and 5).

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response, StatusCode};
use jiff::{SignedDuration, Timestamp};
use percent_encoding::utf8_percent_encode;
use serde_json::Value;
use url::form_urlencoded;

use super::web::Web;
use super::{Access, Client, SecretIn};
use crate::credentials::{IN_QUERY, MIN_SECRET_BYTES, Scrubber, Secret};
use crate::text::printable;

/// The fields of a form that no message may repeat.
const SECRET_FIELDS: [&str; 7] =
    ["client_assertion", "client_secret", "code", "code_verifier", "device_code", "refresh_token", "token"];
/// A token is renewed in the last quarter of its life, but no sooner than this before its end.
const EARLY: SignedDuration = SignedDuration::from_mins(5);
const LONGEST_LIFE_SECONDS: f64 = 10.0 * 365.0 * 86400.0;

pub(super) type Form<'a> = Vec<(&'static str, &'a str)>;

/// A client at its issuer.
pub(super) struct Caller<'a> {
    pub(super) web: &'a Web<'a>,
    pub(super) client: &'a Client,
    pub(super) issuer: &'a str,
}

pub(super) struct Tokens {
    pub(super) access: Access,
    pub(super) refresh: Option<Secret>,
}

pub(super) enum Rebuff {
    /// The issuer said no, with one of OAuth's error codes, or an empty one.
    Refused { code: String, said: String },
    /// It may go better another time.
    Failed(String),
}

impl fmt::Display for Rebuff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Rebuff::Refused { said, .. } => write!(f, "the issuer refused: {said}"),
            Rebuff::Failed(why) => f.write_str(why),
        }
    }
}

impl From<Rebuff> for String {
    fn from(rebuff: Rebuff) -> Self {
        rebuff.to_string()
    }
}

impl Caller<'_> {
    pub(super) async fn tokens(&self, url: &str, form: Form<'_>) -> Result<Tokens, Rebuff> {
        let asked = Timestamp::now();
        read_tokens(&self.post(url, form).await?, asked).map_err(|why| Rebuff::Failed(why.into()))
    }

    /// The JSON of a success, which is null if it has none.
    pub(super) async fn post(&self, url: &str, form: Form<'_>) -> Result<Value, Rebuff> {
        let Client { id, secret, secret_in, key } = self.client;
        let assertion =
            key.as_ref().map(|key| key.assert(id, self.issuer)).transpose().map_err(Rebuff::Failed)?;
        let (mut head, mut form, mut sent) = (Request::builder(), form, Vec::from_iter(secret.clone()));
        match (secret, secret_in) {
            (Some(secret), Some(SecretIn::Body)) => {
                form.extend([("client_id", id.as_str()), ("client_secret", secret.expose())]);
            }
            (Some(secret), _) => {
                let pair = basic(id, secret);
                let value = HeaderValue::try_from(format!("Basic {}", pair.expose()));
                let mut value = value.map_err(|error| Rebuff::Failed(error.to_string()))?;
                value.set_sensitive(true);
                head = head.header(AUTHORIZATION, value);
                sent.push(pair);
            }
            (None, _) => form.push(("client_id", id)),
        }
        if let Some(assertion) = &assertion {
            form.push(("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"));
            form.push(("client_assertion", assertion));
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(&form).finish();
        let response = self.web.post(url, head, "application/x-www-form-urlencoded", body).await;
        let fields = form.iter().filter(|(name, _)| SECRET_FIELDS.contains(name));
        sent.extend(fields.map(|&(_, value)| Secret::from(value)));
        read(&response.map_err(Rebuff::Failed)?, &sent)
    }
}

fn basic(id: &str, secret: &Secret) -> Secret {
    let [id, secret] = [id, secret.expose()].map(|part| utf8_percent_encode(part, IN_QUERY));
    BASE64_STANDARD.encode(format!("{id}:{secret}")).as_str().into()
}

/// An issuer's error may quote what it was `sent`. Some give theirs with status 200.
pub(super) fn read(response: &Response<Bytes>, sent: &[Secret]) -> Result<Value, Rebuff> {
    let (status, json) =
        (response.status(), serde_json::from_slice::<Value>(response.body()).unwrap_or_default());
    let Some(code) = json["error"].as_str().filter(|code| !code.is_empty()) else {
        return match status.as_u16() {
            200..300 => Ok(json),
            400..500 if !matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) => {
                Err(Rebuff::Refused { code: String::new(), said: format!("HTTP {status}") })
            }
            _ => Err(Rebuff::Failed(format!("the issuer answered HTTP {status}"))),
        };
    };
    let said = describe(code, json["error_description"].as_str());
    let said = Scrubber::new(sent.iter().map(|secret| ("[hidden]", secret))).scrub_text(&said).into_owned();
    let said = printable(&format!("{said:.300}"));
    let is_passing = matches!(code, "temporarily_unavailable" | "server_error");
    if is_passing
        || status.is_server_error()
        || status == StatusCode::TOO_MANY_REQUESTS && code != "slow_down"
    {
        return Err(Rebuff::Failed(format!("the issuer answered HTTP {status}: {said}")));
    }
    Err(Rebuff::Refused { code: code.into(), said })
}

pub(super) fn describe(code: &str, description: Option<&str>) -> String {
    description.map_or(code.into(), |description| format!("{code}, {description}"))
}

/// Some issuers write a number as a string.
pub(super) fn seconds(json: &Value) -> Option<SignedDuration> {
    let seconds = json.as_f64().or_else(|| json.as_str()?.parse().ok()).filter(|seconds| *seconds > 0.0)?;
    Some(SignedDuration::from_secs_f64(seconds.min(LONGEST_LIFE_SECONDS)))
}

fn read_tokens(json: &Value, asked: Timestamp) -> Result<Tokens, &'static str> {
    let token = json["access_token"].as_str().ok_or("the issuer's answer holds no token")?;
    if token.len() < MIN_SECRET_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("the issuer's token is too short to be hidden, or cannot be in a header");
    }
    if json["token_type"].as_str().is_some_and(|kind| !kind.eq_ignore_ascii_case("bearer")) {
        return Err("the issuer's token is not a bearer token");
    }
    let life = seconds(&json["expires_in"]);
    let after = |span: SignedDuration| asked.checked_add(span).ok();
    let access = Access {
        token: token.into(),
        obtained: asked,
        due: life.and_then(|life| after(life - EARLY.min(life / 4))),
        expires: life.and_then(after),
    };
    let refresh = json["refresh_token"].as_str().filter(|token| !token.is_empty()).map(Secret::from);
    Ok(Tokens { access, refresh })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lifetime_is_read_as_issuers_write_it() {
        for (written, times) in [
            (json!(3600), Some((3300, 3600))),
            (json!("60"), Some((45, 60))),
            (json!(1e300), Some((315_359_700, 315_360_000))),
            (json!(0), None),
            (json!(-5), None),
            (json!("NaN"), None),
            (json!(null), None),
        ] {
            let answer = json!({"access_token": "abcdefgh", "token_type": "bEaReR", "expires_in": written});
            let access = read_tokens(&answer, Timestamp::UNIX_EPOCH).unwrap().access;
            assert_eq!(
                access.due.map(Timestamp::as_second).zip(access.expires.map(Timestamp::as_second)),
                times
            );
        }
    }

    #[test]
    fn a_token_that_cannot_be_used_safely_is_refused() {
        for answer in [
            json!([]),
            json!({"access_token": "abc"}),
            json!({"access_token": "abcdefgh\r\nX: y"}),
            json!({"access_token": "abcdefgh", "token_type": "DPoP"}),
        ] {
            assert!(read_tokens(&answer, Timestamp::UNIX_EPOCH).is_err(), "{answer}");
        }
    }

    #[test]
    fn an_error_repeats_no_secret_and_steers_no_terminal() {
        let body = json!({"error": "invalid_grant", "error_description": "no such r3fresh/token\u{1b}[2J"});
        let rebuff = read(&Response::new(body.to_string().into()), &["r3fresh/token".into()]).unwrap_err();
        let said = rebuff.to_string();
        assert!(
            said.starts_with("the issuer refused: invalid_grant, no such [hidden]")
                && !said.contains('\u{1b}')
        );
    }
}
