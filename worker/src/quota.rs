//! The limits on each tenant and subject. A job that must wait long is parked, so that it holds up no one else's.

use crate::{place::Place, run::Run};
use backstop_guards::Pace;
use backstop_job::{Digest, Failure, FailureKind, Header, Limit, Timestamp, Turn};
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

/// A turn that is nearer is waited for in place.
const SHORT_WAIT: Duration = Duration::from_millis(250);
/// A job that comes later has lost its turn, or a backlog of them would run at once.
const TURN_KEPT: Duration = Duration::from_secs(2);
/// A job with a far turn still looks at the settings after a quarter of the time, within these.
const LOOKS: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(300));
const LONGEST_IN_LINE: Duration = Duration::from_secs(30);

struct Quota {
    of: &'static str,
    /// Names it in the store.
    name: Digest,
    limit: Limit,
}

/// Why a low-priority job waits.
pub(crate) fn set_aside(job: &Header) -> Failure {
    deferred(job, Duration::from_secs(2), "low-priority jobs are set aside".into())
}

/// For a job that only other workers can run.
pub(crate) fn left_to_others(job: &Header, reason: String) -> Failure {
    deferred(job, Duration::from_millis(100), reason)
}

/// With no turn to wait for, a job looks again later each time.
fn deferred(job: &Header, first: Duration, reason: String) -> Failure {
    let wait = (first * (1 + job.step.min(1000) / 2)).min(Duration::from_secs(30));
    Failure::new(FailureKind::Deferred(wait.mul_f64(0.5 + fastrand::f64() / 2.0)), reason)
}

impl Run<'_> {
    /// Gives the places that the job holds while it runs.
    pub async fn pass_quotas(&mut self) -> Result<Vec<Place>, Failure> {
        let (settings, job) = (&self.tuning.settings, &self.job.job);
        let tenant = job.tenant.as_ref().map(|tenant| {
            settings
                .tenants
                .get(tenant)
                .map_or(settings.per_tenant, |own| own.limit().or(settings.per_tenant))
        });
        let scope = [self.pool.ledger.queue(), job.tenant.as_deref().unwrap_or_default()].map(str::as_bytes);
        let quota = |of, limit: Option<Limit>, subject: &str| {
            let limit = limit.filter(Limit::is_set)?;
            Some(Quota { of, name: Digest::of(&[scope[0], scope[1], subject.as_bytes()]), limit })
        };
        let subject =
            job.subject.as_deref().and_then(|subject| quota("subject", Some(settings.per_subject), subject));
        match Vec::from_iter(subject.into_iter().chain(quota("tenant", tenant, ""))) {
            quotas if quotas.is_empty() => Ok(Vec::new()),
            quotas => Box::pin(self.pass(quotas)).await,
        }
    }

    async fn pass(&mut self, quotas: Vec<Quota>) -> Result<Vec<Place>, Failure> {
        let deadline = self.tuning.terms().deadline(self.job.job.queued_at);
        let mut turn = Arc::make_mut(self.job).job.turn.take();
        // A job with a turn under the second rate has been through the first.
        let passed =
            quotas.iter().position(|quota| turn.as_ref().is_some_and(|turn| turn.row == quota.row()));
        turn = turn.filter(|turn| passed.is_some() && self.pool.ledger.now() < turn.at + TURN_KEPT);
        for quota in &quotas[passed.unwrap_or(0)..] {
            self.wait_for_turn(quota, turn.take().map(|turn| turn.at), deadline).await?;
        }
        let mut places = Vec::new();
        for quota in &quotas {
            places.extend(self.wait_for_place(quota, deadline).await?);
        }
        Ok(places)
    }

    async fn wait_for_turn(
        &mut self,
        quota: &Quota,
        booked: Option<Timestamp>,
        deadline: Option<(Timestamp, FailureKind)>,
    ) -> Result<(), Failure> {
        let Some(pace) = Pace::of(quota.limit) else { return Ok(()) };
        let (now, reason) = (self.pool.ledger.now(), format!("its {} is at its rate limit", quota.of));
        let (latest, kind) = deadline.unwrap_or((Timestamp::MAX, FailureKind::Degraded));
        let wait = match booked {
            Some(at) => at.since(now),
            None => match self
                .pool
                .backend
                .store
                .pace(&format!(":quota:{}", quota.row()), pace, latest.since(now))
                .await
            {
                Ok(turn) => turn.map_err(|_| Failure::new(kind, &reason))?,
                Err(error) => return Err(deferred(&self.job.job, SHORT_WAIT, error.to_string())),
            },
        };
        if wait > SHORT_WAIT {
            Arc::make_mut(self.job).job.turn = Some(Box::new(Turn { row: quota.row(), at: now + wait }));
            return Err(Failure::new(
                FailureKind::Deferred(wait.min((wait / 4).clamp(LOOKS.0, LOOKS.1))),
                reason,
            ));
        } else if !wait.is_zero() {
            self.slot.release_unless_suspect();
            sleep(wait).await;
        }
        Ok(())
    }

    async fn wait_for_place(
        &mut self,
        quota: &Quota,
        deadline: Option<(Timestamp, FailureKind)>,
    ) -> Result<Option<Place>, Failure> {
        let Some(limit) = quota.limit.concurrency.map(u64::from) else { return Ok(None) };
        let (pool, mut bench, _waiting) = (self.pool, None, self.pool.signs.waits.enter());
        let latest = deadline.map_or(pool.ledger.now() + LONGEST_IN_LINE, |(at, _)| at);
        let place = Place::new(&pool.backend.store, format!(":quota:{}", quota.name));
        let may_wait = |ahead| {
            self.slot.release_unless_suspect();
            bench = bench.take().or_else(|| pool.benches.try_take());
            bench.is_some()
                && ahead < 4 * limit + 32
                && pool.ledger.now() < latest
                && !self.tuning.outdated.is_cancelled()
        };
        if place.reach(limit, may_wait).await {
            return Ok(Some(place));
        }
        let reason = format!("its {} is at its concurrency limit", quota.of);
        Err(match deadline {
            Some((_, kind)) => Failure::new(kind, reason),
            None => deferred(&self.job.job, SHORT_WAIT, reason),
        })
    }
}

impl Quota {
    /// Turns that were booked at another rate are void.
    fn row(&self) -> Digest {
        Digest::of(&[&self.name.0, &self.limit.rate.map_or(0, |rate| rate.gap().as_nanos()).to_le_bytes()])
    }
}
