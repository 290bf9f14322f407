//! A backend whose process dies or freezes right after its nth write or publish, before it hears the reply.

use async_trait::async_trait;
use backstop::Backend;
use backstop_backend::{
    Allowance, Broker, Change, Delivery, Depth, Entry, Pile, Piled, Position, Row, Set, Spent, Store,
    Subscription, Tally, Written,
};
use backstop_guards::Pace;
use backstop_job::{Digest, JobId, Result, Shelf, Timestamp};
use bytes::Bytes;
use futures::stream::BoxStream;
use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
    time::Duration,
};
use tokio_util::sync::CancellationToken;

struct Fuse {
    real: Backend,
    steps_left: AtomicI64,
    blown: CancellationToken,
    thawed: CancellationToken,
}

/// The broker gives up on a process that is silent.
struct Forsaken(Box<dyn Subscription>, Option<CancellationToken>);

/// The backend, and the signal on which to drop all that uses it.
pub fn blowing_after(steps: i64, real: &Backend) -> (Backend, CancellationToken) {
    freezing_after(steps, real, CancellationToken::new())
}

/// The same, but it goes on once it is `thawed`.
pub fn freezing_after(steps: i64, real: &Backend, thawed: CancellationToken) -> (Backend, CancellationToken) {
    let blown = CancellationToken::new();
    let fuse = Arc::new(Fuse { real: real.clone(), steps_left: steps.into(), blown: blown.clone(), thawed });
    (Backend { broker: fuse.clone(), store: fuse }, blown)
}

impl Fuse {
    async fn step<T>(&self, step: impl Future<Output = T>) -> T {
        let steps_left = self.steps_left.fetch_sub(1, SeqCst);
        if steps_left <= 0 {
            self.thawed.cancelled().await;
        }
        let reply = step.await;
        if steps_left == 1 {
            self.blown.cancel();
            self.thawed.cancelled().await;
        }
        reply
    }

    async fn while_alive(&self) {
        if self.blown.is_cancelled() {
            self.thawed.cancelled().await;
        }
    }
}

#[async_trait]
impl Subscription for Forsaken {
    async fn next(&mut self) -> Option<Delivery> {
        match &self.1 {
            Some(blown) => blown.run_until_cancelled(self.0.next()).await?,
            None => self.0.next().await,
        }
    }

    async fn stop(&mut self) {
        self.0.stop().await;
    }

    async fn close(self: Box<Self>) {
        self.0.close().await;
    }
}

#[async_trait]
impl Broker for Fuse {
    async fn publish(&self, queue: &str, messages: Vec<Bytes>) -> Vec<Result<()>> {
        if messages.is_empty() {
            Vec::new()
        } else {
            self.step(self.real.broker.publish(queue, messages)).await
        }
    }

    async fn subscribe(&self, queue: &str, prefetch: u16) -> Result<Box<dyn Subscription>> {
        self.while_alive().await;
        let blown = (!self.blown.is_cancelled()).then(|| self.blown.clone());
        Ok(Box::new(Forsaken(self.real.broker.subscribe(queue, prefetch).await?, blown)))
    }

    async fn declare(&self, queue: &str) -> Result<()> {
        self.step(self.real.broker.declare(queue)).await
    }

    async fn depth(&self, queue: &str) -> Result<Option<Depth>> {
        self.real.broker.depth(queue).await
    }

    async fn peek(&self, queue: &str) -> Result<Option<Bytes>> {
        self.real.broker.peek(queue).await
    }

    async fn delete(&self, queue: &str) -> Result<()> {
        self.real.broker.delete(queue).await
    }
}

#[async_trait]
impl Store for Fuse {
    fn now(&self) -> Timestamp {
        self.real.store.now()
    }

    fn clock_lag(&self) -> Option<Duration> {
        self.real.store.clock_lag()
    }

    async fn count(&self, queue: &str, changes: &[(u64, i64)]) -> Result<Vec<u64>> {
        self.real.store.count(queue, changes).await
    }

    async fn reset_counts(&self, queue: &str) -> Result<()> {
        self.real.store.reset_counts(queue).await
    }

    /// Each change is a step of its own, so that batching hides no gap between two.
    async fn write(&self, queue: &str, changes: &[Change]) -> Result<Vec<Written>> {
        let mut written = Vec::new();
        for change in changes.chunks(1) {
            written.extend(self.step(self.real.store.write(queue, change)).await?);
        }
        Ok(written)
    }

    async fn drop_retired(&self, queue: &str, shelf: Shelf, before: Timestamp) -> Result<()> {
        self.step(self.real.store.drop_retired(queue, shelf, before)).await
    }

    async fn read(&self, queue: &str, keys: &[String]) -> Result<Vec<Option<Row>>> {
        self.real.store.read(queue, keys).await
    }

    async fn watch(&self, queue: &str) -> Result<BoxStream<'static, Vec<u64>>> {
        self.real.store.watch(queue).await
    }

    async fn entries(&self, queue: &str, shelf: Shelf, ids: &[JobId]) -> Result<Vec<Option<Entry>>> {
        self.real.store.entries(queue, shelf, ids).await
    }

    async fn page(
        &self,
        queue: &str,
        shelf: Shelf,
        after: Option<Position>,
        until: Timestamp,
        most: usize,
    ) -> Result<Vec<Entry>> {
        self.real.store.page(queue, shelf, after, until, most).await
    }

    async fn groups(
        &self,
        queue: &str,
        shelf: Shelf,
        after: (Digest, JobId),
    ) -> Result<Vec<(Digest, JobId)>> {
        self.real.store.groups(queue, shelf, after).await
    }

    async fn scan(&self, queue: &str, from: u64) -> Result<(Vec<(String, Row)>, u64)> {
        self.real.store.scan(queue, from).await
    }

    async fn tally(&self, queue: &str, shelf: Shelf) -> Result<Tally> {
        self.real.store.tally(queue, shelf).await
    }

    async fn roster(
        &self,
        name: &str,
        member: Option<(&str, &[u8], Duration)>,
    ) -> Result<Vec<(String, Bytes)>> {
        self.while_alive().await;
        self.real.store.roster(name, member).await
    }

    async fn add(&self, queue: &str, counter: &str, amount: i64) -> Result<i64> {
        self.real.store.add(queue, counter, amount).await
    }

    async fn pace(&self, name: &str, pace: Pace, longest: Duration) -> Result<Result<Duration, Duration>> {
        self.real.store.pace(name, pace, longest).await
    }

    async fn line_up(&self, name: &str, holder: u64, ttl: Duration) -> Result<u64> {
        self.real.store.line_up(name, holder, ttl).await
    }

    async fn spend(&self, name: &str, amount: u64, allowances: &[Allowance]) -> Result<Spent> {
        self.real.store.spend(name, amount, allowances).await
    }

    async fn members(&self, queue: &str, shelf: Shelf, set: Set, most: usize) -> Result<Vec<JobId>> {
        self.real.store.members(queue, shelf, set, most).await
    }

    async fn pile_get(&self, queue: &str, pile: &str, keys: &[Digest]) -> Result<Vec<Option<Bytes>>> {
        self.real.store.pile_get(queue, pile, keys).await
    }

    async fn pile_put(&self, queue: &str, pile: Pile, values: &[(Digest, Bytes)]) -> Result<()> {
        self.real.store.pile_put(queue, pile, values).await
    }

    async fn pile_page(&self, queue: &str, pile: &str, after: u64) -> Result<Vec<Piled>> {
        self.real.store.pile_page(queue, pile, after).await
    }

    async fn epoch(&self) -> Result<String> {
        self.real.store.epoch().await
    }

    async fn clear(&self, queue: &str) -> Result<()> {
        self.real.store.clear(queue).await
    }
}
