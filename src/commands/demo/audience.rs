//! Whom the story is told to: a person at the screen, who answers the agent, or a script that stands in for one.

use std::time::Duration;

use anyhow::ensure;
use reeve_control::{Author, Kind, Pending};
use tokio::sync::watch;

use super::report::Step;
use super::stage::Stage;

/// Enough to read a step's title.
const PAUSE: Duration = Duration::from_millis(1500);
const POLL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Audience {
    pub steps: Vec<Step>,
    /// The line that a person reads, if there is one.
    caption: Option<watch::Sender<String>>,
}

/// One command of the script's, such as `reeve approve ID`.
pub(super) struct Answer {
    pub command: String,
    pub succeeded: bool,
    pub said: String,
}

impl Audience {
    pub(super) fn person(caption: watch::Sender<String>) -> Self {
        Audience { steps: Vec::new(), caption: Some(caption) }
    }

    pub(super) fn say(&self, words: &str) {
        self.caption.iter().for_each(|caption| drop(caption.send_replace(format!("Demo: {words}"))));
    }

    pub(super) async fn show(&mut self, step: Step) {
        self.say(&step.caption());
        self.steps.push(step);
        self.pause().await;
    }

    pub(super) async fn pause(&self) {
        if self.caption.is_some() {
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// A person gets the cue, and answers when they like. The script waits for the agent's item of that kind, and
    /// runs each of its commands with the item's id as the first argument.
    pub(super) async fn ask(
        &self,
        stage: &Stage,
        kind: Kind,
        cue: &str,
        script: &[&[&str]],
    ) -> anyhow::Result<Vec<Answer>> {
        self.say(cue);
        let mut answers = Vec::new();
        if self.caption.is_none() {
            let id = waiting(stage, kind).await?;
            for words in script {
                let args = [&words[..1], &[&id], &words[1..]].concat();
                let (succeeded, said) = stage.run(&args).await?;
                let quoted =
                    |arg: &&str| if arg.contains(' ') { format!("'{arg}'") } else { (*arg).to_owned() };
                let command = format!("reeve {}", args.iter().map(quoted).collect::<Vec<_>>().join(" "));
                answers.push(Answer { command, succeeded, said });
            }
        }
        Ok(answers)
    }
}

/// The demo's own time limit ends the wait.
async fn waiting(stage: &Stage, kind: Kind) -> anyhow::Result<String> {
    loop {
        let (succeeded, listing) = stage.run(&["pending", "--output", "json"]).await?;
        ensure!(succeeded, "cannot read the queue: {listing}");
        let mut queue = serde_json::from_str::<Vec<Pending>>(&listing)?.into_iter();
        match queue.find(|item| item.kind == kind && item.author == Author::Agent) {
            Some(item) => return Ok(item.id),
            None => tokio::time::sleep(POLL).await,
        }
    }
}
