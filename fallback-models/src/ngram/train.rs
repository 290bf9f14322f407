use super::{
    Bound, Example, Guess, NgramModel, Pains, Report, categories,
    judge::{HeldOut, Judge},
    samples::Sample,
};
use backstop_job::{Error, Result};
use std::collections::BTreeMap;

/// A script is learned once this many texts that set the bound are mainly in it.
const MIN_SCRIPT_TEXTS: usize = 100;
/// Keeps the file under 5 MB. Scripts share it by their number of texts.
const MAX_NGRAMS: usize = 400_000;

impl NgramModel {
    /// Trains a model, and sets its thresholds by cross-validation. The same examples give the same model,
    /// in any order. Copies of a text count once, with the verdict that most of them have.
    pub fn train(examples: &[Example], bound: Bound) -> Result<(Self, Report)> {
        Self::train_with(examples, bound, Pains::Usual)
    }

    /// Like [`train`](Self::train), with a choice of how long it takes.
    pub fn train_with(examples: &[Example], bound: Bound, pains: Pains) -> Result<(Self, Report)> {
        for (block, action) in [(true, "block"), (false, "allow")] {
            if !examples.iter().any(|example| example.block == block) {
                let count = examples.len();
                return Err(Error::Invalid(format!("of {count} examples there are none to {action}")));
            }
        }
        let samples = Sample::distinct(examples);
        let total = samples.len();
        let mut scripts = BTreeMap::<_, Vec<_>>::new();
        samples
            .into_iter()
            .for_each(|sample| scripts.entry(sample.features.script()).or_default().push(sample));

        let (mut judges, mut held_out) = (BTreeMap::new(), Vec::new());
        for (script, samples) in &scripts {
            let bounding = samples.iter().filter(|sample| sample.sets_bound);
            if bounding.clone().count() < MIN_SCRIPT_TEXTS {
                held_out.extend(bounding.map(|sample| HeldOut { sample, logit: None }));
                continue;
            }
            let (judge, scored) = Judge::train(samples, bound, MAX_NGRAMS * samples.len() / total, pains);
            judges.insert(script.to_string(), judge);
            held_out.extend(scored);
        }
        categories::tighten(&mut judges, &held_out, bound);

        let mut report = Report::default();
        for HeldOut { sample, logit } in held_out {
            let judge = judges.get(sample.features.script());
            let guess = judge.map_or(Guess::Abstain, |judge| judge.decide(logit));
            report.count(
                sample.features,
                &Vec::from_iter(sample.categories.iter().copied()),
                guess,
                sample.block,
            );
        }
        Ok((Self { judges, bound }, report))
    }
}
