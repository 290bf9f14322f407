use super::{
    acks::AckWindow,
    channel::OwnedChannel,
    link::{DEADLINE, Link},
};
use crate::{Delivery, Receipt, Settle, Subscription};
use async_trait::async_trait;
use backstop_job::Result;
use futures::{StreamExt, future::try_join_all};
use lapin::{
    Channel, Consumer,
    options::{BasicAckOptions, BasicRejectOptions},
};
use std::time::Duration;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// How long an ack waits for earlier deliveries, to share their frame. Such acks also go as soon
/// as they hold a quarter of the prefetch, so one slow job never starves the pool.
const STRAGGLE: Duration = Duration::from_millis(50);

pub(super) struct RabbitSubscription {
    channel: OwnedChannel,
    consumer: Consumer,
    receipts: mpsc::UnboundedSender<Settle>,
    closing: CancellationToken,
    settler: AbortOnDropHandle<lapin::Result<()>>,
}

pub(super) async fn open(link: &Link, queue: &str, prefetch: u16) -> Result<RabbitSubscription> {
    let consume = link.on_queue(queue, |channel, _| async move {
        channel.basic_qos(prefetch, Default::default()).await?;
        let consumer = channel.basic_consume(queue.into(), "".into(), Default::default(), Default::default());
        Ok((consumer.await?, channel))
    });
    let (consumer, channel) = consume.await?;
    let (receipts, settled) = mpsc::unbounded_channel();
    let closing = CancellationToken::new();
    let settler =
        AbortOnDropHandle::new(tokio::spawn(settle(channel.clone(), prefetch, settled, closing.clone())));
    Ok(RabbitSubscription { channel, consumer, receipts, closing, settler })
}

async fn settle(
    channel: Channel,
    prefetch: u16,
    mut settled: mpsc::UnboundedReceiver<Settle>,
    closing: CancellationToken,
) -> lapin::Result<()> {
    let mut window = AckWindow::default();
    let mut batch = Vec::new();
    let mut straggling_until = None;
    loop {
        let is_last = tokio::select! {
            biased;
            1.. = settled.recv_many(&mut batch, usize::MAX) => false,
            () = closing.cancelled() => true,
            () = sleep_until(straggling_until.unwrap_or_else(Instant::now)), if straggling_until.is_some() => false,
        };
        let mut requeues = Vec::new();
        for settle in batch.drain(..) {
            match settle {
                Settle::Ack(tag) => window.finished(tag),
                Settle::Requeue(tag) => {
                    window.settled(tag);
                    requeues.push(channel.basic_reject(tag, BasicRejectOptions { requeue: true }));
                }
            }
        }
        // These must reach the broker before a multiple ack that would cover them.
        try_join_all(requeues).await?;
        if let Some(last) = window.take_run() {
            channel.basic_ack(last, BasicAckOptions { multiple: true }).await?;
        }
        if is_last
            || 4 * window.stragglers() >= prefetch.into()
            || straggling_until.is_some_and(|until| until <= Instant::now())
        {
            let stragglers = window.take_stragglers().into_iter();
            try_join_all(stragglers.map(|tag| channel.basic_ack(tag, Default::default()))).await?;
        }
        if is_last {
            return Ok(());
        }
        straggling_until =
            (window.stragglers() > 0).then(|| straggling_until.unwrap_or(Instant::now() + STRAGGLE));
    }
}

#[async_trait]
impl Subscription for RabbitSubscription {
    async fn next(&mut self) -> Option<Delivery> {
        let delivery = self.consumer.next().await?.ok().filter(|_| self.channel.status().connected())?;
        Some(Delivery {
            receipt: Receipt::new(delivery.delivery_tag, self.receipts.clone()),
            body: delivery.data.into(),
        })
    }

    async fn stop(&mut self) {
        let hand_back = async {
            if self.channel.basic_cancel(self.consumer.tag(), Default::default()).await.is_ok() {
                while self.next().await.is_some() {}
            }
        };
        _ = timeout(DEADLINE, hand_back).await;
    }

    async fn close(mut self: Box<Self>) {
        self.closing.cancel();
        let close = async {
            _ = (&mut self.settler).await;
            self.channel.close(200, "done".into()).await
        };
        _ = timeout(DEADLINE, close).await;
    }
}
