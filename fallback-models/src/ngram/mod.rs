//! The tiny model: for each script, a small network on hashed n-grams that answers only outside two
//! thresholds. Start at `train`, then `judge`.

mod bound;
mod categories;
mod characters;
mod descent;
mod familiarity;
mod features;
mod file;
mod gaps;
mod judge;
mod network;
mod ngrams;
mod reader;
mod report;
mod samples;
mod scripts;
mod table;
#[cfg(test)]
mod tests;
mod thresholds;
mod train;
mod vocabulary;

pub use features::Features;
pub use reader::Pains;
pub use report::Report;
pub use samples::Example;

use backstop_guards::{Bound, Guess};
use judge::Judge;
use std::collections::BTreeMap;

/// A trained tiny model.
#[derive(Debug, Clone, PartialEq)]
pub struct NgramModel {
    /// By the name of each script that it has learned.
    judges: BTreeMap<String, Judge>,
    bound: Bound,
}

impl NgramModel {
    /// Judges a text, or abstains.
    pub fn guess(&self, features: &Features) -> Guess {
        self.judges.get(features.script()).map_or(Guess::Abstain, |judge| judge.guess(features))
    }

    /// The rough probability that a text should be blocked. `None` if it has not learned the main script.
    pub fn chance(&self, features: &Features) -> Option<f32> {
        self.judges.get(features.script()).map(|judge| judge.chance(features))
    }

    /// The bound that it was trained to keep.
    pub fn bound(&self) -> Bound {
        self.bound
    }
}
