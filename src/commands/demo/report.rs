//! What the demo saw, for a terminal and as JSON.

use std::fmt::{self, Display, Formatter};

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;

use super::stage::POLICY;

const WIDTH: usize = 80;
const INDENT: &str = "    ";
const LABEL_WIDTH: usize = 15;

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) passed: bool,
    steps: Vec<Step>,
    /// Why the steps that need the prover were left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    unproved: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Step {
    title: &'static str,
    passed: bool,
    observations: Vec<Observation>,
    /// Whether the last observation is how it ended, which a caption tells.
    #[serde(skip)]
    has_ending: bool,
}

#[derive(Serialize)]
struct Observation {
    label: String,
    text: String,
}

impl Report {
    pub(super) fn new(steps: Vec<Step>, unproved: Option<String>) -> Self {
        Report { passed: steps.iter().all(|step| step.passed), steps, unproved }
    }
}

impl Step {
    pub(super) fn new(title: &'static str, passed: bool) -> Self {
        Step { title, passed, observations: Vec::new(), has_ending: false }
    }

    pub(super) fn saw(mut self, label: &str, text: impl Into<String>) -> Self {
        self.observations.push(Observation { label: label.to_owned(), text: text.into() });
        self
    }

    pub(super) fn ended(self, label: &str, text: impl Into<String>) -> Self {
        Step { has_ending: true, ..self.saw(label, text) }
    }

    pub(super) fn caption(&self) -> String {
        let (mark, title) = (if self.passed { '✓' } else { '✗' }, self.title);
        match self.observations.last().filter(|_| self.has_ending) {
            Some(Observation { label, text }) => format!("{mark} {title} ({label}: {text})"),
            None => format!("{mark} {title}"),
        }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let colour = crate::output::has_colour(&std::io::stdout());
        let styles = [
            Style::new().bold(),
            Style::new().dimmed(),
            AnsiColor::Green.on_default(),
            AnsiColor::Red.on_default(),
        ];
        let [bold, dim, green, red] = styles.map(|style| if colour { style } else { Style::new() });

        writeln!(f, "\n{bold}An agent, a notes service, and Reeve between them with this policy:{bold:#}\n")?;
        POLICY.lines().try_for_each(|line| writeln!(f, "{INDENT}{line}"))?;
        for step in &self.steps {
            let (mark, style) = if step.passed { ('✓', green) } else { ('✗', red) };
            writeln!(f, "\n{style}{mark}{style:#} {bold}{}{bold:#}", step.title)?;
            for Observation { label, text } in &step.observations {
                for (index, line) in wrap(text, WIDTH - INDENT.len() - LABEL_WIDTH).iter().enumerate() {
                    let label = if index == 0 { label } else { "" };
                    writeln!(f, "{INDENT}{dim}{label:LABEL_WIDTH$}{dim:#}{line}")?;
                }
            }
        }
        if let Some(why) = &self.unproved {
            writeln!(
                f,
                "\nThe steps in which the agent asks for more are left out, as they need the prover:\n{why}"
            )?;
        }
        if self.passed {
            write!(f, "\nTo put Reeve in front of your own servers, see {bold}reeve mcp --help{bold:#}.")
        } else {
            write!(f, "\n{red}The steps marked ✗ did not behave as they should.{red:#}")
        }
    }
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + 1 + word.chars().count() <= width => {
                line.extend([" ", word])
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}
