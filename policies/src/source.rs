//! Source files, however an editor saved them, and places in them.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::{Diagnostic, saved, yaml};

/// The text of one file, as UTF-8 with `\n` line ends and no byte order mark. Clones share it.
#[derive(Clone)]
pub struct Source(Arc<Text>);

struct Text {
    name: String,
    text: String,
    line_starts: Vec<usize>,
    /// Present when the file may hold secrets: the text with all but its keys blanked out, byte for byte.
    masked: Option<OnceLock<String>>,
}

impl Source {
    /// The largest file that is read.
    pub const MAX_BYTES: usize = 16 << 20;

    /// Text that is not in a file. `name` stands for it in diagnostics.
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        Self::build(name.into(), text, false)
    }

    /// Reads a regular file in UTF-8 or UTF-16.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let name = path.display().to_string();
        match saved::read(path, Self::MAX_BYTES) {
            Ok(bytes) => Self::decode(name, &bytes),
            Err(error) => Err(Diagnostic::error(format!("cannot read {name}: {error}")).in_file(name)),
        }
    }

    /// Decodes the bytes of a file that the caller has read.
    pub fn decode(name: impl Into<String>, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let name = name.into();
        if bytes.len() > Self::MAX_BYTES {
            let message = format!("{name} is larger than {} MiB", Self::MAX_BYTES >> 20);
            return Err(Diagnostic::error(message).in_file(name));
        }
        match saved::decode(bytes) {
            Ok(text) => Ok(Self::build(name, &text, false)),
            Err(start) => {
                // With nothing in the bad byte's place, a value that is cut short at a `:` would be shown as a key.
                let good = Self::build(name, &(start + "?"), true);
                let place = good.span(good.text().len() - 1..good.text().len());
                let error = Diagnostic::error("this is not UTF-8 or UTF-16 text");
                Err(error.at(&place).help("save the file as UTF-8"))
            }
        }
    }

    /// Marks a file that may hold a secret on any line. Diagnostics then show its keys and mask all else,
    /// and those of [`yaml::parse`] repeat no value. A message that the caller words must not quote one either.
    #[must_use]
    pub fn masked(self) -> Self {
        Self::build(self.0.name.clone(), &self.0.text, true)
    }

    fn build(name: String, text: &str, masked: bool) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let breaks = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1);
        let line_starts = std::iter::once(0).chain(breaks).collect();
        Source(Arc::new(Text { name, text, line_starts, masked: masked.then(OnceLock::new) }))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The text as a diagnostic may show it.
    fn shown(&self) -> &str {
        match &self.0.masked {
            Some(masked) => masked.get_or_init(|| yaml::mask_values(self.text())),
            None => self.text(),
        }
    }

    pub(crate) fn span(&self, range: Range<usize>) -> Span {
        let start = self.text().floor_char_boundary(range.start);
        Span { source: self.clone(), start, end: self.text().ceil_char_boundary(range.end).max(start) }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.name()).finish()
    }
}

/// A place in a [`Source`]. Displays as `file:line:column`.
#[derive(Clone)]
pub struct Span {
    source: Source,
    start: usize,
    end: usize,
}

impl Span {
    /// The place of a value that no file holds, such as a default.
    pub fn nowhere() -> Self {
        Source::new("", "").span(0..0)
    }

    pub fn is_nowhere(&self) -> bool {
        self.file().is_empty()
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    pub fn file(&self) -> &str {
        self.source.name()
    }

    /// Counted from 1.
    pub fn line(&self) -> usize {
        self.source.0.line_starts.partition_point(|start| *start <= self.start)
    }

    /// Counted from 1, in characters.
    pub fn column(&self) -> usize {
        self.source.text()[self.line_start()..self.start].chars().count() + 1
    }

    fn line_start(&self) -> usize {
        self.source.0.line_starts[self.line() - 1]
    }

    /// The first line of the span as it may be shown, and the part of that line to underline.
    pub(crate) fn excerpt(&self) -> (&str, Range<usize>) {
        let from = self.line_start();
        let line = self.source.shown()[from..].lines().next().unwrap_or_default();
        (line, self.start - from..(self.end - from).min(line.len()))
    }

    /// Whether a message may repeat the text here.
    pub(crate) fn may_be_quoted(&self) -> bool {
        self.source.shown()[self.start..self.end] == self.source.text()[self.start..self.end]
    }
}

impl AsRef<Span> for Span {
    fn as_ref(&self) -> &Span {
        self
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", crate::text::printable(self.file()), self.line(), self.column())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
