use backon::{BackoffBuilder, ExponentialBuilder};
use backstop_job::RetrySettings;
use std::time::Duration;

/// The pause before another quick attempt, unless they are used up. `seed` sets the jitter.
pub fn quick_delay(retry: &RetrySettings, failed: u32, seed: u64) -> Option<Duration> {
    (failed < retry.quick_attempts.min(retry.attempts))
        .then(|| backoff(retry.quick_delay, retry.max_delay, failed.saturating_sub(1), seed))
}

/// How long a job is parked after `failed` attempts. `seed` sets the jitter.
pub fn parked_delay(retry: &RetrySettings, failed: u32, seed: u64) -> Duration {
    backoff(retry.delay, retry.max_delay, failed.saturating_sub(retry.quick_attempts), seed)
}

/// The rest that a job gets after the primary has failed it on so many recalls. One that it fails for hours on end
/// is likely at fault itself, and each try is billed.
pub fn recall_delay(recalls: u32) -> Duration {
    Duration::from_secs(match recalls {
        0 => 0,
        1..=8 => 1 << recalls,
        9..=32 => 300,
        _ => 2 * 3600,
    })
}

/// Jitter adds up to the delay again, so the delay before jitter stops at half the limit.
fn backoff(first: Duration, longest: Duration, doublings: u32, seed: u64) -> Duration {
    let delays = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest / 2);
    let mut delays = delays.with_jitter().with_jitter_seed(seed).without_max_times().build();
    delays.nth(doublings as usize).map_or(longest, |delay| delay.min(longest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn there_are_three_quick_attempts_from_100_ms(seed: u64) {
            let millis = |failed| quick_delay(&RetrySettings::default(), failed, seed).map(|d| d.as_millis());
            prop_assert!((100..=200).contains(&millis(1).unwrap()));
            prop_assert!((200..=400).contains(&millis(2).unwrap()));
            prop_assert_eq!(millis(3), None);
        }

        #[test]
        fn parked_delays_double_up_to_two_hours(failed in 3u32..100, seed: u64) {
            let seconds = parked_delay(&RetrySettings::default(), failed, seed).as_secs_f64();
            let unjittered = 2f64.powi(failed as i32 - 2).min(3600.0);
            prop_assert!(seconds >= unjittered && seconds <= 2.0 * unjittered, "{}", seconds);
        }
    }

    #[test]
    fn jitter_spreads_jobs_that_failed_together() {
        let delays: std::collections::BTreeSet<_> =
            (0..100).map(|seed| parked_delay(&RetrySettings::default(), 15, seed)).collect();
        assert!(delays.len() > 90);
    }
}
