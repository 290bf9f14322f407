use super::{Bound, Features, Guess, NgramModel, Report, folds, thresholds::Thresholds};
use backstop_job::{Error, Result};
use std::collections::{BTreeMap, BTreeSet};

/// A script counts as learned once this many texts that set the bound are mainly in it.
const MIN_SCRIPT_TEXTS: usize = 100;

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

pub(super) struct Sample<'a> {
    pub features: &'a Features,
    pub block: bool,
    pub categories: BTreeSet<&'a str>,
    pub sets_bound: bool,
}

impl NgramModel {
    /// Trains a model, and sets its thresholds by cross-validation. The same examples give the same model.
    pub fn train(examples: &[Example], bound: Bound) -> Result<(Self, Report)> {
        for (block, action) in [(true, "block"), (false, "allow")] {
            if !examples.iter().any(|example| example.block == block) {
                let count = examples.len();
                return Err(Error::Invalid(format!("of {count} examples there are none to {action}")));
            }
        }
        let mut seen = std::collections::HashSet::new();
        let mut samples: Vec<_> = examples
            .iter()
            .filter(|e| seen.insert(e.features))
            .map(|e| Sample {
                features: e.features,
                block: e.block,
                sets_bound: e.sets_bound,
                categories: e.categories.iter().map(String::as_str).collect(),
            })
            .collect();
        fastrand::Rng::with_seed(1).shuffle(&mut samples);
        let (weights, held_out) = folds::fit(&samples);
        let held_out: Vec<_> = samples.iter().zip(held_out).filter(|(sample, _)| sample.sets_bound).collect();
        let mut by_script = BTreeMap::<_, Vec<_>>::new();
        for (sample, evidence) in &held_out {
            by_script.entry(sample.features.script()).or_default().push((*evidence, sample.block));
        }
        by_script.retain(|_, texts| texts.len() >= MIN_SCRIPT_TEXTS);
        let scripts = by_script.into_iter().map(|(name, texts)| (name.into(), Thresholds::fit(texts, bound)));
        let model = Self { weights, scripts: scripts.collect(), bound };
        let mut report = Report::default();
        for (sample, evidence) in &held_out {
            report.count(
                sample.features,
                &Vec::from_iter(sample.categories.iter().copied()),
                model.thresholds(sample.features).map_or(Guess::Abstain, |t| t.guess(evidence)),
                sample.block,
            );
        }
        Ok((model, report))
    }
}
