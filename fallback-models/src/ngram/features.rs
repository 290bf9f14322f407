//! Text to hash buckets. Models and stored samples depend on every detail here: a change needs a new
//! format for both.

use super::{
    characters::{Character, characters},
    gaps,
    scripts::scripts,
};
use backstop_job::{Error, Result};
use std::ops::Range;
use unicode_script::Script;

const FORMAT: u8 = 1;
pub(super) const BUCKETS: usize = 1 << 21;

// Each kind of n-gram has its own buckets, so that an unknown word seldom passes for a known one.
pub(super) const WORDS: Range<u32> = 0..1 << 19;
const PAIRS: Range<u32> = WORDS.end..1 << 20;
const PIECES: Range<u32> = PAIRS.end..BUCKETS as u32;

/// What the model reads of a text: hashed n-grams and its scripts, never the text.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Features {
    /// Distinct and ascending.
    pub(super) buckets: Box<[u32]>,
    /// The main one first.
    pub(super) scripts: Box<[Script]>,
}

impl Features {
    /// Reads words 1–2 and characters 3–5, or characters 1–3 in scripts that have no spaces.
    pub fn of(text: &str) -> Self {
        let characters = characters(text);
        let mut buckets = Vec::with_capacity(4 * characters.len());
        push_pieces(&characters, &mut buckets);
        push_words(&characters, &mut buckets);
        buckets.sort_unstable();
        buckets.dedup();
        Self { buckets: buckets[..].into(), scripts: scripts(&characters) }
    }

    /// The Unicode name of the main script, such as `Latin` or `Han`. Japanese is `Hiragana`, and a text
    /// without letters is `Common`.
    pub fn script(&self) -> &'static str {
        self.scripts.first().unwrap_or(&Script::Common).full_name()
    }

    /// An unordered bag of hashes. It is not encryption: a guessed word can be looked for.
    pub fn to_bytes(&self) -> Vec<u8> {
        let scripts: Vec<_> = self.scripts.iter().map(|script| script.short_name()).collect();
        let gaps = gaps::between(self.buckets.iter().copied());
        postcard::to_allocvec(&(FORMAT, scripts, gaps)).expect("a vector takes any length")
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let read = || {
            let ((FORMAT, scripts, gaps), []) =
                postcard::take_from_bytes::<(u8, Vec<&str>, _)>(bytes).ok()?
            else {
                return None;
            };
            let scripts = scripts.into_iter().map(Script::from_short_name).collect::<Option<_>>()?;
            Some(Self { buckets: gaps::buckets(gaps)?.into(), scripts })
        };
        read().ok_or_else(|| Error::Invalid(format!("the features are damaged, or not in format {FORMAT}")))
    }
}

fn mix(hash: u64, value: impl Into<u64>) -> u64 {
    (hash.rotate_left(23) ^ value.into()).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn bucket(kind: Range<u32>, hash: u64) -> u32 {
    kind.start + (((hash >> 32) * kind.len() as u64) >> 32) as u32
}

fn push_pieces(characters: &[Character], buckets: &mut Vec<u32>) {
    for (start, first) in characters.iter().enumerate() {
        let mut hash = mix(1, first.value);
        if first.is_unspaced {
            buckets.push(bucket(WORDS, hash));
            for (kind, next) in [PAIRS, PIECES].into_iter().zip(&characters[start + 1..]) {
                hash = mix(hash, next.value);
                buckets.push(bucket(kind, hash));
            }
            continue;
        }
        for (length, next) in (2..=5).zip(&characters[start + 1..]) {
            hash = mix(hash, next.value);
            if length >= 3 {
                buckets.push(bucket(PIECES, hash));
            }
            if next.value == ' ' {
                break;
            }
        }
    }
}

fn push_words(characters: &[Character], buckets: &mut Vec<u32>) {
    let mut previous = None;
    for word in characters.split(|character| !character.is_in_word).filter(|word| !word.is_empty()) {
        let hash = word.iter().fold(1, |hash, character| mix(hash, character.value));
        buckets.push(bucket(WORDS, hash));
        buckets.extend(previous.replace(hash).map(|previous| bucket(PAIRS, mix(previous, hash))));
    }
}
