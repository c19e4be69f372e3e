//! `path_glob` and `under`: file paths, judged by their text alone.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::Serialize;

use super::Outcome;
use crate::pattern::{self, Dialect, Pattern};
use crate::text::Quoted;

/// How many globs the braces of one may stand for.
const MAX_ALTERNATIVES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Rooted {
    Absolute,
    Relative,
    /// A glob that starts `**/`.
    Either,
}

impl Rooted {
    fn of(glob: &str) -> Self {
        match glob.split('/').next() {
            Some("") => Rooted::Absolute,
            Some("**") => Rooted::Either,
            _ => Rooted::Relative,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct PathPattern {
    /// Over a path with no `.` segment and no repeated or trailing slash. The empty path is `.`.
    pub pattern: Pattern,
    pub rooted: Rooted,
    /// The pattern's own segments, less those that match anything.
    #[serde(skip)]
    pub landmarks: Vec<Pattern>,
}

impl PathPattern {
    pub(super) fn glob(written: &str, ignore_case: bool) -> Result<Self, String> {
        Self::new(written, &checked(written)?, ignore_case)
    }

    pub(super) fn under(written: &str, ignore_case: bool) -> Result<Self, String> {
        match checked(written)?.as_str() {
            "/" => Self::new(written, "/**", ignore_case),
            "." => Ok(PathPattern { rooted: Rooted::Relative, ..Self::new(written, "**", ignore_case)? }),
            folder => {
                let folder = Self::new(written, &pattern::escape(folder), ignore_case)?;
                Ok(PathPattern { pattern: folder.pattern.or_below(), ..folder })
            }
        }
    }

    fn new(written: &str, glob: &str, ignore_case: bool) -> Result<Self, String> {
        let compile =
            |glob: &str| Pattern::glob(glob, Dialect::Text).map(|glob| glob.ignoring_case(ignore_case));
        let pattern = compile(glob)?.written_as(written);
        let alternatives = pattern::alternatives(glob, MAX_ALTERNATIVES)
            .ok_or_else(|| format!("its braces stand for more than {MAX_ALTERNATIVES} globs"))?;
        let rooted = Rooted::of(&alternatives[0]);
        for alternative in &alternatives {
            if checked(alternative)? != *alternative {
                return Err(format!(
                    "{} matches no tidy path: drop its `.` or extra slash",
                    Quoted(alternative)
                ));
            } else if Rooted::of(alternative) != rooted {
                return Err("its braces mix globs that start `/`, start `**/` and are relative".into());
            }
        }
        let segments = alternatives.iter().flat_map(|glob| glob.split('/'));
        let segments: BTreeSet<_> =
            segments.filter(|segment| !segment.trim_matches('*').is_empty()).collect();
        let landmarks = segments.into_iter().filter_map(|segment| compile(segment).ok()).collect();
        Ok(PathPattern { pattern, rooted, landmarks })
    }

    pub(super) fn judge(&self, path: &str) -> Outcome {
        match (ambiguity(path), self.rooted, path.starts_with('/')) {
            (Some(doubt), ..) => Outcome::Doubt(doubt),
            (_, Rooted::Absolute, false) => Outcome::Doubt("is a relative path where the rule's is absolute"),
            (_, Rooted::Relative, true) => Outcome::Doubt("is an absolute path where the rule's is relative"),
            _ => self.pattern.matches(&tidy(path)).into(),
        }
    }

    /// Whether a string that [`Self::judge`] doubts could be meant as a path that matches, rather than as prose.
    /// One landmark is enough, since the server's working folder may supply the rest. A negated pattern needs none.
    pub(super) fn could_be_meant(&self, text: &str, negated: bool) -> bool {
        let is_landmark = |part| self.landmarks.iter().any(|landmark| landmark.matches(part));
        let has_landmarks =
            || negated || self.landmarks.is_empty() || text.split(['/', '\\', '\0']).any(is_landmark);
        match ambiguity(text) {
            None => false,
            Some(_) if text.starts_with('~') && !text.contains('/') && text != "~" => false,
            Some(_) => !text.contains(char::is_whitespace) || text.starts_with("~/") || has_landmarks(),
        }
    }
}

/// Why the text alone does not say which file this is.
fn ambiguity(path: &str) -> Option<&'static str> {
    if path.split(['/', '\\']).any(|segment| segment == "..") {
        Some("holds `..`")
    } else if path.contains('\0') {
        Some("holds a NUL")
    } else {
        path.starts_with('~').then_some("starts with `~`")
    }
}

fn checked(written: &str) -> Result<String, String> {
    match ambiguity(written) {
        _ if written.is_empty() => Err("it is empty".into()),
        _ if written.contains("${") => Err("variables are not expanded in a tool's arguments".into()),
        Some(fault) => Err(format!("it {fault}, and such a path is never judged")),
        None => Ok(tidy(written).into()),
    }
}

/// Drops `.` segments, and repeated and trailing slashes.
fn tidy(path: &str) -> Cow<'_, str> {
    let is_kept = |segment: &&str| !matches!(*segment, "" | ".");
    let (root, rest) = path.split_at(path.starts_with('/').into());
    if rest.split('/').all(|segment| is_kept(&segment)) {
        return path.into();
    }
    let tidied = root.to_owned() + &rest.split('/').filter(is_kept).collect::<Vec<_>>().join("/");
    if tidied.is_empty() { ".".into() } else { tidied.into() }
}
