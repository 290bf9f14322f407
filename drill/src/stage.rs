//! One scenario's deployment: a simulated provider, and a real worker whose model and cache are warm.

use crate::{Drill, SimulatedProvider, Venue, provider::Manner, scenario::Scenario};
use backstop_admin::{Admin, ModelStatus};
use backstop_backend::Backend;
use backstop_job::{Error, Result, Settings, State};
use backstop_moderation::Moderator;
use backstop_producer::Producer;
use backstop_worker::{Worker, health::Health};
use serde::Serialize;
use std::{sync::Arc, time::Duration};
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_util::sync::DropGuard;

const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// Longer than a verdict takes to become a lesson that is counted.
const LESSONS_LAG: Duration = Duration::from_millis(500);
/// The fleet trains on no fewer lessons, and again only when they have grown by this much.
const TRAINING: (u64, f64) = (300, 1.15);
/// Some samples give no model. The wait for one is the first of these, and the second for each lesson.
const TRAINING_WAIT: (Duration, Duration) = (Duration::from_secs(10), Duration::from_millis(3));
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const ROWS_AT_ONCE: usize = 2000;

/// A deployment that is ready for its scenario.
pub struct Stage {
    pub(crate) scenario: Scenario,
    pub(crate) venue: Venue,
    pub(crate) backend: Backend,
    pub(crate) producer: Producer,
    pub(crate) provider: SimulatedProvider,
    pub(crate) worker: Running,
    pub(crate) warmth: Warmth,
}

/// Level 2 as a scenario began.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Warmth {
    /// The verdicts that it could learn from.
    pub lessons: u64,
    /// The share of texts that it expected to decide; null with no model in service.
    pub decides: Option<f64>,
}

/// A worker, which stops when this is dropped.
pub(crate) struct Running {
    pub health: Health,
    task: JoinHandle<Result<()>>,
    _stop: DropGuard,
}

impl Stage {
    /// Its backend, for other work to share.
    pub fn backend(&self) -> &Backend {
        &self.backend
    }
}

impl Drill {
    /// Starts a deployment for one scenario, and warms it.
    pub async fn stage(&self, venue: &Venue, scenario: Scenario) -> Result<Stage> {
        let (stand_in, sample) = (&self.stand_in, Arc::clone(&self.sample));
        let mut manner = scenario.manner(&self.options);
        manner.category = stand_in.category().cloned().unwrap_or(Manner::default().category);
        let provider = SimulatedProvider::start_in(manner, Box::new(move |text| sample.score(text))).await;
        let provider = provider.map_err(|error| unavailable("the simulated provider cannot start", error))?;
        let backend = venue.open(&stand_in.queue_name, &stand_in.provider_name).await?;
        let settings = stand_in.settings(provider.url())?;
        let admin = Admin::with_settings(backend.clone(), settings.clone());

        self.warm(venue, &backend, &stand_in.unhindered().settings(provider.url())?).await?;
        let worker = self.start(venue, &backend, &settings).await?;
        let warmth = self.trained(&admin).await?;
        let producer = Producer::with_settings(backend.clone(), settings);
        Ok(Stage { scenario, venue: venue.clone(), backend, producer, provider, worker, warmth })
    }

    async fn start(&self, venue: &Venue, backend: &Backend, settings: &Settings) -> Result<Running> {
        let (pool, _) = Moderator::new(settings, &self.stand_in.queue_name)?.load().await?;
        let worker = Worker::with_settings(backend.clone(), settings.clone()).without_schedules();
        let (health, stop) = (worker.health(), venue.until_close());
        let mut task = venue.spawn(worker.pool(pool).run_until(stop.clone().cancelled_owned()));
        let (_stop, is_ready) = (stop.drop_guard(), async {
            while !health.readiness().passes {
                sleep(LOOK_AGAIN).await;
            }
        });
        tokio::select! {
            ready = timeout(LONGEST_SILENCE, is_ready) => {
                ready.map_err(|_| unavailable("the worker is not ready", health.readiness().reasons.join("; ")))?
            }
            ended = &mut task => ended.map_err(|error| unavailable("the worker failed", error))??,
        }
        Ok(Running { health, task, _stop })
    }

    /// Has the primary judge the warm rows, on a worker of its own.
    async fn warm(&self, venue: &Venue, backend: &Backend, settings: &Settings) -> Result<()> {
        let (worker, queue) = (self.start(venue, backend, settings).await?, &self.stand_in.queue_name);
        let producer = Producer::with_settings(backend.clone(), settings.clone());
        for (part, rows) in self.sample.warm_rows().chunks(ROWS_AT_ONCE).enumerate() {
            let jobs =
                rows.iter().zip(0..).map(|(row, at)| row.job(&producer, queue, format!("w{part}-{at}")));
            let (jobs, producer) = (Vec::from_iter(jobs), producer.clone());
            let tickets = venue.spawn(async move { producer.enqueue_each(jobs).await }).await;
            for ticket in tickets.map_err(|error| unavailable("the warm-up failed", error))? {
                let ticket = ticket?;
                let judged = ticket.wait_until(|state| state.has_ended() || state == State::Review);
                timeout(LONGEST_SILENCE, judged)
                    .await
                    .map_err(|error| unavailable("the warm-up stalled", error))??;
            }
        }
        let (admin, mut lessons) = (Admin::with_settings(backend.clone(), settings.clone()), None);
        while self.stand_in.queue.local_model.learn
            && let now = Some(admin.model_status(queue).await?.lessons)
            && std::mem::replace(&mut lessons, now) != now
        {
            sleep(LESSONS_LAG).await;
        }
        let Running { task, _stop: stop, .. } = worker;
        drop(stop);
        task.await.map_err(|error| unavailable("the worker failed", error))?
    }

    /// Waits for a model that has learned from the warm rows, if one can.
    async fn trained(&self, admin: &Admin) -> Result<Warmth> {
        let status = async || admin.model_status(&self.stand_in.queue_name).await;
        let is_training = |status: ModelStatus| {
            let taught = status.versions.last().map_or(0, |version| version.lessons);
            status.is_on
                && status.lessons >= TRAINING.0
                && taught as f64 * TRAINING.1 <= status.lessons as f64
        };
        let longest = TRAINING_WAIT.0 + TRAINING_WAIT.1 * status().await?.lessons as u32;
        _ = timeout(longest, async {
            while status().await.is_ok_and(is_training) {
                sleep(LOOK_AGAIN).await;
            }
        })
        .await;
        let ModelStatus { lessons, in_service, outage, .. } = status().await?;
        Ok(Warmth { lessons, decides: in_service.map(|_| outage.decided) })
    }
}

fn unavailable(what: &str, why: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("{what}: {why}"))
}
