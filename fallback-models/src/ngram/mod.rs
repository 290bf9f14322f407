//! The tiny model: logistic regression on hashed n-grams, which answers only outside two thresholds.

mod characters;
mod evidence;
mod features;
mod file;
mod folds;
mod gaps;
mod report;
mod scripts;
mod thresholds;
mod train;

pub use backstop_guards::{Bound, Guess};
pub use features::Features;
pub use report::Report;
pub use train::Example;

use evidence::Evidence;
use std::collections::BTreeMap;
use thresholds::Thresholds;

/// A trained tiny model.
#[derive(Debug, Clone, PartialEq)]
pub struct NgramModel {
    /// One for each hash bucket. Zero where training saw too little.
    weights: Vec<f32>,
    /// The scripts that it has learned, by name.
    scripts: BTreeMap<String, Thresholds>,
    bound: Bound,
}

impl NgramModel {
    /// Judges a text, or abstains.
    pub fn guess(&self, features: &Features) -> Guess {
        self.thresholds(features)
            .map_or(Guess::Abstain, |thresholds| thresholds.guess(&self.evidence(features)))
    }

    /// The rough probability that the text should be blocked. `None` in a script that it has not learned.
    pub fn chance(&self, features: &Features) -> Option<f32> {
        self.thresholds(features).map(|_| 1.0 / (1.0 + (-self.evidence(features).logit).exp()))
    }

    /// The bound that it was trained to keep.
    pub fn bound(&self) -> Bound {
        self.bound
    }

    fn thresholds(&self, features: &Features) -> Option<&Thresholds> {
        let is_learned = features.scripts.iter().all(|script| self.scripts.contains_key(script.full_name()));
        self.scripts.get(features.script()).filter(|_| is_learned)
    }

    fn evidence(&self, features: &Features) -> Evidence {
        Evidence::of(features.buckets.iter().map(|bucket| self.weights[*bucket as usize]))
    }
}
