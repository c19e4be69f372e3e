//! The references that a client replaces in an entry before it uses it. Each client has its own.

use std::env;
use std::path::Path;

use reeve_policies::text::Quoted;
use reeve_proxy::credentials::is_key;

use crate::setup::client::Client;

pub(super) const NO_FOLDER: &str =
    "it depends on the folder that the client is in: write the whole path in its entry";

pub(super) struct Variables<'a> {
    pub client: Client,
    pub home: &'a Path,
    pub project: Option<&'a Path>,
    pub look_up: fn(&str) -> Option<String>,
}

#[derive(Clone)]
pub(super) enum Piece {
    Text(String),
    /// With the value that it has now.
    Variable {
        name: String,
        value: String,
    },
}

impl Piece {
    pub(super) fn value(&self) -> &str {
        let (Piece::Text(value) | Piece::Variable { value, .. }) = self;
        value
    }
}

impl<'a> Variables<'a> {
    pub(super) fn of_process(client: Client, home: &'a Path, project: Option<&'a Path>) -> Self {
        Variables { client, home, project, look_up: |name| env::var(name).ok().filter(|it| !it.is_empty()) }
    }

    /// A config with a credential that is missing would not load at all, so an unset variable is an error.
    pub(super) fn variable(&self, name: &str) -> Result<Piece, String> {
        let value = is_key(name).then(|| (self.look_up)(name)).flatten();
        let piece = value.map(|value| Piece::Variable { name: name.into(), value });
        piece.ok_or_else(|| format!("it uses the variable {}, which is not set here", Quoted(name)))
    }

    /// `own` names the entry's own variables, to which a server such as mcp-remote reads references itself.
    pub(super) fn expand(&self, text: &str, own: &[&str]) -> Result<Vec<Piece>, String> {
        let (mut pieces, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            let bare = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len());
            let (piece, tail) = match after.strip_prefix('{').and_then(|after| after.split_once('}')) {
                Some((inside, tail)) if own.contains(&inside) && self.variable(inside).is_err() => {
                    (None, tail)
                }
                Some((inside, tail)) => (self.reference(inside)?, tail),
                // Gemini CLI leaves one that is not set as it is, and it may be part of a password.
                None if self.client == Client::Gemini && bare > 0 => {
                    let is_whole = bare + 1 == text.len();
                    let piece = self.variable(&after[..bare]);
                    (if is_whole { Some(piece?) } else { piece.ok() }, &after[bare..])
                }
                None => (None, after),
            };
            let as_written = || Piece::Text(rest[before.len()..rest.len() - tail.len()].into());
            pieces.extend([Piece::Text(before.into()), piece.unwrap_or_else(as_written)]);
            rest = tail;
        }
        pieces.push(Piece::Text(rest.into()));
        Ok(pieces)
    }

    pub(super) fn plain(&self, text: &str) -> Result<String, String> {
        Ok(self.expand(text, &[])?.iter().map(Piece::value).collect())
    }

    /// `None` if it is none to this client.
    fn reference(&self, inside: &str) -> Result<Option<Piece>, String> {
        let path = |path: &Path| Piece::Text(path.to_string_lossy().into());
        let project = || self.project.ok_or(NO_FOLDER);
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, it)| (name, Some(it)));
        Ok(Some(match (self.client, inside) {
            (Client::ClaudeDesktop | Client::Codex, _) => return Ok(None),
            (Client::ClaudeCode, _) if name == "CLAUDE_PROJECT_DIR" => path(project()?),
            (Client::ClaudeCode | Client::Gemini, _) if !is_key(name) => return Ok(None),
            (Client::ClaudeCode | Client::Gemini, _) => {
                self.variable(name).or_else(|unset| default.map(|it| Piece::Text(it.into())).ok_or(unset))?
            }
            (_, "userHome") => path(self.home),
            (_, "workspaceFolder" | "workspaceRoot" | "cwd") => path(project()?),
            (_, "workspaceFolderBasename") => path(project()?.file_name().unwrap_or_default().as_ref()),
            (_, "pathSeparator" | "/") => Piece::Text("/".into()),
            _ => match inside.split_once(':') {
                Some(("env", name)) => self.variable(name)?,
                Some(("input" | "command" | "config" | "workspaceFolder", _)) => {
                    let what = Quoted(inside);
                    return Err(format!(
                        "only the editor knows its {what}: use `${{env:NAME}}` there instead"
                    ));
                }
                _ => return Ok(None),
            },
        }))
    }
}
