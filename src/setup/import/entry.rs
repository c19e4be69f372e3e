//! One entry of a client's, in Reeve's terms. An error is the reason why it is left where it is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reeve_proxy::credentials::mentions_placeholder;
use serde_json::Value;

use super::secrets::{Credential, Vault};
use super::variables::{NO_FOLDER, Piece, Variables};
use super::{docker, env_file};
use crate::setup::client::Client;

/// Keys that change how a server is reached or confined, and that Reeve cannot take over by itself.
const NOT_CARRIED_OVER: [&str; 6] = [
    "authProviderType",
    "headersHelper",
    "http_headers_helper",
    "sandbox",
    "sandboxEnabled",
    "targetAudience",
];

/// How programs reach the network, a registry or an engine from this machine. A server used to inherit these from its
/// client, and Reeve passes on only what is written.
const INHERITED: &[&str] = &[
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "all_proxy",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];
/// The same, for only some programs.
const INHERITED_BY: [(&[&str], &[&str]); 3] = [
    (&["bunx", "npm", "npx", "pnpm", "yarn"], &["NPM_CONFIG_REGISTRY", "npm_config_registry"]),
    (&["pipx", "uv", "uvx"], &["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"]),
    (
        &["docker", "podman"],
        &["CONTAINER_HOST", "DOCKER_CONFIG", "DOCKER_CONTEXT", "DOCKER_HOST", "XDG_RUNTIME_DIR"],
    ),
];

/// Every text in it has placeholders for its secrets.
#[derive(PartialEq)]
pub(crate) struct Definition {
    pub launch: Launch,
    pub credentials: Vec<Credential>,
}

#[derive(PartialEq)]
pub(crate) enum Launch {
    Program { command: Vec<String>, env: BTreeMap<String, String>, cwd: PathBuf },
    Remote { url: String, headers: BTreeMap<String, String>, is_sse: bool, had_oauth_settings: bool },
}

/// Which of a server's tools its entry let the agent see.
#[derive(Default)]
pub(crate) struct Tools {
    pub only: Option<Vec<String>>,
    pub never: Vec<String>,
}

impl Tools {
    pub(crate) fn offer(&self, name: &str) -> bool {
        let has = |names: &[String]| names.iter().any(|it| it == name);
        self.only.as_deref().is_none_or(has) && !has(&self.never)
    }

    pub(super) fn narrow(&mut self, other: Tools) {
        match &mut self.only {
            Some(only) => only.retain(|name| other.offer(name)),
            None => self.only = other.only,
        }
        self.never.extend(other.never);
        self.never.sort();
        self.never.dedup();
    }
}

pub(super) fn read(entry: &Value, variables: &Variables<'_>) -> Result<(Definition, Tools), String> {
    let is_set = |key: &&&str| !matches!(entry[**key], Value::Null | Value::Bool(false));
    if let Some(key) = NOT_CARRIED_OVER.iter().find(is_set) {
        return Err(format!("its `{key}` cannot be carried over: add it to the config by hand"));
    }
    if mentions_placeholder(&entry.to_string()) {
        return Err("it has a placeholder of Reeve's already".into());
    }
    let mut reader = Reader { entry, variables, vault: Vault::default() };
    let url = ["httpUrl", "url", "serverUrl"].into_iter().find_map(|key| entry[key].as_str());
    let kind = entry["type"].as_str();
    let launch = match (entry["command"].as_str(), url, kind) {
        (Some(program), None, _) | (Some(program), _, Some("stdio")) => reader.program(program)?,
        (None, Some(url), _) | (_, Some(url), Some(_)) => reader.remote(url, kind == Some("sse"))?,
        _ => return Err("it needs exactly one of `command` and `url`".into()),
    };
    let names = |keys: &[&str]| {
        let key = keys.iter().find(|key| !entry[**key].is_null());
        key.map(|key| reader.list(key).map(|names| names.iter().map(|it| tool_name(it)).collect()))
            .transpose()
    };
    let only = names(&["includeTools", "enabled_tools"])?;
    let never = names(&["excludeTools", "disabled_tools", "disabledTools"])?.unwrap_or_default();
    Ok((Definition { launch, credentials: reader.vault.0 }, Tools { only, never }))
}

struct Reader<'a> {
    entry: &'a Value,
    variables: &'a Variables<'a>,
    vault: Vault,
}

impl Reader<'_> {
    fn program(&mut self, program: &str) -> Result<Launch, String> {
        let folder = match self.entry["cwd"].as_str() {
            Some(cwd) => Some(self.path(cwd, self.variables.project)?),
            None => self.variables.project.map(PathBuf::from),
        };
        if folder.as_ref().is_some_and(|folder| !folder.is_dir()) {
            return Err("the folder that it starts in is gone".into());
        }
        let (program, leading) = self.split(program, folder.as_deref())?;
        let mut env = self.env(program, folder.as_deref())?;
        let mut command = vec![self.variables.plain(program)?];
        if command[0].contains('/') {
            command[0] = self.path(program, folder.as_deref())?.to_string_lossy().into();
        }
        let own: Vec<&str> = env.keys().map(String::as_str).collect();
        for written in [leading, self.list("args")?].concat() {
            let previous = command.last().map_or("", String::as_str);
            let word = self.vault.word(previous, &self.variables.expand(&written, &own)?);
            let value = word.split_once('=').map_or(word.as_str(), |(_, value)| value);
            if folder.is_none() && matches!(value.split(['/', ':']).next(), Some("." | "..")) {
                return Err(NO_FOLDER.into());
            }
            command.push(word);
        }
        self.pass_to_container(&mut command, &mut env);
        Ok(Launch::Program { command, env, cwd: folder.unwrap_or(self.variables.home.into()) })
    }

    /// Cursor takes a whole line as the `command`, and its install links write one. A secret may be in it.
    fn split<'c>(&self, command: &'c str, folder: Option<&Path>) -> Result<(&'c str, Vec<String>), String> {
        if !command.contains(char::is_whitespace) || self.path(command, folder).is_ok_and(|it| it.is_file()) {
            return Ok((command, Vec::new()));
        }
        let mut words = command.split_whitespace();
        let is_plain = self.variables.client == Client::Cursor && !command.contains(['"', '\'', '\\']);
        let program = words.next().filter(|program| is_plain && !program.contains('='));
        let program =
            program.ok_or("its `command` has spaces, and is no file: move its arguments to `args`")?;
        Ok((program, words.map(Into::into).collect()))
    }

    fn env(&mut self, program: &str, folder: Option<&Path>) -> Result<BTreeMap<String, String>, String> {
        let mut all = BTreeMap::new();
        let program = program.rsplit('/').next().unwrap_or_default();
        let of_program = INHERITED_BY.iter().filter(|(programs, _)| programs.contains(&program));
        let inherited = INHERITED.iter().chain(of_program.flat_map(|(_, names)| *names));
        for name in inherited.map(|&name| name.to_owned()).chain(self.list("env_vars")?) {
            all.extend(self.variables.variable(&name).ok().map(|piece| (name, vec![piece])));
        }
        if let Some(file) = self.entry["envFile"].as_str() {
            let pairs = env_file::read(&self.path(file, folder)?)?;
            all.extend(pairs.into_iter().map(|(name, value)| (name, vec![Piece::Text(value)])));
        }
        for (name, value) in self.map("env")? {
            all.insert(name, self.variables.expand(&value, &[])?);
        }
        Ok(all.into_iter().map(|(name, pieces)| (name.clone(), self.vault.value(&name, &pieces))).collect())
    }

    /// `-e NAME` has the engine pass on its own variable, which keeps the value off the command line.
    fn pass_to_container(&mut self, command: &mut [String], env: &mut BTreeMap<String, String>) {
        for at in docker::Run::of(command).map(|run| run.variables).unwrap_or_default() {
            match command[at].clone().split_once('=') {
                Some((name, value)) if mentions_placeholder(value) => {
                    env.insert(name.into(), value.into());
                    command[at] = name.into();
                }
                None if !env.contains_key(&command[at]) => {
                    let (name, piece) = (&command[at], self.variables.variable(&command[at]).ok());
                    env.extend(piece.map(|piece| (name.clone(), self.vault.value(name, &[piece]))));
                }
                _ => {}
            }
        }
    }

    fn remote(&mut self, url: &str, is_sse: bool) -> Result<Launch, String> {
        let mut all = BTreeMap::new();
        for (name, value) in [self.map("headers")?, self.map("http_headers")?].concat() {
            all.insert(name, self.variables.expand(&value, &[])?);
        }
        for (name, variable) in self.map("env_http_headers")? {
            all.extend(self.variables.variable(&variable).ok().map(|piece| (name, vec![piece])));
        }
        let token = match (self.entry["bearer_token_env_var"].as_str(), self.entry["bearer_token"].as_str()) {
            (Some(variable), _) => Some(self.variables.variable(variable)?),
            (None, token) => token.map(|token| Piece::Text(token.into())),
        };
        all.extend(token.map(|token| ("Authorization".into(), vec![Piece::Text("Bearer ".into()), token])));
        // Reeve sets these as the protocol asks.
        all.retain(|name, _| !["accept", "content-type"].contains(&name.to_ascii_lowercase().as_str()));
        let mut headers: BTreeMap<_, _> =
            all.into_iter().map(|(name, pieces)| (name.clone(), self.vault.value(&name, &pieces))).collect();
        let (url, login) = self.vault.url(&self.variables.expand(url, &[])?);
        if ["http://127.0.0.1:7411/", "http://localhost:7411/"].iter().any(|own| url.starts_with(own)) {
            return Err("its URL is Reeve's own".into());
        }
        headers.extend(login.map(|login| ("Authorization".into(), login)));
        let had_oauth_settings = ["oauth", "auth"].iter().any(|key| self.entry[key].is_object());
        Ok(Launch::Remote { url, headers, is_sse, had_oauth_settings })
    }

    fn path(&self, written: &str, folder: Option<&Path>) -> Result<PathBuf, String> {
        let text = self.variables.plain(written)?;
        let path = Path::new(&text);
        let path = match path.strip_prefix("~") {
            Ok(rest) => self.variables.home.join(rest),
            Err(_) if path.is_absolute() => path.into(),
            Err(_) => folder.ok_or(NO_FOLDER)?.join(path),
        };
        Ok(path.components().collect())
    }

    fn list(&self, key: &str) -> Result<Vec<String>, String> {
        let items = self.entry[key].as_array().and_then(|items| items.iter().map(scalar).collect());
        items
            .or(self.entry[key].is_null().then(Vec::new))
            .ok_or_else(|| format!("its `{key}` is not a list of text"))
    }

    /// A null takes a variable away, and Reeve passes on few anyway.
    fn map(&self, key: &str) -> Result<Vec<(String, String)>, String> {
        let pairs = self.entry[key].as_object().and_then(|members| {
            let members = members.iter().filter(|(_, value)| !value.is_null());
            members.map(|(name, value)| Some((name.clone(), scalar(value)?))).collect()
        });
        pairs
            .or(self.entry[key].is_null().then(Vec::new))
            .ok_or_else(|| format!("its `{key}` is not a map of text"))
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Gemini CLI also takes `name(…)`.
fn tool_name(written: &str) -> String {
    written.split_once('(').map_or(written, |(name, _)| name).into()
}
