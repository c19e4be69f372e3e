//! Summaries of samples.

use std::fmt;

use serde::Serialize;

/// One figure over repeated runs.
#[derive(Serialize)]
pub(crate) struct Spread {
    pub(crate) median: f64,
    lowest: f64,
    highest: f64,
}

/// The sample at this fraction of the way up, by nearest rank. There must be at least one.
pub(crate) fn quantile(samples: &mut [f64], fraction: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() as f64 * fraction).ceil() as usize).saturating_sub(1)]
}

impl FromIterator<f64> for Spread {
    fn from_iter<I: IntoIterator<Item = f64>>(runs: I) -> Self {
        let mut runs = Vec::from_iter(runs);
        let [lowest, median, highest] = [0.0, 0.5, 1.0].map(|fraction| quantile(&mut runs, fraction));
        Spread { median, lowest, highest }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = [2.0, 20.0].iter().filter(|bound| self.median.abs() < **bound).count();
        write!(f, "{:.decimals$} ({:.decimals$} to {:.decimals$})", self.median, self.lowest, self.highest)
    }
}
