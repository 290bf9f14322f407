//! Characters to hash buckets. Models and stored features depend on every detail here: a change needs a
//! new format for both.

use super::characters::Character;
use std::ops::Range;

pub(super) const BUCKETS: usize = 1 << 21;

// Each kind of n-gram has its own buckets, so that an unknown word seldom passes for a known one.
const WORDS: Range<u32> = 0..1 << 19;
const PAIRS: Range<u32> = WORDS.end..1 << 20;
const PIECES: Range<u32> = PAIRS.end..BUCKETS as u32;

/// Stands for the start or the end of the text in a pair.
const EDGE: u64 = 2;

fn mix(hash: u64, value: impl Into<u64>) -> u64 {
    (hash.rotate_left(23) ^ value.into()).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn bucket(kind: Range<u32>, hash: u64) -> u32 {
    let bucket = kind.start + (((hash >> 32) * kind.len() as u64) >> 32) as u32;
    if kind == WORDS { bucket & !1 } else { bucket }
}

/// The distinct buckets of a text's n-grams, ascending.
pub(super) fn buckets(characters: &[Character]) -> Box<[u32]> {
    let mut buckets = Vec::with_capacity(6 * characters.len());
    push_unspaced(characters, &mut buckets);
    push_words(characters, &mut buckets);
    push_pieces(characters, &mut buckets);
    let mut buckets = sorted(buckets);
    mark_repeats(&mut buckets);
    buckets.dedup();
    buckets[..].into()
}

/// Hashes are evenly spread, so dealing them into bins by their top bits leaves a comment's all but sorted.
fn sorted(mut buckets: Vec<u32>) -> Vec<u32> {
    const BINS: usize = 512;
    if buckets.len() > 2 * BINS {
        buckets.sort_unstable();
        return buckets;
    }
    let bin = |bucket: u32| bucket as usize / (BUCKETS / BINS) % BINS;
    let (mut starts, mut dealt, mut total) = ([0u16; BINS], vec![0; buckets.len()], 0);
    buckets.iter().for_each(|bucket| starts[bin(*bucket)] += 1);
    starts.iter_mut().for_each(|start| total += std::mem::replace(start, total));
    for bucket in buckets {
        let start = &mut starts[bin(bucket)];
        dealt[usize::from(*start)] = bucket;
        *start += 1;
    }
    for mut at in 1..dealt.len() {
        while at > 0 && dealt[at - 1] > dealt[at] {
            dealt.swap(at - 1, at);
            at -= 1;
        }
    }
    dealt
}

/// How many of these ascending buckets are words.
pub(super) fn count_words(buckets: &[u32]) -> usize {
    buckets.partition_point(|bucket| WORDS.contains(bucket))
}

/// Runs of 1–3 from each character that is a word by itself: unspaced scripts, punctuation and emoji.
fn push_unspaced(characters: &[Character], buckets: &mut Vec<u32>) {
    for (start, _) in
        characters.iter().enumerate().filter(|(_, first)| !first.is_in_word && first.value != ' ')
    {
        let mut hash = 1;
        for (kind, next) in [WORDS, PAIRS, PIECES].into_iter().zip(&characters[start..]) {
            hash = mix(hash, next.value);
            buckets.push(bucket(kind, hash));
        }
    }
}

/// Each word, alone and paired with each of the two before it.
fn push_words(characters: &[Character], buckets: &mut Vec<u32>) {
    let mut before = [EDGE; 2];
    for word in characters.split(|character| !character.is_in_word).filter(|word| !word.is_empty()) {
        let hash = word.iter().fold(1, |hash, character| mix(hash, character.value));
        buckets.push(bucket(WORDS, hash));
        buckets.extend(before.map(|before| bucket(PAIRS, mix(before, hash))));
        before = [before[1], hash];
    }
    buckets.push(bucket(PAIRS, mix(before[1], EDGE)));
}

/// Runs of 3–5 characters in each word and the spaces around it, which survive inflection and misspelling.
fn push_pieces(characters: &[Character], buckets: &mut Vec<u32>) {
    // Every run is written, and the end moves past those that are wanted: branches here cost more.
    let mut end = buckets.len();
    buckets.resize(end + 3 * characters.len(), 0);
    // The hashes of the runs that end here, shortest first, and how many letters come just before.
    let (mut runs, mut letters) = ([0; 5], 0);
    for character in characters {
        let value = if character.is_in_word { character.value } else { ' ' };
        runs = [1, runs[0], runs[1], runs[2], runs[3]].map(|hash| mix(hash, value));
        buckets[end..end + 3].copy_from_slice(&[2, 3, 4].map(|run| bucket(PIECES, runs[run])));
        end += letters.min(3);
        letters = (letters + 1) * usize::from(character.is_in_word);
    }
    buckets.truncate(end);
}

/// A word's bucket is even. The odd one after it says that the word came again.
fn mark_repeats(sorted: &mut [u32]) {
    let mut previous = u32::MAX;
    for word in sorted.iter_mut().take_while(|bucket| WORDS.contains(bucket)) {
        *word += u32::from(std::mem::replace(&mut previous, *word) == *word);
    }
}

#[test]
fn buckets_are_sorted_whatever_their_number() {
    let mut random = fastrand::Rng::with_seed(1);
    for count in [0, 1, 200, 1024, 1025] {
        let mut buckets = Vec::from_iter((0..count).map(|_| random.u32(..BUCKETS as u32)));
        let ours = sorted(buckets.clone());
        buckets.sort();
        assert_eq!(ours, buckets);
    }
}

#[test]
fn the_buckets_of_format_1_do_not_move() {
    assert_eq!(
        *buckets(&super::characters::characters("Hi hi, 你")),
        [
            29252, 162312, 162313, 164076, 579729, 581384, 737936, 778003, 1018918, 1176564, 1573115,
            1670954, 1966297
        ]
    );
}
