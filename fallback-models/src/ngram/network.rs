//! Two models that share one table. Each n-gram has four weights, which are summed over a text. The first
//! sum is a logistic regression's. The others feed rectified units, which can learn that a topic and a
//! tone offend only together.

use serde::{Deserialize, Serialize};
use std::array::from_fn;

pub(super) type Lanes = [f32; 4];

/// Whether each unit speaks for blocking or against.
const SIGNS: Lanes = [0.0, 1.0, -1.0, 1.0];
/// The length of text at which both models' sums are damped alike.
const USUAL_NGRAMS: f32 = 200.0;

/// What turns a text's sums into logits: the log-odds that it should be blocked.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Head {
    biases: Lanes,
    units_bias: f32,
}

impl Head {
    /// The units start out active, or they would not learn.
    pub const UNTRAINED: Self = Self { biases: [0.0, 0.1, 0.1, 0.1], units_bias: 0.0 };

    /// The mean of the two models, which err on different texts.
    pub fn logit(&self, sums: Lanes) -> f32 {
        let ([regression, units], _) = self.logits(sums);
        regression.midpoint(units)
    }

    /// Each model's logit, and its slope in each of the sums.
    pub fn logits(&self, sums: Lanes) -> ([f32; 2], Lanes) {
        let inputs = add(sums, self.biases);
        let slopes = multiply(SIGNS, inputs.map(|input| f32::from(input > 0.0)));
        let units: f32 = multiply(inputs, slopes).iter().sum();
        ([inputs[0], self.units_bias + units], [1.0, slopes[1], slopes[2], slopes[3]])
    }

    /// Moves the biases.
    pub fn shift(&mut self, biases: Lanes, units_bias: f32) {
        self.biases = add(self.biases, biases);
        self.units_bias += units_bias;
    }
}

/// Damps the sums of a long text, though less than a mean would: one bad word must not drown in it.
pub(super) fn scales(ngrams: usize) -> Lanes {
    let regression = (ngrams as f32 + 1.0).sqrt().recip();
    let units = (regression / USUAL_NGRAMS.sqrt()).sqrt();
    [regression, units, units, units]
}

pub(super) fn chance(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

pub(super) fn add(a: Lanes, b: Lanes) -> Lanes {
    from_fn(|lane| a[lane] + b[lane])
}

pub(super) fn multiply(a: Lanes, b: Lanes) -> Lanes {
    from_fn(|lane| a[lane] * b[lane])
}
