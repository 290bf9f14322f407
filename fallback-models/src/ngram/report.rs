use super::Features;
use backstop_guards::{Counts, Guess, Scorecard};
use std::collections::BTreeMap;

/// How a model did on texts that it was not trained on.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Report {
    /// The counts of all texts, of each script and of each category, named as on a [`Scorecard`].
    pub groups: BTreeMap<String, Counts>,
}

impl Report {
    /// Counts one guess. `categories` are those that the text should be blocked for.
    pub fn count(&mut self, features: &Features, categories: &[&str], guess: Guess, should_block: bool) {
        for group in Scorecard::groups_of(Some(features.script()), categories) {
            self.groups.entry(group).or_default().add(guess, should_block);
        }
    }

    /// The counts of all texts.
    pub fn all(&self) -> Counts {
        self.groups.get(Scorecard::ALL).copied().unwrap_or_default()
    }
}
