//! `path_glob` and `under`: file paths, judged by their text alone.

use serde::Serialize;

use super::Outcome;
use crate::pattern::{self, Dialect, Pattern};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Rooted {
    Absolute,
    Relative,
    /// A glob that starts `**/`.
    Either,
}

#[derive(Debug, Serialize)]
pub struct PathPattern {
    /// Over a path with no `.` segment and no repeated or trailing slash. The empty path is `.`.
    pub pattern: Pattern,
    pub rooted: Rooted,
    /// The pattern's own segments. Resolving `..` only removes segments, so a text that lacks one cannot match.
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
        let rooted = match glob.split('/').next() {
            Some("") => Rooted::Absolute,
            Some("**") => Rooted::Either,
            _ => Rooted::Relative,
        };
        // Braces and classes may hide a slash, so only what comes before them is surely a segment.
        let segments = glob.split('/').take_while(|segment| !segment.contains(['{', '[']));
        let landmarks =
            segments.filter(|segment| !segment.is_empty()).filter_map(|s| compile(s).ok()).collect();
        Ok(PathPattern { pattern: compile(glob)?.written_as(written), rooted, landmarks })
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
    pub(super) fn could_be_meant(&self, text: &str) -> bool {
        let has_landmarks = || {
            self.landmarks
                .iter()
                .all(|landmark| text.split(['/', '\\', '\0']).any(|part| landmark.matches(part)))
        };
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
        None => Ok(tidy(written)),
    }
}

/// Drops `.` segments, and repeated and trailing slashes.
fn tidy(path: &str) -> String {
    let segments: Vec<&str> = path.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    match path.starts_with('/') {
        true => format!("/{}", segments.join("/")),
        false if segments.is_empty() => ".".into(),
        false => segments.join("/"),
    }
}
