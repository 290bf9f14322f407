//! No-op jobs with a 256-byte payload, each with its own key, each storing a 150-byte result.

use crate::{Exit, deployment::Deployment, output};
use anyhow::{Result, ensure};
use backstop_backend::Backend;
use backstop_job::{Job, JobId, MAX_PACK, Settings, State};
use backstop_producer::{Enqueue, Producer};
use backstop_worker::{Pool, Worker};
use serde::{Deserialize, Serialize};
use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};
use tokio::sync::Notify;

/// Bounds the tickets that are held at once.
const SLICE: u64 = 50_000;
const RESULTS_CHECKED: u64 = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    /// How many jobs
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1..=100_000_000))]
    jobs: u64,
    /// How many jobs travel in one message
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=MAX_PACK as u64))]
    pack: u64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize, Deserialize)]
struct NoOp(String);

impl Job for NoOp {
    const KIND: &str = "bench";
    type Output = String;
}

#[derive(Serialize)]
struct Figures {
    jobs: u64,
    pack: u64,
    enqueue_per_s: u64,
    drain_per_s: u64,
    both_per_s: u64,
}

struct Bench {
    backend: Backend,
    settings: Settings,
    producer: Producer,
    queue: String,
}

pub async fn run(Arguments { jobs, pack, json }: Arguments, deployment: &Deployment) -> Result<Exit> {
    let (backend, queue) = (deployment.servers()?, format!("bench-{:.8}", JobId::random().to_string()));
    let settings = Settings::parse(&format!(
        "[queues.{queue}]\npack = {pack}\nconcurrency = 256\nprefetch = 2048\nremember = \"1h\""
    ))?;
    let bench = Bench {
        producer: Producer::with_settings(backend.clone(), settings.clone()),
        backend,
        settings,
        queue,
    };
    let admin = deployment.admin(&bench.backend);
    admin.status_of(std::slice::from_ref(&bench.queue)).await?;
    let times = tokio::select! {
        times = bench.measure(jobs) => times,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    admin.delete_queue(&bench.queue).await?;

    let (enqueue, drain) = times?;
    let [enqueue_per_s, drain_per_s, both_per_s] =
        [enqueue, drain, enqueue + drain].map(|time| (jobs as f64 / time.as_secs_f64()) as u64);
    if json {
        output::print_json(&Figures { jobs, pack, enqueue_per_s, drain_per_s, both_per_s })?;
    } else {
        let row = [jobs, pack, enqueue_per_s, drain_per_s, both_per_s].map(|figure| figure.to_string());
        output::print_table(["JOBS", "PACK", "ENQUEUE/S", "DRAIN/S", "BOTH/S"], [row])?;
    }
    Ok(Exit::Done)
}

impl Bench {
    async fn measure(&self, jobs: u64) -> Result<(Duration, Duration)> {
        // One job goes first, so that making the queues is not timed.
        self.enqueue(jobs..jobs + 1).await?;
        self.drain(1).await?;

        let start = Instant::now();
        self.enqueue(0..jobs).await?;
        let enqueued = Instant::now();
        self.drain(jobs).await?;
        let times = (enqueued - start, enqueued.elapsed());

        for number in (0..jobs).rev().step_by(jobs.div_ceil(RESULTS_CHECKED) as usize) {
            let state = self.job(number).ticket()?.outcome().await?.state;
            ensure!(state == State::Done, "job {number} is {state} after the drain");
        }
        Ok(times)
    }

    fn job(&self, number: u64) -> Enqueue<NoOp> {
        self.producer.enqueue(NoOp("x".repeat(256))).queue(&self.queue).key(format!("k{number}"))
    }

    async fn enqueue(&self, numbers: Range<u64>) -> Result<()> {
        for from in numbers.clone().step_by(SLICE as usize) {
            let slice = from..numbers.end.min(from + SLICE);
            self.producer.enqueue_all(slice.map(|number| self.job(number))).await?;
        }
        Ok(())
    }

    /// Ends when the worker has: every result is then recorded, and every message acked.
    async fn drain(&self, jobs: u64) -> Result<()> {
        let progress = Arc::new((AtomicU64::new(0), Notify::new()));
        let counter = Arc::clone(&progress);
        let pool = Pool::new(&self.queue).handle(move |_: NoOp| {
            if counter.0.fetch_add(1, Relaxed) + 1 == jobs {
                counter.1.notify_one();
            }
            async { Ok("r".repeat(150)) }
        });
        let worker =
            Worker::with_settings(self.backend.clone(), self.settings.clone()).without_schedules().pool(pool);
        Ok(worker.run_until(progress.1.notified()).await?)
    }
}
