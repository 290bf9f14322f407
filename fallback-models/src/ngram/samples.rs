use super::Features;
use std::collections::BTreeSet;

/// A text and its right verdict.
#[derive(Debug, Clone, Copy)]
pub struct Example<'a> {
    /// The text, as the model reads it.
    pub features: &'a Features,
    /// Whether it should be blocked.
    pub block: bool,
    /// What it is blocked for. May be empty.
    pub categories: &'a [String],
    /// If not, it is trained on, but takes no part in thresholds, script counts or the report.
    pub sets_bound: bool,
}

/// All the copies of a text as one, so that a flood is no evidence and no text is tested on itself.
pub(super) struct Sample<'a> {
    pub features: &'a Features,
    /// What most copies say. A tie blocks.
    pub block: bool,
    pub categories: BTreeSet<&'a str>,
    pub sets_bound: bool,
}

impl<'a> Sample<'a> {
    /// In an order that looks random, and does not depend on the examples' order.
    pub fn distinct(examples: &[Example<'a>]) -> Vec<Self> {
        let mut sorted: Vec<_> = examples.iter().collect();
        sorted.sort_unstable_by_key(|example| example.features.key());
        let mut samples: Vec<_> = sorted.chunk_by(|a, b| a.features == b.features).map(Self::merge).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut samples);
        samples
    }

    fn merge(copies: &[&Example<'a>]) -> Self {
        // Where some copies set the bound, the others have no say in the verdict that it is held to.
        let sets_bound = copies.iter().any(|copy| copy.sets_bound);
        let voters = copies.iter().filter(|copy| copy.sets_bound == sets_bound);
        let blocked = voters.clone().filter(|copy| copy.block);
        let block = 2 * blocked.clone().count() >= voters.count();
        Self {
            features: copies[0].features,
            block,
            categories: blocked
                .filter(|_| block)
                .flat_map(|copy| copy.categories)
                .map(String::as_str)
                .collect(),
            sets_bound,
        }
    }
}
