//! Work on files, confined and not, a command at a time by turns. A shared machine's speed moves by more within a
//! second than a sandbox costs, so only times that are taken close together can be compared.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};

use super::job::succeed;

/// The same on both sides, so that neither searches a longer `PATH` or has its temporary files in memory.
const ENVIRONMENT: [(&str, &str); 2] = [("PATH", "/usr/bin:/bin"), ("TMPDIR", ".")];

/// A program and its arguments.
pub(super) type Step = Vec<String>;

/// This program again, which runs the commands that it is sent. Its own start is no part of their times.
pub(super) struct Runner {
    process: Child,
    steps: Option<ChildStdin>,
    times: BufReader<ChildStdout>,
}

/// The runner's own side: answers each step with its time in milliseconds, and what it printed.
pub(crate) fn run_steps() -> anyhow::Result<()> {
    for line in io::stdin().lines() {
        let step: Step = serde_json::from_str(&line?)?;
        let ((program, arguments), start) = (step.split_first().context("a step is empty")?, Instant::now());
        let printed = succeed(Command::new(program).args(arguments).env_clear().envs(ENVIRONMENT))?;
        writeln!(io::stdout(), "{}", serde_json::json!([start.elapsed().as_secs_f64() * 1e3, printed]))?;
    }
    Ok(())
}

impl Runner {
    pub(super) fn start(mut command: Command) -> anyhow::Result<Self> {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let times = BufReader::new(process.stdout.take().context("it has no output")?);
        Ok(Runner { steps: process.stdin.take(), times, process })
    }

    fn time(&mut self, step: &Step) -> anyhow::Result<(f64, String)> {
        writeln!(self.steps.as_mut().context("it has no input")?, "{}", serde_json::to_string(step)?)?;
        let mut time = String::new();
        ensure!(self.times.read_line(&mut time)? > 0, "{step:?} failed");
        Ok(serde_json::from_str(&time)?)
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.steps = None;
        self.process.wait().ok();
    }
}

/// Each runner's time for all the steps, in the round that has the median ratio. A round before them is not counted.
pub(super) fn median_round(
    mut runners: [Runner; 2],
    steps: &[Step],
    count: usize,
) -> anyhow::Result<[f64; 2]> {
    let mut rounds = vec![[0.0; 2]; count + 1];
    for (round, totals) in rounds.iter_mut().enumerate() {
        for (at, step) in steps.iter().enumerate() {
            // Each side goes first once, since the second finds the caches warm.
            let mut printed = Vec::new();
            for side in [0, 1, 1, 0].map(|turn| (round + at + turn) % 2) {
                let (millis, output) = runners[side].time(step)?;
                totals[side] += millis / 2.0;
                printed.push(output);
            }
            ensure!(
                printed.iter().all(|it| *it == printed[0]),
                "{step:?} did other work inside: {printed:?}"
            );
        }
    }
    let rounds = &mut rounds[1..];
    rounds.sort_by(|[a, b], [c, d]| (a / b).total_cmp(&(c / d)));
    Ok(rounds[count / 2])
}
