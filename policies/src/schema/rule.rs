//! What the rules of tools and of endpoints have in common.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Text;
use crate::yaml::{Scalar, ScalarOr, Spanned};

/// An item of `rules`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Allow{M}")]
pub struct Allow<M> {
    pub allow: Spanned<M>,
    /// What this allows is not held by `ask_rules`.
    #[serde(default)]
    pub overrides_ask: bool,
    /// An RFC 3339 time.
    pub expires: Option<Text>,
}

/// A glob, or `{ any: [globs] }`.
pub type Globs = Spanned<ScalarOr<Text, AnyGlob>>;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AnyGlob {
    pub any: Vec<Text>,
}

/// A scalar that the value must equal, or a longer form.
pub type Matcher = Spanned<ScalarOr<Spanned<Scalar>, Box<MatcherForm>>>;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MatcherForm {
    /// Equal to one of these.
    pub any: Option<Spanned<Vec<Spanned<Scalar>>>>,
    /// A string as written, with `/` as separator.
    pub glob: Option<Text>,
    /// A whole string, in the syntax of Rust's `regex`.
    pub regex: Option<Text>,
    /// A path, once tidied.
    pub path_glob: Option<Text>,
    /// A path that is this folder, or below it.
    pub under: Option<Text>,
    /// An http(s) URL whose host matches this glob.
    pub host: Option<Text>,
    /// A number that is at least this.
    pub min: Option<Spanned<Scalar>>,
    /// A number that is at most this.
    pub max: Option<Spanned<Scalar>>,
    /// A value that this matcher can judge, and does not match.
    pub not: Option<Matcher>,
    /// The key is not there.
    pub absent: Option<Spanned<bool>>,
    pub ignore_case: Option<bool>,
    /// The key may also be missing.
    pub optional: Option<Spanned<bool>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OtherArguments {
    Allow,
    Deny,
}
