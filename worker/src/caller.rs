//! One call of a handler: batching, the provider's guards, timeout and caught panics.

use crate::{
    decide::expired,
    handler::{Context, HandlerSpec, Replies, Reply, panicked},
    meters::CallMeter,
    provider::{Pass, Provider, Terms},
    seats::Seats,
};
use backstop_guards::Ended;
use backstop_job::{Envelope, Failure, FailureKind};
use backstop_ledger::Source;
use futures::FutureExt;
use humantime::format_duration;
use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
    time::Duration,
};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;

/// Under a backlog, a batch waits up to the first of these times `batch_wait` in all, and the second for each next job.
const BACKLOG_WAITS: (u32, u32) = (25, 5);

/// A job, when it was claimed, and where its reply goes.
type Request = (Arc<Envelope>, (Instant, oneshot::Sender<Called>));

/// One job's part of a call.
#[derive(Clone)]
pub(crate) struct Called {
    pub reply: Reply,
    /// How much of the call it was.
    pub share: f64,
    /// The same for the whole call, so that its jobs are retried together.
    pub seed: u64,
    /// `None` if no call was made.
    pub took: Option<Duration>,
}

/// A handler inside one provider's guards, under one version of the settings.
pub(crate) struct Guarded {
    pub handler: Arc<HandlerSpec>,
    pub context: Context,
    pub provider: Arc<Provider>,
    /// What cached answers and lessons say of the provider.
    pub source: Source,
    /// The pool's `concurrency`.
    pub calls: Seats,
    pub meter: CallMeter,
    pub terms: Terms,
    /// The most jobs in a call.
    pub batch: usize,
    pub batch_wait: Duration,
}

pub(crate) struct Caller {
    pub guarded: Arc<Guarded>,
    batches: OnceLock<(mpsc::UnboundedSender<Request>, AbortOnDropHandle<()>)>,
}

impl Caller {
    pub fn new(guarded: Guarded) -> Arc<Self> {
        Arc::new(Self { guarded: Arc::new(guarded), batches: OnceLock::new() })
    }

    /// Gets one job its reply, in a batch unless it must go `alone`.
    pub async fn call(&self, job: &Arc<Envelope>, claimed: Instant, alone: bool) -> Called {
        let guarded = &self.guarded;
        if guarded.batch == 1 || alone {
            let _call = guarded.calls.take().await;
            let pass = guarded.provider.admit(&guarded.terms, job.job.queued_at).await;
            if let Some(failure) = guarded.why_not(job, claimed) {
                Box::pin(guarded.forgo(pass)).await;
                return self.refused(failure);
            }
            let (replies, took) = guarded.call(std::slice::from_ref(job), pass).await;
            return Called {
                reply: replies.and_then(|mut replies| replies.remove(0)),
                share: 1.0,
                seed: fastrand::u64(..),
                took,
            };
        } else if let Some(refusal) = guarded.provider.refusal() {
            return self.refused(refusal);
        }
        let (batches, _) = self.batches.get_or_init(|| {
            let (sender, requests) = mpsc::unbounded_channel();
            (sender, AbortOnDropHandle::new(tokio::spawn(gather(Arc::clone(guarded), requests))))
        });
        let (sender, called) = oneshot::channel();
        _ = batches.send((Arc::clone(job), (claimed, sender)));
        called.await.unwrap_or_else(|gone| self.refused(gone.into()))
    }

    pub fn refused(&self, failure: Failure) -> Called {
        Called {
            reply: Err(failure),
            share: 1.0 / self.guarded.batch as f64,
            seed: fastrand::u64(..),
            took: None,
        }
    }
}

async fn gather(guarded: Arc<Guarded>, mut requests: mpsc::UnboundedReceiver<Request>) {
    let mut calls = JoinSet::new();
    while let Some(first) = requests.recv().await {
        let (queued_at, began, mut batch) = (first.0.job.queued_at, Instant::now(), vec![first]);
        let call = guarded.calls.take().await;
        // A job that has been queued for a while can wait a little longer for a call that costs less.
        let spare = guarded.provider.now().since(queued_at).min(BACKLOG_WAITS.0 * guarded.batch_wait);
        let deadline = || {
            (began + spare)
                .min(Instant::now() + BACKLOG_WAITS.1 * guarded.batch_wait)
                .max(began + guarded.batch_wait)
        };
        while let room @ 1.. = guarded.batch - batch.len()
            && let Ok(1..) = timeout_at(deadline(), requests.recv_many(&mut batch, room)).await
        {}
        // A batch with room in it takes whatever comes while it waits for its turn.
        let mut pass = None;
        if batch.len() < guarded.batch {
            pass = Some(guarded.provider.admit(&guarded.terms, queued_at).await);
            batch.extend(std::iter::from_fn(|| requests.try_recv().ok()).take(guarded.batch - batch.len()));
        }
        let guarded = Arc::clone(&guarded);
        calls.spawn(async move {
            guarded.call_halving(batch, pass).await;
            drop(call);
        });
        while calls.try_join_next().is_some() {}
    }
}

impl Guarded {
    /// One bad job can make a whole call fail, so such a batch is halved until that job is alone.
    async fn call_halving(&self, batch: Vec<Request>, mut pass: Option<Result<Pass, Failure>>) {
        let mut batches = vec![batch];
        while let Some(batch) = batches.pop() {
            let pass = match pass.take() {
                Some(pass) => pass,
                None => self.provider.admit(&self.terms, batch[0].0.job.queued_at).await,
            };
            let (mut jobs, mut senders) = (Vec::new(), Vec::new());
            for (job, (claimed, sender)) in batch.into_iter().filter(|(_, (_, sender))| !sender.is_closed()) {
                match self.why_not(&job, claimed) {
                    Some(failure) => {
                        _ = sender.send(Called { reply: Err(failure), share: 0.0, seed: 0, took: None })
                    }
                    None => {
                        jobs.push(job);
                        senders.push((claimed, sender));
                    }
                }
            }
            if jobs.is_empty() {
                self.forgo(pass).await;
                continue;
            }
            let (replies, took) = self.call(&jobs, pass).await;
            let replies = match replies {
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
            let (share, seed) = (1.0 / jobs.len() as f64, fastrand::u64(..));
            drop(jobs);
            senders
                .into_iter()
                .zip(replies)
                .for_each(|((_, sender), reply)| _ = sender.send(Called { reply, share, seed, took }));
        }
    }

    /// The replies, and how long the call took if one was made.
    async fn call(&self, jobs: &[Arc<Envelope>], pass: Result<Pass, Failure>) -> (Replies, Option<Duration>) {
        let pass = match pass {
            Ok(pass) => pass,
            Err(refusal) => return (Err(refusal), None),
        };
        let (sent, unpaid) = jobs.split_at(self.provider.spend(jobs.len()).await);
        if sent.is_empty() {
            Box::pin(self.provider.forgo(pass)).await;
            return (Err(self.provider.capped()), None);
        }

        let began = Instant::now();
        let mut replies = self.run(sent).await;
        let ended = Ended { failure: failure_of_call(&replies), took: began.elapsed() };
        self.meter.note(sent.len(), ended);
        let first_attempts = sent.iter().filter(|envelope| envelope.job.attempts.is_empty()).count();
        self.provider.record(pass, ended, first_attempts as f64 / sent.len() as f64).await;
        replies
            .iter_mut()
            .for_each(|replies| replies.extend(unpaid.iter().map(|_| Err(self.provider.capped()))));
        (replies, Some(ended.took))
    }

    /// What may have changed while a job waited for its call.
    fn why_not(&self, job: &Envelope, claimed: Instant) -> Option<Failure> {
        if self.context.hooks.as_ref().is_some_and(|hooks| !hooks.lease.has_held_since(claimed)) {
            // Parking it finds out whether the claim holds.
            return Some(Failure::new(
                FailureKind::Deferred(Duration::ZERO),
                "its worker's heartbeat lapsed",
            ));
        }
        job.job.is_late(|| self.provider.now()).then(expired)
    }

    async fn forgo(&self, pass: Result<Pass, Failure>) {
        if let Ok(pass) = pass {
            self.provider.forgo(pass).await;
        }
    }

    async fn run(&self, jobs: &[Arc<Envelope>]) -> Replies {
        let call = AssertUnwindSafe(async { (self.handler.call)(jobs, &self.context).await }).catch_unwind();
        match timeout(self.terms.timeout, call).await {
            Ok(Ok(replies)) => replies,
            Ok(Err(panic)) => Err(panicked(panic)),
            Err(_) => Err(Failure::new(
                FailureKind::Timeout,
                format!("timed out after {}", format_duration(self.terms.timeout)),
            )),
        }
    }
}

/// A call has failed only if no job in it got an answer. A snooze is one.
fn failure_of_call(replies: &Replies) -> Option<FailureKind> {
    let failure = match replies {
        Ok(replies) if replies.iter().any(Result::is_ok) => None,
        Ok(replies) => replies.first().and_then(|reply| reply.as_ref().err()).map(Failure::kind),
        Err(failure) => Some(failure.kind()),
    };
    failure.filter(|kind| !matches!(kind, FailureKind::Snoozed(_)))
}
