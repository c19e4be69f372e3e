//! What an unquoted scalar stands for, by YAML 1.2's core schema, with numbers kept exact.

use std::sync::Arc;

/// Longer hexadecimal and octal numbers are strings: converting them takes quadratic time.
const MAX_RADIX_DIGITS: usize = 256;

/// A single value, as written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scalar {
    pub(super) text: Arc<str>,
    pub(super) quoted: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ScalarKind {
    Null,
    Bool(bool),
    /// In JSON's spelling, with every digit.
    Number(String),
    String,
}

impl Scalar {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn kind(&self) -> ScalarKind {
        if self.quoted { ScalarKind::String } else { self.kind_unquoted() }
    }

    /// What it would be without its quotes.
    pub(crate) fn kind_unquoted(&self) -> ScalarKind {
        match self.text() {
            "" | "~" | "null" | "Null" | "NULL" => ScalarKind::Null,
            "true" | "True" | "TRUE" => ScalarKind::Bool(true),
            "false" | "False" | "FALSE" => ScalarKind::Bool(false),
            text => number(text).map_or(ScalarKind::String, ScalarKind::Number),
        }
    }
}

fn number(text: &str) -> Option<String> {
    if let Some(digits) = text.strip_prefix("0x") {
        return to_decimal(digits, 16);
    }
    if let Some(digits) = text.strip_prefix("0o") {
        return to_decimal(digits, 8);
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let power = exponent.get(1..).map(|power| power.strip_prefix(['-', '+']).unwrap_or(power));
    let valid = digits(whole)
        && digits(fraction)
        && whole.len() + fraction.len() > 0
        && power.is_none_or(|power| !power.is_empty() && digits(power));
    // YAML versions disagree on `0755`, so it stays the text that was written.
    let padded = whole.len() > 1 && whole.starts_with('0');
    (valid && !padded).then(|| {
        let whole = if whole.is_empty() { "0" } else { whole };
        let point = if fraction.is_empty() { "" } else { "." };
        [sign, whole, point, fraction, exponent].concat()
    })
}

fn to_decimal(digits: &str, radix: u32) -> Option<String> {
    if digits.is_empty() || digits.len() > MAX_RADIX_DIGITS {
        return None;
    }
    let mut lowest_first = vec![0];
    for digit in digits.chars() {
        let mut carry = digit.to_digit(radix)?;
        for place in &mut lowest_first {
            carry += *place * radix;
            (*place, carry) = (carry % 10, carry / 10);
        }
        while carry > 0 {
            lowest_first.push(carry % 10);
            carry /= 10;
        }
    }
    lowest_first.into_iter().rev().map(|digit| char::from_digit(digit, 10)).collect()
}
