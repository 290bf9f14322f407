//! Asks after queues and makes them.

use super::{channel::OwnedChannel, link::Link};
use crate::Depth;
use backstop_job::Result;
use lapin::{
    Channel, ErrorKind, Queue,
    options::QueueDeclareOptions,
    protocol::{AMQPErrorKind, AMQPSoftError},
    types::{AMQPValue, FieldTable},
};
use std::time::Duration;
use tokio::time::sleep;

/// Just after a queue is deleted, RabbitMQ 3 looks for it again on behalf of each consumer. If it finds a new
/// one, that consumer is not cancelled, and is given messages which never reach the client. Nothing shows
/// this afterwards, so a missing queue is left missing until the consumers have been cancelled.
const CANCEL_TIME: Duration = Duration::from_millis(300);

impl Link {
    /// Runs one request on a channel of its own, because asking after a missing queue closes the channel.
    pub async fn ask<T, F: Future<Output = lapin::Result<T>>>(
        &self,
        request: impl Fn(Channel) -> F,
    ) -> Result<Option<T>> {
        let request = &request;
        let reply = self.on_new_channel(|channel| async move {
            match request(channel.clone()).await {
                Ok(reply) => channel.close(200, "done".into()).await.map(|()| Some(reply)),
                Err(error) if is_missing_queue(&error) => Ok(None),
                Err(error) => Err(error),
            }
        });
        reply.await
    }

    pub async fn depth(&self, queue: &str) -> Result<Option<Depth>> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        self.ask(|channel| async move {
            channel.queue_declare(queue.into(), passive, Default::default()).await.map(depth_of)
        })
        .await
    }

    /// Makes the queue unless it is there, and then a request that is safe to repeat.
    pub async fn on_queue<T, F: Future<Output = lapin::Result<T>>>(
        &self,
        queue: &str,
        request: impl Fn(OwnedChannel, Depth) -> F,
    ) -> Result<T> {
        let is_missing = self.depth(queue).await?.is_none();
        if is_missing && self.version().await.is_none_or(|version| version.starts_with("3.")) {
            sleep(CANCEL_TIME).await;
        }
        let (request, note_birth) = (&request, || is_missing.then(|| self.births.note(queue)));
        let reply = self.on_new_channel(|channel| async move {
            // Before too, since another link can find the queue while this one waits for the reply.
            note_birth();
            let depth = depth_of(declare(&channel, queue).await?);
            note_birth();
            request(channel, depth).await
        });
        reply.await
    }
}

async fn declare(channel: &Channel, queue: &str) -> lapin::Result<Queue> {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
    // RabbitMQ 4 would otherwise drop a message after 20 deliveries, and -1 misbehaves on 3.x.
    arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(i32::MAX));
    let durable = QueueDeclareOptions { durable: true, ..Default::default() };
    channel.queue_declare(queue.into(), durable, arguments).await
}

fn depth_of(queue: Queue) -> Depth {
    Depth { ready: queue.message_count().into(), consumers: queue.consumer_count() }
}

fn is_missing_queue(error: &lapin::Error) -> bool {
    let missing = AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND);
    matches!(error.kind(), ErrorKind::ProtocolError(error) if *error.kind() == missing)
}
