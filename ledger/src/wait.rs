//! Reading an outcome, and waiting for one.

use crate::{
    Ledger,
    record::{Phase, Stored, row_key},
};
use backstop_backend::{Store, key_digest};
use backstop_job::{Error, Header, Json, Outcome, Result, Shelf, State};
use futures::StreamExt;
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};
use tokio::{
    sync::oneshot,
    time::{MissedTickBehavior, interval, sleep},
};
use tokio_util::task::AbortOnDropHandle;

/// Announcements can be missed, so every waiter also looks this often.
const POLL: Duration = Duration::from_secs(1);

type Waiting = Mutex<HashMap<u64, Vec<oneshot::Sender<()>>>>;

/// All of this process's waiters on one queue share one subscription.
pub(crate) struct Waiters {
    store: Arc<dyn Store>,
    queue: String,
    waiting: Arc<Waiting>,
    listener: OnceLock<AbortOnDropHandle<()>>,
}

impl Waiters {
    pub fn new(store: Arc<dyn Store>, queue: &str) -> Self {
        Self { store, queue: queue.into(), waiting: Arc::default(), listener: OnceLock::new() }
    }

    /// Ends, by the drop of its sender, when the key may have changed.
    fn next_change(&self, key: &str) -> oneshot::Receiver<()> {
        self.listener.get_or_init(|| {
            let listener = listen(Arc::clone(&self.store), self.queue.clone(), Arc::clone(&self.waiting));
            AbortOnDropHandle::new(tokio::spawn(listener))
        });
        let (sender, changed) = oneshot::channel();
        self.waiting.lock().entry(key_digest(key)).or_default().push(sender);
        changed
    }
}

async fn listen(store: Arc<dyn Store>, queue: String, waiting: Arc<Waiting>) {
    loop {
        if let Ok(mut changes) = store.watch(&queue).await {
            let mut poll = interval(POLL);
            poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                tokio::select! {
                    _ = poll.tick() => waiting.lock().clear(),
                    digests = changes.next() => {
                        let (Some(digests), mut waiting) = (digests, waiting.lock()) else { break };
                        digests.iter().for_each(|digest| drop(waiting.remove(digest)));
                    }
                }
            }
        }
        sleep(POLL).await;
        waiting.lock().clear();
    }
}

impl Ledger {
    /// A job's outcome as it stands. It is never the outcome of another payload under the same key.
    pub async fn outcome(&self, job: &Header) -> Result<Outcome<Json>> {
        let mut outcome = Outcome::unanswered(job.key.clone(), State::Unknown);
        let Some(stored) = self.stored(job).await? else { return Ok(outcome) };
        if stored.record.hash != job.hash {
            let holds_key = !stored.is_mark() && stored.record.shelf() != Some(Shelf::Dead);
            return if holds_key { Err(Error::Conflict { key: outcome.key }) } else { Ok(outcome) };
        }
        let Stored { mut record, .. } = stored;
        outcome.meta = record.meta.take().and_then(|meta| serde_json::from_str(meta.get()).ok());
        // A guess stands through its re-check, unless that ends in review or the dead letters.
        let guess =
            record.guess.take().filter(|_| !matches!(record.shelf(), Some(Shelf::Review | Shelf::Dead)));
        Ok(match guess.map_or(record.phase, |guess| Phase::Done(*guess)) {
            Phase::Queued => Outcome { state: State::Queued, ..outcome },
            Phase::Running { .. } => Outcome { state: State::Running, ..outcome },
            Phase::Parked { cause, reason } => {
                Outcome { state: cause.shelf().state(), cause: Some(cause), reason: Some(reason), ..outcome }
            }
            Phase::Done(answer) => Outcome {
                state: State::Done,
                served_by: Some(answer.by),
                provider: answer.provider,
                provisional: answer.by.is_provisional(),
                revision: answer.by.revision(record.round),
                result: Some(answer.result),
                ..outcome
            },
        })
    }

    /// Waits for an outcome that `is_enough`, however long the store is away.
    pub async fn wait(
        &self,
        job: &Header,
        is_enough: impl Fn(&Outcome<Json>) -> bool,
    ) -> Result<Outcome<Json>> {
        loop {
            let changed = self.waiters.next_change(&row_key(job));
            match self.outcome(job).await {
                Ok(outcome) if !is_enough(&outcome) => {}
                Err(error @ Error::Unavailable(_)) => self.complain(&error),
                settled => return settled,
            }
            _ = changed.await;
        }
    }
}
