//! An OpenID Connect issuer on loopback, whose keys a test can change.

use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use crate::egress::stage::merged;
use crate::support::origin::{Origin, Response, Seen, reply};

pub(super) const AUDIENCE: &str = "https://reeve.test";

pub(crate) struct Issuer {
    pub url: String,
    pub origin: Origin,
    /// The JWKs that it serves. With `null` it answers 500.
    keys: Arc<Mutex<Value>>,
}

fn pair(name: &str) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(digest(&SHA256, name.as_bytes()).as_ref()).unwrap()
}

pub(crate) fn jwk(name: &str) -> Value {
    json!({"kty": "OKP", "crv": "Ed25519", "kid": name, "x": BASE64_URL_SAFE_NO_PAD.encode(pair(name).public_key())})
}

/// The header names `key`, unless `header` says otherwise.
pub(crate) fn sign(key: &str, header: Value, claims: &Value) -> String {
    let header = merged(json!({"alg": "EdDSA", "kid": key}), header);
    let signed = [&header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(pair(key).sign(signed.as_bytes())))
}

pub(crate) fn in_seconds(seconds: i64) -> i64 {
    Timestamp::now().as_second() + seconds
}

fn answer(seen: &Seen, keys: &Value) -> Response {
    let url = format!("http://{}/realm", seen.header("host"));
    let body = match seen.target.as_str() {
        _ if keys.is_null() => return reply(500, &[], ""),
        "/realm/.well-known/openid-configuration" => json!({
            "issuer": url,
            "jwks_uri": format!("{url}/keys"),
            "authorization_endpoint": format!("{url}/authorize"),
            "token_endpoint": format!("{url}/token"),
            "response_types_supported": ["code"],
        }),
        "/realm/keys" => json!({"keys": keys}),
        // Client credentials, for the resource and the scope that are asked for.
        "/realm/token" => {
            let form: Value = url::form_urlencoded::parse(&seen.body).into_owned().collect();
            let claims = json!({"iss": url, "sub": "robot", "exp": in_seconds(600), "aud": form["resource"], "scope": form["scope"]});
            json!({"access_token": sign("first", json!({}), &claims), "token_type": "Bearer"})
        }
        _ => return reply(404, &[], ""),
    };
    reply(200, &[("content-type", "application/json")], body.to_string())
}

impl Issuer {
    /// It has the key `first`.
    pub(crate) async fn start() -> Self {
        let keys = Arc::new(Mutex::new(json!([jwk("first")])));
        let served = keys.clone();
        let origin =
            Origin::start(&["localhost"], false, move |seen| answer(seen, &served.lock().unwrap())).await;
        Issuer { url: format!("http://{}/realm", origin.address), origin, keys }
    }

    pub(crate) fn serve(&self, keys: Value) {
        *self.keys.lock().unwrap() = keys;
    }

    /// The config's keys for these clients.
    pub(super) fn config(&self, clients: Value) -> Value {
        json!({"oidc": {"issuer": self.url, "resource": AUDIENCE}, "clients": clients})
    }

    pub(crate) fn for_anyone(&self) -> Value {
        self.config(json!({"staff": {"subjects": ["*"]}}))
    }

    pub(crate) fn claims(&self, more: Value) -> Value {
        merged(json!({"iss": self.url, "aud": AUDIENCE, "sub": "ada", "exp": in_seconds(600)}), more)
    }

    pub(crate) fn token(&self, more: Value) -> String {
        sign("first", json!({}), &self.claims(more))
    }

    /// How often its keys were asked for since the last call.
    pub(super) fn fetches(&self) -> usize {
        self.origin.take().iter().filter(|seen| seen.target.ends_with("/keys")).count()
    }
}
