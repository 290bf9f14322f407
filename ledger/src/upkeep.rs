//! When to wake and sweep, and the leases that let one process at a time do it.

use crate::{
    Lane, Ledger,
    erase::NOTICE,
    format::{decode, encode},
    shared::swap,
    sweep::Errand,
    wake::WAKE_TICK,
};
use backstop_backend::{Stamp, Tally, Written};
use backstop_job::{Error, Result, Shelf, Timestamp};
use serde::{Deserialize, Serialize};
use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};
use tokio::time::{Instant, sleep};

const SENDER_LEASE: Duration = Duration::from_secs(3);
const SWEEP_TICK: Duration = Duration::from_secs(1);
const SWEEP_LEASE: Duration = Duration::from_secs(12);
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
const SWEEP_SOON: Duration = Duration::from_secs(5);
/// A copy that was indexed just before a wipe can reach the broker after the first pass.
const SECOND_LOOK: Duration = Duration::from_secs(15);
/// How long an operator's command waits for another sweeper.
const SWEEP_WAIT: Duration = Duration::from_secs(300);

/// A shelf's row. It is the lease and the memory of the last pass in one, so a wipe loses both.
#[derive(Default, Serialize, Deserialize)]
struct SweepRow {
    leased_until: Timestamp,
    last: Option<LastPass>,
}

#[derive(Serialize, Deserialize)]
struct LastPass {
    epoch: String,
    ended: Timestamp,
    took: Duration,
    followed_loss: bool,
}

pub(crate) struct SweepLease {
    shelf: Shelf,
    stamp: Stamp,
    row: SweepRow,
    epoch: String,
    began: Timestamp,
}

impl SweepRow {
    fn may_have_lost(&self, epoch: &str) -> bool {
        self.last.as_ref().is_none_or(|last| last.epoch != epoch)
    }

    /// Routine passes take at most a tenth of the time, and urgent ones half.
    fn is_due(&self, epoch: &str, tally: Tally, is_wanted: bool, now: Timestamp) -> bool {
        let Some(last) = &self.last else { return true };
        let rest = if is_wanted || self.may_have_lost(epoch) || tally.retired > tally.parked.max(1000) {
            last.took
        } else if tally.retired > 0 {
            SWEEP_SOON.max(10 * last.took)
        } else if last.followed_loss {
            SECOND_LOOK
        } else {
            SWEEP_INTERVAL.max(10 * last.took)
        };
        now.since(last.ended) >= rest
    }
}

impl Ledger {
    /// Wakes and sweeps for as long as it is polled. Every pool runs it.
    pub async fn upkeep(&self) {
        let waker_needs_sweep = AtomicBool::new(false);
        let sweep = async {
            loop {
                self.insist(|| self.sweep_what_is_due(waker_needs_sweep.swap(false, Relaxed))).await;
                _ = self.tend_cache().await;
                sleep(SWEEP_TICK).await;
            }
        };
        let listen = async {
            loop {
                sleep(NOTICE / 3).await;
                self.insist(|| self.hear()).await;
            }
        };
        futures::join!(
            self.keep_waking(&waker_needs_sweep),
            sweep,
            listen,
            self.keep_counts(),
            self.keep_forgetting_cancels()
        );
    }

    /// Catches up with erasures, cancels and purges.
    pub(crate) async fn hear(&self) -> Result<()> {
        futures::try_join!(self.hear_of_erasures(), self.hear_of_cancels()).map(drop)
    }

    /// What a pool must know before it takes a job, however long the servers are away. Gives the lanes.
    pub async fn catch_up(&self) -> Vec<Lane> {
        futures::join!(self.insist(|| self.lanes()), self.insist(|| self.restore_cancels())).0
    }

    /// One round of the upkeep that must not wait for a worker to come back: the sweeps, and the dead letters' retention.
    pub async fn tend(&self) -> Result<()> {
        self.sweep_what_is_due(false).await
    }

    async fn sweep_what_is_due(&self, waker_needs_sweep: bool) -> Result<()> {
        self.expire_dead().await?;
        let epoch = self.store.epoch().await?;
        for shelf in Shelf::ALL {
            let (tally, (_, row)) =
                (self.store.tally(&self.queue, shelf).await?, self.sweep_row(shelf).await?);
            if row.is_due(&epoch, tally, waker_needs_sweep && shelf == Shelf::Waiting, self.now()) {
                self.try_sweep(shelf, &mut Errand::default()).await?;
            }
        }
        Ok(())
    }

    /// If the store may have lost data, rebuilds its indexes from the broker. It needs no worker.
    pub async fn restore(&self) -> Result<()> {
        self.presences().await?; // Sets the clock.
        let epoch = self.store.epoch().await?;
        for shelf in Shelf::ALL {
            let began = Instant::now();
            while self.sweep_row(shelf).await?.1.may_have_lost(&epoch)
                && !self.try_sweep(shelf, &mut Errand::default()).await?
            {
                wait_for_sweeper(shelf, began).await?;
            }
        }
        Ok(())
    }

    /// Sweeps as soon as no one else does.
    pub(crate) async fn sweep(&self, shelf: Shelf, errand: &mut Errand<'_>) -> Result<()> {
        let began = Instant::now();
        while !self.try_sweep(shelf, errand).await? {
            wait_for_sweeper(shelf, began).await?;
        }
        Ok(())
    }

    async fn sweep_row(&self, shelf: Shelf) -> Result<(Stamp, SweepRow)> {
        let row = self.reads.call(format!("sweep:{shelf}")).await?;
        Ok(row.map_or((Stamp::VACANT, SweepRow::default()), |row| {
            (row.stamp, decode(&row.value).unwrap_or_default())
        }))
    }

    pub(crate) async fn lease_sweep(&self, shelf: Shelf) -> Result<Option<SweepLease>> {
        let (stamp, row) = self.sweep_row(shelf).await?;
        if self.now() < row.leased_until {
            return Ok(None);
        }
        let mut lease = SweepLease { shelf, stamp, row, epoch: self.store.epoch().await?, began: self.now() };
        // This drops an index of which evictions have left only a part.
        self.store.tally(&self.queue, shelf).await?;
        Ok(self.save(&mut lease, SWEEP_LEASE).await?.then_some(lease))
    }

    pub(crate) async fn renew_sweep(&self, lease: &mut SweepLease) -> Result<()> {
        let is_held = self.save(lease, SWEEP_LEASE).await?;
        is_held.then_some(()).ok_or_else(|| {
            Error::Unavailable(format!("the sweep of the {} shelf lost its lease", lease.shelf))
        })
    }

    pub(crate) async fn release_sweep(&self, mut lease: SweepLease, is_complete: bool) -> Result<()> {
        if is_complete {
            let (ended, followed_loss) = (self.now(), lease.row.may_have_lost(&lease.epoch));
            lease.row.last = Some(LastPass {
                epoch: lease.epoch.clone(),
                ended,
                took: ended.since(lease.began),
                followed_loss,
            });
        }
        self.save(&mut lease, Duration::ZERO).await.map(drop)
    }

    async fn save(&self, lease: &mut SweepLease, hold_for: Duration) -> Result<bool> {
        lease.row.leased_until = self.now() + hold_for;
        let saved =
            self.swap(format!("sweep:{}", lease.shelf), lease.stamp, Some(encode(&lease.row)), None).await?;
        Ok(saved.map(|stamp| lease.stamp = stamp).is_some())
    }

    /// Takes or renews the right to send due jobs on.
    pub(crate) async fn lease(&self, name: &str, held: Option<Stamp>) -> Result<Option<Stamp>> {
        self.swap(name.into(), held.unwrap_or(Stamp::VACANT), Some(Vec::new()), Some(SENDER_LEASE)).await
    }

    pub(crate) async fn release(&self, name: &str, held: Stamp) -> Result<()> {
        self.swap(name.into(), held, None, None).await.map(drop)
    }

    /// Replaces a row that has the stamp `from`, and returns its new stamp.
    pub(crate) async fn swap(
        &self,
        key: String,
        from: Stamp,
        value: Option<Vec<u8>>,
        ttl: Option<Duration>,
    ) -> Result<Option<Stamp>> {
        let (stamp, change) = swap(key, from, value, ttl, false);
        Ok((self.writes.call(change).await? == Written::Applied).then_some(stamp))
    }
}

async fn wait_for_sweeper(shelf: Shelf, since: Instant) -> Result<()> {
    if since.elapsed() > SWEEP_WAIT {
        return Err(Error::Unavailable(format!(
            "another process has held the {shelf} shelf for {SWEEP_WAIT:?}"
        )));
    }
    sleep(WAKE_TICK).await;
    Ok(())
}
