//! The policies that come with Reeve, included as `preset:NAME`.

use crate::text::{Quoted, suggest};
use crate::{Diagnostic, Source, Span};

/// Leads an include of one, and the name of its source.
pub(crate) const PREFIX: &str = "preset:";
/// Stands for the repository in a preset that takes one.
const REPOSITORY: &str = "OWNER/REPO";
/// Stands for the host in a preset that takes one.
const HOST: &str = "HOST";
/// Other spellings, each with the name that it stands for.
const ALIASES: [(&str, &str); 2] = [("gemini-cli", "gemini"), ("github-readonly", "github-read-only")];

#[derive(Debug, Clone, Copy)]
pub struct Preset {
    pub name: &'static str,
    text: &'static str,
}

macro_rules! presets {
    ($($name:literal),*) => {
        &[$(Preset { name: $name, text: include_str!(concat!("../presets/", $name, ".yaml")) }),*]
    };
}

impl Preset {
    pub const ALL: &[Preset] = presets![
        "anthropic",
        "claude-code",
        "codex",
        "crates-io",
        "ethereum-read-only",
        "gemini",
        "github-pull-requests",
        "github-read-only",
        "npm",
        "openai",
        "pypi"
    ];

    /// The comment on its first line.
    pub fn summary(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches("# ")
    }

    /// What must follow its name and a colon, if anything.
    pub fn parameter(&self) -> Option<&'static str> {
        [REPOSITORY, HOST].into_iter().find(|parameter| self.text.contains(parameter))
    }

    /// The policy for `NAME`, or `NAME:VALUE`.
    pub fn source(spec: &str) -> Result<Source, Diagnostic> {
        let (name, value) = spec.split_once(':').map_or((spec, None), |(name, value)| (name, Some(value)));
        let preset = Self::named(name)?;
        let text = match (preset.parameter(), value) {
            (None, None) => preset.text.to_owned(),
            (Some(parameter), Some(value)) if fits(parameter, value) => preset.text.replace(parameter, value),
            (None, Some(_)) => {
                return Err(Diagnostic::error(format!("the preset `{name}` takes no value"))
                    .help(format!("write `{name}`")));
            }
            (Some(parameter), _) => {
                let error =
                    Diagnostic::error(format!("the preset `{name}` needs a plain {parameter} after a colon"));
                return Err(error.help(format!("write `{name}:{parameter}`")));
            }
        };
        Ok(Source::new(format!("{PREFIX}{}{}", preset.name, &spec[name.len()..]), &text))
    }

    /// Whether this place is in a preset.
    pub fn holds(span: &Span) -> bool {
        span.file().starts_with(PREFIX)
    }

    /// As it is stored, with its parameter unfilled.
    pub fn text(&self) -> &'static str {
        self.text
    }

    pub fn named(name: &str) -> Result<Preset, Diagnostic> {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, meant)| meant);
        Self::ALL.iter().copied().find(|preset| preset.name == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|preset| preset.name).collect();
            Diagnostic::error(format!("there is no preset {}", Quoted(name))).help(suggest(name, &names))
        })
    }
}

/// A value goes into YAML and into globs, so it may hold nothing that either would act on.
fn fits(parameter: &str, value: &str) -> bool {
    let is_name = |name: &str| {
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
            && !name.trim_matches('.').is_empty()
    };
    value.split('/').count() == parameter.split('/').count() && value.split('/').all(is_name)
}
