//! Whether a local model may answer: it stands down when it breaks its bound, and must then earn its place again.

use crate::{Bound, Guess, Scorecard};
use backstop_job::Digest;
use serde::{Deserialize, Serialize};

/// A model that is down must keep its bound over this many verdicts, since traffic that has just changed may go on
/// changing.
const PROBATION: u64 = 1000;
/// Among them must be enough to block that the bound expects this many misses.
const TELLING_MISSES: f64 = 3.0;

/// One model's standing with the fleet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    /// Names the providers, the policy and the bound that it is held to. It answers under no others.
    pub basis: Digest,
    /// Why it does not answer, if it does not.
    pub down: Option<String>,
    /// Its guesses since it last stood down, or since the start.
    pub card: Scorecard,
}

impl Watch {
    /// Of a model that answers or, with a reason, must first prove itself.
    pub fn new(basis: Digest, down: Option<String>) -> Self {
        Self { basis, down, card: Scorecard::default() }
    }

    /// Whether the model may answer.
    pub fn serves(&self, basis: Digest) -> bool {
        self.down.is_none() && self.basis == basis
    }

    /// Scores a guess. If that shows a breach, it gives the place at which the trouble began.
    pub fn score(
        &mut self,
        groups: &[String],
        verdict: (Guess, bool),
        bound: Bound,
        place: u64,
    ) -> Option<u64> {
        if let Some(breach) = self.card.add(groups, verdict, bound, place) {
            *self = Self::new(self.basis, Some(breach.why));
            return Some(breach.began);
        }
        let all = self.card.all();
        self.down.take_if(|_| {
            all.texts >= PROBATION
                && all.to_block as f64 * bound.missed >= TELLING_MISSES
                && self.card.is_within(bound)
        });
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    const BASIS: Digest = Digest([0; 16]);

    struct Traffic(Watch, fastrand::Rng, u64);

    impl Traffic {
        fn new(seed: u64) -> Self {
            Self(Watch::new(BASIS, None), fastrand::Rng::with_seed(seed), 0)
        }

        /// Half should be blocked, and one in fifty of those is grave. Gives the place where a breach began.
        fn run(&mut self, verdicts: u64, [missed, grave_missed, wrong]: [f64; 3]) -> Option<u64> {
            let Self(watch, random, place) = self;
            (0..verdicts).find_map(|_| {
                *place += 1;
                let (block, is_grave) = (random.bool(), random.u8(..50) == 0);
                let categories = Vec::from_iter((block && is_grave).then_some("grave"));
                let error_rate = if !block {
                    wrong
                } else if is_grave {
                    grave_missed
                } else {
                    missed
                };
                let guess = if block == (random.f64() < error_rate) { Guess::Allow } else { Guess::Block };
                watch.score(
                    &Scorecard::groups_of(None, &categories),
                    (guess, block),
                    Bound::default(),
                    *place,
                )
            })
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 12, ..Default::default() })]

        #[test]
        fn it_stands_down_soon_after_its_errors_rise_and_returns_once_they_fall(seed: u64, misses: bool) {
            let mut traffic = Traffic::new(seed);
            prop_assert_eq!(traffic.run(20_000, [0.017; 3]), None);
            let began = traffic.run(1000, if misses { [0.1, 0.1, 0.0] } else { [0.0, 0.0, 0.1] });
            prop_assert!(matches!(began, Some(19_000..20_500)), "{:?}", began);
            traffic.run(PROBATION - 1, [0.0; 3]);
            prop_assert!(!traffic.0.serves(BASIS));
            traffic.run(1, [0.0; 3]);
            prop_assert!(traffic.0.serves(BASIS) && !traffic.0.serves(Digest([1; 16])));
        }

        #[test]
        fn a_rare_category_cannot_hide_in_the_average(seed: u64) {
            let mut traffic = Traffic::new(seed);
            traffic.run(5000, [0.002, 0.6, 0.0]);
            prop_assert!(traffic.0.down.is_some_and(|why| why.ends_with("in category grave")));
        }

        #[test]
        fn a_rate_that_is_steadily_over_the_bound_is_found(seed: u64) {
            prop_assert!(Traffic::new(seed).run(20_000, [0.035, 0.035, 0.0]).is_some());
        }
    }
}
