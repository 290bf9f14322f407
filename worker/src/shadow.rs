//! Sends a sample of answered jobs to a model on trial, and compares. No job waits for it.

use crate::{run::Run, seats::Seats, threads::Threads, tuning::Tuning};
use backstop_backend::Backend;
use backstop_job::{Answer, Digest, Envelope, FailureKind, Header, ServedBy};
use backstop_ledger::ShadowReport;
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::time::Instant;

/// A pool's room for shadow calls, apart from its own, and what they have found.
pub(crate) struct Shadowing {
    pub jobs: Seats,
    calls: Seats,
    threads: Arc<Threads>,
    /// By the name of the fleet's report that each is yet to be added to.
    unreported: Arc<Mutex<HashMap<String, ShadowReport>>>,
}

impl Shadowing {
    pub fn new() -> Self {
        Self {
            jobs: Seats::new(0),
            calls: Seats::new(0),
            threads: Threads::new(0),
            unreported: Arc::default(),
        }
    }

    pub fn resize(&self, tuning: &Tuning) {
        self.jobs.resize(tuning.capacity);
        self.calls.resize(tuning.settings.concurrency);
        self.threads.resize(tuning.settings.concurrency);
    }

    pub fn room(&self) -> (&Seats, &Arc<Threads>) {
        (&self.calls, &self.threads)
    }

    pub async fn report(&self, backend: &Backend) {
        let unreported = std::mem::take(&mut *self.unreported.lock());
        for (name, found) in unreported {
            ShadowReport::shared(backend, &name).update(|report| *report += &found).await;
        }
    }
}

impl Tuning {
    /// Names the report on this shadow. Another model on either side starts a new one.
    pub fn shadow_report(&self, queue: &str) -> Option<String> {
        let callers = self.callers.first()?;
        let models =
            [callers.usual().callers[0].guarded.source.model, callers.shadow.as_ref()?.guarded.source.model];
        Some(format!("{queue}:{}", Digest::of(&[&models[0].0, &models[1].0])))
    }
}

impl Run<'_> {
    pub fn shadow(&self, counted: &Answer, took: Duration) {
        let shadow = self.tuning.callers[self.route.index].shadow.as_ref();
        let Some(caller) = shadow.filter(|_| fastrand::f64() < self.tuning.settings.shadow.share).cloned()
        else {
            return;
        };
        let Some(name) = self.tuning.shadow_report(self.pool.ledger.queue()) else { return };
        let (shadowing, mut found) = (&self.pool.shadowing, ShadowReport::default());
        let (seat, unreported) = (shadowing.jobs.try_take(), Arc::clone(&shadowing.unreported));
        let (judges, policy, counted) =
            (self.route.judges.clone(), self.tuning.settings.policy.clone(), counted.clone());
        // It is new to the shadow, which owes it no haste.
        let job = Header {
            queued_at: self.pool.ledger.now(),
            attempts: Vec::new(),
            deadline: None,
            ..self.job.job.clone()
        };
        let job = Arc::new(Envelope::new(job, self.job.payload.clone()));
        tokio::spawn(async move {
            let called = match &seat {
                Some(_) => Some(caller.call_whole(&job, Instant::now(), &mut HashMap::new()).await),
                None => None,
            };
            match called.map(|called| (called.reply, called.took)) {
                Some((Ok(replied), own_took)) => {
                    let agrees =
                        judges.agree([counted, Answer::new(ServedBy::Primary, replied.output)], &policy);
                    (found.agreed, found.differed) = (agrees.into(), (!agrees).into());
                    found.latencies[0].add(took);
                    found.latencies[1].add(own_took.unwrap_or_default());
                }
                Some((Err(failure), _))
                    if failure.kind().spends_attempt() || failure.kind() == FailureKind::Declined =>
                {
                    found.failed = 1
                }
                _ => found.skipped = 1,
            }
            *unreported.lock().entry(name).or_default() += &found;
        });
    }
}
