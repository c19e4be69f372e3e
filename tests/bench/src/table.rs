//! The results: one row for each figure, which print as a Markdown table.

use std::fmt;

use serde::Serialize;

use crate::stats::Spread;

const HEADING: [&str; 6] = ["Work", "Reeve", "Beside it", "Ratio", "Target", ""];

#[derive(Serialize)]
pub(crate) struct Row {
    /// It ends with the unit.
    pub(crate) work: String,
    reeve: Spread,
    beside: Option<Beside>,
    /// For the ratio, if there is one.
    target: Option<Target>,
}

/// What was measured in the same runs, for scale.
#[derive(Serialize)]
struct Beside {
    name: String,
    figure: Spread,
    ratio: Spread,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Target {
    AtMost(f64),
    AtLeast(f64),
}

pub(crate) struct Table<'a>(pub(crate) &'a [Row]);

impl Row {
    pub(crate) fn alone(work: impl Into<String>, runs: impl IntoIterator<Item = f64>) -> Self {
        Row { work: work.into(), reeve: runs.into_iter().collect(), beside: None, target: None }
    }

    /// Each run gives Reeve's figure, and then the other's.
    pub(crate) fn beside(
        work: impl Into<String>,
        name: &str,
        runs: impl IntoIterator<Item = [f64; 2]>,
    ) -> Self {
        let runs = Vec::from_iter(runs);
        let beside = Beside {
            name: name.into(),
            figure: runs.iter().map(|[_, other]| *other).collect(),
            ratio: runs.iter().map(|[reeve, other]| reeve / other).collect(),
        };
        Row { beside: Some(beside), ..Row::alone(work, runs.iter().map(|[reeve, _]| *reeve)) }
    }

    pub(crate) fn at_most(self, bound: f64) -> Self {
        Row { target: Some(Target::AtMost(bound)), ..self }
    }

    pub(crate) fn at_least(self, bound: f64) -> Self {
        Row { target: Some(Target::AtLeast(bound)), ..self }
    }

    /// The median's share of what its target allows. Above 1, it is missed.
    pub(crate) fn share(&self) -> Option<f64> {
        let median = self.beside.as_ref().map_or(&self.reeve, |beside| &beside.ratio).median;
        self.target.map(|target| match target {
            Target::AtMost(bound) => median / bound,
            Target::AtLeast(bound) => bound / median,
        })
    }

    fn cells(&self) -> [String; 6] {
        let beside = self.beside.as_ref();
        let target = self.target.map(|target| match target {
            Target::AtMost(bound) => format!("≤ {bound}"),
            Target::AtLeast(bound) => format!("≥ {bound}"),
        });
        let outcome = self.share().map(|share| if share <= 1.0 { "met" } else { "**missed**" });
        [
            self.work.clone(),
            self.reeve.to_string(),
            beside.map(|it| format!("{}: {}", it.name, it.figure)).unwrap_or_default(),
            beside.map(|it| it.ratio.to_string()).unwrap_or_default(),
            target.unwrap_or_default(),
            outcome.unwrap_or_default().into(),
        ]
    }
}

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines =
            Vec::from_iter([HEADING.map(String::from)].into_iter().chain(self.0.iter().map(Row::cells)));
        let widest = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
        let widths: [usize; 6] = std::array::from_fn(|column| widest(column).unwrap_or_default().max(3));
        lines.insert(1, widths.map(|width| "-".repeat(width)));
        for line in lines {
            line.iter().zip(widths).try_for_each(|(cell, width)| write!(f, "| {cell:width$} "))?;
            writeln!(f, "|")?;
        }
        Ok(())
    }
}
