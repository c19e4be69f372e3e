//! Numbers compared exactly, however many digits they have.

use std::cmp::Ordering;
use std::fmt;

use serde::Serialize;

/// `0.DIGITS × 10^exponent`, with no leading or trailing zero among the digits. Zero has none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Decimal {
    negative: bool,
    digits: String,
    exponent: i64,
}

impl Decimal {
    /// From a valid JSON number. None if its exponent does not fit 32 bits.
    pub fn parse(number: &str) -> Option<Self> {
        let unsigned = number.trim_start_matches('-');
        let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let significant = all.trim_start_matches('0');
        if significant.is_empty() {
            return Some(Decimal { negative: false, digits: String::new(), exponent: 0 });
        }
        let exponent =
            i64::from(power.parse::<i32>().ok()?) + significant.len() as i64 - fraction.len() as i64;
        Some(Decimal {
            negative: number.starts_with('-'),
            digits: significant.trim_end_matches('0').into(),
            exponent,
        })
    }

    /// A number that is strictly between two others: a whole one if that is at hand. `None` is no bound.
    pub fn between(low: Option<&Self>, high: Option<&Self>) -> Self {
        let whole = |bound: Option<&Self>, step: i128| {
            let near = bound?.to_string().split('.').next()?.parse::<i128>().ok()?;
            Some([near, near.checked_add(step)?].map(|number| Self::parse(&number.to_string())))
        };
        let wholes = [Self::parse("0")]
            .into_iter()
            .chain([whole(low, 1), whole(high, -1)].into_iter().flatten().flatten());
        let fits =
            |number: &Self| low.is_none_or(|low| low < number) && high.is_none_or(|high| number < high);
        wholes.flatten().find(fits).unwrap_or_else(|| {
            // Zero does not fit, so the gap is on one side of it. Go a little beyond the bound that is nearer zero.
            let negative = high.is_some_and(|high| high.sign() <= 0);
            let (near, far) = if negative { (high, low) } else { (low, high) };
            let (digits, exponent) = match near.filter(|near| near.sign() != 0) {
                Some(Decimal { digits, exponent, .. }) => {
                    let places = far.map_or(0, |far| far.digits.len()).max(digits.len());
                    (format!("{digits:0<places$}1"), *exponent)
                }
                None => ("1".into(), far.map_or(1, |far| far.exponent - 1)),
            };
            Decimal { negative, digits, exponent }
        })
    }

    /// What most JSON parsers make of a fraction with more digits than a double has. None for any other number.
    pub(super) fn rounded(&self) -> Option<Self> {
        let is_fraction = self.exponent < self.digits.len() as i64;
        let fits = self.digits.len() <= f64::DIGITS as usize && self.exponent > f64::MIN_10_EXP.into();
        let double: f64 = (is_fraction && !fits).then(|| self.to_string())?.parse().ok()?;
        Self::parse(&format!("{:e}", double.clamp(f64::MIN, f64::MAX)))
    }

    fn sign(&self) -> i8 {
        if self.negative { -1 } else { i8::from(!self.digits.is_empty()) }
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let size = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        self.sign().cmp(&other.sign()).then(if self.negative { size.reverse() } else { size })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// As a JSON number.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, digits) = (if self.negative { "-" } else { "" }, &self.digits);
        let places = self.exponent.unsigned_abs() as usize;
        match self.exponent {
            _ if digits.is_empty() => f.write_str("0"),
            1..=80 if places >= digits.len() => write!(f, "{sign}{digits:0<places$}"),
            1..=80 => write!(f, "{sign}{}.{}", &digits[..places], &digits[places..]),
            -20..=0 => write!(f, "{sign}0.{}{digits}", "0".repeat(places)),
            exponent => write!(f, "{sign}0.{digits}e{exponent}"),
        }
    }
}
