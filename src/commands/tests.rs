//! The examples of `--help` and of the manual, held against the parser.

use std::fs;
use std::path::Path;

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

fn assert_parses(words: &[String]) {
    if let Err(error) = Cli::command().try_get_matches_from(words) {
        assert!(!error.use_stderr(), "{}: {error}", words.join(" "));
    }
}

fn check(command: &Command, path: &[&str]) {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    assert!(help.starts_with("Example"), "`{}` has no examples", path.join(" "));
    let lines = help.lines().skip(1).take_while(|line| !line.is_empty());
    let examples: Vec<_> = lines.flat_map(commands_in).collect();
    let is_of_it = |words: &Vec<String>| words.iter().take(path.len()).eq(path);
    assert!(examples.iter().any(is_of_it), "no example is of `{}`", path.join(" "));
    examples.iter().for_each(|words| assert_parses(words));
    for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
        check(inner, &[path, &[inner.get_name()]].concat());
    }
}

#[test]
fn every_command_has_examples_and_each_of_them_parses() {
    check(&Cli::command(), &["reeve"]);
}

#[test]
fn every_command_in_the_manual_parses() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain([root.join("README.md")]).map(|page| fs::read_to_string(page).unwrap());
    let manual = pages.collect::<String>().replace("\\\n", " ");
    let typed = manual.split("```").skip(1).step_by(2).flat_map(|block| match block.split_once('\n') {
        Some(("sh", lines)) => lines.lines().collect(),
        Some(("console", lines)) => lines.lines().filter_map(|line| line.strip_prefix("$ ")).collect(),
        _ => Vec::new(),
    });
    // A variable's name stands in for its value.
    let lines = typed.filter(|line| line.contains("reeve ")).map(|line| line.replace('$', ""));
    let commands: Vec<_> = lines.flat_map(|line| commands_in(&line)).collect();
    assert!(commands.iter().any(|words| words == &["reeve", "init"]));
    commands.iter().for_each(|words| assert_parses(words));
}
