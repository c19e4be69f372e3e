//! Numbers. Rules only compare them with constants, so a number is its rank among those constants and the gaps.
//!
//! A fraction that a server may round stands for two numbers, as a batch does for its calls. It passes only if both
//! would, and a proof covers each.

use std::collections::BTreeSet;

use reeve_policies::arguments::Decimal;

use crate::encode::Space;
use crate::logic::{Field, Formula, Lang, Langs, Logic, Model};

/// A rank is spelled as four digits of base 128, which holds more than a policy can have constants.
const TOP_DIGIT: u8 = 127;

pub(super) struct Numbers {
    rank: Field,
    /// Sorted. The one at `n` has the rank `2n + 1`.
    constants: Vec<Decimal>,
}

impl Numbers {
    pub(super) fn new(logic: &Logic, named: &BTreeSet<&Decimal>) -> Self {
        let one = Decimal::parse("1").expect("one is a number");
        let constants = BTreeSet::from_iter(named.iter().copied().chain([&one]));
        let rank_of_one = spell(2 * constants.range::<&Decimal, _>(..&one).count() + 1);
        let ranks = span(&logic.langs, &spell(0), &spell(2 * constants.len()));
        let rank = logic.field(ranks, &[&String::from_utf8_lossy(&rank_of_one)]);
        Numbers { rank, constants: constants.into_iter().cloned().collect() }
    }
}

impl Space<'_> {
    pub(super) fn number_in(&self, min: Option<&Decimal>, max: Option<&Decimal>) -> Formula {
        let Numbers { rank, constants } = &self.value.numbers;
        let rank_of = |number: &Decimal| 2 * constants.partition_point(|other| other < number) + 1;
        let (low, high) = (min.map_or(0, rank_of), max.map_or(2 * constants.len(), rank_of));
        self.matches(*rank, span(&self.langs, &spell(low), &spell(high)))
    }

    pub(super) fn write_number(&self, model: &Model) -> String {
        let Numbers { rank, constants } = &self.value.numbers;
        let rank = self.bytes(model, *rank).iter().fold(0, |rank, digit| rank << 7 | usize::from(*digit));
        let above = constants.get(rank / 2);
        match above.filter(|_| rank % 2 == 1) {
            Some(constant) => constant.to_string(),
            None => Decimal::between(constants[..rank / 2].last(), above).to_string(),
        }
    }
}

fn spell(rank: usize) -> [u8; 4] {
    [21, 14, 7, 0].map(|shift| (rank >> shift) as u8 & TOP_DIGIT)
}

/// The spellings from `low` to `high`, which are equally long.
fn span(langs: &Langs, low: &[u8], high: &[u8]) -> Lang {
    let ([first, low_rest @ ..], [last, high_rest @ ..]) = (low, high) else { return Lang::EMPTY };
    let (zeros, tops) = (&[0; 4][..low_rest.len()], &[TOP_DIGIT; 4][..low_rest.len()]);
    let part = |first, last, low, high| langs.sequence(&[langs.byte(first, last), span(langs, low, high)]);
    if low > high {
        Lang::NOTHING
    } else if first == last || (low_rest, high_rest) == (zeros, tops) {
        part(*first, *last, low_rest, high_rest)
    } else {
        let between = (first + 1 < *last).then(|| part(first + 1, last - 1, zeros, tops));
        let ends = [part(*first, *first, low_rest, tops), part(*last, *last, zeros, high_rest)];
        langs.any(ends.into_iter().chain(between))
    }
}
