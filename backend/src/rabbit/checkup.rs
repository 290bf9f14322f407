//! What a checkup asks of RabbitMQ.

use super::{link::Link, url::address};
use crate::checkup::{RabbitFacts, patiently};
use backstop_job::Result;
use lapin::{
    Channel, Confirmation,
    options::{BasicPublishOptions, QueueDeclareOptions},
    uri::AMQPUri,
};
use std::time::Duration;
use tokio::time::Instant;

/// Asks one node.
pub(crate) async fn facts(node: AMQPUri, namespace: &str) -> Result<RabbitFacts> {
    let link = Link::new(std::slice::from_ref(&node), Default::default(), "backstop doctor");
    let silent = |words| link.error(words);
    let greeting = patiently(async { Ok(link.version().await.map(String::from)) }, silent);
    let (channel, version) =
        tokio::join!(patiently(link.on_new_channel(futures::future::ok), silent), greeting);
    let (channel, queue) = (channel?, format!("{namespace}::checkup:{:x}", fastrand::u64(..)));
    let publish = async {
        let confirmed = publish_one(&channel, &queue).await.map_err(|error| link.error(error))?;
        confirmed.ok_or_else(|| link.error("it refused a message"))
    };
    let publish = patiently(publish, silent).await;
    let is_blocked = link.is_blocked().await;
    if publish.is_ok() {
        _ = patiently(link.close(), silent).await;
    }
    Ok(RabbitFacts { address: address(&node), version: version.ok().flatten(), is_blocked, publish })
}

/// RabbitMQ tells only a client that publishes of an alarm. Gives how long the confirm took.
async fn publish_one(channel: &Channel, queue: &str) -> lapin::Result<Option<Duration>> {
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    channel.queue_declare(queue.into(), exclusive, Default::default()).await?;
    channel.confirm_select(Default::default()).await?;
    let (began, mandatory) = (Instant::now(), BasicPublishOptions { mandatory: true, ..Default::default() });
    let confirm =
        channel.basic_publish("".into(), queue.into(), mandatory, b"{}", Default::default()).await?;
    Ok(matches!(confirm.await?, Confirmation::Ack(None)).then(|| began.elapsed()))
}
