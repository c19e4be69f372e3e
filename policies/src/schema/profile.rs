//! An OpenShell provider profile: a provider's credentials, and the endpoints and programs that go with them.

use serde::Deserialize;

use super::{Binary, Endpoint, Text};
use crate::yaml::{self, Map, RawJson, ScalarOr, Spanned};
use crate::{Diagnostic, Source};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub id: Text,
    pub display_name: Option<String>,
    pub description: Option<String>,
    #[serde(default)]
    pub category: Category,
    #[serde(default)]
    pub inference_capable: bool,
    #[serde(default)]
    pub annotations: Map<String>,
    pub resource_version: Option<u64>,
    #[serde(default)]
    pub discovery: Discovery,
    #[serde(default)]
    pub credentials: Vec<ProfileCredential>,
    #[serde(default)]
    pub endpoints: Vec<Spanned<Endpoint>>,
    #[serde(default)]
    pub binaries: Vec<ScalarOr<Text, Binary>>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    #[default]
    Other,
    Inference,
    Agent,
    SourceControl,
    Messaging,
    Data,
    Knowledge,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Discovery {
    pub credentials: Vec<Text>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProfileCredential {
    pub name: Text,
    pub description: Option<String>,
    #[serde(default)]
    pub env_vars: Vec<Text>,
    #[serde(default)]
    pub required: bool,
    pub auth_style: Option<AuthStyle>,
    pub header_name: Option<String>,
    pub query_param: Option<String>,
    pub path_template: Option<String>,
    /// How OpenShell's gateway mints the secret.
    pub refresh: Option<Spanned<RawJson>>,
    pub token_grant: Option<Spanned<RawJson>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AuthStyle {
    Basic,
    Bearer,
    Header,
    Query,
    Path,
}

impl Profile {
    /// Its endpoints are checked when it is composed into a policy.
    pub fn parse(source: &Source) -> Result<Self, Diagnostic> {
        let profile: Profile = yaml::parse(source)?;
        let is_word = |word: &str| {
            !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
        };
        if !profile.id.split('-').all(is_word) {
            return Err(Diagnostic::error("a profile's id is lower-case words joined by `-`").at(&profile.id));
        }
        let is_declared = |name: &Text| profile.credentials.iter().any(|credential| credential.name == *name);
        match profile.discovery.credentials.iter().find(|name| !is_declared(name)) {
            Some(name) => Err(Diagnostic::error("the profile has no credential of this name").at(name)),
            None => Ok(profile),
        }
    }
}
