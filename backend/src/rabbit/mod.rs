//! The broker on RabbitMQ: quorum queues, persistent messages and publisher confirms.

mod acks;
mod channel;
mod checkup;
mod link;
mod publisher;
mod subscription;

use crate::{Broker, Depth, Subscription};
use async_trait::async_trait;
use backstop_job::{Error, Result};
use bytes::Bytes;
use lapin::{
    Channel, ErrorKind,
    options::{BasicRejectOptions, QueueDeclareOptions},
    protocol::{AMQPErrorKind, AMQPSoftError},
    uri::AMQPUri,
};
use link::Link;
use parking_lot::Mutex;
use publisher::Publisher;
use std::{collections::HashMap, sync::Arc};

/// Lets the broker take back a vanished host's jobs within three beats.
const HEARTBEAT_SECONDS: u16 = 5;

pub(crate) struct RabbitBroker {
    namespace: String,
    // A memory or disk alarm blocks every connection that publishes, so acks need another.
    publishing: Arc<Link>,
    consuming: Link,
    publishers: Mutex<HashMap<String, Publisher>>,
}

impl RabbitBroker {
    pub fn new(url: &str, namespace: &str) -> Result<Self> {
        // The parser's own message may quote the password.
        let mut uri: AMQPUri = url.parse().map_err(|_| {
            Error::Invalid(
                "the RabbitMQ URL must look like amqp://USER:PASSWORD@HOST:5672/%2f or amqps://…".into(),
            )
        })?;
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        Ok(Self {
            namespace: namespace.into(),
            publishing: Arc::new(Link::new(uri.clone(), "backstop publisher")),
            consuming: Link::new(uri, "backstop consumer"),
            publishers: Mutex::default(),
        })
    }

    fn name(&self, queue: &str) -> String {
        format!("{}:{queue}", self.namespace)
    }

    /// Runs one request on a channel of its own, because asking after a missing queue closes the channel.
    async fn ask<T>(&self, request: impl AsyncFnOnce(&Channel) -> lapin::Result<T>) -> Result<Option<T>> {
        let channel = self.consuming.channel().await?;
        let reply = async {
            match request(&channel).await {
                Ok(reply) => channel.close(200, "done".into()).await.map(|()| Some(reply)),
                Err(error) if is_missing_queue(&error) => Ok(None),
                Err(error) => Err(error),
            }
        };
        self.consuming.within_deadline(reply).await
    }
}

fn is_missing_queue(error: &lapin::Error) -> bool {
    let missing = AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND);
    matches!(error.kind(), ErrorKind::ProtocolError(error) if *error.kind() == missing)
}

#[async_trait]
impl Broker for RabbitBroker {
    async fn publish(&self, queue: &str, messages: Vec<Bytes>) -> Vec<Result<()>> {
        let start = || Publisher::start(Arc::clone(&self.publishing), self.name(queue));
        let publisher = self.publishers.lock().entry(queue.into()).or_insert_with(start).clone();
        publisher.publish(messages).await
    }

    async fn subscribe(&self, queue: &str, prefetch: u16) -> Result<Box<dyn Subscription>> {
        Ok(Box::new(subscription::open(&self.consuming, &self.name(queue), prefetch).await?))
    }

    async fn declare(&self, queue: &str) -> Result<()> {
        self.consuming.channel_to(&self.name(queue)).await.map(drop)
    }

    async fn depth(&self, queue: &str) -> Result<Option<Depth>> {
        let (name, passive) = (self.name(queue), QueueDeclareOptions { passive: true, ..Default::default() });
        let queue =
            self.ask(async |channel| channel.queue_declare(name.into(), passive, Default::default()).await);
        Ok(queue
            .await?
            .map(|queue| Depth { ready: queue.message_count().into(), consumers: queue.consumer_count() }))
    }

    async fn peek(&self, queue: &str) -> Result<Option<Bytes>> {
        let name = self.name(queue);
        let head = self.ask(async |channel| {
            let Some(message) = channel.basic_get(name.into(), Default::default()).await? else {
                return Ok(None);
            };
            channel.basic_reject(message.delivery_tag, BasicRejectOptions { requeue: true }).await?;
            Ok(Some(message.delivery.data.into()))
        });
        Ok(head.await?.flatten())
    }

    async fn delete(&self, queue: &str) -> Result<()> {
        let name = self.name(queue);
        self.publishers.lock().remove(queue);
        self.ask(async |channel| channel.queue_delete(name.into(), Default::default()).await).await.map(drop)
    }
}
