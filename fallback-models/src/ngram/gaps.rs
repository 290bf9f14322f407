//! Ascending buckets are stored as the gaps between them, which make short varints.

use super::ngrams::BUCKETS;

pub(super) fn between(buckets: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut next = 0;
    buckets.map(|bucket| bucket - std::mem::replace(&mut next, bucket + 1)).collect()
}

/// `None` if the gaps run past the last bucket.
pub(super) fn buckets(mut gaps: Vec<u32>) -> Option<Vec<u32>> {
    let mut next = 0;
    for gap in &mut gaps {
        *gap = gap.checked_add(next).filter(|bucket| (*bucket as usize) < BUCKETS)?;
        next = *gap + 1;
    }
    Some(gaps)
}
