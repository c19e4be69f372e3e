//! The command line: one module a command.

mod approve;
mod audit;
mod ca;
mod check;
mod completions;
mod config;
mod connect;
mod demo;
mod doctor;
mod events;
mod exec;
mod explain;
mod init;
mod init_program;
mod login;
mod logout;
mod logs;
mod man;
mod mcp;
mod microvm;
mod pending;
mod policy;
mod ps;
mod reject;
mod run;
mod running;
mod serve;
mod stop;
#[cfg(test)]
mod tests;
mod trust;
mod tui;

use std::env;
use std::path::{self, PathBuf};

use clap::{Args, FromArgMatches, Parser};
use reeve_control::StateDir;
use reeve_policies::text::{Quoted, suggest};
use tracing::level_filters::LevelFilter;

use crate::config::location::xdg_folder;
use crate::failure::{Failure, Outcome};

/// Stands between AI agents and their tools, and enforces a policy on every call.
#[derive(clap::Parser)]
#[command(name = "reeve", version, arg_required_else_help = true)]
#[command(after_help = "\
Examples:
  reeve demo
  reeve serve --config reeve.yaml
  reeve run --preset claude-code --preset github-readonly -- claude
  reeve tui")]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    global: Global,
}

#[derive(clap::Args)]
struct Global {
    /// Where the audit log, control sockets, logins and trust are kept [default: ~/.local/state/reeve]
    #[arg(long, global = true, env = "REEVE_STATE_DIR", value_name = "FOLDER")]
    state_dir: Option<PathBuf>,

    /// How much to log on stderr: off, error, warn, info, debug or trace [default: info; `run`: warn; `init`, `doctor`, `tui`: off]
    #[arg(long, global = true, env = "REEVE_LOG", value_name = "LEVEL")]
    log: Option<LevelFilter>,

    /// How to write the logs
    #[arg(long, global = true, env = "REEVE_LOG_FORMAT", value_enum, default_value_t, value_name = "FORMAT")]
    log_format: crate::logs::Format,
}

#[derive(clap::Subcommand)]
enum Command {
    Init(init::Args),
    Connect(connect::Connect),
    Disconnect(connect::Disconnect),
    Serve(serve::Args),
    Mcp(mcp::Args),
    Run(Box<run::Args>),
    Check(Box<check::Args>),
    Explain(Box<explain::Args>),
    #[command(subcommand)]
    Policy(policy::Command),
    #[command(subcommand)]
    Config(config::Command),
    Tui(tui::Args),
    Ps(ps::Args),
    Exec(exec::Args),
    Logs(logs::Args),
    Stop(stop::Args),
    Events(events::Args),
    Pending(pending::Args),
    Approve(approve::Args),
    Reject(reject::Args),
    #[command(subcommand)]
    Audit(audit::Command),
    Login(login::Args),
    Logout(logout::Args),
    Trust(trust::Args),
    Ca(ca::Args),
    #[command(subcommand)]
    Microvm(microvm::Command),
    Doctor(doctor::Args),
    InitProgram(init_program::Args),
    Completions(completions::Args),
    Man(man::Args),
    Demo(demo::Args),
    #[command(hide = true)]
    DemoServer(demo::server::Args),
    #[command(hide = true)]
    DemoProxy(serve::Args),
}

impl Cli {
    /// The two commands that every agent waits for are parsed without building the thirty others.
    pub(crate) fn read() -> Self {
        let alone = match env::args_os().nth(1) {
            Some(name) if name == "run" => {
                reeve_sandbox::native::make_room_for_files(1024);
                reeve_sandbox::native::load_ahead();
                run::Args::augment_args(clap::Command::new("run"))
            }
            Some(name) if name == "mcp" => mcp::Args::augment_args(clap::Command::new("mcp")),
            _ => return Cli::parse(),
        };
        let matches = Global::augment_args(clap::Command::new("reeve")).subcommand(alone).try_get_matches();
        matches.and_then(|matches| Cli::from_arg_matches(&matches)).unwrap_or_else(|_| Cli::parse())
    }

    pub(crate) fn run(self) -> Outcome {
        let Global { state_dir: named, log, log_format } = self.global;
        let usual = match self.command {
            // `run` shares its terminal with the command, and the others draw on theirs.
            Command::Run(_) => LevelFilter::WARN,
            Command::Tui(_) | Command::Demo(_) => LevelFilter::OFF,
            // These report each fault themselves.
            Command::Init(_) | Command::Doctor(_) => LevelFilter::OFF,
            _ => LevelFilter::INFO,
        };
        // But a slow step of a sandbox's start says what it waits for.
        let progress = if matches!(self.command, Command::Run(_) | Command::Doctor(_)) {
            LevelFilter::INFO
        } else {
            usual
        };
        crate::logs::start(log.unwrap_or(usual), log.unwrap_or(progress), log_format);
        let is_served = matches!(self.command, Command::Serve(_) | Command::Mcp(_) | Command::DemoProxy(_));
        let _queued = is_served.then(crate::logs::queue);
        let state = || state_dir(named);
        match self.command {
            Command::Init(args) => args.run(&state()?),
            Command::Connect(args) => args.run(&state()?),
            Command::Disconnect(args) => args.run(&state()?),
            Command::Serve(args) => args.run(&state()?),
            Command::Mcp(args) => args.run(&state()?),
            Command::Run(args) => args.run(&state()?),
            Command::Check(args) => args.run(state().ok().as_ref()),
            Command::Explain(args) => args.run(state().ok().as_ref()),
            Command::Policy(command) => command.run(state()),
            Command::Config(command) => command.run(),
            Command::Tui(args) => args.run(&state()?),
            Command::Ps(args) => args.run(&state()?),
            Command::Exec(args) => args.run(&state()?),
            Command::Logs(args) => args.run(&state()?),
            Command::Stop(args) => args.run(&state()?),
            Command::Events(args) => args.run(&state()?),
            Command::Pending(args) => args.run(&state()?),
            Command::Approve(args) => args.run(&state()?),
            Command::Reject(args) => args.run(&state()?),
            Command::Audit(command) => command.run(&state()?),
            Command::Login(args) => args.run(&state()?),
            Command::Logout(args) => args.run(&state()?),
            Command::Trust(args) => args.run(&state()?),
            Command::Ca(args) => args.run(&state()?),
            Command::Microvm(command) => command.run(&state()?),
            Command::Doctor(args) => args.run(&state()?),
            Command::InitProgram(args) => args.run(),
            Command::Completions(args) => args.run(),
            Command::Man(args) => args.run(),
            Command::Demo(args) => args.run(),
            Command::DemoServer(args) => args.run(),
            Command::DemoProxy(args) => demo::proxy::run(args, &state()?),
        }
    }
}

fn state_dir(named: Option<PathBuf>) -> Result<StateDir, Failure> {
    let folder = named
        .or_else(|| xdg_folder("XDG_STATE_HOME", ".local/state"))
        .ok_or_else(|| Failure::input("there is no home folder to keep state in: pass --state-dir"))?;
    path::absolute(folder).map(StateDir::new).map_err(Failure::input)
}

/// That a server or a client which the command line names is among those of the config.
fn check_named<'a>(
    what: &str,
    name: Option<&str>,
    known: impl Iterator<Item = &'a str>,
) -> Result<(), Failure> {
    let known: Vec<&str> = known.collect();
    match name.filter(|name| !known.contains(name)) {
        Some(name) => Err(Failure::input(format_args!(
            "the config has no {what} {}: {}",
            Quoted(name),
            suggest(name, &known)
        ))),
        None => Ok(()),
    }
}
