//! An error or a warning about a file: what is wrong, where, and how to fix it.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::{Serialize, Serializer};

use crate::Span;
use crate::text::printable;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

/// Displays with its source lines underlined, and no final newline. Serializes as `severity`, `file`, `line`,
/// `column`, `message`, `help` and `related` (the further places, each with a `message`).
#[derive(Debug, Clone)]
pub struct Diagnostic(Box<Parts>);

#[derive(Debug, Clone)]
struct Parts {
    severity: Severity,
    message: String,
    help: Option<String>,
    /// For a fault in a file as a whole.
    file: Option<String>,
    /// The first is the main one.
    places: Vec<(Span, String)>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        let message = message.into();
        let parts = Parts { severity: Severity::Error, message, help: None, file: None, places: Vec::new() };
        Diagnostic(Box::new(parts))
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::error(message).with_severity(Severity::Warning)
    }

    #[must_use]
    pub fn with_severity(mut self, severity: Severity) -> Self {
        self.0.severity = severity;
        self
    }

    /// Underlines a place: a [`Span`] or a [`Spanned`](crate::yaml::Spanned) value.
    #[must_use]
    pub fn at(self, place: &impl AsRef<Span>) -> Self {
        self.label(place, "")
    }

    /// Underlines a place, with a few words beside it. The first place given is the main one.
    #[must_use]
    pub fn label(mut self, place: &impl AsRef<Span>, label: impl Into<String>) -> Self {
        if !place.as_ref().is_nowhere() {
            self.0.places.push((place.as_ref().clone(), label.into()));
        }
        self
    }

    /// Names the file, for a fault that has no line.
    #[must_use]
    pub(crate) fn in_file(mut self, name: impl Into<String>) -> Self {
        self.0.file = Some(name.into());
        self
    }

    /// Says how to fix it.
    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    pub fn severity(&self) -> Severity {
        self.0.severity
    }

    pub fn is_error(&self) -> bool {
        self.severity() == Severity::Error
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn help_text(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The main place.
    pub fn span(&self) -> Option<&Span> {
        self.0.places.first().map(|(span, _)| span)
    }

    /// `file:line:column: message (help)`, for a log.
    pub fn one_line(&self) -> String {
        let place = self.span().map(|span| format!("{span}: ")).unwrap_or_default();
        let help = self.help_text().map(|help| format!(" ({help})")).unwrap_or_default();
        printable(&format!("{place}{}{help}", self.message())).into_owned()
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.is_error() { Level::ERROR } else { Level::WARNING };
        let snippets = self.0.places.iter().enumerate().map(|(index, (span, label))| {
            let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
            let (line, underlined) = span.excerpt();
            let label = (!label.is_empty()).then(|| printable(label));
            Snippet::source(line)
                .path(printable(span.file()))
                .line_start(span.line())
                .annotation(kind.span(underlined).label(label))
        });
        let group = Group::with_title(level.primary_title(printable(self.message())))
            .elements(snippets)
            .elements(self.help_text().map(|help| Level::HELP.message(printable(help))));
        let rendered = Renderer::plain().render(&[group]);
        let lines: Vec<_> = rendered.lines().map(printable).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Diagnostic {}

impl Serialize for Diagnostic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Note<'a> {
            file: Option<&'a str>,
            line: Option<usize>,
            column: Option<usize>,
            message: &'a str,
        }
        #[derive(Serialize)]
        struct Whole<'a> {
            severity: Severity,
            #[serde(flatten)]
            main: Note<'a>,
            help: Option<&'a str>,
            related: Vec<Note<'a>>,
        }
        fn note<'a>(span: Option<&'a Span>, message: &'a str) -> Note<'a> {
            let (file, line, column) = (span.map(Span::file), span.map(Span::line), span.map(Span::column));
            Note { file, line, column, message }
        }
        let mut main = note(self.span(), self.message());
        main.file = main.file.or(self.0.file.as_deref());
        let related = self.0.places.iter().skip(1).map(|(span, label)| note(Some(span), label)).collect();
        Whole { severity: self.severity(), main, help: self.help_text(), related }.serialize(serializer)
    }
}
