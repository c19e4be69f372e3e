//! From files to a compiled policy: reading what they include, and composing the lot.

mod approved;
mod context;
mod export;
mod recipe;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

pub(crate) use context::{Context, Lists};
use recipe::Ingredient;
pub use recipe::Recipe;

use crate::schema::{Binary, Document, NetworkPolicy, Profile, Text};
use crate::text::printable;
use crate::yaml::{Map, ScalarOr};
use crate::{Diagnostic, Origin, Policy, Preset, Source, Span, presets, yaml};

/// The most files in one policy.
const MAX_FILES: usize = 256;
/// Leads the key of the rule that a provider's profile adds.
const PROVIDER_PREFIX: &str = "_provider_";

#[derive(Debug)]
pub struct Loaded {
    pub policy: Policy,
    pub warnings: Vec<Diagnostic>,
    /// Every file that was read, spelled as it was reached: no symlink is resolved.
    pub files: Vec<PathBuf>,
}

/// Displays every error, with its source lines.
#[derive(Debug)]
pub struct LoadError {
    pub errors: Vec<Diagnostic>,
    /// Every file that was read or looked for. A change to one of them may be the fix.
    pub files: Vec<PathBuf>,
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.errors.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n\n"))
    }
}

impl std::error::Error for LoadError {}

/// One of the documents that a policy is composed of.
pub(crate) struct Part {
    pub(crate) document: Document,
    /// Leads the ids of its rules: empty for the first file, and `base.yaml#` for another.
    prefix: String,
    /// Only the last can be.
    pub(crate) is_approved: bool,
}

impl Part {
    pub(crate) fn origin(&self, id: impl fmt::Display, place: &impl AsRef<Span>) -> Origin {
        Origin { id: printable(&format!("{}{id}", self.prefix)).into_owned(), span: place.as_ref().clone() }
    }
}

/// Composes one policy from several sources. Grants add up, every deny and ask stays, and settings must agree.
#[derive(Default)]
pub struct Composer {
    parts: Vec<Part>,
    recipe: Recipe,
    cx: Context,
    files: Vec<PathBuf>,
    /// What was read already, so that a file that is included twice counts once.
    seen: HashMap<PathBuf, Seen>,
    /// The files whose includes are being read.
    open: Vec<PathBuf>,
    bytes: usize,
    approved: Option<Source>,
}

/// A file's includes are relative to the name that it was reached by, and through links it can have several.
#[derive(Default)]
struct Seen {
    includes: Vec<Text>,
    folders: HashSet<PathBuf>,
}

impl Composer {
    /// Rules that have expired by `now` are dropped. With no time, all are in force.
    pub fn new(now: Option<Timestamp>) -> Self {
        let mut composer = Composer::default();
        (composer.cx.now, composer.recipe.now) = (now, now);
        composer
    }

    /// Adds a policy file and all that it includes.
    #[must_use]
    pub fn file(mut self, path: &Path) -> Self {
        self.read(path, &path.display().to_string(), &Span::nowhere());
        self
    }

    /// Adds a policy that is in no file, and so can include none.
    #[must_use]
    pub fn source(mut self, source: &Source) -> Self {
        self.parse(source);
        self
    }

    /// Adds a preset, named as after `preset:`.
    #[must_use]
    pub fn preset(mut self, spec: &str) -> Self {
        self.add_preset(spec, &Span::nowhere());
        self
    }

    /// Adds the rule `_provider_NAME`, with a profile's endpoints and programs.
    #[must_use]
    pub fn profile(mut self, provider: &str, profile: &Profile) -> Self {
        let binaries = profile.binaries.iter().map(|binary| match binary {
            ScalarOr::Scalar(path) => Binary { path: path.clone(), harness: None },
            ScalarOr::Other(binary) => binary.clone(),
        });
        let rule =
            NetworkPolicy { name: None, endpoints: profile.endpoints.clone(), binaries: binaries.collect() };
        let network_policies = Map(vec![(profile.id.with(format!("{PROVIDER_PREFIX}{provider}")), rule)]);
        let (source, provider) = (profile.id.span.source().clone(), provider.into());
        self.recipe.ingredients.push(Ingredient::Profile { source, provider });
        self.parts.push(Part {
            document: Document { network_policies, ..Document::default() },
            prefix: String::new(),
            is_approved: false,
        });
        self
    }

    /// Adds the rules that an operator has approved, if there are any. They join what the other sources have.
    #[must_use]
    pub fn approved(self, source: Option<&Source>) -> Self {
        Composer { approved: source.cloned(), ..self }
    }

    pub fn finish(mut self) -> Result<Loaded, LoadError> {
        let approved = self.approved.take();
        approved.iter().for_each(|source| self.join_approved(source));
        let mut policy = Policy::compile(&self.parts, &mut self.cx);
        // Nobody edits that file, so nobody could heed a warning about it.
        let approved = approved.as_ref().map(Source::name);
        self.cx.warnings.retain(|it| it.span().is_none_or(|span| Some(span.file()) != approved));
        let Context { errors, warnings, unenforceable, next_expiry, .. } = self.cx;
        (policy.unenforceable, policy.next_expiry, policy.recipe) = (unenforceable, next_expiry, self.recipe);
        match errors.is_empty() {
            true => Ok(Loaded { policy, warnings, files: self.files }),
            false => Err(LoadError { errors, files: self.files }),
        }
    }

    fn read(&mut self, path: &Path, label: &str, asked_at: &Span) {
        if !self.files.iter().any(|known| known == path) {
            if self.files.len() == MAX_FILES {
                return self.cx.report(
                    Diagnostic::error(format!("the policy has more than {MAX_FILES} files")).at(asked_at),
                );
            }
            self.files.push(path.into());
        }
        let identity = path.canonicalize().unwrap_or_else(|_| path.into());
        if self.open.contains(&identity) {
            let error = Diagnostic::error(format!("{} includes itself", path.display())).at(asked_at);
            return self.cx.report(error.help("move what the files share to a third one"));
        }
        if !self.seen.contains_key(&identity) {
            let source =
                Source::read(path).map_err(|error| self.cx.report(error.label(asked_at, "included here")));
            let includes = source.map(|source| self.add(&source, label)).unwrap_or_default();
            self.seen.insert(identity.clone(), Seen { includes, ..Seen::default() });
        }
        let seen = self.seen.entry(identity.clone()).or_default();
        let folder = path.with_file_name(".");
        if seen.folders.insert(folder.canonicalize().unwrap_or(folder)) {
            let includes = seen.includes.clone();
            self.open.push(identity);
            includes.iter().for_each(|include| self.include(include, path.parent()));
            self.open.pop();
        }
    }

    fn parse(&mut self, source: &Source) {
        self.add(source, source.name()).iter().for_each(|include| self.include(include, None));
    }

    /// Adds one document, and returns what it includes.
    fn add(&mut self, source: &Source, label: &str) -> Vec<Text> {
        self.try_add(source, label).map_err(|error| self.cx.report(error)).unwrap_or_default()
    }

    fn try_add(&mut self, source: &Source, label: &str) -> Result<Vec<Text>, Diagnostic> {
        self.bytes += source.text().len();
        if self.bytes > Source::MAX_BYTES {
            let error = Diagnostic::error(format!(
                "with {}, the policy is over {} MiB",
                source.name(),
                Source::MAX_BYTES >> 20
            ));
            return Err(error.in_file(source.name()));
        }
        let (mut document, lookalike) = yaml::parse_warily::<Document>(source)?;
        if document.version.value != 1 {
            let error = Diagnostic::error(format!("version {} is not supported", document.version.value));
            return Err(error.at(&document.version).help("write `version: 1`"));
        }
        if let Some((key, _)) =
            document.network_policies.iter().find(|(key, _)| key.starts_with(PROVIDER_PREFIX))
        {
            let error =
                Diagnostic::error(format!("keys that start `{PROVIDER_PREFIX}` are for providers' rules"));
            self.cx.report(error.at(key).help("choose another key"));
        }
        lookalike.into_iter().for_each(|warning| self.cx.report(warning));
        let includes = std::mem::take(&mut document.include);
        let prefix = if self.parts.is_empty() { String::new() } else { format!("{label}#") };
        self.parts.push(Part { document, prefix, is_approved: false });
        self.recipe.ingredients.push(Ingredient::Policy { source: source.clone(), label: label.into() });
        Ok(includes)
    }

    fn add_preset(&mut self, spec: &str, asked_at: &Span) {
        match Preset::source(spec) {
            Ok(source) if self.seen.insert(source.name().into(), Seen::default()).is_none() => {
                self.parse(&source)
            }
            Ok(_) => {}
            Err(error) => self.cx.report(error.at(asked_at)),
        }
    }

    fn include(&mut self, include: &Text, folder: Option<&Path>) {
        if let Some(spec) = include.strip_prefix(presets::PREFIX) {
            return self.add_preset(spec, &include.span);
        }
        match folder {
            Some(_) if include.starts_with('~') => {
                let error = Diagnostic::error("`~` is not expanded in an include").at(include);
                self.cx.report(error.help("write the path in full, or relative to this file"));
            }
            Some(folder) => self.read(&folder.join(&include.value), include, &include.span),
            None => {
                self.cx.report(Diagnostic::error("only a policy in a file can include a file").at(include))
            }
        }
    }
}

#[cfg(test)]
mod tests;
