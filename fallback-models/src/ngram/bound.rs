//! What held-out guesses prove of a bound.

use backstop_guards::{Bound, share_at_least};

/// 95% confidence, one-sided.
const CERTAINTY: f64 = 1.645;

/// The most misses among so many texts to block that prove the bound. `None` if even zero would not.
pub(super) fn most_missed(bound: Bound, to_block: usize) -> Option<usize> {
    (0..to_block).take_while(|missed| proves(*missed, to_block, bound.missed)).last()
}

pub(super) fn proves(errors: usize, trials: usize, bound: f64) -> bool {
    share_at_least((trials - errors) as f64, trials as f64, CERTAINTY) >= 1.0 - bound
}
