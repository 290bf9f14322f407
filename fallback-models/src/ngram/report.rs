use super::{Guess, samples::Sample};
use std::collections::BTreeMap;

/// Out-of-fold counts over the examples that set the bound. Copies of a text count once.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Report {
    /// Every text.
    pub all: Counts,
    /// By main script, learned or not.
    pub scripts: BTreeMap<String, Counts>,
    /// The texts to block, by what they are blocked for.
    pub categories: BTreeMap<String, Counts>,
}

/// How a model did on some texts.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Counts {
    /// All of them.
    pub texts: u64,
    /// Those that it allowed or blocked.
    pub decided: u64,
    /// Those that should be blocked.
    pub to_block: u64,
    /// Those that should be blocked, and that it allowed.
    pub missed: u64,
    /// Those that it blocked.
    pub blocked: u64,
    /// Those that it blocked, and should not have.
    pub wrongly_blocked: u64,
}

impl Report {
    pub(super) fn count(&mut self, sample: &Sample, guess: Guess) {
        self.all.count(sample.block, guess);
        self.scripts.entry(sample.features.script().into()).or_default().count(sample.block, guess);
        for category in &sample.categories {
            self.categories.entry((*category).into()).or_default().count(sample.block, guess);
        }
    }
}

impl Counts {
    pub(super) fn count(&mut self, block: bool, guess: Guess) {
        self.texts += 1;
        self.decided += u64::from(guess != Guess::Abstain);
        self.to_block += u64::from(block);
        self.missed += u64::from(block && guess == Guess::Allow);
        self.blocked += u64::from(guess == Guess::Block);
        self.wrongly_blocked += u64::from(!block && guess == Guess::Block);
    }
}
