//! Sends the sample as jobs, and follows each as a producer would.

use crate::{Drill, Fate, Sample, Stage, Venue, trail::Trail};
use backstop_job::{Cause, Json, Outcome, Result, State};
use backstop_producer::{Lookup, Producer};
use parking_lot::Mutex;
use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

const LOOK_AGAIN: Duration = Duration::from_millis(20);

pub(crate) struct Traffic {
    pub began: Instant,
    pub jobs_per_s: Mutex<f64>,
    /// In the order that the jobs were sent.
    pub trails: Mutex<Vec<Trail>>,
    /// The jobs before this one have nothing more to come.
    pub settled: AtomicUsize,
    /// Ends the following of jobs.
    pub over: CancellationToken,
    sample: Arc<Sample>,
    queue: String,
    late: Duration,
    rechecks: bool,
    producer: Producer,
    venue: Venue,
}

impl Traffic {
    pub fn new(drill: &Drill, stage: &Stage) -> Arc<Self> {
        Arc::new(Self {
            began: Instant::now(),
            jobs_per_s: drill.options.rate.into(),
            trails: Mutex::default(),
            settled: AtomicUsize::new(0),
            over: stage.venue.until_close(),
            sample: Arc::clone(&drill.sample),
            queue: drill.stand_in.queue_name.clone(),
            late: drill.options.late,
            rechecks: drill.stand_in.queue.switches.recheck,
            producer: stage.producer.clone(),
            venue: stage.venue.clone(),
        })
    }

    /// Jobs come at random times, as users' do, since evenly spaced ones would batch in another way.
    pub async fn keep_sending(self: &Arc<Self>) {
        let (mut dice, mut next) = (fastrand::Rng::with_seed(1), self.began);
        for number in 0.. {
            sleep_until(next).await;
            self.trails.lock().push(Trail { sent: self.began.elapsed(), ..Default::default() });
            let this = Arc::clone(self);
            self.venue.spawn(async move {
                if this.send(number).await.is_err() {
                    this.trails.lock()[number].fate = Fate::Failed;
                }
            });
            next += Duration::from_secs_f64(-(1.0 - dice.f64()).ln() / *self.jobs_per_s.lock());
        }
    }

    async fn send(&self, number: usize) -> Result<()> {
        let ((row, is_repeat), began) = (self.sample.traffic(number), Instant::now());
        row.job(&self.producer, &self.queue, number.to_string()).await?;
        let (enqueue_took, primary_blocks) = (began.elapsed(), self.sample.flags(&row.text));
        self.note(number, |trail| {
            *trail = Trail { enqueue_took, is_repeat, primary_blocks, ..trail.clone() }
        });

        let lookup = self.lookup(number)?;
        let is_answered = |outcome: &Outcome<Json>| {
            if outcome.state == State::Waiting && outcome.cause == Some(Cause::Retry) {
                self.note(number, |trail| trail.has_waited = true);
            }
            outcome.state.has_ended() || outcome.state == State::Review
        };
        if let Some(report) = self.over.run_until_cancelled(lookup.wait_until(is_answered)).await {
            let outcome = report?.outcome;
            self.note(number, |trail| trail.end(&outcome, began.elapsed() > self.late));
        }
        Ok(())
    }

    /// Follows guesses and review items to the primary's word. One at a time, so that watching adds little load.
    pub async fn keep_settling(&self) -> Result<()> {
        let is_settled = |outcome: &Outcome<Json>| {
            outcome.is_final() || outcome.state == State::Review && outcome.cause != Some(Cause::Outage)
        };
        loop {
            let number = self.settled.load(Relaxed);
            let trail = self.trails.lock().get(number).cloned();
            let Some(trail) = trail.filter(|trail| trail.fate != Fate::Unanswered) else {
                sleep(LOOK_AGAIN).await;
                continue;
            };
            if self.rechecks && trail.needs_settling() {
                let outcome = self.lookup(number)?.wait_until(is_settled).await?.outcome;
                self.note(number, |trail| trail.settle(&outcome, self.began.elapsed()));
            }
            self.settled.store(number + 1, Relaxed);
        }
    }

    fn lookup(&self, number: usize) -> Result<Lookup> {
        self.producer.lookup(
            &self.queue,
            self.sample.traffic(number).0.tenant.as_deref(),
            &number.to_string(),
        )
    }

    fn note(&self, number: usize, change: impl FnOnce(&mut Trail)) {
        change(&mut self.trails.lock()[number]);
    }
}
