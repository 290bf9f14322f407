//! A perceptual hash, and how it is written.

use backstop_job::{Error, Result};
use std::{fmt, str::FromStr};

/// The distance that PDQ's authors advise.
const MAX_DIFFERING_BITS: u32 = 31;

/// Meta's PDQ perceptual hash: 256 bits, written as the 64 hex digits that shared lists use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ImageHash {
    high: u128,
    low: u128,
}

impl ImageHash {
    /// The least significant bit comes first.
    pub(super) fn from_bits(bits: [bool; 256]) -> Self {
        let pack = |bits: &[bool]| bits.iter().rfold(0, |number, &bit| number << 1 | u128::from(bit));
        Self { high: pack(&bits[128..]), low: pack(&bits[..128]) }
    }

    pub(super) fn is_near(&self, other: &Self) -> bool {
        // Half of the bits rule out nearly every stranger.
        let differing = (self.high ^ other.high).count_ones();
        differing <= MAX_DIFFERING_BITS
            && differing + (self.low ^ other.low).count_ones() <= MAX_DIFFERING_BITS
    }
}

impl fmt::Display for ImageHash {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:032x}{:032x}", self.high, self.low)
    }
}

impl FromStr for ImageHash {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() != 64 || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::Invalid(format!("{text:?} is not a PDQ hash, which is 64 hex digits")));
        }
        let half = |digits| u128::from_str_radix(digits, 16).expect("32 hex digits");
        Ok(Self { high: half(&text[..32]), low: half(&text[32..]) })
    }
}
