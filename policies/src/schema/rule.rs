//! What the rules of tools and of endpoints have in common.

use serde::Deserialize;

use super::Text;
use crate::yaml::{Scalar, ScalarOr, Spanned};

/// An item of `rules`.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Allow<M> {
    pub allow: Spanned<M>,
    #[serde(default)]
    pub overrides_ask: bool,
    /// An RFC 3339 time.
    pub expires: Option<Text>,
}

/// A glob, or `{ any: [globs] }`.
pub type Globs = Spanned<ScalarOr<Text, AnyGlob>>;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AnyGlob {
    pub any: Vec<Text>,
}

/// A scalar that the value must equal, or a longer form.
pub type Matcher = Spanned<ScalarOr<Spanned<Scalar>, Box<MatcherForm>>>;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MatcherForm {
    pub any: Option<Spanned<Vec<Spanned<Scalar>>>>,
    pub glob: Option<Text>,
    pub regex: Option<Text>,
    pub path_glob: Option<Text>,
    pub under: Option<Text>,
    pub host: Option<Text>,
    pub min: Option<Spanned<Scalar>>,
    pub max: Option<Spanned<Scalar>>,
    pub not: Option<Matcher>,
    pub absent: Option<Spanned<bool>>,
    pub ignore_case: Option<bool>,
    pub optional: Option<Spanned<bool>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OtherArguments {
    Allow,
    Deny,
}
