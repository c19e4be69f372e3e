//! `reeve man`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::Context;
use clap::{Command, CommandFactory};
use clap_mangen::Man;

use super::Cli;
use crate::failure::Outcome;
use crate::output;

/// Print the man page, or write one for each command
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve man | man -l -
  reeve man --into ~/.local/share/man/man1")]
pub(super) struct Args {
    /// Write reeve.1, reeve-run.1 and all the others into this folder
    #[arg(long, value_name = "FOLDER")]
    into: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self) -> Outcome {
        let mut top = Cli::command().disable_help_subcommand(true);
        top.build();
        match self.into {
            None => output::line(page(&top).context("cannot make the page")?.trim_end())?,
            Some(folder) => fs::create_dir_all(&folder)
                .and_then(|()| write_all(&top, &folder))
                .with_context(|| format!("cannot write into {}", folder.display()))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn write_all(command: &Command, folder: &Path) -> io::Result<()> {
    fs::write(folder.join(Man::new(command.clone()).get_filename()), page(command)?)?;
    command.get_subcommands().filter(|it| !it.is_hide_set()).try_for_each(|it| write_all(it, folder))
}

fn page(command: &Command) -> io::Result<String> {
    let mut roff = Vec::new();
    Man::new(command.clone().after_help(None))
        .source(concat!("Reeve ", env!("CARGO_PKG_VERSION")))
        .manual("Reeve Manual")
        .render(&mut roff)?;
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    Ok(format!("{}{}", String::from_utf8_lossy(&roff), examples_section(&examples)))
}

/// Line for line, and with the ASCII hyphens and quotes that a shell needs.
fn examples_section(help: &str) -> String {
    let escaped = help.replace('\\', r"\e").replace('-', r"\-").replace('\'', r"\(aq").replace('~', r"\(ti");
    let lines: String = escaped.lines().skip(1).map(|line| format!("\\&{line}\n")).collect();
    format!(".SH EXAMPLES\n.nf\n{lines}.fi\n")
}
