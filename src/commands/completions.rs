//! `reeve completions`

use std::process::ExitCode;

use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;
use reeve_policies::Preset;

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
        let all = with_presets(Cli::command());
        let mut shown = Command::new("reeve")
            .version(env!("CARGO_PKG_VERSION"))
            .args(all.get_arguments())
            .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()));
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut shown, "reeve", &mut script);
        output::line(String::from_utf8_lossy(&script).trim_end())?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Offers the presets' names. The parser itself cannot list them, since some take a value after a colon.
fn with_presets(command: Command) -> Command {
    let names = || Preset::ALL.iter().map(|preset| preset.name).collect::<Vec<_>>();
    let offer = |arg: Arg| if arg.get_long() == Some("preset") { arg.value_parser(names()) } else { arg };
    command.mut_args(offer).mut_subcommands(with_presets)
}
