//! `reeve.yaml`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reeve_proxy::credentials::mentions_placeholder;

use super::{Yaml, list, quoted};
use crate::setup::disk::{self, shown};
use crate::setup::import::docker::Run;
use crate::setup::import::{Launch, Secret, Server};

const NO_SERVERS: &str = "
# No client had a server to import. Add yours like this, and give each its rules in the policy.
# servers:
#   files:
#     command: [npx, -y, \"@modelcontextprotocol/server-filesystem\", /srv/docs]
";

const ADVISOR: &str = "
# Lets a refused agent ask you for a rule.
# advisor: { enabled: true }
";

/// A file that the config names, and that is yet to be written.
pub(crate) struct SecretFile {
    pub path: PathBuf,
    pub secret: String,
}

/// The config for `folder`. A file in `secrets` that holds another secret is left alone.
pub(crate) fn config<'a>(
    servers: impl IntoIterator<Item = &'a Server>,
    (folder, policy, secrets): (&Path, Option<&str>, &Path),
    limits: &str,
) -> (String, Vec<SecretFile>) {
    let (mut yaml, mut providers, mut files) = (Yaml::default(), Yaml::default(), Vec::new());
    yaml.comment(
        0,
        "Where things are. What is allowed is the policy's job. An edit applies within a second.",
    );
    yaml.line(0, "version: 1");
    policy.inspect(|policy| yaml.line(0, format_args!("policy: {}", quoted(policy))));
    let mut servers = servers.into_iter().peekable();
    yaml.0 += if servers.peek().is_some() { "\nservers:" } else { NO_SERVERS };
    for server in servers {
        yaml.0.push('\n');
        write_server(&mut yaml, server, folder);
        if server.definition.credentials.is_empty() {
            continue;
        }
        providers.line(1, format_args!("{}:", quoted(&server.name)));
        providers.line(2, format_args!("servers: [{}]", quoted(&server.name)));
        if server.definition.credentials.iter().any(|it| matches!(it.secret, Secret::Variable(_))) {
            providers.line(2, "optional: true  # A client that lacks the variable goes without this server");
        }
        providers.line(2, "credentials:");
        for credential in &server.definition.credentials {
            let source = match &credential.secret {
                Secret::Variable(name) => format!("env: {}", quoted(name)),
                Secret::Inline(secret) => {
                    let holds_it = |path: &Path| disk::read(path).is_ok_and(|it| it.as_ref() == Some(secret));
                    let path = disk::free_name(
                        &secrets.join(format!("{}.{}", server.name, credential.key)),
                        holds_it,
                    );
                    let source = format!("file: {}", spell_path(&path, folder));
                    files.push(SecretFile { path, secret: secret.clone() });
                    source
                }
            };
            providers.line(3, format_args!("{}: {{ {source} }}", quoted(&credential.key)));
        }
    }
    if !providers.0.is_empty() {
        yaml.0.push('\n');
        yaml.comment(
            0,
            "Each secret goes to the servers that are named, in place of `reeve:resolve:env:KEY`.",
        );
        yaml.comment(
            0,
            "It can come from a `file`, an `env` variable, or a `command` such as [gh, auth, token].",
        );
        yaml.line(0, "providers:");
    }
    let limits = format!(
        "\n# How long a list of tools waits for a server that is still starting.\nlimits: {{ {limits} }}\n"
    );
    ([yaml.0.as_str(), &providers.0, &limits, ADVISOR].concat(), files)
}

fn write_server(yaml: &mut Yaml, server: &Server, folder: &Path) {
    for (file, entry) in &server.sources {
        let renamed =
            if entry.name == server.name { String::new() } else { format!(", as {:?}", entry.name) };
        yaml.comment(1, format_args!("From {}: {}{renamed}", file.client.title(), shown(&file.path)));
    }
    yaml.line(1, format_args!("{}:", quoted(&server.name)));
    match &server.definition.launch {
        Launch::Program { command, env, cwd } => {
            let (words, arguments) = without_placeholders(command);
            if !arguments.is_empty() {
                yaml.comment(
                    2,
                    "It takes a secret on its command line, where this machine's other users can read it,",
                );
                yaml.comment(
                    2,
                    "as they could before. If it can read a variable instead, use that and drop the shell.",
                );
            }
            yaml.line(2, format_args!("command: {}", list(&words)));
            yaml.line(2, format_args!("cwd: {}", spell_path(cwd, folder)));
            write_map(yaml, "env", &env.clone().into_iter().chain(arguments).collect());
            Run::of(command).inspect(|run| suggest_image(yaml, run, command, env));
        }
        Launch::Remote { url, headers, is_sse, had_oauth_settings } => {
            yaml.line(2, format_args!("url: {}", quoted(url)));
            if *is_sse {
                yaml.line(2, "transport: sse");
            }
            write_map(yaml, "headers", headers);
            if *had_oauth_settings {
                yaml.comment(
                    2,
                    "Its entry had OAuth settings. If `reeve login` needs them, give them under `oauth`.",
                );
            }
        }
    }
}

fn write_map(yaml: &mut Yaml, key: &str, pairs: &BTreeMap<String, String>) {
    if !pairs.is_empty() {
        yaml.line(2, format_args!("{key}:"));
    }
    pairs.iter().for_each(|(name, value)| yaml.line(3, format_args!("{}: {}", quoted(name), quoted(value))));
}

/// Reeve puts no secret in a command. So a word that has one goes in a variable, and a shell puts it in its place.
fn without_placeholders(command: &[String]) -> (Vec<String>, Vec<(String, String)>) {
    let Some(first) = command.iter().position(|word| mentions_placeholder(word)) else {
        return (command.into(), Vec::new());
    };
    let (mut script, mut variables) = (String::from(r#"exec "$@""#), Vec::new());
    for (at, word) in command.iter().enumerate().skip(first) {
        if mentions_placeholder(word) {
            script += &format!(r#" "$ARGUMENT_{at}""#);
            variables.push((format!("ARGUMENT_{at}"), word.clone()));
        } else {
            script += &format!(" '{}'", word.replace('\'', r"'\''"));
        }
    }
    let shell = ["/bin/sh".into(), "-c".into(), script, "sh".into()];
    ([&shell, &command[..first]].concat(), variables)
}

fn suggest_image(yaml: &mut Yaml, run: &Run, command: &[String], env: &BTreeMap<String, String>) {
    yaml.comment(2, "Reeve can confine this image itself. In place of `command`, `cwd` and `env`, write:");
    yaml.comment(2, format_args!("  image: {}", quoted(&command[run.image])));
    yaml.comment(2, format_args!("  backend: {}", run.engine));
    let (entrypoint, arguments) = (run.entrypoint.as_slice(), &command[run.image + 1..]);
    for (key, words) in [("command", entrypoint), ("args", arguments)].iter().filter(|(_, it)| !it.is_empty())
    {
        yaml.comment(2, format_args!("  {key}: {}", list(words)));
    }
    let pair = |&at: &usize| {
        let passed = || Some((command[at].as_str(), env.get(&command[at])?.as_str()));
        let (name, value) = command[at].split_once('=').or_else(passed)?;
        Some(format!("{}: {}", quoted(name), quoted(value)))
    };
    let pairs: Vec<_> = run.variables.iter().filter_map(pair).collect();
    if !pairs.is_empty() {
        yaml.comment(2, format_args!("  env: {{ {} }}", pairs.join(", ")));
    }
    yaml.comment(
        2,
        "It then has no network and none of your files but what a `sandbox` policy grants, and holds only",
    );
    yaml.comment(2, "placeholders: give its provider the `endpoints` at which they become the secrets.");
    if !run.others.is_empty() {
        yaml.comment(2, format_args!("That form leaves out {}.", run.others.join(", ")));
    }
}

/// From the config's folder or the home folder where it can be, so that both can move.
fn spell_path(path: &Path, folder: &Path) -> String {
    let inside = path.strip_prefix(folder).ok().map(|rest| Path::new(".").join(rest));
    let at_home = || Some(Path::new("~").join(path.strip_prefix(disk::home().ok()?).ok()?));
    quoted(&inside.or_else(at_home).as_deref().unwrap_or(path).to_string_lossy())
}
