//! How workers hear of cancels and purges. A cancel names a job's id, since its key is free for another at once.
//!
//! Each order goes on a pile, which workers follow. A cancel also has a true copy in the broker, so it outlasts a wipe.
//! It is forgotten once every lane has moved well past it.

use crate::{
    Ledger,
    format::{decode, encode},
};
use backstop_backend::{Pile, Stamp};
use backstop_job::{Digest, Header, JobId, Result, Timestamp};
use bytes::Bytes;
use futures::TryStreamExt;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use std::{collections::HashMap, future::ready, pin::pin, time::Duration};
use tokio::time::sleep;

const ORDERS: Pile =
    Pile { name: "cancels", max_age: Duration::from_secs(3650 * 24 * 3600), budget: 256 << 20 };
/// Holds the store's epoch as of the last restore.
const RESTORED: &str = "cancels:restored";
/// Far longer than a worker holds a job that it has not started, or than a shelf goes unswept.
const KEPT_PAST_LANES: Duration = Duration::from_secs(3600);
const FORGET_GAP: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    Cancel(JobId, Timestamp),
    Purge(JobId, Purge),
    /// The cancels before this time are spent.
    Forget(Timestamp),
}

/// It holds only while the purge runs, so a producer whose clock is slow loses no later job to it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Purge {
    pub tenant: Option<String>,
    pub queued_until: Timestamp,
    pub lapses: Timestamp,
}

/// This process's copy of a queue's orders.
#[derive(Default)]
pub(crate) struct Cancels(RwLock<Heard>);

#[derive(Default)]
struct Heard {
    read_until: u64,
    jobs: HashMap<JobId, Timestamp>,
    purges: HashMap<JobId, Purge>,
    purges_begun: u64,
}

impl Order {
    fn key(&self) -> Digest {
        match self {
            Self::Cancel(id, _) | Self::Purge(id, _) => Digest((*id).into()),
            Self::Forget(_) => Digest::default(),
        }
    }
}

impl Purge {
    /// A job that has an answer, and comes round only for a re-check or an appeal, is left alone.
    pub fn covers(&self, job: &Header) -> bool {
        job.queued_at <= self.queued_until
            && (job.round, job.guess.is_none()) == (0, true)
            && (self.tenant.is_none() || self.tenant == job.tenant)
    }
}

impl Ledger {
    /// Whether this process has heard that the job is cancelled.
    pub fn is_cancelled(&self, job: JobId) -> bool {
        self.cancels.0.read().jobs.contains_key(&job)
    }

    /// Whether it is cancelled, or a purge under way covers it.
    pub fn is_withdrawn(&self, job: &Header) -> bool {
        let heard = self.cancels.0.read();
        heard.jobs.contains_key(&job.id)
            || heard.purges.values().any(|purge| purge.covers(job) && self.now() < purge.lapses)
    }

    /// How many purges this process has heard of.
    pub fn purges_begun(&self) -> u64 {
        self.cancels.0.read().purges_begun
    }

    pub(crate) fn cancels_name(&self) -> String {
        format!("{}:cancels", self.queue)
    }

    pub(crate) async fn give_order(&self, order: &Order) -> Result<()> {
        self.store.pile_put(&self.queue, ORDERS, &[(order.key(), encode(order).into())]).await
    }

    pub(crate) async fn order_cancel(&self, job: JobId) -> Result<()> {
        let (order, name) = (Order::Cancel(job, self.now()), self.cancels_name());
        futures::try_join!(self.give_order(&order), self.publish(&name, vec![encode(&order).into()]))
            .map(drop)
    }

    pub(crate) async fn hear_of_cancels(&self) -> Result<()> {
        let read_until = self.cancels.0.read().read_until;
        let mut orders = pin!(self.pile(ORDERS.name, read_until, |order| decode::<Order>(order)));
        while let Some(order) = orders.try_next().await? {
            let heard = &mut *self.cancels.0.write();
            heard.read_until = heard.read_until.max(order.place);
            match order.value {
                Order::Cancel(job, at) => _ = heard.jobs.insert(job, at),
                Order::Purge(id, purge) => {
                    heard.purges_begun += u64::from(heard.purges.insert(id, purge).is_none())
                }
                Order::Forget(before) => heard.jobs.retain(|_, at| *at >= before),
            }
        }
        self.cancels.0.write().purges.retain(|_, purge| self.now() < purge.lapses);
        Ok(())
    }

    /// Puts the cancels back on their pile if the store may have lost it, and hears of them.
    pub(crate) async fn restore_cancels(&self) -> Result<()> {
        let (epoch, row) = futures::try_join!(self.store.epoch(), self.reads.call(RESTORED.into()))?;
        if row.as_ref().is_none_or(|row| decode(&row.value) != Ok(epoch.clone())) {
            self.sift_cancels(Timestamp::default()).await?;
            self.swap(
                RESTORED.into(),
                row.map_or(Stamp::VACANT, |row| row.stamp),
                Some(encode(&epoch)),
                None,
            )
            .await?;
        }
        self.hear_of_cancels().await
    }

    pub(crate) async fn keep_forgetting_cancels(&self) {
        loop {
            sleep(FORGET_GAP).await;
            self.forget_spent_cancels().await.unwrap_or_else(|error| self.complain(&error));
        }
    }

    async fn forget_spent_cancels(&self) -> Result<()> {
        let ago = |time: Duration| Timestamp(self.now().0.saturating_sub(time.as_millis() as u64));
        let any_before = |time| self.cancels.0.read().jobs.values().any(|at| *at < time);
        if any_before(ago(KEPT_PAST_LANES)) {
            let before = ago(KEPT_PAST_LANES + self.backlog().await?.oldest);
            if any_before(before) {
                self.sift_cancels(before).await?;
                self.give_order(&Order::Forget(before)).await?;
            }
        }
        Ok(())
    }

    /// Drops the true copies from before a time, and makes the pile agree with what is left.
    async fn sift_cancels(&self, before: Timestamp) -> Result<()> {
        let values = Mutex::new(Vec::new());
        let less_spent = |message: Bytes| {
            let Ok(order @ Order::Cancel(_, at)) = decode(&message) else {
                return ready(Ok((Some(message), 0)));
            };
            let kept = (at >= before).then_some(message);
            values.lock().push((order.key(), kept.clone().unwrap_or_default()));
            ready(Ok((kept, 0)))
        };
        self.sift(&self.cancels_name(), less_spent).await?;
        for values in values.into_inner().chunks(1000) {
            self.store.pile_put(&self.queue, ORDERS, values).await?;
        }
        Ok(())
    }
}
