//! `reeve completions`

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::failure::Outcome;
use crate::output;

/// Print a shell's completions for reeve
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve completions bash > ~/.local/share/bash-completion/completions/reeve
  reeve completions zsh > \"${fpath[1]}/_reeve\"
  reeve completions fish > ~/.config/fish/completions/reeve.fish")]
pub(super) struct Args {
    /// Which shell
    shell: Shell,
}

impl Args {
    pub(super) fn run(self) -> Outcome {
        // The generators would offer hidden commands, and panic on a closed pipe.
        let all = Cli::command();
        let mut shown = clap::Command::new("reeve")
            .version(env!("CARGO_PKG_VERSION"))
            .args(all.get_arguments())
            .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()));
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut shown, "reeve", &mut script);
        output::line(String::from_utf8_lossy(&script).trim_end())?;
        Ok(ExitCode::SUCCESS)
    }
}
