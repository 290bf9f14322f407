//! Runs your handlers through the real executor, with no server.

use crate::{Pool, Worker};
use backstop_backend::Backend;
use backstop_job::{Job, Outcome, Result, State};
use backstop_producer::Producer;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio_util::task::AbortOnDropHandle;

/// A worker with one pool, on a backend in memory. It stops when dropped.
///
/// Retries, timeouts and patience follow tokio's clock, so under `#[tokio::test(start_paused = true)]`
/// hours of them pass in moments.
pub struct TestWorker {
    backend: Backend,
    producer: Producer,
    queue: String,
    worker: Shared<BoxFuture<'static, Result<()>>>,
}

impl TestWorker {
    /// Starts the pool. Call it inside a tokio runtime.
    pub fn start(pool: Pool) -> Self {
        let (backend, queue) = (Backend::memory(), pool.queue.clone());
        let worker = Worker::new(backend.clone()).pool(pool).run_until(std::future::pending());
        let worker = AbortOnDropHandle::new(tokio::spawn(worker))
            .map(|ended| ended.expect("the worker does not panic"));
        Self { producer: Producer::new(backend.clone()), backend, queue, worker: worker.boxed().shared() }
    }

    /// Runs a job until it is done, dead or in review.
    pub async fn run<J: Job>(&self, job: J) -> Result<Outcome<J::Output>> {
        let ticket = self.producer.enqueue(job).queue(&self.queue).await?;
        tokio::select! {
            outcome = ticket.wait_until(|state| matches!(state, State::Done | State::Dead | State::Review)) => outcome,
            Err(mistake) = self.worker.clone() => Err(mistake),
        }
    }

    /// The backend, for a `Producer` or an `Admin` of your own.
    pub fn backend(&self) -> Backend {
        self.backend.clone()
    }
}
