//! What a fleet learns from 429s: how long to pause, and the rate to keep afterwards.
//!
//! Each refusal may cost the whole fleet a pause, so the rate is held just under what the provider
//! last took, and only then climbs to see whether it now takes more.

use crate::Evidence;
use backstop_job::Timestamp;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A hold starts at this share of what the provider took, and rises to all of it.
const HOLD_FROM: f64 = 0.95;
/// A hold lasts for this many pauses, so that pauses cost little of the time.
const HOLD_PAUSES: u32 = 25;
const HOLDS: (Duration, Duration) = (Duration::from_secs(6), Duration::from_secs(60));
/// A hold that is refused within so many spans, or calls, began too high: a *strike*.
const TOO_SOON: (u32, f64) = (3, 30.0);
/// What a strike leaves of the rate.
const CUT: f64 = 0.92;
/// After this many strikes in a row, the refusals have little to do with the rate.
const STRIKES: u32 = 6;
/// Past this many calls a second, the rate is no longer a limit.
const UNLIMITED: f64 = 20_000.0;
/// With nothing accepted to go by, the search starts from this many calls a second.
const FIRST_GUESS: f64 = 4.0;

/// The fleet's last run-in with a provider's own limit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Throttle(Option<Episode>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Episode {
    /// When its first refused call began.
    began: Timestamp,
    pause: Duration,
    resumes: Timestamp,
    /// How many calls each worker had accepted in the span before it.
    accepted: Vec<(u64, usize)>,
    /// The least and the most calls a second that the provider takes, if calls were paced.
    bounds: Option<(f64, f64)>,
    strikes: u32,
    /// Whether it was refused after a few calls, again and again, so that the rate may not be the cause.
    #[serde(default)]
    is_doubted: bool,
}

impl Throttle {
    /// Notes a 429 on a call that began at `began`.
    pub fn refused(&mut self, began: Timestamp, pause: Duration, now: Timestamp) {
        let is_same = |episode: &&mut Episode| began < episode.resumes.max(episode.began + episode.span());
        if let Some(episode) = self.0.as_mut().filter(is_same) {
            // Refused again after the pause, the fleet backs off further.
            let backoff =
                if began < episode.resumes { pause } else { pause.max(began.since(episode.began) / 2) };
            episode.resumes = episode.resumes.max(now + backoff);
            return;
        }
        // The count of strikes starts again with no rate, but the doubt outlasts that.
        let is_doubted = self.0.as_ref().is_some_and(|last| {
            last.strikes >= STRIKES && began.since(last.resumes) < TOO_SOON.0 * last.span()
        });
        let (resumes, accepted) = (now + pause, Vec::new());
        let mut next = Episode { began, pause, resumes, accepted, bounds: None, strikes: 0, is_doubted };
        if let Some((last, rate)) = self.0.as_ref().zip(self.rate(began)) {
            let ran = began.since(last.resumes);
            let took_few = rate * ran.as_secs_f64() < TOO_SOON.1;
            let is_strike = took_few || ran < last.hold().min(TOO_SOON.0 * last.span());
            // A span with a pause in it shows less than the provider takes.
            let least = if ran < last.span() { last.taken() * CUT } else { 0.0 };
            next.bounds = Some((least, if is_strike { rate * CUT } else { rate }));
            next.strikes = if is_strike { last.strikes + 1 } else { 0 };
            next.is_doubted = took_few && (last.is_doubted || last.strikes > 0);
        }
        self.0 = Some(next);
    }

    /// Adds one worker's part of what the provider took.
    pub fn report(&mut self, worker: u64, evidence: &Evidence) {
        let Some(episode) = &mut self.0 else { return };
        let from = Timestamp(episode.began.0.saturating_sub(episode.span().as_millis() as u64));
        let accepted = evidence.accepted(from, episode.began);
        match episode.accepted.iter_mut().find(|(other, _)| *other == worker) {
            Some((_, reported)) => *reported = accepted,
            None => episode.accepted.extend((accepted > 0).then_some((worker, accepted))),
        }
    }

    /// When the latest pause ends, or ended.
    pub fn resumes(&self) -> Timestamp {
        self.0.as_ref().map(|episode| episode.resumes).unwrap_or_default()
    }

    /// The calls a second that the fleet may make, if it must keep to a rate.
    pub fn rate(&self, now: Timestamp) -> Option<f64> {
        let episode = self.0.as_ref().filter(|episode| episode.strikes < STRIKES)?;
        let (taken, ran, hold) = (episode.taken(), now.since(episode.resumes), episode.hold());
        let climbed = ran.saturating_sub(hold).as_secs_f64();
        let rate = if ran < hold {
            taken * (HOLD_FROM + (1.0 - HOLD_FROM) * ran.div_duration_f64(hold))
        } else if hold.is_zero() || episode.is_doubted {
            taken.max(FIRST_GUESS) * (1.25 * climbed).exp2()
        } else {
            taken * (climbed / 4.0).powi(2).exp2()
        };
        (rate < UNLIMITED).then_some(rate)
    }
}

impl Episode {
    /// The provider's time scale: a second, or a longer pause that it asked for.
    fn span(&self) -> Duration {
        self.pause.clamp(Duration::from_secs(1), Duration::from_secs(60))
    }

    /// In calls a second.
    fn taken(&self) -> f64 {
        let calls: usize = self.accepted.iter().map(|(_, calls)| calls).sum();
        let (least, most) = self.bounds.unwrap_or((0.0, f64::MAX));
        (calls as f64 / self.span().as_secs_f64()).max(least).min(most)
    }

    /// A burst tells little, since the provider may take as much again at once or not for a while. Nor
    /// does a span in which it took nothing. So after those there is no hold, but a quick search.
    fn hold(&self) -> Duration {
        if self.bounds.is_none() || self.accepted.iter().all(|(_, calls)| *calls == 0) {
            return Duration::ZERO;
        } else if self.is_doubted {
            // Just long enough to show that this rate is taken.
            return TOO_SOON.0 * self.span();
        }
        self.pause.saturating_mul(HOLD_PAUSES).clamp(HOLDS.0, HOLDS.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Bucket, Ended, Pace};
    use backstop_job::{BreakerSettings, FailureKind};
    use std::collections::VecDeque;

    /// Says whether a call at this millisecond is taken.
    type Provider = Box<dyn FnMut(u64) -> bool>;

    fn bucket(rate: u32, burst: u32) -> Provider {
        let (mut bucket, pace) = (Bucket::default(), Pace { gap: Duration::from_secs(1) / rate, burst });
        Box::new(move |now| bucket.book(pace, Duration::ZERO, Duration::from_millis(now)).is_ok())
    }

    fn sliding(calls: usize) -> Provider {
        let mut taken = VecDeque::new();
        Box::new(move |now| {
            taken.retain(|at| at + 1000 > now);
            (taken.len() < calls).then(|| taken.push_back(now)).is_some()
        })
    }

    fn fixed(calls: usize, millis: u64) -> Provider {
        let mut window = (0, 0);
        Box::new(move |now| {
            window = (now / millis, if window.0 == now / millis { window.1 + 1 } else { 1 });
            window.1 <= calls
        })
    }

    /// The calls taken and refused, from a fleet that could make 2,000 a second and hears of a 429 in 5 ms.
    fn run(mut provider: Provider, pause: u64, seconds: u64) -> (f64, f64) {
        let (mut throttle, mut evidence, mut pacer) =
            (Throttle::default(), Evidence::default(), Bucket::default());
        let (pause, mut refusals, mut counts) = (Duration::from_millis(pause), VecDeque::new(), (0.0, 0.0));
        for now in (60_300..60_300 + 1000 * seconds).map(Timestamp) {
            while let Some((began, call)) =
                refusals.pop_front_if(|(began, _)| now.since(*began).as_millis() >= 5)
            {
                let ended = Ended { failure: Some(FailureKind::RateLimited(pause)), took: Duration::ZERO };
                evidence.end(call, ended, &BreakerSettings::default());
                throttle.refused(began, pause, now);
                throttle.report(1, &evidence);
            }
            let pace = Pace {
                gap: Duration::from_secs_f64(1.0 / throttle.rate(now).unwrap_or(2000.0).min(2000.0)),
                burst: 1,
            };
            while now >= throttle.resumes()
                && pacer.book(pace, Duration::from_micros(999), Duration::from_millis(now.0)).is_ok()
            {
                let call = evidence.begin(now);
                if provider(now.0) {
                    counts.0 += 1.0;
                } else {
                    counts.1 += 1.0;
                    refusals.push_back((now, call));
                }
            }
        }
        counts
    }

    #[test]
    fn it_finds_the_limit_of_any_kind_of_provider() {
        for pause in [50, 250, 1000] {
            for (name, rate, provider) in [
                ("a small bucket", 200.0, bucket(200, 20)),
                ("a second's bucket", 200.0, bucket(200, 200)),
                ("a large bucket", 200.0, bucket(200, 1000)),
                ("a sliding window", 200.0, sliding(200)),
                ("a fixed window", 200.0, fixed(200, 1000)),
                ("a slow provider", 25.0, sliding(25)),
                ("a fast provider", 1000.0, bucket(1000, 100)),
            ] {
                let (taken, refused) = run(provider, pause, 60);
                let (used, refused) = (taken / rate / 60.0, refused / (taken + refused));
                assert!(used > 0.85 && refused < 0.03, "{name}, {pause} ms: {used} used, {refused} refused");
            }
        }
    }

    #[test]
    fn it_follows_a_limit_that_rises_or_falls() {
        for (before, after) in [(50, 400), (400, 50)] {
            let changing = move || -> Provider {
                let (mut before, mut after) = (sliding(before), sliding(after));
                Box::new(move |now| if now < 90_000 { before(now) } else { after(now) })
            };
            let ((early, _), (taken, refused)) = (run(changing(), 1000, 70), run(changing(), 1000, 130));
            assert!(
                taken - early > 0.85 * 60.0 * after as f64 && refused < 0.03 * taken,
                "{taken} {early} {refused}"
            );
        }
    }

    #[test]
    fn one_long_pause_is_soon_forgotten() {
        let mut throttle = Throttle::default();
        throttle.refused(Timestamp(0), Duration::from_secs(600), Timestamp(0));
        assert_eq!([600_000, 610_000].map(|now| throttle.rate(Timestamp(now))), [Some(4.0), None]);
    }

    #[test]
    fn refusals_at_random_do_not_slow_the_fleet_to_a_crawl() {
        let mut random = fastrand::Rng::with_seed(1);
        let (taken, _) = run(Box::new(move |_| random.f64() > 0.1), 50, 60);
        assert!(taken > 60.0 * 15.0, "{taken}");
    }

    #[test]
    fn a_storm_that_had_nothing_to_do_with_the_rate_is_soon_forgotten() {
        for (share, pause) in [(0.3, 250), (0.3, 1000), (0.8, 250), (0.8, 1000), (1.0, 1000)] {
            for seed in 0..10 {
                let storm = || -> Provider {
                    let mut random = fastrand::Rng::with_seed(seed);
                    Box::new(move |now| now > 60_300 + 1000 * (20 + seed) || random.f64() > share)
                };
                let [early, late] = [10, 11].map(|after| run(storm(), pause, 20 + seed + after).0);
                assert!(late - early > 100.0, "{share}, {pause} ms, {seed}: {} a second", late - early);
            }
        }
    }
}
