//! What the target `jwt` needs. No release is built with it.

use std::sync::Arc;

use serde_json::Value;

use super::jws::Key;
use super::{Holder, Keys, Oidc};

/// Whom a token stands for at `/mcp`, where the issuer lists these keys. The error is what its bearer would be told.
pub fn subject_of(token: &[u8], jwks: &[Value], rules: &Arc<Oidc>) -> Result<String, String> {
    let keys = Keys::default();
    keys.replace(jwks.iter().filter_map(Key::parse).collect(), rules.clone());
    let holder = Holder::if_key_is_known(token, "/mcp", rules, &keys).map_err(|fault| fault.to_string())?;
    Ok(holder.ok_or("its key is not known")?.subject.to_string())
}
