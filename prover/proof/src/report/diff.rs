//! The difference between two policies, for a terminal, a program or a pull request.

use reeve_policies::Verdict;
use reeve_policies::text::printable;
use serde::Serialize;

use super::{Shown, line};
use crate::{Changes, Diff, Example, Place};

const SAME: &str = "The two policies allow exactly the same.\n";

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
pub enum DiffFormat {
    #[default]
    Text,
    Json,
    /// For a pull request
    Markdown,
}

#[derive(Serialize)]
struct Report<'a> {
    schema_version: u32,
    equivalent: bool,
    gained: Vec<Change<'a>>,
    lost: Vec<Change<'a>>,
    /// Why there may be more.
    incomplete: Option<String>,
}

#[derive(Serialize)]
struct Change<'a> {
    #[serde(flatten)]
    shown: Shown<'a>,
    old_decision: Option<Verdict>,
    new_decision: Option<Verdict>,
}

impl DiffFormat {
    pub fn render(self, Diff { gained, lost }: &Diff) -> String {
        let incomplete = gained.incomplete.as_ref().or(lost.incomplete.as_ref()).map(ToString::to_string);
        let (gained, lost) = (Change::all(gained, true), Change::all(lost, false));
        let equivalent = gained.is_empty() && lost.is_empty() && incomplete.is_none();
        let report = Report { schema_version: 1, equivalent, gained, lost, incomplete };
        let sections = [("Now possible", '+', &report.gained), ("No longer possible", '-', &report.lost)];
        let sections = sections.into_iter().filter(|(.., changes)| !changes.is_empty());
        let mut blocks: Vec<String> = match self {
            DiffFormat::Json => return line(&report),
            _ if equivalent => return SAME.into(),
            DiffFormat::Text => sections
                .map(|(title, sign, changes)| {
                    format!(
                        "{title}:\n{}",
                        changes.iter().map(|change| change.text(sign)).collect::<String>()
                    )
                })
                .collect(),
            DiffFormat::Markdown => sections
                .map(|(title, _, changes)| {
                    let rows: String = changes.iter().map(Change::row).collect();
                    format!("### {title}\n\n| Example | Decision | Rule |\n|---|---|---|\n{rows}")
                })
                .collect(),
        };
        blocks.extend(report.incomplete.iter().map(|why| match self {
            DiffFormat::Markdown => format!("**There may be more:** {}\n", code(why)),
            _ => format!("There may be more: {why}\n"),
        }));
        blocks.join("\n")
    }
}

impl<'a> Change<'a> {
    fn all(changes: &'a Changes, is_gain: bool) -> Vec<Self> {
        let change = |example: &'a Example| {
            let in_order = |(wider, narrower)| if is_gain { (narrower, wider) } else { (wider, narrower) };
            let (old_decision, new_decision) = example.decisions.map(in_order).unzip();
            Change { shown: example.into(), old_decision, new_decision }
        };
        changes.examples.iter().map(change).collect()
    }

    fn decision(&self) -> String {
        self.old_decision
            .zip(self.new_decision)
            .map_or("a setting".into(), |(old, new)| format!("{old} → {new}"))
    }

    fn text(&self, sign: char) -> String {
        let rule: String = self.shown.rule.iter().map(|rule| format!(", {rule}")).collect();
        let hint: String = self
            .shown
            .hint
            .iter()
            .filter(|_| sign == '+')
            .map(|hint| format!("    hint: {hint}\n"))
            .collect();
        format!("  {sign} {}\n    {}{rule}\n{hint}", self.shown.summary, self.decision())
    }

    fn row(&self) -> String {
        let rule = self.shown.rule.map(Place::to_string).map(|rule| code(&rule)).unwrap_or_default();
        format!("| {} | {} | {rule} |\n", code(self.shown.summary), self.decision())
    }
}

/// A code span that no text can end early, or break a table with.
fn code(text: &str) -> String {
    let fence = "`".repeat(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    let padding = if text.contains('`') { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", printable(text).replace('|', "\\|"))
}
