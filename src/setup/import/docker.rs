//! Reads a `docker run` or `podman run` command.

use std::path::Path;

/// The long flags that take no value.
const SWITCHES: &[&str] = &[
    "--detach",
    "--disable-content-trust",
    "--init",
    "--interactive",
    "--no-healthcheck",
    "--oom-kill-disable",
    "--privileged",
    "--publish-all",
    "--quiet",
    "--read-only",
    "--replace",
    "--rm",
    "--rmi",
    "--sig-proxy",
    "--tty",
];
const SHORT_SWITCHES: &str = "dPiqt";
/// What Reeve does anyway for a server with an `image`.
const IMPLIED: &[&str] = &["--init", "--interactive", "--name", "--pull", "--quiet", "--rm", "--tty"];

pub(crate) struct Run {
    pub engine: &'static str,
    /// Where in the command the image is. Its arguments follow.
    pub image: usize,
    /// Where each `NAME` or `NAME=VALUE` after `-e` is.
    pub variables: Vec<usize>,
    pub entrypoint: Option<String>,
    /// The flags that an `image` server has no key for, without their values.
    pub others: Vec<String>,
}

impl Run {
    pub(crate) fn of(command: &[String]) -> Option<Self> {
        let program = Path::new(command.first()?).file_name()?;
        let engine = ["docker", "podman"].into_iter().find(|engine| program == *engine)?;
        let mut at = 1 + usize::from(command.get(1)? == "container");
        command.get(at).filter(|verb| *verb == "run")?;
        let mut run = Run { engine, image: 0, variables: Vec::new(), entrypoint: None, others: Vec::new() };
        loop {
            at += 1;
            let word = command.get(at)?.as_str();
            let (flag, joined) = match word.strip_prefix('-') {
                None => return Some(Run { image: at, ..run }),
                Some("-") => return command.get(at + 1).map(|_| Run { image: at + 1, ..run }),
                Some(long) if long.starts_with('-') => match word.split_once('=') {
                    Some((flag, value)) => (flag.to_owned(), Some(value)),
                    None => (word.into(), SWITCHES.contains(&word).then_some("")),
                },
                Some(letters) => {
                    let mut rest = letters.trim_start_matches(|c| SHORT_SWITCHES.contains(c)).chars();
                    let Some(letter) = rest.next() else { continue };
                    (format!("-{letter}"), Some(rest.as_str()).filter(|value| !value.is_empty()))
                }
            };
            at += usize::from(joined.is_none());
            match flag.as_str() {
                "-e" | "--env" if joined.is_none() => run.variables.push(at),
                "--entrypoint" => run.entrypoint = Some(joined.unwrap_or(command.get(at)?).into()),
                _ if IMPLIED.contains(&flag.as_str()) || run.others.contains(&flag) => {}
                _ => run.others.push(flag),
            }
        }
    }
}
