//! `reeve exec`

use std::ffi::OsString;

use reeve_control::StateDir;

use super::run::exit_code;
use super::run::flags::Variable;
use super::running::enter_sandbox;
use crate::failure::{Failure, Outcome};

/// Run another command in a running sandbox, under the same policy
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve exec app -- bash
  reeve exec app -- cat /tmp/build.log")]
pub(super) struct Args {
    /// The sandbox's name, or its instance's id, as `reeve ps` shows them
    name: String,

    /// Set a variable, or pass on one of yours
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<Variable>,

    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let env: Vec<_> = self.env.into_iter().map(|Variable(name, value)| (name, value)).collect();
        let end = crate::runtime::block_on(async {
            let stream = enter_sandbox(state, &self.name, &env).await?;
            let end = reeve_sandbox::attach(stream, self.command.clone(), env, false).await;
            end.map_err(|_| Failure::runtime("the sandbox ended before the command did").unconfined())
        })?;
        Ok(exit_code(end?, &self.command[0]))
    }
}
