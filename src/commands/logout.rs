//! `reeve logout`

use std::path::PathBuf;
use std::process::ExitCode;

use reeve_control::StateDir;
use reeve_proxy::Fetcher;
use reeve_proxy::oauth::Logout;
use serde_json::json;

use super::login::{finish, load};
use crate::failure::Outcome;
use crate::output::{self, Output};

/// Remove a server's login, and have its issuer revoke the tokens
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve logout issues")]
pub(super) struct Args {
    /// A server of the config
    server: String,

    /// The config [default: a trusted ./reeve.yaml, else ~/.config/reeve/reeve.yaml]
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let (logins, server) = (load(self.config.as_deref(), state, Some(&self.server))?, &self.server);
        let fetcher = Fetcher::new(logins.dial);
        for account in logins.accounts {
            let logout = finish(account.log_out(&fetcher), &format!("cannot log out of {server}"))?;
            if self.output.is_json() {
                let (removed, revoked) = (logout != Logout::NotLoggedIn, logout == Logout::Revoked);
                output::json(&json!({"server": server, "removed": removed, "revoked": revoked}))?;
                continue;
            }
            output::lines([match logout {
                Logout::NotLoggedIn => format!("{server}: not logged in"),
                Logout::Revoked => format!("{server}: logged out, and the tokens are revoked"),
                Logout::Forgotten(why) => {
                    format!("{server}: logged out, but not every token is revoked ({why})")
                }
            }])?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
