use super::reader::{Known, Reading};
use serde::{Deserialize, Serialize};

// The shares of its own kind of traffic that each check gives up.
const FOREIGN_SHARE: f32 = 0.002;
const SURPRISING_SHARE: f32 = 0.005;

/// Tells text that is unlike the training text, of which the bound says nothing.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Familiarity {
    /// The least share of known n-grams. Another language falls short of it.
    min_known: f32,
    /// The usual share of known words.
    usual_words: f32,
    /// A foreign passage barely moves a long text's share, but brings too many unknown words for chance.
    max_surprise: f32,
}

impl Familiarity {
    pub fn fit(held_out: &[Reading]) -> Self {
        let total = |count: fn(&Reading) -> usize| held_out.iter().map(count).sum();
        let usual_words =
            share(Known { known: total(|text| text.words.known), of: total(|text| text.words.of) });
        Self {
            min_known: -nearly_highest(held_out.iter().map(|text| -share(text.ngrams)), FOREIGN_SHARE),
            usual_words,
            max_surprise: nearly_highest(
                held_out.iter().map(|text| surprise(text.words, usual_words)),
                SURPRISING_SHARE,
            ),
        }
    }

    /// A passage that it cannot read may hide abuse, but does not excuse any in the rest.
    pub fn admits(&self, reading: &Reading) -> bool {
        share(reading.ngrams) >= self.min_known
            && (reading.logit > 0.0 || surprise(reading.words, self.usual_words) <= self.max_surprise)
    }
}

fn share(Known { known, of }: Known) -> f32 {
    known as f32 / of.max(1) as f32
}

/// How far the known words fall short, in proportion to the standard deviation.
fn surprise(words: Known, usual: f32) -> f32 {
    (usual - share(words)) * (words.of as f32).sqrt()
}

fn nearly_highest(values: impl Iterator<Item = f32>, share_above: f32) -> f32 {
    let mut values: Vec<_> = values.collect();
    let rank = (values.len() as f32 * share_above) as usize;
    *values.select_nth_unstable_by(rank, |a, b| b.total_cmp(a)).1
}
