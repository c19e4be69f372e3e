//! From files to a compiled policy: reading what they include, and composing the lot.

mod context;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

pub use context::MAX_RULES;
pub(crate) use context::{Context, Lists};

use crate::schema::{Document, Text};
use crate::text::printable;
use crate::{Diagnostic, Origin, Policy, Source, Span, yaml};

/// The most files and presets in one policy.
pub const MAX_FILES: usize = 256;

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
    cx: Context,
    files: Vec<PathBuf>,
    /// What was read already, so that a file that is included twice counts once.
    seen: HashSet<PathBuf>,
    /// The files whose includes are being read.
    open: Vec<PathBuf>,
    bytes: usize,
}

impl Composer {
    /// Rules that have expired by `now` are dropped. With no time, all are in force.
    pub fn new(now: Option<Timestamp>) -> Self {
        let mut composer = Composer::default();
        composer.cx.now = now;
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
        self.parse(source, source.name(), None);
        self
    }

    pub fn finish(mut self) -> Result<Loaded, LoadError> {
        let mut policy = Policy::compile(&self.parts, &mut self.cx);
        let Context { errors, warnings, unenforceable, next_expiry, .. } = self.cx;
        (policy.unenforceable, policy.next_expiry) = (unenforceable, next_expiry);
        match errors.is_empty() {
            true => Ok(Loaded { policy, warnings, files: self.files }),
            false => Err(LoadError { errors, files: self.files }),
        }
    }

    fn read(&mut self, path: &Path, label: &str, asked_at: &Span) {
        if !self.files.iter().any(|known| known == path) {
            self.files.push(path.into());
        }
        let identity = path.canonicalize().unwrap_or_else(|_| path.into());
        if self.open.contains(&identity) {
            let error = Diagnostic::error(format!("{} includes itself", path.display())).at(asked_at);
            return self.cx.report(error.help("move what the files share to a third one"));
        }
        if !self.seen.insert(identity.clone()) {
            return;
        }
        self.open.push(identity);
        match Source::read(path) {
            Ok(source) => self.parse(&source, label, path.parent()),
            Err(error) => self.cx.report(error.label(asked_at, "included here")),
        }
        self.open.pop();
    }

    fn parse(&mut self, source: &Source, label: &str, folder: Option<&Path>) {
        self.bytes += source.text().len();
        if self.bytes > Source::MAX_BYTES || self.parts.len() >= MAX_FILES {
            let limit = format!("{MAX_FILES} files or {} MiB", Source::MAX_BYTES >> 20);
            let error =
                Diagnostic::error(format!("with {}, the policy has more than {limit}", source.name()));
            return self.cx.report(error.in_file(source.name()));
        }
        let mut document: Document = match yaml::parse(source) {
            Ok(document) => document,
            Err(error) => return self.cx.report(error),
        };
        if document.version.value != 1 {
            let error = Diagnostic::error(format!("version {} is not supported", document.version.value));
            return self.cx.report(error.at(&document.version).help("write `version: 1`"));
        }
        let includes = std::mem::take(&mut document.include);
        let prefix = if self.parts.is_empty() { String::new() } else { format!("{label}#") };
        self.parts.push(Part { document, prefix });
        includes.iter().for_each(|include| self.include(include, folder));
    }

    fn include(&mut self, include: &Text, folder: Option<&Path>) {
        match folder {
            Some(folder) => self.read(&folder.join(&include.value), include, &include.span),
            None => {
                self.cx.report(Diagnostic::error("only a policy in a file can include a file").at(include))
            }
        }
    }
}

#[cfg(test)]
mod tests;
