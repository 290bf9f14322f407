//! One call of a handler: batching, limiter, breaker, timeout and caught panics.

use crate::{
    handler::{Handler, Replies, Reply, panicked},
    provider::Provider,
    threads::Threads,
};
use backstop_job::{Envelope, Failure, FailureKind};
use futures::FutureExt;
use humantime::format_duration;
use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};
use tokio::{
    sync::{Semaphore, mpsc, oneshot},
    task::JoinSet,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;

type Request = (Arc<Envelope>, oneshot::Sender<Reply>);

/// A handler inside its guards.
pub(crate) struct Guarded {
    pub handler: Handler,
    pub provider: Arc<Provider>,
    pub threads: Arc<Threads>,
    /// The pool's `concurrency`.
    pub calls: Arc<Semaphore>,
    pub timeout: Duration,
    /// The most jobs in a call.
    pub batch: usize,
}

pub(crate) struct Caller {
    guarded: Arc<Guarded>,
    batches: Option<(mpsc::UnboundedSender<Request>, AbortOnDropHandle<()>)>,
}

impl Caller {
    pub fn new(guarded: Guarded, batch_wait: Duration) -> Self {
        let guarded = Arc::new(guarded);
        let batches = (guarded.batch > 1).then(|| {
            let (sender, requests) = mpsc::unbounded_channel();
            (sender, AbortOnDropHandle::new(tokio::spawn(gather(Arc::clone(&guarded), requests, batch_wait))))
        });
        Self { guarded, batches }
    }

    /// Gets one job its reply, alone or in a batch.
    pub async fn call(&self, job: &Arc<Envelope>) -> Reply {
        let Some((batches, _)) = &self.batches else {
            let _call = self.guarded.calls.acquire().await;
            return self.guarded.call(std::slice::from_ref(job)).await?.remove(0);
        };
        let (sender, reply) = oneshot::channel();
        _ = batches.send((Arc::clone(job), sender));
        reply.await?
    }

    /// Pays for one job's share of another call, if the retry budget can.
    pub fn can_afford_retry(&self) -> bool {
        self.guarded.provider.can_afford_retry(1.0 / self.guarded.batch as f64)
    }
}

async fn gather(guarded: Arc<Guarded>, mut requests: mpsc::UnboundedReceiver<Request>, wait: Duration) {
    let mut calls = JoinSet::new();
    while let Some(first) = requests.recv().await {
        let (mut batch, deadline) = (vec![first], Instant::now() + wait);
        let call = Arc::clone(&guarded.calls).acquire_owned().await;
        while let room @ 1.. = guarded.batch - batch.len()
            && let Ok(1..) = timeout_at(deadline, requests.recv_many(&mut batch, room)).await
        {}
        let guarded = Arc::clone(&guarded);
        calls.spawn(async move {
            guarded.call_halving(batch).await;
            drop(call);
        });
        while calls.try_join_next().is_some() {}
    }
}

impl Guarded {
    /// One bad job can make a whole call fail, so such a batch is halved until that job is alone.
    async fn call_halving(&self, batch: Vec<Request>) {
        let mut batches = vec![batch];
        while let Some(batch) = batches.pop() {
            let (jobs, senders): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            let replies = match self.call(&jobs).await {
                Err(failure)
                    if jobs.len() > 1
                        && matches!(failure.kind(), FailureKind::Invalid | FailureKind::Panic) =>
                {
                    let mut batch: Vec<_> = jobs.into_iter().zip(senders).collect();
                    batches.extend([batch.split_off(batch.len() / 2), batch]);
                    continue;
                }
                Err(failure) => vec![Err(failure); jobs.len()],
                Ok(replies) => replies,
            };
            drop(jobs);
            senders.into_iter().zip(replies).for_each(|(sender, reply)| _ = sender.send(reply));
        }
    }

    async fn call(&self, jobs: &[Arc<Envelope>]) -> Replies {
        let first_attempts = jobs.iter().filter(|envelope| envelope.job.attempts.is_empty()).count();
        let permit = self.provider.admit(first_attempts as f64 / self.batch as f64).await?;
        let call = AssertUnwindSafe(async { (self.handler)(jobs, &self.threads).await }).catch_unwind();
        let replies = match timeout(self.timeout, call).await {
            Ok(Ok(replies)) => replies,
            Ok(Err(panic)) => Err(panicked(panic)),
            Err(_) => Err(Failure::new(
                FailureKind::Timeout,
                format!("timed out after {}", format_duration(self.timeout)),
            )),
        };
        self.provider.record(permit, &replies);
        replies
    }
}
