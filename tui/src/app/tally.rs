//! Counts of decisions, in all and for each of the last seconds.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ratatui::text::Span;
use reeve_control::Verdict;

use crate::theme;
use crate::views::Decision;

pub(super) const MAX_SECONDS: usize = 60;
const BARS: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

#[derive(Default)]
pub(super) struct Tally {
    pub allowed: u64,
    pub denied: u64,
    pub asked: u64,
    pub audited: u64,
    pub missed: u64,
    seconds: BTreeMap<i64, Second>,
}

#[derive(Default, Clone, Copy)]
struct Second {
    decisions: u64,
    has_denial: bool,
}

impl Tally {
    pub(super) fn add(&mut self, decision: &Decision) {
        *match decision.event().verdict {
            Verdict::Allow if decision.event().audited => &mut self.audited,
            Verdict::Allow => &mut self.allowed,
            Verdict::Ask => &mut self.asked,
            Verdict::Deny => &mut self.denied,
        } += 1;
        let second = self.seconds.entry(decision.0.time.as_second()).or_default();
        second.decisions += 1;
        second.has_denial |= decision.is_denial();
        if self.seconds.len() > MAX_SECONDS {
            self.seconds.pop_first();
        }
    }

    /// In the last whole second.
    pub(super) fn rate(&self, now: Timestamp) -> u64 {
        self.second(now.as_second() - 1).decisions
    }

    /// A bar for each second up to now, in the colour of a denial if it had one.
    pub(super) fn sparkline(&self, now: Timestamp, seconds: usize) -> Vec<Span<'static>> {
        let seconds: Vec<_> =
            (0..seconds as i64).rev().map(|ago| self.second(now.as_second() - ago)).collect();
        let most = seconds.iter().map(|second| second.decisions).fold(1, u64::max);
        let bar = |second: &Second| {
            let style = match second {
                Second { decisions: 0, .. } => theme::FAINT,
                Second { has_denial: true, .. } => theme::BAD,
                _ => theme::GOOD,
            };
            Span::styled(BARS[(second.decisions * 7).div_ceil(most) as usize], style)
        };
        seconds.iter().map(bar).collect()
    }

    fn second(&self, second: i64) -> Second {
        self.seconds.get(&second).copied().unwrap_or_default()
    }
}
