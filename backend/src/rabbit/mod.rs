//! The broker on RabbitMQ: quorum queues, persistent messages and publisher confirms.

mod acks;
mod births;
mod channel;
pub(crate) mod checkup;
mod greeting;
mod link;
mod publisher;
mod queues;
mod subscription;
pub(crate) mod url;

use crate::{Broker, Depth, Subscription};
use async_trait::async_trait;
use backstop_job::Result;
use bytes::Bytes;
use futures::future::ok;
use lapin::options::BasicRejectOptions;
use link::Link;
use parking_lot::Mutex;
use publisher::Publisher;
use std::{collections::HashMap, sync::Arc};

pub(crate) struct RabbitBroker {
    namespace: String,
    // A memory or disk alarm blocks every connection that publishes, so acks need another.
    publishing: Arc<Link>,
    consuming: Link,
    /// Reading a queue that another client is still making ends the whole connection, so this one holds nothing.
    peeking: Link,
    publishers: Mutex<HashMap<String, Publisher>>,
}

impl RabbitBroker {
    pub fn new(url: &str, namespace: &str) -> Result<Self> {
        let (nodes, births) = (url::parse(url)?, Arc::default());
        Ok(Self {
            namespace: namespace.into(),
            publishing: Arc::new(Link::new(&nodes, Arc::clone(&births), "backstop publisher")),
            consuming: Link::new(&nodes, Arc::clone(&births), "backstop consumer"),
            peeking: Link::new(&nodes, Arc::clone(&births), "backstop peeker"),
            publishers: Mutex::default(),
        })
    }

    fn name(&self, queue: &str) -> String {
        format!("{}:{queue}", self.namespace)
    }

    async fn make(&self, queue: &str) -> Result<Depth> {
        self.consuming.on_queue(&self.name(queue), |_, depth| ok(depth)).await
    }
}

#[async_trait]
impl Broker for RabbitBroker {
    async fn publish(&self, queue: &str, messages: Vec<Bytes>) -> Vec<Result<()>> {
        let start = || Publisher::start(Arc::clone(&self.publishing), self.name(queue));
        let publisher = self.publishers.lock().entry(queue.into()).or_insert_with(start).clone();
        publisher.publish(messages).await
    }

    async fn subscribe(&self, queue: &str, prefetch: u16) -> Result<Box<dyn Subscription>> {
        // A queue is listed a moment before it can be read, and shows no messages or consumers until then.
        if self.make(queue).await? == Depth::default() {
            self.peek(queue).await?;
        }
        Ok(Box::new(subscription::open(&self.consuming, &self.name(queue), prefetch).await?))
    }

    async fn declare(&self, queue: &str) -> Result<()> {
        self.make(queue).await.map(drop)
    }

    async fn depth(&self, queue: &str) -> Result<Option<Depth>> {
        self.consuming.depth(&self.name(queue)).await
    }

    async fn peek(&self, queue: &str) -> Result<Option<Bytes>> {
        let name = &*self.name(queue);
        let head = self.peeking.ask(|channel| async move {
            let Some(message) = channel.basic_get(name.into(), Default::default()).await? else {
                return Ok(None);
            };
            channel.basic_reject(message.delivery_tag, BasicRejectOptions { requeue: true }).await?;
            Ok(Some(message.delivery.data.into()))
        });
        Ok(head.await?.flatten())
    }

    async fn delete(&self, queue: &str) -> Result<()> {
        let name = &*self.name(queue);
        self.publishers.lock().remove(queue);
        self.consuming
            .ask(|channel| async move { channel.queue_delete(name.into(), Default::default()).await })
            .await
            .map(drop)
    }
}
