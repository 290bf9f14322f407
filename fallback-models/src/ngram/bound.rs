//! What held-out guesses prove of a bound.

use backstop_guards::{Bound, share_at_least};

/// Multiples of the bound, each with the standard deviations by which the errors must be under it: 90% confidence of
/// the bound itself, and 97.5% that it is not passed by a quarter. The second is what holds a small sample back.
const PROOFS: [(f64, f64); 2] = [(1.0, 1.282), (1.25, 1.96)];

/// The most misses among so many texts to block that prove the bound. `None` if even zero would not.
pub(super) fn most_missed(bound: Bound, to_block: usize) -> Option<usize> {
    (0..to_block).take_while(|missed| proves(*missed, to_block, bound.missed)).last()
}

pub(super) fn proves(errors: usize, trials: usize, bound: f64) -> bool {
    let right_at_least = |z| share_at_least((trials - errors) as f64, trials as f64, z);
    PROOFS.iter().all(|(times, z)| right_at_least(*z) >= 1.0 - times * bound)
}
