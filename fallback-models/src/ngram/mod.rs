//! The tiny model: logistic regression on hashed n-grams, which answers only outside two thresholds.

mod features;
mod file;
mod scripts;
mod thresholds;
mod train;

pub use train::{Example, Report};

use features::features;
use scripts::Scripts;
use thresholds::Thresholds;

/// A trained tiny model.
#[derive(Debug, Clone, PartialEq)]
pub struct NgramModel {
    linear: Linear,
    thresholds: Thresholds,
    scripts: Scripts,
}

/// What the tiny model makes of a text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guess {
    /// Clean, within the model's bound.
    Allow,
    /// To be blocked, within the model's bound.
    Block,
    /// Too close to call, or unlike what it was trained on.
    Abstain,
}

#[derive(Debug, Clone, PartialEq)]
struct Linear {
    /// One for each hash bucket. Zero where training saw nothing.
    weights: Vec<f32>,
    bias: f32,
}

#[derive(Debug, Clone, Copy)]
struct Score {
    /// The log-odds that the text should be blocked.
    logit: f32,
    /// The share of its n-grams that training saw.
    familiarity: f32,
}

impl Linear {
    fn score(&self, features: &[u32]) -> Score {
        let weights = features.iter().map(|bucket| self.weights[*bucket as usize]);
        let (sum, seen) =
            weights.fold((0.0, 0u32), |(sum, seen), weight| (sum + weight, seen + u32::from(weight != 0.0)));
        Score {
            logit: self.bias + sum * features::scale(features),
            familiarity: seen as f32 / features.len().max(1) as f32,
        }
    }
}

impl NgramModel {
    /// Judges a text, or abstains.
    pub fn guess(&self, text: &str) -> Guess {
        if !self.scripts.cover(text) {
            return Guess::Abstain;
        }
        self.thresholds.guess(self.linear.score(&features(text)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};
    use std::sync::LazyLock;

    const FILLER: [&str; 12] = [
        "the", "match", "was", "today", "really", "your", "post", "about", "music", "this", "weather",
        "again",
    ];

    /// Filler with one telling word. A fifth of the texts have none, and a random label.
    fn examples(count: usize, seed: u64) -> Vec<Example> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut example = || {
            let block = random.bool();
            let mut words: Vec<_> = (0..8).map(|_| FILLER[random.usize(..FILLER.len())]).collect();
            let telling = if block { ["idiot", "moron", "loser"] } else { ["thanks", "lovely", "helpful"] };
            words.extend((random.u8(..5) > 0).then(|| telling[random.usize(..3)]));
            random.shuffle(&mut words);
            Example { text: words.join(" "), block }
        };
        (0..count).map(|_| example()).collect()
    }

    static MODEL: LazyLock<NgramModel> = LazyLock::new(|| NgramModel::train(&examples(3000, 1)).unwrap().0);

    #[test]
    fn it_decides_most_unseen_texts_within_its_bound_and_abstains_on_the_rest() {
        let unseen = examples(4000, 2);
        let count = |guess, block| {
            unseen.iter().filter(|e| e.block == block && MODEL.guess(&e.text) == guess).count() as f64
        };
        let (blocked, wrongly_blocked) = (count(Guess::Block, true), count(Guess::Block, false));
        let (allowed, missed) = (count(Guess::Allow, false), count(Guess::Allow, true));
        assert!(blocked + allowed > 3000.0, "{blocked} {allowed}");
        assert!(missed / 2000.0 < 0.025 && wrongly_blocked / blocked < 0.025, "{missed} {wrongly_blocked}");
    }

    #[test]
    fn it_abstains_on_text_unlike_its_training() {
        for text in [
            "Спасибо за отличную статью",
            "今天天气很好我们去公园散步吧",
            "Muchas gracias por compartir",
            "",
            "👍",
        ] {
            assert_eq!(MODEL.guess(text), Guess::Abstain, "{text}");
        }
    }

    #[test]
    fn with_too_few_examples_it_always_abstains() {
        let (model, report) = NgramModel::train(&examples(60, 1)).unwrap();
        assert_eq!(report.decided, 0.0);
        assert!(examples(200, 2).iter().all(|example| model.guess(&example.text) == Guess::Abstain));
    }

    #[test]
    fn one_label_alone_is_refused() {
        let blocked: Vec<_> = examples(100, 1).into_iter().filter(|example| example.block).collect();
        assert!(NgramModel::train(&blocked).unwrap_err().to_string().contains("none to allow"));
    }

    #[test]
    fn a_saved_model_opens_the_same() {
        assert!(NgramModel::from_bytes(&MODEL.to_bytes()).unwrap() == *MODEL);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 24, ..Default::default() })]

        #[test]
        fn a_damaged_file_is_refused(at: prop::sample::Index, flip in 1..=255u8) {
            let mut bytes = MODEL.to_bytes();
            let at = at.index(bytes.len());
            prop_assert!(NgramModel::from_bytes(&bytes[..at]).is_err());
            bytes[at] ^= flip;
            prop_assert!(NgramModel::from_bytes(&bytes).is_err());
        }
    }
}
