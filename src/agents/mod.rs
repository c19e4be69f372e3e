//! What a coding agent's preset needs besides its policy: the agent's login as a provider, and a home to start in.

mod known;
mod login;

use anyhow::{Context, bail};
use reeve_policies::Preset;
use reeve_policies::text::printable;
use reeve_sandbox::{End, Launch, Sandbox, Session};
use tokio::io::AsyncReadExt;

use self::login::Login;

/// Of what a home's script says when it fails.
const MAX_COMPLAINT_BYTES: u64 = 4096;

#[derive(Debug)]
pub(crate) struct Agent {
    /// Its provider has this name too.
    pub preset: &'static str,
    /// In the order that the agent itself prefers them.
    logins: &'static [Login],
    /// How to come by one.
    pub login_help: &'static str,
    /// The files that `script` may write, relative to the home folder.
    pub settings: &'static [&'static str],
    script: &'static str,
}

impl Agent {
    /// The agents among these presets.
    pub(crate) fn among(presets: &[String]) -> impl Iterator<Item = &'static Agent> {
        known::AGENTS.iter().filter(|agent| {
            presets.iter().any(|spec| Preset::named(spec).is_ok_and(|preset| preset.name == agent.preset))
        })
    }

    /// The first that this user has.
    pub(crate) fn login(&self) -> Option<&'static Login> {
        self.logins.iter().find(|login| login.is_at_hand())
    }

    /// Whether it logs in with the credential of this name.
    pub(crate) fn reads(&self, credential: &str) -> bool {
        self.logins.iter().any(|login| login.names().any(|name| name == credential))
    }

    /// Writes its first settings. That is done from inside, where a link that an earlier run has left in a kept home
    /// leads nowhere that the workload could not write to itself.
    pub(crate) async fn furnish(&self, sandbox: &Sandbox) -> anyhow::Result<()> {
        let script = [include_str!("homes/prelude.sh"), self.script].concat();
        let launch = Launch {
            command: ["/bin/sh", "-ec", &script].map(Into::into).into(),
            merge_errors: true,
            ..Launch::default()
        };
        let Session { output, mut life, .. } = Session::start(sandbox.open(), &launch, false).await?;
        let mut said = String::new();
        output.take(MAX_COMPLAINT_BYTES).read_to_string(&mut said).await?;
        match life.ended().await.context("lost the sandbox")? {
            End::Exited(0) => Ok(()),
            End::NotFound(_) | End::NotStarted(_) => bail!("the sandbox has no /bin/sh"),
            _ => bail!("{}", printable(said.trim())),
        }
    }
}
