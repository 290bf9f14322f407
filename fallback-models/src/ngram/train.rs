use super::{
    Guess, Linear, NgramModel, Score,
    features::{BUCKETS, features, scale},
    scripts::Scripts,
    thresholds::Thresholds,
};
use backstop_job::{Error, Result};

const FOLDS: usize = 5;
const EPOCHS: usize = 8;
const LEARNING_RATE: f32 = 3.0;
/// An n-gram that says nothing alone may still say something in company.
const MIN_RATE: f32 = 0.3;

/// A text and its right verdict.
#[derive(Debug, Clone)]
pub struct Example {
    /// The text.
    pub text: String,
    /// Whether it should be blocked.
    pub block: bool,
}

/// How a model did in five-fold cross-validation on its examples. Each figure is a share.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Report {
    /// Of all texts, those that it decided.
    pub decided: f64,
    /// Of the texts to block, those that it allowed.
    pub missed: f64,
    /// Of its blocks, those that were wrong.
    pub wrongly_blocked: f64,
}

struct Sample {
    features: Vec<u32>,
    block: bool,
    fold: usize,
    is_covered: bool,
}

impl NgramModel {
    /// Trains a model, and sets its thresholds by cross-validation. The same examples give the same model.
    pub fn train(examples: &[Example]) -> Result<(Self, Report)> {
        for (block, action) in [(true, "block"), (false, "allow")] {
            if !examples.iter().any(|example| example.block == block) {
                return Err(Error::Invalid(format!(
                    "of {} examples there are none to {action}",
                    examples.len()
                )));
            }
        }
        let scripts = Scripts::learn(examples.iter().map(|example| example.text.as_str()));
        // Copies of a text share a fold, or the model would be tested on what it has seen.
        let sample = |example: &Example| {
            let features = features(&example.text);
            let fold = features.iter().map(|bucket| *bucket as usize).sum::<usize>() % FOLDS;
            Sample { features, block: example.block, fold, is_covered: scripts.cover(&example.text) }
        };
        let samples: Vec<_> = examples.iter().map(sample).collect();
        let mut held_out = Vec::new();
        for fold in 0..FOLDS {
            let (tested, trained): (Vec<_>, Vec<_>) = samples.iter().partition(|sample| sample.fold == fold);
            let linear = fit(trained);
            let score =
                |sample: &Sample| linear.score(if sample.is_covered { &sample.features } else { &[] });
            held_out.extend(tested.iter().map(|sample| (score(sample), sample.block)));
        }
        let thresholds = Thresholds::fit(&held_out);
        Ok((
            Self { linear: fit(samples.iter().collect()), thresholds, scripts },
            report(&held_out, &thresholds),
        ))
    }
}

/// Gradient descent on n-grams that are scaled by their naive Bayes log-count ratios.
fn fit(mut samples: Vec<&Sample>) -> Linear {
    let mut counts = vec![[1.0f32; 2]; BUCKETS];
    let mut totals = [1.0f64; 2];
    for sample in &samples {
        sample.features.iter().for_each(|bucket| counts[*bucket as usize][usize::from(sample.block)] += 1.0);
        totals[usize::from(sample.block)] += sample.features.len() as f64;
    }
    let seen = counts.iter().filter(|count| **count != [1.0; 2]).count() as f64;
    let prior = ((totals[1] + seen) / (totals[0] + seen)).ln() as f32;
    // Learning the weight of a scaled feature is learning the plain one at the square of the scale.
    let rates: Vec<f32> =
        counts.iter().map(|[allow, block]| ((block / allow).ln() - prior).powi(2) + MIN_RATE).collect();

    let mut linear = Linear { weights: vec![0.0; BUCKETS], bias: 0.0 };
    let mut random = fastrand::Rng::with_seed(1);
    let steps = (EPOCHS * samples.len()) as f32;
    let mut step = 0.0;
    for _ in 0..EPOCHS {
        random.shuffle(&mut samples);
        for Sample { features, block, .. } in &samples {
            let chance = 1.0 / (1.0 + (-linear.score(features).logit).exp());
            let push = LEARNING_RATE * (1.0 - step / steps) * (f32::from(*block) - chance);
            let scaled = push * scale(features);
            features
                .iter()
                .for_each(|bucket| linear.weights[*bucket as usize] += scaled * rates[*bucket as usize]);
            linear.bias += push * 0.1;
            step += 1.0;
        }
    }
    linear
}

fn report(held_out: &[(Score, bool)], thresholds: &Thresholds) -> Report {
    let count = |keep: &dyn Fn(Guess, bool) -> bool| {
        held_out.iter().filter(|(score, block)| keep(thresholds.guess(*score), *block)).count() as f64
    };
    Report {
        decided: count(&|guess, _| guess != Guess::Abstain) / held_out.len() as f64,
        missed: count(&|guess, block| block && guess == Guess::Allow) / count(&|_, block| block),
        wrongly_blocked: count(&|guess, block| !block && guess == Guess::Block)
            / count(&|guess, _| guess == Guess::Block).max(1.0),
    }
}
