use crate::{Broker, Delivery, Depth, Receipt, Settle, Subscription};
use async_trait::async_trait;
use backstop_job::Result;
use bytes::Bytes;
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    pin::pin,
    sync::Arc,
};
use tokio::sync::{Notify, mpsc};

#[derive(Default)]
pub(crate) struct MemoryBroker {
    queues: Mutex<HashMap<String, Arc<Queue>>>,
}

#[derive(Default)]
struct Queue {
    state: Mutex<QueueState>,
    changed: Notify,
}

#[derive(Default)]
struct QueueState {
    ready: VecDeque<Bytes>,
    consumers: u32,
    deliveries: u64,
    deleted: bool,
}

impl Queue {
    fn update(&self, change: impl FnOnce(&mut QueueState)) {
        change(&mut self.state.lock());
        self.changed.notify_waiters();
    }
}

impl MemoryBroker {
    fn queue(&self, queue: &str) -> Arc<Queue> {
        self.queues.lock().entry(queue.into()).or_default().clone()
    }

    fn inspect<T>(&self, queue: &str, look: impl FnOnce(&QueueState) -> T) -> Option<T> {
        self.queues.lock().get(queue).map(|queue| look(&queue.state.lock()))
    }
}

#[async_trait]
impl Broker for MemoryBroker {
    async fn publish(&self, queue: &str, messages: Vec<Bytes>) -> Vec<Result<()>> {
        let confirms = vec![Ok(()); messages.len()];
        self.queue(queue).update(|state| state.ready.extend(messages));
        confirms
    }

    async fn subscribe(&self, queue: &str, prefetch: u16) -> Result<Box<dyn Subscription>> {
        let queue = self.queue(queue);
        queue.update(|state| state.consumers += 1);
        let (receipts, settled) = mpsc::unbounded_channel();
        let held = Arc::new(Held { queue, messages: Mutex::default() });
        let settler = tokio::spawn(settle(Arc::clone(&held), settled));
        Ok(Box::new(MemorySubscription { held, prefetch, last_tag: 0, receipts, settler, stopped: false }))
    }

    async fn declare(&self, queue: &str) -> Result<()> {
        self.queue(queue);
        Ok(())
    }

    async fn depth(&self, queue: &str) -> Result<Option<Depth>> {
        Ok(self.inspect(queue, |state| Depth { ready: state.ready.len() as u64, consumers: state.consumers }))
    }

    async fn peek(&self, queue: &str) -> Result<Option<Bytes>> {
        Ok(self.inspect(queue, |state| state.ready.front().cloned()).flatten())
    }

    async fn delete(&self, queue: &str) -> Result<()> {
        if let Some(queue) = self.queues.lock().remove(queue) {
            queue.update(|state| state.deleted = true);
        }
        Ok(())
    }
}

/// One subscriber's unsettled messages, by tag.
struct Held {
    queue: Arc<Queue>,
    messages: Mutex<BTreeMap<u64, Bytes>>,
}

/// No delivery has this tag, so it can mark the end of the acks to send.
const CLOSE: Settle = Settle::Ack(0);

async fn settle(held: Arc<Held>, mut settled: mpsc::UnboundedReceiver<Settle>) {
    let mut batch = Vec::new();
    while !batch.contains(&CLOSE) {
        batch.clear();
        if settled.recv_many(&mut batch, usize::MAX).await == 0 {
            return;
        }
        held.queue.update(|state| {
            let mut messages = held.messages.lock();
            for settle in batch.iter().rev() {
                match settle {
                    Settle::Ack(tag) => drop(messages.remove(tag)),
                    Settle::Requeue(tag) => {
                        messages.remove(tag).into_iter().for_each(|m| state.ready.push_front(m))
                    }
                }
            }
        });
    }
}

struct MemorySubscription {
    held: Arc<Held>,
    prefetch: u16,
    /// Tags count the whole queue's deliveries, so this also says how lately it had one.
    last_tag: u64,
    receipts: mpsc::UnboundedSender<Settle>,
    settler: tokio::task::JoinHandle<()>,
    stopped: bool,
}

impl MemorySubscription {
    fn rivals_ahead(&self) -> u64 {
        let state = self.held.queue.state.lock();
        (u64::from(state.consumers) - 1).saturating_sub(state.deliveries - self.last_tag)
    }
}

#[async_trait]
impl Subscription for MemorySubscription {
    async fn next(&mut self) -> Option<Delivery> {
        loop {
            let changed = pin!(self.held.queue.changed.notified());
            {
                let mut state = self.held.queue.state.lock();
                let mut held = self.held.messages.lock();
                if state.deleted || self.stopped {
                    return None;
                }
                if held.len() < self.prefetch.into()
                    && let Some(body) = state.ready.pop_front()
                {
                    state.deliveries += 1;
                    self.last_tag = state.deliveries;
                    held.insert(self.last_tag, body.clone());
                    return Some(Delivery {
                        body,
                        receipt: Receipt::new(self.last_tag, self.receipts.clone()),
                    });
                }
            }
            changed.await;
            // Subscribers take turns, as on RabbitMQ: the more lately one was served, the longer it stands back.
            for _ in 0..self.rivals_ahead() {
                tokio::task::yield_now().await;
            }
        }
    }

    async fn stop(&mut self) {
        self.stopped = true;
    }

    async fn close(mut self: Box<Self>) {
        _ = self.receipts.send(CLOSE);
        _ = (&mut self.settler).await;
    }
}

impl Drop for MemorySubscription {
    fn drop(&mut self) {
        self.settler.abort();
        self.held.queue.update(|state| {
            state.consumers -= 1;
            let unacked = std::mem::take(&mut *self.held.messages.lock());
            unacked.into_values().rev().for_each(|message| state.ready.push_front(message));
        });
    }
}
