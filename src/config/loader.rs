//! What the sections of a config share while they load. Each adds its own methods, in its own file.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reeve_control::StateDir;
use reeve_policies::Diagnostic;
use reeve_policies::schema::Profile;
use reeve_policies::yaml::Spanned;
use reeve_proxy::credentials::mentions_placeholder;

use super::policies::Parts;
use super::schema::Text;
use super::timeline::Timeline;
use super::{Inputs, Location, Role, Secrets};

/// One attempt at loading.
pub(super) struct Loader<'a> {
    pub location: &'a Location,
    /// Where relative paths begin.
    pub folder: &'a Path,
    pub role: Role,
    /// `None` where the policies are only looked at, and not put in force.
    pub state: Option<&'a StateDir>,
    /// `None` where the policies are wanted without their approved rules.
    pub approved_in: Option<&'a StateDir>,
    pub inputs: &'a mut Inputs,
    pub earlier: &'a Secrets,
    pub secrets: Secrets,
    /// By provider.
    pub profiles: Vec<(String, Arc<Profile>)>,
    pub policies: Vec<(Parts, Arc<Timeline>)>,
    pub warnings: Vec<Diagnostic>,
}

impl<'a> Loader<'a> {
    pub(super) fn new(
        location: &'a Location,
        role: Role,
        state: Option<&'a StateDir>,
        earlier: &'a Secrets,
        inputs: &'a mut Inputs,
    ) -> Self {
        let (secrets, profiles, policies, warnings) = Default::default();
        Loader {
            location,
            folder: location.folder(),
            role,
            state,
            approved_in: state,
            inputs,
            earlier,
            secrets,
            profiles,
            policies,
            warnings,
        }
    }

    /// Relative to the config's folder, or with `~/` to the user's home.
    pub(super) fn path(&self, text: &Text) -> Result<PathBuf, Diagnostic> {
        if text.is_empty() || mentions_placeholder(text) {
            return Err(Diagnostic::error("expected a path").at(text));
        }
        match text.strip_prefix("~/") {
            None => Ok(self.folder.join(&text.value)),
            Some(rest) => Ok(env::home_dir()
                .ok_or_else(|| Diagnostic::error("there is no home folder").at(text))?
                .join(rest)),
        }
    }

    /// A program and its arguments. A program with a `/` in its name is a path like any other.
    pub(super) fn command(&self, written: &Spanned<Vec<Text>>) -> Result<Vec<String>, Diagnostic> {
        let Some(program) = written.first().filter(|program| !program.is_empty()) else {
            return Err(Diagnostic::error("a command needs a program")
                .at(written)
                .help("write `[PROGRAM, ARGUMENT]`"));
        };
        check_words(written.iter())?;
        let mut command: Vec<String> = written.iter().map(|word| word.value.clone()).collect();
        if program.contains('/') {
            command[0] = self.path(program)?.components().as_path().display().to_string();
        }
        Ok(command)
    }
}

pub(super) fn check_words<'a>(words: impl Iterator<Item = &'a Text>) -> Result<(), Diagnostic> {
    for word in words {
        if mentions_placeholder(word) {
            return Err(Diagnostic::error(
                "a placeholder cannot be in a command, which every user of the machine can read",
            )
            .at(word)
            .help("pass the secret in the server's `env`"));
        }
        if word.contains('\0') {
            return Err(Diagnostic::error("a command cannot hold a NUL character").at(word));
        }
    }
    Ok(())
}
