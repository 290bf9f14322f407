//! Finding one job its answer: a fresh verdict, the primary, or else the fallback chain.

use crate::{
    attendant::Witnessed,
    coalesce::Role,
    decide::{Failed, Review, expired},
    executor::Unanswered,
    primary::Given,
    quota::set_aside,
    running::{Route, RunningPool},
    tuning::{Lineup, Tuning},
    turn::Slot,
};
use backstop_job::{Answer, Digest, Envelope, Failure, FailureKind, Level, Priority, ServedBy, Shelf};
use backstop_ledger::{CacheKeys, Cached, Claim, FollowUp, Source};
use std::{sync::Arc, time::Duration};

/// One claimed job, under one version of the settings.
pub(crate) struct Run<'a> {
    pub pool: &'a RunningPool,
    pub tuning: &'a Tuning,
    pub route: &'a Route,
    pub lineup: Lineup<'a>,
    pub job: &'a mut Arc<Envelope>,
    pub claim: &'a Claim,
    pub slot: &'a mut Slot,
    /// What the call that answered it asks for.
    pub follow_ups: &'a mut Vec<FollowUp>,
    /// Names its tenant and content, if its chain has a cache.
    pub content: Option<Digest>,
    pub cache_keys: Option<CacheKeys>,
    /// Sets the jitter of its next delay.
    pub seed: u64,
}

/// An answer, before the policy.
#[derive(Clone)]
pub(crate) enum Found {
    /// From this job's own call.
    Given(Answer),
    /// From the cache, or another job's call.
    Known(Answer),
}

/// Why the primary gave no answer, and the stale verdict that can stand in for one.
#[derive(Clone)]
pub(crate) struct Missed(pub Failure, pub Option<Answer>);

impl Run<'_> {
    pub async fn answer(mut self) -> Result<Answer, Unanswered> {
        let mut result = self.find().await;
        if let Err(Unanswered { failure, review, hint, .. }) = &mut result
            && self.failed(failure).park(*review).0.shelf() == Shelf::Review
        {
            *hint = Box::pin(self.route.chain.hint(&self.pool.ledger, self.job)).await;
        }
        result
    }

    async fn find(&mut self) -> Result<Answer, Unanswered> {
        if self.job.job.round > 0 {
            let reason = self.job.job.appeal.as_deref().unwrap_or("a person has decided it before");
            return Err(self.unanswered(Failure::declined(reason)));
        } else if self.job.job.is_late(|| self.pool.ledger.now()) {
            let known = Box::pin(self.look_up()).await.map(|cached| cached.answer);
            return Box::pin(self.fall_back(Missed(expired(), known))).await;
        } else if self.tuning.sheds && self.job.job.priority == Priority::Low {
            return Err(self.unanswered(set_aside(&self.job.job)));
        }
        let asked = match self.cache_keys {
            Some(keys) => Box::pin(self.ask_once(keys.verdict)).await,
            None => self.ask_primary().await.map_err(|failure| Missed(failure, None)),
        };
        match asked {
            Ok(Found::Given(answer)) => self.judged(answer),
            Ok(Found::Known(answer)) => self.judged_from_cache(answer),
            Err(missed) => Box::pin(self.fall_back(missed)).await,
        }
    }

    /// Identical content in this pool shares one look at the cache, and one call.
    async fn ask_once(&mut self, key: Digest) -> Result<Found, Missed> {
        loop {
            match self.pool.flights.join(self.flight_key(key)) {
                Role::Lead(lead) => {
                    let asked = self.ask_cache_then_primary().await;
                    // Follow-ups, a snooze and a deadline are this job's own, so its followers must ask for themselves.
                    let is_own = |Missed(failure, _): &Missed| {
                        matches!(failure.kind(), FailureKind::Snoozed(_) | FailureKind::Expired)
                    };
                    let is_shared = self.follow_ups.is_empty() && !asked.as_ref().is_err_and(is_own);
                    return if is_shared { lead.share(asked) } else { asked };
                }
                Role::Follow(shared) => match shared.await {
                    Ok(Ok(Found::Given(answer) | Found::Known(answer))) => return Ok(Found::Known(answer)),
                    Ok(Err(Missed(failure, known))) => return Err(Missed(self.note(failure), known)),
                    Err(_) => {}
                },
            }
        }
    }

    async fn ask_cache_then_primary(&mut self) -> Result<Found, Missed> {
        match self.look_up().await {
            Some(cached) if self.is_fresh(&cached) => Ok(Found::Known(cached.answer)),
            known => {
                self.ask_primary().await.map_err(|failure| Missed(failure, known.map(|cached| cached.answer)))
            }
        }
    }

    async fn ask_primary(&mut self) -> Result<Found, Failure> {
        let level = self.tuning.level;
        if level != Level::Primary && !self.pool.monitor.takes_trial(self.tuning, self.pool.ledger.now()) {
            return Err(self.note(Failure::new(
                FailureKind::Degraded,
                format!("the queue is degraded to level {level}"),
            )));
        }
        let _places = self.pass_quotas().await.map_err(|failure| self.note(failure))?;
        match self.cache_keys.filter(|_| self.pool.has_peers() && !self.lineup.is_refused()) {
            Some(keys) => Box::pin(self.call_for_the_fleet(keys.verdict)).await,
            None => self.call_and_remember().await,
        }
    }

    pub async fn call_and_remember(&mut self) -> Result<Found, Failure> {
        let Given { answer, source, took } = self.call_primary().await?;
        self.shadow(&answer, took);
        if self.pool.ledger.is_erased(&self.job.job) {
            return Ok(Found::Given(answer));
        }
        if let Some(content) = self.content {
            let verdict = Witnessed { job: self.job, result: &answer.result, content, source };
            self.pool.attendants.iter().for_each(|attendant| attendant.witness(verdict));
        }
        if let Some(keys) = self.cache_keys.filter(|_| self.follow_ups.is_empty()) {
            let ledger = &self.pool.ledger;
            ledger.cache(keys, answer.clone(), source.clone(), ledger.tags(&self.job.job)).await;
        }
        Ok(Found::Given(answer))
    }

    async fn fall_back(&mut self, Missed(failure, known): Missed) -> Result<Answer, Unanswered> {
        let is_wanted = self.failed(&failure).calls_for_fallback();
        let is_cut_off = !matches!(failure.kind(), FailureKind::Degraded | FailureKind::Expired)
            && self.pool.others_can_call(self.tuning);
        match known {
            _ if is_wanted && is_cut_off => Err(self.unanswered(Failure::new(
                FailureKind::Deferred(Duration::ZERO),
                "it waits for a worker that can reach the provider",
            ))),
            // A guess never overrules a known verdict.
            Some(known) if is_wanted || failure.kind() == FailureKind::Declined => {
                self.judged_from_cache(known)
            }
            None if is_wanted && self.job.job.guess.is_none() => {
                let guess = self.route.chain.guess(&self.pool.ledger, self.job, self.tuning).await;
                if guess.is_none() {
                    Arc::make_mut(self.job).job.abstained_at.get_or_insert(self.pool.ledger.now());
                }
                guess.ok_or_else(|| self.unanswered(failure))
            }
            None if failure.kind() == FailureKind::Expired
                && let Some(guess) = &self.job.job.guess =>
            {
                Ok((**guess).clone())
            }
            _ => Err(self.unanswered(failure)),
        }
    }

    fn judged(&self, answer: Answer) -> Result<Answer, Unanswered> {
        self.route
            .judges
            .judge(answer, &self.tuning.settings.policy)
            .map_err(|failure| self.unanswered(failure))
    }

    fn judged_from_cache(&self, answer: Answer) -> Result<Answer, Unanswered> {
        self.judged(answer).map(|answer| Answer { by: ServedBy::Cache, ..answer })
    }

    /// The cached verdict of a person, or of a provider that this job could be sent to.
    pub async fn look_up(&self) -> Option<Cached> {
        let (ledger, keys, max_age) = (&self.pool.ledger, self.cache_keys?, self.route.chain.cache_max_age?);
        let is_ours = |source: &Source| {
            self.lineup.callers.iter().any(|caller| caller.guarded.source.model == source.model)
        };
        let cached = ledger.cached(keys, self.job.job.queued_at, |cached| self.is_fresh(cached)).await?;
        (cached.source.as_ref().is_none_or(is_ours) && keys.is_younger(&cached, max_age, ledger.now()))
            .then_some(cached)
    }

    /// A person outranks the primary, so their decision is never asked about again.
    pub fn is_fresh(&self, cached: &Cached) -> bool {
        let (fresh_for, now) = (self.tuning.settings.cache_fresh, self.pool.ledger.now());
        cached.source.is_none() || self.cache_keys.is_some_and(|keys| keys.is_younger(cached, fresh_for, now))
    }

    pub fn note(&mut self, failure: Failure) -> Failure {
        self.pool.note(self.job, failure)
    }

    pub fn failed(&self, failure: &Failure) -> Failed<'_> {
        let (settings, now) = (&self.tuning.settings, self.pool.ledger.now());
        Failed { job: &self.job.job, kind: failure.kind(), settings, now, seed: self.seed }
    }

    fn unanswered(&self, failure: Failure) -> Unanswered {
        let has_people = self.tuning.settings.switches.human
            && (self.route.chain.human || self.tuning.level == Level::Human);
        let review = if has_people { Review::Open } else { Review::Off };
        Unanswered { failure, review, seed: self.seed, hint: None }
    }
}
