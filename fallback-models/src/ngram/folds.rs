//! Cross-validation in one pass: each lane of a weight belongs to a model that leaves out one fold.

use super::{evidence::Evidence, features::BUCKETS, train::Sample};
use std::array::from_fn;

const FOLDS: usize = 8;
const EPOCHS: usize = 8;
const LEARNING_RATE: f32 = 3.0;
/// An n-gram that says nothing alone may still say something in company.
const MIN_RATE: f32 = 0.3;

/// The mean of the models' weights, and each sample as read by the model that never saw it.
pub(super) fn fit(samples: &[Sample]) -> (Vec<f32>, Vec<Evidence>) {
    let mut ids = vec![0; BUCKETS];
    let mut counts = vec![[[0.0f32; FOLDS]; 2]];
    let mut rows = Vec::new();
    for (index, sample) in samples.iter().enumerate() {
        let is_trained: [f32; FOLDS] = from_fn(|lane| f32::from(lane != index % FOLDS));
        let mut row = Vec::new();
        for bucket in &sample.features.buckets {
            let id = &mut ids[*bucket as usize];
            if *id == 0 {
                *id = counts.len();
                counts.push(Default::default());
            }
            let count = &mut counts[*id][usize::from(sample.block)];
            *count = from_fn(|lane| count[lane] + is_trained[lane]);
            row.push(*id);
        }
        rows.push((row, is_trained, sample.block));
    }
    let total = |label: usize| counts.iter().map(|count| count[label][0] + 1.0).sum::<f32>();
    let prior = total(1) / total(0);
    let rate = |[allow, block]: &[[f32; FOLDS]; 2]| {
        from_fn(|lane| ((block[lane] + 1.0) / (allow[lane] + 1.0) / prior).ln().powi(2) + MIN_RATE)
    };
    let rates: Vec<[f32; FOLDS]> = counts.iter().map(rate).collect();
    let mut weights = vec![[0.0f32; FOLDS]; rates.len()];
    for (step, (row, is_trained, block)) in rows.iter().cycle().take(EPOCHS * rows.len()).enumerate() {
        let scale = (row.len().max(1) as f32).sqrt().recip();
        let sum = row.iter().fold([0.0; FOLDS], |sum, id| from_fn(|lane| sum[lane] + weights[*id][lane]));
        let rate = LEARNING_RATE * scale * (1.0 - step as f32 / (EPOCHS * rows.len()) as f32);
        let error = sum.map(|sum| f32::from(*block) - 1.0 / (1.0 + (-sum * scale).exp()));
        for id in row {
            weights[*id] =
                from_fn(|lane| weights[*id][lane] + rate * is_trained[lane] * error[lane] * rates[*id][lane]);
        }
    }
    let held_out = rows
        .iter()
        .enumerate()
        .map(|(index, (row, ..))| Evidence::of(row.iter().map(|id| weights[*id][index % FOLDS])));
    (ids.iter().map(|id| weights[*id].iter().sum::<f32>() / FOLDS as f32).collect(), held_out.collect())
}
