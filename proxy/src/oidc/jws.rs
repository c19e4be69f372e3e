//! Signed tokens (RFC 7515) and public keys (RFC 7517). A token names a key of the issuer's, and can bring none.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reeve_policies::json::Json;
use ring::signature::{
    self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm,
};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Fault;

const MAX_TOKEN_BYTES: usize = 64 << 10;
const MALFORMED: Fault = Fault::Invalid("is neither a client's nor a JWT");

#[derive(Clone, Copy)]
enum Algorithm {
    Rsa(&'static RsaParameters),
    /// With the name of its curve.
    Curve(&'static str, &'static dyn VerificationAlgorithm),
}

pub(super) struct Token<'a> {
    pub(super) unverified_claims: Map<String, Value>,
    pub(super) key_id: Option<String>,
    algorithm_name: String,
    algorithm: Algorithm,
    signed: &'a [u8],
    signature: Vec<u8>,
}

#[derive(PartialEq)]
pub(super) struct Key {
    pub(super) id: Option<String>,
    /// The one algorithm that it may be used with, if the issuer says.
    algorithm_name: Option<String>,
    material: Material,
}

#[derive(PartialEq)]
enum Material {
    Rsa { n: Vec<u8>, e: Vec<u8> },
    Point { curve: String, bytes: Vec<u8> },
}

#[derive(Deserialize)]
struct Jwk {
    kty: String,
    kid: Option<String>,
    alg: Option<String>,
    r#use: Option<String>,
    key_ops: Option<Vec<String>>,
    crv: Option<String>,
    n: Option<String>,
    e: Option<String>,
    x: Option<String>,
    y: Option<String>,
}

/// Neither `none` nor an HMAC, whose secret could be any public key.
fn algorithm(name: &str) -> Option<Algorithm> {
    Some(match name {
        "RS256" => Algorithm::Rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
        "RS384" => Algorithm::Rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
        "RS512" => Algorithm::Rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
        "PS256" => Algorithm::Rsa(&signature::RSA_PSS_2048_8192_SHA256),
        "PS384" => Algorithm::Rsa(&signature::RSA_PSS_2048_8192_SHA384),
        "PS512" => Algorithm::Rsa(&signature::RSA_PSS_2048_8192_SHA512),
        "ES256" => Algorithm::Curve("P-256", &signature::ECDSA_P256_SHA256_FIXED),
        "ES384" => Algorithm::Curve("P-384", &signature::ECDSA_P384_SHA384_FIXED),
        "EdDSA" | "Ed25519" => Algorithm::Curve("Ed25519", &signature::ED25519),
        _ => return None,
    })
}

/// An issuer signs logout tokens and security events too, for the same audience (RFC 8725, section 3.11).
fn is_for_another_use(kind: &str) -> bool {
    kind.ends_with("+jwt") && kind.strip_prefix("application/").unwrap_or(kind) != "at+jwt"
}

/// No member may be given twice.
fn object(part: &str) -> Option<Map<String, Value>> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(part).ok()?;
    Json::parse(&bytes).and_then(Json::check_strict).ok()?;
    serde_json::from_slice(&bytes).ok()
}

impl<'a> Token<'a> {
    pub(super) fn parse(token: &'a [u8]) -> Result<Self, Fault> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(Fault::Invalid("is over 64 KiB"));
        }
        let parts = || {
            let (signed, signature) = str::from_utf8(token).ok()?.rsplit_once('.')?;
            let (header, claims) = signed.split_once('.')?;
            Some((object(header)?, object(claims)?, signed, BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?))
        };
        let (header, unverified_claims, signed, signature) = parts().ok_or(MALFORMED)?;
        if header.contains_key("crit") {
            return Err(Fault::Invalid("needs an extension that Reeve lacks"));
        }
        let text = |key| header.get(key).and_then(Value::as_str).map(String::from);
        if text("typ").is_some_and(|kind| is_for_another_use(&kind.to_ascii_lowercase())) {
            return Err(Fault::Invalid("is not an access token"));
        }
        let algorithm_name = text("alg").unwrap_or_default();
        Ok(Token {
            unverified_claims,
            key_id: text("kid"),
            algorithm: algorithm(&algorithm_name)
                .ok_or(Fault::Invalid("has an algorithm that is not accepted"))?,
            algorithm_name,
            signed: signed.as_bytes(),
            signature,
        })
    }

    pub(super) fn is_signed_by(&self, key: &Key) -> bool {
        let verified = match (self.algorithm, &key.material) {
            _ if key.algorithm_name.as_ref().is_some_and(|only| *only != self.algorithm_name) => {
                return false;
            }
            (Algorithm::Rsa(parameters), Material::Rsa { n, e }) => {
                RsaPublicKeyComponents { n, e }.verify(parameters, self.signed, &self.signature)
            }
            (Algorithm::Curve(needed, algorithm), Material::Point { curve, bytes }) if needed == curve => {
                UnparsedPublicKey::new(algorithm, bytes).verify(self.signed, &self.signature)
            }
            _ => return false,
        };
        verified.is_ok()
    }
}

impl Key {
    /// None for one that is not for signatures, or of a kind that Reeve lacks.
    pub(super) fn parse(jwk: &Value) -> Option<Self> {
        let jwk = Jwk::deserialize(jwk).ok()?;
        let verifies = jwk.key_ops.is_none_or(|operations| operations.iter().any(|it| it == "verify"));
        if !verifies || jwk.r#use.is_some_and(|purpose| purpose != "sig") {
            return None;
        }
        let bytes =
            |member: Option<String>| BASE64_URL_SAFE_NO_PAD.decode(member?.trim_end_matches('=')).ok();
        // Some issuers write a number with a leading zero.
        let number = |member| Some(bytes(member)?.into_iter().skip_while(|byte| *byte == 0).collect());
        let material = match jwk.kty.as_str() {
            "RSA" => Material::Rsa { n: number(jwk.n)?, e: number(jwk.e)? },
            "EC" => {
                Material::Point { curve: jwk.crv?, bytes: [vec![4], bytes(jwk.x)?, bytes(jwk.y)?].concat() }
            }
            "OKP" => Material::Point { curve: jwk.crv?, bytes: bytes(jwk.x)? },
            _ => return None,
        };
        Some(Key { id: jwk.kid, algorithm_name: jwk.alg, material })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use ring::signature::{Ed25519KeyPair, KeyPair};
    use serde_json::json;

    use super::*;

    fn pair() -> Ed25519KeyPair {
        Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap()
    }

    fn key(more: Value) -> Option<Key> {
        let mut jwk =
            json!({"kty": "OKP", "crv": "Ed25519", "x": BASE64_URL_SAFE_NO_PAD.encode(pair().public_key())});
        jwk.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        Key::parse(&jwk)
    }

    fn signed(header: &str, claims: &str) -> Vec<u8> {
        let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(pair().sign(signed.as_bytes()))).into()
    }

    fn passes(token: &[u8], key: Option<Key>) -> bool {
        Token::parse(token).is_ok_and(|token| key.is_some_and(|key| token.is_signed_by(&key)))
    }

    #[test]
    fn a_key_serves_only_its_own_purpose_and_algorithm() {
        let token = signed(r#"{"alg":"EdDSA"}"#, "{}");
        assert!(passes(&token, key(json!({"use": "sig", "key_ops": ["verify"], "alg": "EdDSA"}))));
        for other in [
            json!({"use": "enc"}),
            json!({"key_ops": ["encrypt"]}),
            json!({"alg": "ES256"}),
            json!({"crv": "X25519"}),
            json!({"kty": "oct"}),
        ] {
            assert!(!passes(&token, key(other.clone())), "{other}");
        }
    }

    #[test]
    fn a_doubtful_token_fails_though_its_signature_is_good() {
        for (header, claims) in [
            (r#"{"alg":"none"}"#, "{}"),
            (r#"{"alg":"HS256"}"#, "{}"),
            (r#"{"alg":"ES256"}"#, "{}"),
            (r#"{"alg":"EdDSA","crit":["b64"]}"#, "{}"),
            (r#"{"alg":"none","alg":"EdDSA"}"#, "{}"),
            (r#"{"alg":"EdDSA"}"#, r#"{"sub":"a","sub":"b"}"#),
            (r#"{"alg":"EdDSA"}"#, "[]"),
            (r#"{"alg":"EdDSA"}"#, &format!(r#"{{"a":"{}"}}"#, "a".repeat(MAX_TOKEN_BYTES))),
        ] {
            assert!(!passes(&signed(header, claims), key(json!({}))), "{header} {claims:.40}");
        }
    }

    #[test]
    fn a_token_typed_for_another_use_fails() {
        let is_taken =
            |kind| passes(&signed(&format!(r#"{{"alg":"EdDSA","typ":"{kind}"}}"#), "{}"), key(json!({})));
        assert_eq!(["JWT", "JOSE", "at+jwt", "application/AT+JWT"].map(is_taken), [true; 4]);
        assert_eq!(["logout+jwt", "application/secevent+JWT", "dpop+jwt"].map(is_taken), [false; 3]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_other_bytes_pass(at: prop::sample::Index, byte: u8, is_inserted: bool) {
            let good = signed(r#"{"alg":"EdDSA","kid":"a"}"#, r#"{"sub":"ada"}"#);
            let (mut token, at) = (good.clone(), at.index(good.len()));
            if is_inserted { token.insert(at, byte) } else { token[at] = byte }
            prop_assert_eq!(passes(&token, key(json!({}))), token == good);
        }
    }
}
