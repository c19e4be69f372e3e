//! Literals, globs and regular expressions. Each is a regular expression over a whole string, which is both what
//! matches here and what an analysis of the policy reads.

mod glob;
mod set;

use std::fmt;
use std::sync::OnceLock;

use regex_automata::meta::Regex;
use regex_syntax::hir::{Hir, Look};
use serde::{Serialize, Serializer};

pub(crate) use glob::alternatives;
pub use glob::{Dialect, escape};
pub(crate) use set::{Items, PatternSet};

use crate::text::Quoted;

/// The longest glob or regular expression.
const MAX_PATTERN_BYTES: usize = 4096;
/// The largest automaton that a regular expression may compile to.
const MAX_REGEX_BYTES: usize = 10 << 20;
/// What `**` comes to. It is on the path of most decisions.
const ANYTHING: &str = "(?s-u).*";

#[derive(Debug, Clone)]
pub struct Pattern {
    written: String,
    regex: String,
    /// The only string that matches, letter case aside.
    literal: Option<String>,
    /// The path that matches with all that is below it, if nothing else does.
    folder: Option<String>,
    ignore_case: bool,
    /// Built at first use: most of a large policy's patterns are only ever matched as part of a set.
    compiled: OnceLock<Box<Regex>>,
}

impl Pattern {
    pub fn literal(text: &str) -> Self {
        Self::new(text, format!("(?s){}", regex_syntax::escape(text)), Some(text.into()))
    }

    /// The error says what is malformed.
    pub fn glob(glob: &str, dialect: Dialect) -> Result<Self, String> {
        check_length(glob)?;
        let translation = glob::translate(glob, dialect)?;
        Ok(Self::new(glob, translation.regex, translation.literal))
    }

    /// The error says what is malformed.
    pub fn regex(regex: &str, ignore_case: bool) -> Result<Self, String> {
        check_length(regex)?;
        let pattern = Self::new(regex, regex.into(), None).ignoring_case(ignore_case);
        let hir = regex_syntax::parse(&pattern.regex).map_err(|error| match error {
            regex_syntax::Error::Parse(error) => error.kind().to_string(),
            regex_syntax::Error::Translate(error) => error.kind().to_string(),
            other => other.to_string(),
        })?;
        let compiled = compile(hir, Some(MAX_REGEX_BYTES))
            .ok_or_else(|| format!("it compiles to more than {} MiB", MAX_REGEX_BYTES >> 20))?;
        Ok(Pattern { compiled: compiled.into(), ..pattern })
    }

    /// The `path` of an endpoint or a scope, where `/v1/**` includes `/v1`. The error says what is malformed.
    pub(crate) fn endpoint_path(path: &str) -> Result<Self, String> {
        match (path, path.strip_suffix("/**")) {
            ("" | "**" | "/**", _) => Ok(Self::anything()),
            _ if !path.starts_with('/') => Err("it must start with `/`, or be `**`".into()),
            (_, Some(folder)) => Ok(Self::glob(folder, Dialect::Endpoint)?.or_below().written_as(path)),
            (_, None) => Self::glob(path, Dialect::Endpoint),
        }
    }

    pub(crate) fn anything() -> Self {
        Self::new("**", ANYTHING.into(), None)
    }

    fn new(written: &str, regex: String, literal: Option<String>) -> Self {
        Pattern {
            written: written.into(),
            regex,
            literal,
            folder: None,
            ignore_case: false,
            compiled: OnceLock::new(),
        }
    }

    /// For a literal or a glob.
    pub(crate) fn ignoring_case(self, ignore_case: bool) -> Self {
        match ignore_case {
            true => Pattern {
                regex: format!("(?i){}", self.regex),
                ignore_case,
                folder: None,
                compiled: OnceLock::new(),
                ..self
            },
            false => self,
        }
    }

    /// For a glob: what it matches, and every path below that.
    pub(crate) fn or_below(self) -> Self {
        let folder = self.as_literal().map(String::from);
        Pattern { regex: self.regex + "(?:/.*)?", literal: None, folder, compiled: OnceLock::new(), ..self }
    }

    /// For a path's glob: what it matches, in any letter case and with or without a slash at the end.
    pub(crate) fn loosely(&self) -> Self {
        Self::new(&self.written, format!("(?i){}/?", self.regex.trim_end_matches('/')), None)
    }

    /// Keeps the user's spelling of a pattern that was rewritten before it was translated.
    pub(crate) fn written_as(self, written: &str) -> Self {
        Pattern { written: written.into(), ..self }
    }

    pub fn written(&self) -> &str {
        &self.written
    }

    /// The regular expression that it comes to.
    pub fn expression(&self) -> &str {
        &self.regex
    }

    /// The only string that matches, if there is just one.
    pub fn as_literal(&self) -> Option<&str> {
        self.literal.as_deref().filter(|_| !self.ignore_case)
    }

    /// The language of whole strings that match, over their UTF-8 bytes.
    pub fn hir(&self) -> Hir {
        let parsed = regex_syntax::ParserBuilder::new().utf8(false).build().parse(&self.regex);
        parsed.expect("a pattern's expression was checked or generated when it was made")
    }

    pub fn matches(&self, text: &str) -> bool {
        match (&self.literal, &self.folder) {
            (Some(literal), _) if !self.ignore_case => literal == text,
            (Some(literal), _) if literal.is_ascii() && text.is_ascii() => literal.eq_ignore_ascii_case(text),
            (_, Some(folder)) => {
                text.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            }
            _ => self.regex == ANYTHING || self.compiled().is_match(text),
        }
    }

    /// Whether some string matches both. None if that is too costly to find out.
    pub(crate) fn overlaps(&self, other: &Pattern) -> Option<bool> {
        match (self.as_literal(), other.as_literal()) {
            (Some(text), _) => Some(other.matches(text)),
            (_, Some(text)) => Some(self.matches(text)),
            _ => set::overlap(self, other),
        }
    }

    /// Whether some string matches both. In doubt, one does.
    pub fn may_overlap(&self, other: &Pattern) -> bool {
        self.overlaps(other).unwrap_or(true)
    }

    pub(crate) fn compiled_bytes(&self) -> usize {
        self.compiled().memory_usage()
    }

    fn compiled(&self) -> &Regex {
        self.compiled.get_or_init(|| compile(self.hir(), None).expect("a glob compiles, given no size limit"))
    }
}

fn check_length(pattern: &str) -> Result<(), String> {
    match pattern.len() > MAX_PATTERN_BYTES {
        true => Err(format!("it is longer than {MAX_PATTERN_BYTES} bytes")),
        false => Ok(()),
    }
}

fn compile(hir: Hir, size_limit: Option<usize>) -> Option<Box<Regex>> {
    let whole = Hir::concat(vec![Hir::look(Look::Start), hir, Hir::look(Look::End)]);
    let config = Regex::config().utf8_empty(false).nfa_size_limit(size_limit);
    Regex::builder().configure(config).build_from_hir(&whole).ok().map(Box::new)
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.regex == other.regex
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Quoted(&self.written).fmt(f)
    }
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.regex)
    }
}

#[cfg(test)]
mod tests;
