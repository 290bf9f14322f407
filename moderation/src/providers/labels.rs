//! Reads a classifier's labels. One that picks a single label has a harmless one, which must not block.

use crate::{Action, Verdict};
use std::collections::BTreeMap;

/// As classifiers on the hub name it, in lower case and with only the letters.
const HARMLESS: &str = "nontoxic nottoxic neutral safe ok clean normal benign neither none ham acceptable \
    nothate nonhate nohate notoffensive nonoffensive notspam sfw";

/// The labels that mean harmless, if the operator has named them.
pub(crate) struct SafeLabels(Option<Vec<String>>);

impl SafeLabels {
    pub fn new(named: Option<Vec<String>>) -> Self {
        Self(named)
    }

    pub fn are_named(&self) -> bool {
        self.0.is_some()
    }

    pub fn has(&self, label: &str) -> bool {
        match &self.0 {
            Some(named) => named.iter().any(|safe| safe.eq_ignore_ascii_case(label)),
            None => {
                let letters = label.to_lowercase().replace(|character: char| !character.is_alphabetic(), "");
                HARMLESS.split(' ').any(|safe| safe == letters)
            }
        }
    }

    /// What is wrong with these labels, if the model picks one and so needs a harmless one.
    pub fn mistake<'a>(
        &self,
        labels: impl Iterator<Item = &'a str> + Clone,
        picks_one: bool,
    ) -> Option<String> {
        let is_missing = |safe: &String| !labels.clone().any(|label| label.eq_ignore_ascii_case(safe));
        let is_wrong = self.0.iter().flatten().any(is_missing)
            || picks_one && !labels.clone().any(|label| self.has(label));
        is_wrong.then(|| {
            format!(
                "set safe_labels to those of the model's labels that mean harmless: {:?}",
                Vec::from_iter(labels.take(20))
            )
        })
    }

    /// Where the labels exclude each other, harm is all the harmful ones together.
    pub fn verdict<'a>(&self, scores: impl Iterator<Item = (&'a str, f32)>, picks_one: bool) -> Verdict {
        // Further digits are noise, and differ with the batch that a text was in.
        let harmful = scores
            .filter(|(label, _)| !self.has(label))
            .map(|(label, score)| (label.to_owned(), (score * 1e4).round() / 1e4));
        let mut verdict = Verdict::from_scores(BTreeMap::from_iter(harmful));
        if picks_one && verdict.action == Action::Allow && verdict.categories.values().sum::<f32>() > 0.5 {
            let likeliest = verdict.categories.iter().max_by(|a, b| a.1.total_cmp(b.1));
            (verdict.action, verdict.flagged) =
                (Action::Block, Vec::from_iter(likeliest.map(|(label, _)| label.clone())));
        }
        verdict
    }
}
