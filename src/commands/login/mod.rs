//! `reeve login`

mod browser;
mod callback;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use reeve_control::StateDir;
use reeve_policies::text::printable;
use reeve_proxy::Fetcher;
use reeve_proxy::oauth::{Account, Grant, Login, Standing, is_scope};
use serde::Serialize;

use self::callback::Callback;
use crate::ask::note;
use crate::config::{Location, Logins};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};

/// How long a person may take.
const TIMEOUT: Duration = Duration::from_mins(15);

/// Log in to a remote MCP server with OAuth, or list the logins
///
/// The tokens stay in the state folder and renew themselves. Running instances pick a login up within a second.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve login issues
  reeve login issues --no-browser
  reeve login issues --device --scope files:write
  reeve login")]
pub(super) struct Args {
    /// A server of the config; without one, the logins are listed
    server: Option<String>,

    /// The config [default: a trusted ./reeve.yaml, else ~/.config/reeve/reeve.yaml]
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Ask for this scope too
    #[arg(long = "scope", value_name = "SCOPE", requires = "server", value_parser = scope)]
    scopes: Vec<String>,

    /// Only print the address to open; if the browser is on another machine, paste the one that it ends on
    #[arg(long, requires = "server")]
    no_browser: bool,

    /// Log in with a short code on another device, if the issuer offers that
    #[arg(long, requires = "server")]
    device: bool,

    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report<'a> {
    server: &'a str,
    #[serde(flatten)]
    standing: Standing,
}

impl Args {
    pub(super) fn run(self, state: &StateDir) -> Outcome {
        let Logins { dial, accounts, .. } = load(self.config.as_deref(), state, self.server.as_deref())?;
        if let (Some(_), [account]) = (&self.server, &accounts[..]) {
            let fetcher = Fetcher::new(dial);
            let late = |_| Err(format!("it was not finished within {} min", TIMEOUT.as_secs() / 60));
            let login = async {
                tokio::time::timeout(TIMEOUT, self.log_in(account, &fetcher)).await.unwrap_or_else(late)
            };
            finish(login, &format!("cannot log in to {}", account.terms.name))?;
        }
        let reports =
            accounts.iter().map(|it| Ok(Report { server: &it.terms.name, standing: it.standing()? }));
        let reports = reports.collect::<Result<Vec<_>, String>>().map_err(Failure::runtime)?;
        match (self.output.is_json(), &self.server, &reports[..]) {
            (true, Some(_), [report]) => output::json(report)?,
            (true, ..) => output::json(&reports)?,
            (false, _, []) => note("The config has no server to log in to."),
            (false, ..) => output::lines(reports.iter().map(Report::line))?,
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn log_in(&self, account: &Account, fetcher: &Fetcher) -> Result<(), String> {
        let login = Login::discover(account, fetcher, &self.scopes).await?;
        note(format_args!(
            "Logging in to {} at {:.200}{}.",
            account.terms.name,
            login.issuer(),
            with(login.scopes())
        ));
        if self.device {
            let device = login.by_device().await?;
            note(format_args!("On any device, open this address and enter the code {}", device.user_code));
            show(device.url.as_str());
            return device.finish().await;
        }
        let written = match &account.terms.grant {
            Grant::Login { redirect_uri, .. } => redirect_uri.as_deref(),
            _ => None,
        };
        let callback = Callback::open(written).await?;
        let authorization = login.by_browser(&callback.redirect_uri).await?;
        note(match !self.no_browser && browser::open(&authorization.url) {
            true => "If no browser opens, open this address:",
            false => "Open this address in a browser:",
        });
        show(authorization.url.as_str());
        note(
            "A browser on another machine ends on a page that does not load. Paste that page's address here.",
        );
        let answer = callback.answer(&authorization).await?;
        authorization.finish(answer).await
    }
}

impl Report<'_> {
    fn line(&self) -> String {
        let Standing { logged_in, ended, issuer, scopes, expires, renews } = &self.standing;
        let state = match (issuer, ended) {
            (Some(issuer), _) if *logged_in => {
                let until = expires.filter(|_| !renews).map(|end| format!(", until {end:.0}"));
                format!("logged in at {issuer}{}{}", with(scopes), until.unwrap_or_default())
            }
            (_, Some(why)) => format!("login needed ({why})"),
            _ => "not logged in".into(),
        };
        format!("{}: {state}", self.server)
    }
}

/// With a `server`, its account is the only one.
pub(super) fn load(config: Option<&Path>, state: &StateDir, server: Option<&str>) -> Result<Logins, Failure> {
    let location = Location::find(config, state).map_err(Failure::input)?;
    let logins = Logins::load(&location, state, server).map_err(Failure::input)?;
    super::check_named("server", server, logins.names.iter().map(String::as_str))?;
    match server {
        Some(name) if logins.accounts.is_empty() => Err(Failure::input(format_args!(
            "the server `{name}` has no login\n  help: a login is for a server with a `url`, and with no \
             `Authorization` header, secret in its URL or other `oauth` grant"
        ))),
        _ => Ok(logins),
    }
}

/// Runs `work` to its end. Its error holds the words of servers and issuers.
pub(super) fn finish<T>(work: impl Future<Output = Result<T, String>>, failed: &str) -> Result<T, Failure> {
    let outcome = crate::runtime::block_on(work)?;
    outcome.map_err(|why| Failure::runtime(format_args!("{failed}: {}", printable(&why))))
}

fn scope(text: &str) -> Result<String, &'static str> {
    is_scope(text).then(|| text.into()).ok_or("a scope is one word of ASCII; repeat `--scope` for several")
}

fn with(scopes: &[String]) -> String {
    if scopes.is_empty() { String::new() } else { format!(", with the scopes {}", scopes.join(" ")) }
}

fn show(url: &str) {
    let _ = writeln!(io::stderr(), "\n  {url}\n");
}
