use crate::{
    batcher::Batcher,
    cache::{Near, verdicts},
    orders::Cancels,
    placing::Placing,
    tags::Orders,
    wait::Waiters,
};
use backon::{BackoffBuilder, ExponentialBuilder};
use backstop_backend::{Backend, Broker, Change, Row, Store, Written};
use backstop_job::{Digest, Error, QueueSettings, Result, Timestamp};
use bytes::Bytes;
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};

const COMPLAINT_GAP: Duration = Duration::from_secs(10);

/// One queue's ledger.
pub struct Ledger {
    pub(crate) broker: Arc<dyn Broker>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) queue: String,
    pub(crate) settings: QueueSettings,
    pub(crate) writes: Batcher<Change, Written>,
    pub(crate) reads: Batcher<String, Option<Row>>,
    pub(crate) rosters: Batcher<(), Arc<[(String, Bytes)]>>,
    pub(crate) cache_reads: Batcher<[Digest; 2], [Option<Bytes>; 2]>,
    pub(crate) cache_checks: Batcher<(), (Timestamp, i64)>,
    pub(crate) near: Near,
    pub(crate) cache_writes: Batcher<(Digest, Bytes), ()>,
    pub(crate) waiters: Waiters,
    pub(crate) erasures: Orders,
    pub(crate) cancels: Cancels,
    pub(crate) counts: Batcher<(u64, i64), u64>,
    pub(crate) placing: Placing,
    /// The ledgers of the queues that this one sends jobs to.
    others: Mutex<HashMap<String, Arc<Ledger>>>,
    pub(crate) contact: Mutex<Contact>,
}

/// What this process remembers of reaching the servers.
#[derive(Default)]
pub(crate) struct Contact {
    /// When each name was last put on each roster.
    pub listed: HashMap<&'static str, HashMap<String, Instant>>,
    pub store_failed: Option<Instant>,
    complained: Option<Instant>,
}

impl Ledger {
    /// The ledger of `queue`. Call it inside a tokio runtime.
    pub fn new(backend: &Backend, queue: &str, settings: QueueSettings) -> Arc<Self> {
        fn batcher<
            I: Send + 'static,
            O: Send + 'static,
            F: Future<Output = Result<Vec<O>>> + Send + 'static,
        >(
            (backend, queue): (&Backend, &str),
            call: impl Fn(Arc<dyn Store>, Arc<str>, Vec<I>) -> F + Send + 'static,
        ) -> Batcher<I, O> {
            let (store, queue) = (Arc::clone(&backend.store), Arc::<str>::from(queue));
            Batcher::new(move |batch| call(Arc::clone(&store), Arc::clone(&queue), batch))
        }
        let (to, cache) = ((backend, queue), verdicts(&settings));
        Arc::new(Self {
            writes: batcher(to, |store, queue, changes| async move { store.write(&queue, &changes).await }),
            reads: batcher(to, |store, queue, keys| async move { store.read(&queue, &keys).await }),
            rosters: batcher(to, |store, queue, askers: Vec<()>| async move {
                Ok(vec![store.roster(&queue, None).await?.into(); askers.len()])
            }),
            cache_reads: batcher(to, move |store, queue, keys: Vec<[Digest; 2]>| async move {
                Ok(store.pile_get(&queue, cache.name, keys.as_flattened()).await?.as_chunks().0.to_vec())
            }),
            cache_checks: batcher(to, |store, queue, askers: Vec<()>| async move {
                Ok(vec![(store.now(), store.add(&queue, Near::GENERATION, 0).await?); askers.len()])
            }),
            near: Near::new(cache.budget),
            cache_writes: batcher(to, move |store, queue, values| async move {
                store.pile_put(&queue, cache, &values).await?;
                Ok(vec![(); values.len()])
            }),
            waiters: Waiters::new(Arc::clone(&backend.store), queue),
            broker: Arc::clone(&backend.broker),
            store: Arc::clone(&backend.store),
            queue: queue.into(),
            settings,
            erasures: Orders::default(),
            cancels: Cancels::default(),
            counts: batcher(to, |store, queue, changes| async move { store.count(&queue, &changes).await }),
            placing: Placing::default(),
            others: Mutex::default(),
            contact: Mutex::default(),
        })
    }

    /// The queue's name.
    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// The store's time.
    pub fn now(&self) -> Timestamp {
        self.store.now()
    }

    pub(crate) fn backend(&self) -> Backend {
        Backend { broker: Arc::clone(&self.broker), store: Arc::clone(&self.store) }
    }

    /// Another queue's ledger, to send it jobs.
    pub(crate) fn other(&self, queue: &str) -> Arc<Self> {
        let new = || Self::new(&self.backend(), queue, QueueSettings::default());
        Arc::clone(self.others.lock().entry(queue.into()).or_insert_with(new))
    }

    /// Repeats an operation until the server answers. The operation must be safe to repeat.
    pub(crate) async fn insist<T, F: Future<Output = Result<T>>>(
        &self,
        mut operation: impl FnMut() -> F,
    ) -> T {
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(50));
        let mut pauses =
            pauses.with_max_delay(Duration::from_secs(1)).with_jitter().without_max_times().build();
        loop {
            match operation().await {
                Ok(value) => return value,
                Err(error) => self.complain(&error),
            }
            sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    /// Makes a change, however long the store is away. It is built again for each try, which spares the first a copy.
    pub(crate) async fn write(&self, change: impl Fn() -> Change) -> Written {
        match self.writes.call(change()).await {
            Ok(written) => written,
            Err(_) => Box::pin(self.insist(|| self.writes.call(change()))).await,
        }
    }

    /// Logs a failure that will be tried again. Thousands of jobs meet one outage, so most go unsaid.
    pub fn complain(&self, error: &Error) {
        let mut contact = self.contact.lock();
        if contact.complained.is_none_or(|at| at.elapsed() >= COMPLAINT_GAP) {
            contact.complained = Some(Instant::now());
            tracing::warn!(queue = %self.queue, "{error}; trying again");
        }
    }

    /// Whether a server has failed it lately, so that work may be waiting to be tried again.
    pub fn is_troubled(&self) -> bool {
        self.contact.lock().complained.is_some_and(|at| at.elapsed() < 3 * COMPLAINT_GAP)
    }

    /// Publishes messages, and fails unless all are confirmed.
    pub(crate) async fn publish(&self, queue: &str, messages: Vec<Bytes>) -> Result<()> {
        self.broker.publish(queue, messages).await.into_iter().collect()
    }
}
