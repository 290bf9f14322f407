//! A trained network, and what it reads in a text.

use super::{
    Features,
    descent::Learner,
    network::{Head, add, multiply, scales},
    ngrams::count_words,
    samples::Sample,
    table::Table,
    vocabulary::{Row, Vocabulary},
};
use serde::{Deserialize, Serialize};

/// Weights are kept as whole numbers of this.
const STEP: f32 = 1.0 / 128.0;
/// About how many rows all the folds' networks may see between them. A small sample gets more folds, as it
/// can least spare the rows that are held out.
const FOLD_BUDGET: usize = 100_000;

/// How much work goes into setting the thresholds. The bound holds either way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pains {
    /// Some thousands of texts train up to three times as fast, and it decides a little less.
    Least,
    /// As much as pays.
    Usual,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Reader {
    weights: Table,
    head: Head,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Reading {
    pub logit: f32,
    pub ngrams: Known,
    pub words: Known,
}

/// How many of a text's n-grams the network has weights for.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Known {
    pub known: usize,
    pub of: usize,
}

impl Reader {
    /// Also gives each sample's reading by a network that was trained without its fold.
    pub fn train(samples: &[Sample], max_ngrams: usize, pains: Pains) -> (Self, Vec<Reading>) {
        let vocabulary = Vocabulary::of(samples, max_ngrams);
        let rows = vocabulary.rows(samples);
        let folds =
            (if pains == Pains::Least { FOLD_BUDGET / 4 } else { FOLD_BUDGET } / rows.len()).clamp(5, 16);
        let mut held_out = vec![Reading::default(); rows.len()];
        for fold in 0..folds {
            let trained = rows.iter().enumerate().filter(|(index, _)| index % folds != fold);
            let learner = Learner::fit(&vocabulary, &Vec::from_iter(trained.map(|(_, row)| row)));
            for index in (fold..rows.len()).step_by(folds) {
                held_out[index] = read_row(&learner, &vocabulary, &rows[index], samples[index].features);
            }
        }
        let Learner { head, ngrams } = Learner::fit(&vocabulary, &Vec::from_iter(&rows));
        let weights = ngrams.iter().map(|ngram| ngram.weights.map(|weight| (weight / STEP).round() as i16));
        (Self { weights: Table::new(&vocabulary.buckets, weights), head }, held_out)
    }

    pub fn read(&self, Features { buckets, .. }: &Features) -> Reading {
        let mut sums = [0.0; 4];
        let mut sum = |buckets: &[u32]| {
            let found = buckets.iter().map(|bucket| self.weights.get(*bucket));
            found.fold(0, |known, (is_known, weights)| {
                sums = add(sums, weights.map(f32::from));
                known + usize::from(is_known)
            })
        };
        let (words, others) = buckets.split_at(count_words(buckets));
        let (known_words, known_others) = (sum(words), sum(others));
        Reading {
            logit: self.head.logit(multiply(sums.map(|sum| sum * STEP), scales(buckets.len()))),
            ngrams: Known { known: known_words + known_others, of: buckets.len() },
            words: Known { known: known_words, of: words.len() },
        }
    }
}

fn read_row(learner: &Learner, vocabulary: &Vocabulary, row: &Row, features: &Features) -> Reading {
    let known = row.ids.iter().filter(|id| learner.knows(**id));
    let known_words = known.clone().filter(|id| (**id as usize) < vocabulary.words);
    Reading {
        logit: learner.logit(row),
        ngrams: Known { known: known.count(), of: features.buckets.len() },
        words: Known { known: known_words.count(), of: count_words(&features.buckets) },
    }
}
