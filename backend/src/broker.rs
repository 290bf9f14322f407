use async_trait::async_trait;
use backstop_job::Result;
use bytes::Bytes;
use tokio::sync::mpsc::UnboundedSender;

/// Durable queues of messages. A queue is made when it is first published or subscribed to.
#[async_trait]
pub trait Broker: Send + Sync {
    /// Publishes in order, and says of each message whether the broker confirmed it. It never hangs.
    async fn publish(&self, queue: &str, messages: Vec<Bytes>) -> Vec<Result<()>>;

    /// Takes messages, with at most `prefetch` unsettled at a time.
    async fn subscribe(&self, queue: &str, prefetch: u16) -> Result<Box<dyn Subscription>>;

    /// Makes the queue, unless it is there.
    async fn declare(&self, queue: &str) -> Result<()>;

    /// What the queue holds, if it exists.
    async fn depth(&self, queue: &str) -> Result<Option<Depth>>;

    /// The message at the head of the queue, which stays there.
    async fn peek(&self, queue: &str) -> Result<Option<Bytes>>;

    /// Deletes the queue and its messages.
    async fn delete(&self, queue: &str) -> Result<()>;
}

/// A stream of deliveries. When it is dropped, all that is unacked goes back to the queue.
#[async_trait]
pub trait Subscription: Send {
    /// The next delivery, or `None` once the subscription is lost. Safe to cancel.
    async fn next(&mut self) -> Option<Delivery>;

    /// Takes no more, and hands back what `next` has not returned. Receipts still work.
    async fn stop(&mut self);

    /// Sends the acks made so far, then ends.
    async fn close(self: Box<Self>);
}

/// A queue's counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Depth {
    /// Messages that no subscriber holds.
    pub ready: u64,
    /// Subscribers.
    pub consumers: u32,
}

/// One message, held until its receipt is settled.
pub struct Delivery {
    /// The message.
    pub body: Bytes,
    /// Settles it.
    pub receipt: Receipt,
}

/// What becomes of the delivery with this tag.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Settle {
    /// The broker forgets it.
    Ack(u64),
    /// The broker delivers it again.
    Requeue(u64),
}

/// Acks a delivery. Dropping it instead puts the message back, so no early return can lose one.
pub struct Receipt {
    settle: Settle,
    subscription: UnboundedSender<Settle>,
}

impl Receipt {
    /// A receipt that reports to `subscription`.
    pub fn new(tag: u64, subscription: UnboundedSender<Settle>) -> Self {
        Self { settle: Settle::Requeue(tag), subscription }
    }

    /// Lets the broker forget the message.
    pub fn ack(mut self) {
        if let Settle::Requeue(tag) = self.settle {
            self.settle = Settle::Ack(tag);
        }
    }

    /// Whether the subscription has ended, so that the broker has the message back already.
    pub fn is_void(&self) -> bool {
        self.subscription.is_closed()
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        _ = self.subscription.send(self.settle);
    }
}
