use super::{
    Bound, Features, Guess, Pains,
    familiarity::Familiarity,
    network::chance,
    reader::{Reader, Reading},
    samples::Sample,
    thresholds::Thresholds,
};
use serde::{Deserialize, Serialize};

/// All that the model knows of one script.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Judge {
    reader: Reader,
    familiarity: Familiarity,
    pub thresholds: Thresholds,
}

/// A sample that sets the bound, scored by a network that was not trained on it.
pub(super) struct HeldOut<'a> {
    pub sample: &'a Sample<'a>,
    /// `None` if it is unlike the others.
    pub logit: Option<f32>,
}

impl Judge {
    /// At least one sample must set the bound.
    pub fn train<'a>(
        samples: &'a [Sample],
        bound: Bound,
        max_ngrams: usize,
        pains: Pains,
    ) -> (Self, Vec<HeldOut<'a>>) {
        let (reader, readings) = Reader::train(samples, max_ngrams, pains);
        let (samples, readings): (Vec<_>, Vec<_>) =
            samples.iter().zip(readings).filter(|(sample, _)| sample.sets_bound).unzip();
        let familiarity = Familiarity::fit(&readings);
        let hold_out = |(sample, reading): (&'a Sample, _)| HeldOut {
            sample,
            logit: trusted_logit(sample.features, reading, familiarity),
        };
        let held_out: Vec<_> = samples.into_iter().zip(readings).map(hold_out).collect();
        let scored = held_out.iter().filter_map(|text| Some((text.logit?, text.sample.block)));
        (Self { reader, familiarity, thresholds: Thresholds::fit(scored.collect(), bound) }, held_out)
    }

    pub fn guess(&self, features: &Features) -> Guess {
        self.decide(trusted_logit(features, self.reader.read(features), self.familiarity))
    }

    pub fn decide(&self, logit: Option<f32>) -> Guess {
        logit.map_or(Guess::Abstain, |logit| self.thresholds.guess(logit))
    }

    pub fn chance(&self, features: &Features) -> f32 {
        chance(self.reader.read(features).logit)
    }
}

fn trusted_logit(features: &Features, reading: Reading, familiarity: Familiarity) -> Option<f32> {
    (!features.is_mixed && familiarity.admits(&reading)).then_some(reading.logit)
}
