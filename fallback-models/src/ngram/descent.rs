//! Stochastic gradient descent, in which each n-gram learns as fast as naive Bayes finds it telling.

use super::{
    network::{Head, Lanes, add, chance, multiply},
    vocabulary::{Row, Vocabulary},
};

const EPOCHS: usize = 5;
/// Dropout: each epoch hides a different one of this many parts of every row.
const PARTS: usize = 6;
/// A row that both models get as nearly right as this is not worth a step.
const SETTLED: f32 = 0.015;

const REGRESSION_RATE: f32 = 1.7;
const UNIT_RATE: f32 = 4.0;
const BIAS_RATE: f32 = 0.04;
/// A whole word has one weight, and its pieces have many.
const WORD_BOOST: f32 = 4.0;
/// A text is blocked for what it has, so the signs of a clean one count for less.
const CLEAN_DISCOUNT: f32 = 0.2;
/// An n-gram that says nothing alone may still say something in company.
const MIN_TELLING: f32 = 0.1;
/// Added to both of naive Bayes's counts, so that a rare n-gram does not seem telling by chance.
const SMOOTHING: f32 = 3.0;
/// The units start apart, or they would learn the same.
const NOISE: f32 = 0.1;

/// A network, with what it needs to learn.
pub(super) struct Learner {
    pub head: Head,
    /// By id.
    pub ngrams: Vec<Ngram>,
}

/// Aligned, so that it is never split over two cache lines.
#[derive(Default)]
#[repr(align(32))]
pub(super) struct Ngram {
    pub weights: Lanes,
    /// Zero if too few of the rows have it.
    rates: Lanes,
}

impl Learner {
    pub fn fit(vocabulary: &Vocabulary, rows: &[&Row]) -> Self {
        let mut learner = Self { head: Head::UNTRAINED, ngrams: untrained(vocabulary, rows) };
        let mut steps_left = EPOCHS * rows.len();
        for epoch in 0..EPOCHS {
            for row in rows {
                learner.step(row, epoch, steps_left as f32 / (EPOCHS * rows.len()) as f32);
                steps_left -= 1;
            }
        }
        learner
    }

    pub fn logit(&self, row: &Row) -> f32 {
        self.head.logit(multiply(self.sums(&row.ids), row.scales))
    }

    pub fn knows(&self, id: u32) -> bool {
        self.ngrams[id as usize].rates[0] > 0.0
    }

    fn sums(&self, ids: &[u32]) -> Lanes {
        ids.iter().fold([0.0; 4], |sums, id| add(sums, self.ngrams[*id as usize].weights))
    }

    fn step(&mut self, row: &Row, epoch: usize, pace: f32) {
        let part = row.ids.len() / PARTS;
        let (before, after) = (&row.ids[..epoch * part], &row.ids[(epoch + 1) * part..]);
        let scales = row.scales.map(|scale| scale * PARTS as f32 / (PARTS - 1) as f32);

        let (logits, slopes) = self.head.logits(multiply(add(self.sums(before), self.sums(after)), scales));
        let [regression, units] = logits.map(|logit| f32::from(row.block) - chance(logit));
        if regression.abs().max(units.abs()) < SETTLED {
            return;
        }
        let errors = multiply([regression, units, units, units], slopes).map(|error| error * pace);
        self.head.shift(errors.map(|error| error * BIAS_RATE), units * pace * BIAS_RATE);
        let pushes = multiply(errors, scales);
        before.iter().chain(after).for_each(|id| {
            let Ngram { weights, rates } = &mut self.ngrams[*id as usize];
            *weights = add(*weights, multiply(pushes, *rates));
        });
    }
}

fn untrained(vocabulary: &Vocabulary, rows: &[&Row]) -> Vec<Ngram> {
    let mut counts = vec![[0u32; 2]; vocabulary.buckets.len()];
    let mut totals = [1; 2];
    for row in rows {
        row.ids.iter().for_each(|id| counts[*id as usize][usize::from(row.block)] += 1);
        totals[usize::from(row.block)] += row.ids.len();
    }
    // Counts are scaled as if both verdicts were equally common.
    let [per_allowed, per_blocked] = totals.map(|total| (totals[0] + totals[1]) as f32 / total as f32);
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = move || NOISE * (random.f32() - 0.5);
    let ngram = |(id, [allowed, blocked]): (usize, [u32; 2])| {
        if allowed + blocked < vocabulary.min_texts {
            return Ngram::default();
        }
        let log_ratio =
            ((blocked as f32 * per_blocked + SMOOTHING) / (allowed as f32 * per_allowed + SMOOTHING)).ln();
        let telling = MIN_TELLING + log_ratio.powi(2) * if log_ratio < 0.0 { CLEAN_DISCOUNT } else { 1.0 };
        let rate = telling * if id < vocabulary.words { WORD_BOOST } else { 1.0 };
        let unit_rate = UNIT_RATE * rate.sqrt();
        Ngram {
            weights: [0.0, noise(), noise(), noise()],
            rates: [REGRESSION_RATE * rate, unit_rate, unit_rate, unit_rate],
        }
    };
    counts.into_iter().enumerate().map(ngram).collect()
}
