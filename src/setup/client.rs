//! The MCP clients: where each keeps its servers, and how it is told to start Reeve.

use std::path::{Path, PathBuf};
use std::{env, fmt};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::document::{Document, Format};
use super::records::Imported;
use crate::config::location::is_same;

/// The name of Reeve's own entry.
pub(crate) const OWN_NAME: &str = "reeve";
/// Codex waits 10 s by default, and a new config's first list may wait 25 s for a slow server.
const CODEX_START_SECONDS: u32 = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    Vscode,
    Codex,
    Gemini,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ClientFile {
    pub client: Client,
    pub path: PathBuf,
    /// The folder, for a project's file. Anyone may have written such a file.
    pub project: Option<PathBuf>,
}

/// Where in a file there are servers.
pub(crate) struct Table {
    pub keys: Vec<String>,
    /// The only folder in which the client starts them.
    pub project: Option<PathBuf>,
}

/// What starts Reeve.
pub(crate) struct Launcher {
    pub command: String,
    pub args: Vec<String>,
    /// Those that the config's credentials are read from.
    pub variables: Vec<String>,
}

impl Client {
    pub(crate) fn all() -> impl Iterator<Item = Client> {
        Client::value_variants().iter().copied()
    }

    pub(crate) fn title(self) -> &'static str {
        match self {
            Client::ClaudeCode => "Claude Code",
            Client::ClaudeDesktop => "Claude Desktop",
            Client::Cursor => "Cursor",
            Client::Vscode => "VS Code",
            Client::Codex => "Codex",
            Client::Gemini => "Gemini CLI",
        }
    }

    pub(super) fn format(self) -> Format {
        if self == Client::Codex { Format::Toml } else { Format::Json }
    }

    /// The user's own file, whether or not it exists, and then the current folder's if that does.
    pub(crate) fn files(self, home: &Path) -> Vec<ClientFile> {
        let users = ClientFile { client: self, path: self.users_file(home), project: None };
        let folder = env::current_dir().ok();
        let projects = folder
            .and_then(|folder| self.in_project(&folder))
            .filter(|file| file.path.symlink_metadata().is_ok() && !is_same(&file.path, &users.path));
        [users].into_iter().chain(projects).collect()
    }

    /// The files of other folders from which any of `imports` came.
    pub(super) fn files_elsewhere(self, home: &Path, imports: &[Imported]) -> Vec<ClientFile> {
        let (here, mut files) = (self.files(home), Vec::new());
        let folders = imports.iter().filter(|it| it.client == self).filter_map(Imported::folder_of_file);
        for file in folders.filter_map(|folder| self.in_project(folder)) {
            if file.path.exists() && !here.iter().chain(&files).any(|it| is_same(&it.path, &file.path)) {
                files.push(file);
            }
        }
        files
    }

    fn in_project(self, folder: &Path) -> Option<ClientFile> {
        let name = match self {
            Client::ClaudeCode => ".mcp.json",
            Client::ClaudeDesktop => return None,
            Client::Cursor => ".cursor/mcp.json",
            Client::Vscode => ".vscode/mcp.json",
            Client::Codex => ".codex/config.toml",
            Client::Gemini => ".gemini/settings.json",
        };
        Some(ClientFile { client: self, path: folder.join(name), project: Some(folder.into()) })
    }

    pub(super) fn users_file(self, home: &Path) -> PathBuf {
        let moved = |variable| env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute());
        let of_an_app = |name: &str| {
            let xdg = moved("XDG_CONFIG_HOME").unwrap_or(home.join(".config")).join(name);
            let mac = home.join("Library/Application Support").join(name);
            if cfg!(target_os = "macos") || mac.exists() && !xdg.exists() { mac } else { xdg }
        };
        match self {
            Client::ClaudeCode => moved("CLAUDE_CONFIG_DIR").unwrap_or(home.into()).join(".claude.json"),
            Client::ClaudeDesktop => of_an_app("Claude/claude_desktop_config.json"),
            Client::Cursor => home.join(".cursor/mcp.json"),
            Client::Vscode => of_an_app("Code/User/mcp.json"),
            Client::Codex => moved("CODEX_HOME").unwrap_or(home.join(".codex")).join("config.toml"),
            Client::Gemini => moved("GEMINI_CLI_HOME").unwrap_or(home.into()).join(".gemini/settings.json"),
        }
    }

    /// Whether its entry can name variables of the client's environment for Reeve to get.
    pub(crate) fn passes_variables(self) -> bool {
        self != Client::ClaudeDesktop
    }

    pub(super) fn entry_for(self, Launcher { command, args, variables }: &Launcher) -> Value {
        let mut entry = json!({ "command": command, "args": args });
        let references = |prefix: &str| -> Value {
            let reference = |name: &String| (name.clone(), format!("${{{prefix}{name}}}").into());
            variables.iter().map(reference).collect::<Map<_, _>>().into()
        };
        match self {
            Client::ClaudeCode | Client::Vscode => entry["type"] = "stdio".into(),
            Client::Codex => entry["startup_timeout_sec"] = CODEX_START_SECONDS.into(),
            _ => {}
        }
        match self {
            // Claude Code passes on its whole environment.
            Client::ClaudeCode | Client::ClaudeDesktop => {}
            _ if variables.is_empty() => {}
            Client::Cursor | Client::Vscode => entry["env"] = references("env:"),
            Client::Gemini => entry["env"] = references(""),
            Client::Codex => entry["env_vars"] = json!(variables),
        }
        entry
    }
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.command, self.args.join(" "))
    }
}

/// As it is typed.
impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}

impl ClientFile {
    /// The main one, whether or not it exists, and then those that Claude Code keeps for each project.
    pub(super) fn tables(&self, document: &Document) -> Vec<Table> {
        let key = match self.client {
            Client::Vscode => "servers",
            Client::Codex => "mcp_servers",
            _ => "mcpServers",
        };
        let projects = document.value["projects"].as_object();
        let projects = projects.filter(|_| self.client == Client::ClaudeCode && self.project.is_none());
        let of_projects = projects.into_iter().flat_map(Map::keys).map(|folder| Table {
            keys: vec!["projects".into(), folder.clone(), key.into()],
            project: Some(folder.into()),
        });
        [Table { keys: vec![key.into()], project: self.project.clone() }]
            .into_iter()
            .chain(of_projects)
            .collect()
    }
}

/// Whether an entry starts `reeve mcp`, under whatever name.
pub(super) fn starts_reeve(entry: &Value) -> bool {
    let program = entry["command"].as_str().and_then(|command| Path::new(command).file_name());
    let own = env::current_exe().unwrap_or_default();
    program.is_some_and(|program| program == OWN_NAME || Some(program) == own.file_name())
        && entry["args"].as_array().is_some_and(|args| args.iter().any(|arg| arg == "mcp"))
}
