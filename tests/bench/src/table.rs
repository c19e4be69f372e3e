//! A suite's results, which print as a Markdown table.

use std::fmt;

use serde::Serialize;

use crate::stats::Spread;

#[derive(Serialize)]
pub(crate) struct Table {
    pub(crate) title: &'static str,
    pub(crate) columns: &'static [&'static str],
    pub(crate) rows: Vec<Row>,
}

#[derive(Serialize)]
pub(crate) struct Row {
    pub(crate) case: String,
    /// One for each column.
    pub(crate) figures: Vec<Spread>,
}

impl Row {
    /// Summarises runs that each gave one value for each column.
    pub(crate) fn of_runs<const COLUMNS: usize>(case: String, runs: &[[f64; COLUMNS]]) -> Self {
        Row {
            case,
            figures: (0..COLUMNS).map(|column| runs.iter().map(|run| run[column]).collect()).collect(),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = [self.title].iter().chain(self.columns).map(|&name| name.to_owned()).collect();
        let cells = |row: &Row| {
            [row.case.clone()].into_iter().chain(row.figures.iter().map(Spread::to_string)).collect()
        };
        let mut lines: Vec<Vec<String>> = [heading].into_iter().chain(self.rows.iter().map(cells)).collect();

        let widest =
            |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or_default();
        let widths: Vec<_> = (0..=self.columns.len()).map(widest).collect();
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        for line in lines {
            line.iter().zip(&widths).try_for_each(|(cell, width)| write!(f, "| {cell:width$} "))?;
            writeln!(f, "|")?;
        }
        Ok(())
    }
}
