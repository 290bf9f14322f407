//! Text to hash buckets. Model files depend on every detail here: a change needs a new file format.

use crate::text::{fold, is_unspaced};

pub(super) const BUCKETS: usize = 1 << 20;

// Seeds that keep the kinds of n-gram apart.
const WORD: u64 = 1;
const WORD_PAIR: u64 = 2;
const LETTERS: u64 = 3;

fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn bucket(hash: u64) -> u32 {
    (hash >> (u64::BITS - BUCKETS.ilog2())) as u32
}

/// The distinct buckets of a text's n-grams: words 1–2 and characters 3–5, or characters 1–3 in
/// scripts that have no spaces.
pub(super) fn features(text: &str) -> Vec<u32> {
    let characters: Vec<char> = [' '].into_iter().chain(fold(text).chars()).chain([' ']).collect();
    let mut buckets = Vec::with_capacity(4 * characters.len());
    for (start, first) in characters.iter().enumerate() {
        let (shortest, longest) = if is_unspaced(*first) { (1, 3) } else { (3, 5) };
        let mut hash = LETTERS;
        for (length, character) in (1..=longest).zip(&characters[start..]) {
            hash = mix(hash, u64::from(*character));
            buckets.extend((length >= shortest).then(|| bucket(hash)));
            if *character == ' ' && length > 1 {
                break;
            }
        }
    }
    let mut previous = None;
    let words = characters.split(|character| !character.is_alphanumeric() || is_unspaced(*character));
    for word in words.filter(|word| !word.is_empty()) {
        let hash = word.iter().fold(WORD, |hash, character| mix(hash, u64::from(*character)));
        buckets.push(bucket(hash));
        buckets.extend(previous.replace(hash).map(|previous| bucket(mix(mix(WORD_PAIR, previous), hash))));
    }
    buckets.sort_unstable();
    buckets.dedup();
    buckets
}

/// Gives every text's vector the same length.
pub(super) fn scale(features: &[u32]) -> f32 {
    (features.len().max(1) as f32).sqrt().recip()
}

#[test]
fn the_buckets_of_format_1_do_not_move() {
    assert_eq!(features("Hi 你"), [34539, 39373, 290002, 324625, 446762, 469066, 772679]);
}
