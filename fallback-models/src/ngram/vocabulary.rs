use super::{
    network::{Lanes, scales},
    ngrams::{BUCKETS, count_words},
    samples::Sample,
};
use std::cmp::Reverse;

/// With more texts than this, the n-grams that only one of them has cost more than they tell.
const FEW_TEXTS: usize = 8_000;

/// The buckets that are worth a weight. Each has its index as an id, so that training stays in the cache.
pub(super) struct Vocabulary {
    /// Ascending, so words come first.
    pub buckets: Vec<u32>,
    pub words: usize,
    /// How many texts must have an n-gram for a network to know it.
    pub min_texts: u32,
}

/// A sample in the vocabulary's ids.
pub(super) struct Row {
    /// In random order.
    pub ids: Vec<u32>,
    pub scales: Lanes,
    pub block: bool,
}

impl Vocabulary {
    /// The commonest buckets, up to `limit`.
    pub fn of(samples: &[Sample], limit: usize) -> Self {
        let min_texts = if samples.len() > FEW_TEXTS { 2 } else { 1 };
        let mut texts = vec![0u32; BUCKETS];
        for bucket in samples.iter().flat_map(|sample| &sample.features.buckets) {
            texts[*bucket as usize] += 1;
        }
        let mut buckets: Vec<_> =
            (0..BUCKETS as u32).filter(|bucket| texts[*bucket as usize] >= min_texts).collect();
        if buckets.len() > limit {
            buckets.sort_by_key(|bucket| Reverse(texts[*bucket as usize]));
            buckets.truncate(limit);
            buckets.sort_unstable();
        }
        Self { words: count_words(&buckets), buckets, min_texts }
    }

    pub fn rows(&self, samples: &[Sample]) -> Vec<Row> {
        let mut id_of = vec![u32::MAX; BUCKETS];
        (0..).zip(&self.buckets).for_each(|(id, bucket)| id_of[*bucket as usize] = id);
        let mut random = fastrand::Rng::with_seed(1);
        let row = |Sample { features, block, .. }: &Sample| {
            let mut ids: Vec<_> = features.buckets.iter().map(|bucket| id_of[*bucket as usize]).collect();
            ids.retain(|id| *id != u32::MAX);
            random.shuffle(&mut ids);
            Row { ids, scales: scales(features.buckets.len()), block: *block }
        };
        samples.iter().map(row).collect()
    }
}
