//! Takes messages out of the middle of a broker queue that others may be consuming, by sending the rest round once.

use crate::{Lane, Ledger, sweep::SILENCE};
use backstop_backend::{Delivery, Depth, Stamp, Subscription};
use backstop_job::{Envelope, Error, Header, Result};
use bytes::Bytes;
use futures::{FutureExt, future::try_join_all};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const LOOK_AGAIN: Duration = Duration::from_millis(200);

/// Names a lease. Two sifters of one queue would each put back what the other is looking for.
fn sifter(queue: &str) -> String {
    format!("sifter:{queue}")
}

impl Ledger {
    /// Takes out of a lane each job that `is_dropped`, and each unreadable message that `is_doomed`. Says how many.
    pub(crate) async fn sift_lane<F: Future<Output = Result<bool>>>(
        &self,
        lane: Lane,
        is_dropped: impl Fn(Header) -> F,
        is_doomed: impl Fn(&[u8]) -> bool,
    ) -> Result<u64> {
        let (is_dropped, is_doomed) = (&is_dropped, &is_doomed);
        let less = move |message: Bytes| async move {
            let Ok(jobs) = Envelope::read_all(&message) else {
                return Ok(if is_doomed(&message) { (None, 1) } else { (Some(message), 0) });
            };
            let fates =
                try_join_all(Vec::from_iter(jobs.iter().map(|job| is_dropped(job.job.clone())))).await?;
            let (mut rest, mut dropped) = (Vec::new(), 0);
            for (envelope, is_dropped) in jobs.iter().zip(fates) {
                if is_dropped {
                    self.note_taken(lane, &envelope.job);
                    dropped += 1;
                } else {
                    envelope.write_to(&mut rest);
                }
            }
            if let riders @ 1.. = dropped - i64::from(rest.is_empty()) {
                self.count_riders(-riders).await?;
            }
            Ok(((!rest.is_empty()).then(|| if dropped == 0 { message } else { rest.into() }), dropped as u64))
        };
        let dropped = self.sift(&self.lane_name(lane), less).await;
        self.count_taken().await;
        dropped
    }

    /// `less` gives what is left of a message, and how many things it took out. This gives their sum.
    pub(crate) async fn sift<F>(&self, queue: &str, less: impl Fn(Bytes) -> F) -> Result<u64>
    where
        F: Future<Output = Result<(Option<Bytes>, u64)>>,
    {
        if self.broker.depth(queue).await?.unwrap_or_default() == Depth::default() {
            return Ok(0);
        }
        let mut lease = loop {
            match self.lease(&sifter(queue), None).await? {
                Some(lease) => break lease,
                None => sleep(LOOK_AGAIN).await,
            }
        };
        let mut taken_out = Ok(0);
        if let ready @ 1.. = self.broker.depth(queue).await?.unwrap_or_default().ready {
            let mut messages = self.broker.subscribe(queue, self.window().min(ready) as u16).await?;
            taken_out = self.send_round((queue, &mut *messages), ready, &mut lease, less).await;
            messages.close().await;
        }
        self.release(&sifter(queue), lease).await.and(taken_out)
    }

    /// The queue is in order, so once it has given as many as it had, each of those has gone here or to a consumer.
    async fn send_round<F>(
        &self,
        (queue, messages): (&str, &mut dyn Subscription),
        mut left: u64,
        lease: &mut Stamp,
        less: impl Fn(Bytes) -> F,
    ) -> Result<u64>
    where
        F: Future<Output = Result<(Option<Bytes>, u64)>>,
    {
        let broken = || Error::Unavailable(format!("the pass through {queue} was cut short"));
        let (mut taken_out, mut heard) = (0, Instant::now());
        while left > 0 {
            let renewed = match self.lease(&sifter(queue), Some(*lease)).await? {
                None => self.lease(&sifter(queue), None).await?,
                renewed => renewed,
            };
            *lease = renewed.ok_or_else(broken)?;
            let first = match timeout(LOOK_AGAIN, messages.next()).await {
                Ok(first) => first.ok_or_else(broken)?,
                Err(_)
                    if self.broker.depth(queue).await?.unwrap_or_default().ready > 0
                        && heard.elapsed() < SILENCE =>
                {
                    continue;
                }
                // What the broker has sent is no longer ready, though it may not be here yet.
                Err(_) if heard.elapsed() < 5 * LOOK_AGAIN => continue,
                Err(_) if heard.elapsed() < SILENCE => break,
                Err(_) => return Err(broken()),
            };
            let ready = std::iter::from_fn(|| messages.next().now_or_never().flatten());
            let batch = std::iter::once(first).chain(ready).take(left.min(self.window() / 2) as usize);
            let (rests, receipts): (Vec<_>, Vec<_>) =
                batch.map(|Delivery { body, receipt }| (less(body), receipt)).unzip();
            let (rests, counts): (Vec<_>, Vec<u64>) = try_join_all(rests).await?.into_iter().unzip();
            self.publish(queue, rests.into_iter().flatten().collect()).await?;
            (left, taken_out, heard) =
                (left - counts.len() as u64, taken_out + counts.iter().sum::<u64>(), Instant::now());
            receipts.into_iter().for_each(|receipt| receipt.ack());
        }
        Ok(taken_out)
    }
}
