//! A client that proves itself with a private key (`private_key_jwt`, RFC 7523).

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;

use crate::credentials::Secret;

const LIFETIME_SECONDS: i64 = 300;

#[derive(Debug, Clone, PartialEq)]
pub struct SigningKey {
    pem: Secret,
    id: Option<String>,
}

enum Pair {
    Es256(EcdsaKeyPair),
    Rs256(RsaKeyPair),
}

impl SigningKey {
    /// `None` unless it is an unencrypted P-256 key in PKCS #8, or an RSA key of 2048 to 4096 bits.
    pub fn new(pem: Secret, id: Option<String>) -> Option<Self> {
        Some(SigningKey { pem, id }).filter(|key| key.pair().is_some())
    }

    fn pair(&self) -> Option<Pair> {
        match PrivateKeyDer::from_pem_slice(self.pem.expose().as_bytes()).ok()? {
            PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok().map(Pair::Rs256),
            PrivateKeyDer::Pkcs8(key) => {
                let der = key.secret_pkcs8_der();
                let curve =
                    EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, der, &SystemRandom::new());
                curve.map(Pair::Es256).or_else(|_| RsaKeyPair::from_pkcs8(der).map(Pair::Rs256)).ok()
            }
            _ => None,
        }
    }

    /// The audience is the issuer's name. An endpoint is its own claim, and could be that of another issuer.
    pub(super) fn assert(&self, client: &str, issuer: &str) -> Result<String, String> {
        const FAILED: &str = "the private key cannot sign";
        let (pair, random, now) =
            (self.pair().ok_or(FAILED)?, SystemRandom::new(), Timestamp::now().as_second());
        let mut header =
            json!({"typ": "JWT", "alg": if let Pair::Es256(_) = pair { "ES256" } else { "RS256" }});
        if let Some(id) = &self.id {
            header["kid"] = id.as_str().into();
        }
        let claims = json!({
            "iss": client, "sub": client, "aud": issuer, "jti": super::random()?, "iat": now, "exp": now + LIFETIME_SECONDS,
        });
        let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = match pair {
            Pair::Es256(pair) => pair.sign(&random, signed.as_bytes()).map(|it| it.as_ref().to_vec()),
            Pair::Rs256(pair) => {
                let mut signature = vec![0; pair.public().modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature).map(|()| signature)
            }
        };
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature.map_err(|_| FAILED)?)))
    }
}
