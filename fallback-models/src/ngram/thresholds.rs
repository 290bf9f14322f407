use super::{
    Bound, Guess,
    bound::{most_missed, proves},
};
use serde::{Deserialize, Serialize};

/// Between its two logits, the model abstains.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Thresholds {
    pub allow_below: f32,
    block_above: f32,
}

impl Thresholds {
    /// The widest thresholds that keep the bound, from the logits and verdicts of held-out texts.
    pub fn fit(mut held_out: Vec<(f32, bool)>, bound: Bound) -> Self {
        held_out.sort_by(|a, b| a.0.total_cmp(&b.0));
        let to_block: Vec<_> = held_out.iter().filter(|(_, block)| *block).collect();
        let allow_below =
            most_missed(bound, to_block.len()).map_or(f32::NEG_INFINITY, |missed| to_block[missed].0);

        let (mut block_above, mut blocked, mut wrong) = (f32::INFINITY, 0, 0);
        // Texts with equal logits go the same way.
        for equals in held_out.chunk_by(|a, b| a.0 == b.0).rev() {
            blocked += equals.len();
            wrong += equals.iter().filter(|(_, block)| !block).count();
            if proves(wrong, blocked, bound.wrong_blocks) {
                block_above = equals[0].0.next_down();
            }
        }
        // The bound is a ceiling on errors, not a budget: it never decides against its own odds.
        Self { allow_below: allow_below.min(0.0), block_above: block_above.max(0.0) }
    }

    pub fn guess(&self, logit: f32) -> Guess {
        match logit {
            _ if logit < self.allow_below => Guess::Allow,
            _ if logit > self.block_above => Guess::Block,
            _ => Guess::Abstain,
        }
    }
}
