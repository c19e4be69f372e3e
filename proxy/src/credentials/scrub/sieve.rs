//! A set of very short strings that never misses a member, and seldom mistakes another string for one.

/// The longest member.
pub(super) const GRAM: usize = 4;
/// 16 KiB, which stays in a processor's first cache.
const BITS: u32 = 17;

pub(super) struct Sieve(Box<[u64; 1 << (BITS - 6)]>);

impl Default for Sieve {
    fn default() -> Self {
        Sieve(Box::new([0; _]))
    }
}

impl Sieve {
    pub(super) fn insert(&mut self, bytes: &[u8]) {
        let bit = bit_of(bytes);
        self.0[bit / 64] |= 1 << (bit % 64);
    }

    #[inline]
    pub(super) fn may_hold(&self, bytes: &[u8]) -> bool {
        let bit = bit_of(bytes);
        self.0[bit / 64] >> (bit % 64) & 1 == 1
    }
}

#[inline]
fn bit_of(bytes: &[u8]) -> usize {
    let word = match bytes.try_into() {
        Ok(gram) => u32::from_le_bytes(gram),
        Err(_) => bytes.iter().fold(0, |word, &byte| word << 8 | u32::from(byte)),
    };
    (word.wrapping_mul(0x9e37_79b1) >> (32 - BITS)) as usize
}
