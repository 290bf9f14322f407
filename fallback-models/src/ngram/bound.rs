use backstop_guards::share_at_least;
use serde::{Deserialize, Serialize};

/// 95% confidence, one-sided.
const CERTAINTY: f64 = 1.645;

/// The errors that a model may make, each a share, at 95% confidence.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Bound {
    /// Of the texts to block, those that it allows.
    pub missed: f64,
    /// Of its blocks, those that are wrong.
    pub wrong_blocks: f64,
}

impl Default for Bound {
    fn default() -> Self {
        Self { missed: 0.02, wrong_blocks: 0.02 }
    }
}

impl Bound {
    /// The most misses among so many texts to block that prove the bound. `None` if even zero would not.
    pub(super) fn most_missed(self, to_block: usize) -> Option<usize> {
        (0..to_block).take_while(|missed| proves(*missed, to_block, self.missed)).last()
    }

    pub(super) fn holds_for_blocks(self, wrong: usize, blocked: usize) -> bool {
        proves(wrong, blocked, self.wrong_blocks)
    }
}

fn proves(errors: usize, trials: usize, bound: f64) -> bool {
    share_at_least((trials - errors) as f64, trials as f64, CERTAINTY) >= 1.0 - bound
}
