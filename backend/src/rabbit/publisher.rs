use super::link::Link;
use backstop_job::{Error, Result};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream::FuturesOrdered};
use lapin::{BasicProperties, Channel, Confirmation, options::BasicPublishOptions};
use std::{collections::VecDeque, pin::pin, sync::Arc, time::Duration};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, sleep_until},
};

/// Messages that may await their confirms at once.
const WINDOW: usize = 2000;
/// RabbitMQ 3 refuses messages for a moment while another client is still making their queue.
const RESENDS: u32 = 6;
const RESEND_PAUSE: Duration = Duration::from_millis(100);
const PERSISTENT: u8 = 2;

/// Publishes to one queue, through a sliding window of confirms that all callers share.
#[derive(Clone)]
pub(super) struct Publisher(mpsc::UnboundedSender<Request>);

struct Request {
    messages: Vec<Bytes>,
    confirmed: usize,
    reply: oneshot::Sender<Vec<Result<()>>>,
}

impl Request {
    fn finish(self, rest: Result<()>) {
        let mut confirms = vec![Ok(()); self.confirmed];
        confirms.resize(self.messages.len(), rest);
        _ = self.reply.send(confirms);
    }
}

/// Why a channel was given up.
enum Break {
    /// The connection dropped or the queue was deleted: a new channel may well work at once.
    Lost(Error),
    Stalled(Error),
}

impl Publisher {
    pub fn start(link: Arc<Link>, queue: String) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        tokio::spawn(Window { link, queue, requests, open: VecDeque::new(), resends: 0 }.run());
        Self(sender)
    }

    pub async fn publish(&self, messages: Vec<Bytes>) -> Vec<Result<()>> {
        let count = messages.len();
        if count == 0 {
            return Vec::new();
        }
        let (reply, confirms) = oneshot::channel();
        _ = self.0.send(Request { messages, confirmed: 0, reply });
        confirms
            .await
            .unwrap_or_else(|_| vec![Err(Error::Unavailable("the publisher has stopped".into())); count])
    }
}

struct Window {
    link: Arc<Link>,
    queue: String,
    requests: mpsc::UnboundedReceiver<Request>,
    /// Requests that are not wholly confirmed, oldest first.
    open: VecDeque<Request>,
    /// New channels that were tried since the last confirm.
    resends: u32,
}

impl Window {
    async fn run(mut self) {
        loop {
            if self.open.is_empty() {
                let Some(request) = self.requests.recv().await else { return };
                self.open.push_back(request);
                self.resends = 0;
            }
            match self.publish_on_new_channel().await {
                Ok(()) => return,
                Err(Break::Lost(_)) if self.resends < RESENDS => {
                    sleep(RESEND_PAUSE * self.resends).await;
                    self.resends += 1;
                }
                Err(Break::Lost(error) | Break::Stalled(error)) => {
                    let queued = std::iter::from_fn(|| self.requests.try_recv().ok());
                    self.open.drain(..).chain(queued).for_each(|request| request.finish(Err(error.clone())));
                }
            }
        }
    }

    /// Confirms are read strictly in order, and the first bad one ends the channel. lapin may pin a
    /// returned message on an earlier publish, so no later confirm could be trusted.
    async fn publish_on_new_channel(&mut self) -> Result<(), Break> {
        let (link, queue) = (Arc::clone(&self.link), &self.queue.clone());
        let channel = link.on_queue(queue, |channel, _| async move {
            channel.confirm_select(Default::default()).await.map(|()| channel)
        });
        let (channel, deadline) = (channel.await.map_err(Break::Stalled)?, link.deadline());
        let unconfirmed = |request: &Request| request.messages[request.confirmed..].to_vec();
        let mut unsent: VecDeque<Bytes> = self.open.iter().flat_map(unconfirmed).collect();
        let (mut in_flight, mut is_grown) = (FuturesOrdered::new(), false);
        let mut silence = pin!(sleep(deadline));
        loop {
            let room = (WINDOW - in_flight.len()).min(unsent.len());
            in_flight.extend(unsent.drain(..room).map(|message| send(&channel, queue, message)));
            tokio::select! {
                biased;
                Some(first) = in_flight.next() => {
                    if first.is_ok() && !std::mem::replace(&mut is_grown, true) {
                        outlast_infancy(&link, &channel, queue).await.map_err(Break::Lost)?;
                    }
                    let ready = std::iter::from_fn(|| in_flight.next().now_or_never().flatten());
                    for confirm in std::iter::once(first).chain(ready) {
                        self.confirm_next(confirm.map_err(|error| Break::Lost(link.error(error)))?)?;
                    }
                    silence.as_mut().reset(Instant::now() + deadline);
                }
                () = &mut silence, if !self.open.is_empty() => {
                    let cause = format!("no confirm in {deadline:?} (is it in a memory or disk alarm?)");
                    return Err(Break::Stalled(link.error(cause)));
                }
                request = self.requests.recv() => {
                    let Some(request) = request else { return Ok(()) };
                    if self.open.is_empty() {
                        silence.as_mut().reset(Instant::now() + deadline);
                    }
                    unsent.extend(unconfirmed(&request));
                    self.open.push_back(request);
                }
            }
        }
    }

    fn confirm_next(&mut self, confirmation: Confirmation) -> Result<(), Break> {
        if confirmation != Confirmation::Ack(None) {
            return Err(Break::Lost(
                self.link.error(format!("queue {} did not take the message", self.queue)),
            ));
        }
        self.resends = 0;
        let oldest = self.open.front_mut().expect("each message in flight has an open request");
        oldest.confirmed += 1;
        if oldest.confirmed == oldest.messages.len() {
            self.open.pop_front().into_iter().for_each(|request| request.finish(Ok(())));
        }
        Ok(())
    }
}

/// Waits until a new queue would outlast a crash, and then for a sign that there was none.
async fn outlast_infancy(link: &Link, channel: &Channel, queue: &str) -> Result<()> {
    if link.births.safe_at(queue).is_none() {
        return Ok(());
    }
    while let Some(safe_at) = link.births.safe_at(queue).filter(|safe_at| *safe_at > Instant::now()) {
        sleep_until(safe_at).await;
    }
    link.in_time(channel.basic_qos(0, Default::default())).await?.map_err(|error| link.error(error))
}

async fn send(channel: &Channel, queue: &str, message: Bytes) -> lapin::Result<Confirmation> {
    let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
    let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
    channel.basic_publish("".into(), queue.into(), mandatory, &message, properties).await?.await
}
