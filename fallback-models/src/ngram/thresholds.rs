use super::{Bound, Guess, evidence::Evidence};
use backstop_guards::share_at_least;
use serde::{Deserialize, Serialize};

/// 95% confidence, one-sided.
const CERTAINTY: f64 = 1.645;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Thresholds {
    allow_below: f32,
    block_above: f32,
    min_familiarity: f32,
}

fn is_within(errors: usize, trials: usize, bound: f64) -> bool {
    share_at_least((trials - errors) as f64, trials as f64, CERTAINTY) >= 1.0 - bound
}

impl Thresholds {
    pub fn fit(mut held_out: Vec<(Evidence, bool)>, bound: Bound) -> Self {
        held_out.sort_by(|a, b| a.0.familiarity.total_cmp(&b.0.familiarity));
        let min_familiarity = held_out[held_out.len() / 200].0.familiarity;
        held_out.sort_by(|a, b| a.0.logit.total_cmp(&b.0.logit));
        let to_block = held_out.iter().filter(|(_, block)| *block).count();
        let (mut allow_below, mut block_above) = (f32::NEG_INFINITY, f32::INFINITY);
        for (missed, (evidence, _)) in held_out.iter().filter(|(_, block)| *block).enumerate() {
            if is_within(missed, to_block, bound.missed) {
                allow_below = evidence.logit.min(0.0);
            }
        }
        let mut wrong = 0;
        for (blocked, (evidence, block)) in held_out.iter().rev().enumerate() {
            if is_within(wrong, blocked, bound.wrong_blocks) {
                block_above = evidence.logit.max(0.0);
            }
            wrong += usize::from(!block);
        }
        Self { allow_below, block_above, min_familiarity }
    }

    pub fn guess(&self, evidence: &Evidence) -> Guess {
        match evidence.logit {
            _ if evidence.familiarity < self.min_familiarity => Guess::Abstain,
            logit if logit < self.allow_below => Guess::Allow,
            logit if logit > self.block_above => Guess::Block,
            _ => Guess::Abstain,
        }
    }
}
