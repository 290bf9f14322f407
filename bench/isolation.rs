//! One pool's throughput alone, and beside a pool whose handler hangs on every job.
//!
//! Run `cargo bench --bench isolation`, with `BACKSTOP_AMQP_URL` and `BACKSTOP_REDIS_URL` set.

use backstop::{Admin, Backend, Job, JobId, Pool, Producer, Settings, Worker};
use serde::{Deserialize, Serialize};
use std::{
    error::Error,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::sync::Semaphore;

const JOBS: u32 = 50_000;
const ROUNDS: usize = 7;

#[derive(Serialize, Deserialize)]
struct NoOp(u32);

impl Job for NoOp {
    const KIND: &str = "no_op";
    type Output = ();
}

async fn jobs_per_second(backend: &Backend, beside_hanging: bool) -> Result<f64, Box<dyn Error>> {
    let queues = [(); 2].map(|()| format!("bench-{}", JobId::random()));
    let producer = Producer::new(backend.clone());
    for queue in &queues {
        producer.enqueue_all((0..JOBS).map(|number| producer.enqueue(NoOp(number)).queue(queue))).await?;
    }
    let handled = Arc::new(Semaphore::new(0));
    let counter = Arc::clone(&handled);
    let healthy = Pool::new(&queues[0]).concurrency(256).handle(move |_: NoOp| {
        counter.add_permits(1);
        async { Ok(()) }
    });
    let mut worker = Worker::new(backend.clone()).drain(Duration::ZERO).pool(healthy);
    if beside_hanging {
        let hanging = Pool::new(&queues[1]).concurrency(256).timeout(Duration::from_millis(500));
        worker = worker.pool(hanging.handle(|_: NoOp| std::future::pending()));
    }
    let (start, mut time) = (Instant::now(), Duration::ZERO);
    let all_handled = async {
        _ = handled.acquire_many(JOBS).await;
        time = start.elapsed();
    };
    worker.run_until(all_handled).await?;
    for queue in &queues {
        Admin::new(backend.clone()).delete_queue(queue).await?;
    }
    Ok(f64::from(JOBS) / time.as_secs_f64())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let backend = Backend::from_settings(&Settings::default().with_env())?;
    let mut rates = [Vec::new(), Vec::new()];
    for round in 0..2 * ROUNDS {
        rates[round % 2].push(jobs_per_second(&backend, round % 2 == 1).await?);
    }
    let [alone, beside] = rates.map(|mut rates| {
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    });
    println!(
        "alone: {alone:.0} jobs/s; beside a hanging pool: {beside:.0} jobs/s ({:.0}%)",
        100.0 * beside / alone
    );
    Ok(())
}
