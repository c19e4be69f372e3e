//! `--help`, held against the parser.

use clap::{Command, CommandFactory};

use super::Cli;

/// The words of each `reeve` command in a line of shell.
fn commands_in(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(&line.replace("; ", " ; ")).unwrap_or_else(|| panic!("not shell: {line}"));
    let commands = words.split(|word| ["|", "||", "&&", ";", ">", "<"].contains(&word.as_str()));
    let commands =
        commands.map(|words| Vec::from_iter(words.iter().skip_while(|it| it.contains('=')).cloned()));
    commands.filter(|words| words.first().is_some_and(|program| program == "reeve")).collect()
}

fn check(command: &Command, path: &[&str]) {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    assert!(help.starts_with("Example"), "`{}` has no examples", path.join(" "));
    let lines = help.lines().skip(1).take_while(|line| !line.is_empty());
    let examples: Vec<_> = lines.flat_map(commands_in).collect();
    let is_of_it = |words: &Vec<String>| words.iter().take(path.len()).eq(path);
    assert!(examples.iter().any(is_of_it), "no example is of `{}`", path.join(" "));
    for words in examples {
        if let Err(error) = Cli::command().try_get_matches_from(&words) {
            panic!("{}: {error}", words.join(" "));
        }
    }
    for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
        check(inner, &[path, &[inner.get_name()]].concat());
    }
}

#[test]
fn every_command_has_examples_and_each_of_them_parses() {
    check(&Cli::command(), &["reeve"]);
}
