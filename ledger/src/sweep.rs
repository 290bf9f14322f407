//! The sweep: one pass through a shelf's true copies. It indexes what the store lacks, drops what
//! is spent, and puts the rest back.

use crate::{
    Erasure, Ledger,
    cancel::CANCELLED,
    record::{Phase, Record, Standing, Stored, row_key, standing},
    shelf::{copy_message, read_copy},
    upkeep::SweepLease,
};
use backstop_backend::{Change, Delivery, Entry, Stamp, Subscription};
use backstop_job::{Cause, Error, Header, JobId, Parked, Result, Shelf};
use bytes::Bytes;
use futures::FutureExt;
use std::{collections::HashSet, time::Duration};
use tokio::time::timeout;

const WINDOW_BYTES: u64 = 128 << 20;
/// About what a parked job takes in memory, beside its payload.
const COPY_BYTES: usize = 2000;
/// The marker is always somewhere ahead, so this much silence means that the pass is broken.
pub(crate) const SILENCE: Duration = Duration::from_secs(10);

/// Work for a pass, beside its own.
#[derive(Default)]
pub(crate) struct Errand<'a> {
    /// Jobs to send round again. Each is taken off as it is sent.
    pub replay: HashSet<JobId>,
    /// Jobs to fetch. Each is taken off as it is found, and the pass ends early with the last, or with its arms full.
    pub fetch: HashSet<JobId>,
    pub fetched: Vec<(Parked, Bytes)>,
    pub erasure: Option<&'a Erasure>,
    /// The jobs whose copies that covered.
    pub erased: HashSet<JobId>,
}

impl Errand<'_> {
    /// A shelf goes round, so the next pass starts where this one ends.
    fn is_done(&self) -> bool {
        let bytes: usize = self.fetched.iter().map(|(_, payload)| payload.len() + COPY_BYTES).sum();
        bytes > 0 && self.fetch.is_empty() || bytes as u64 >= WINDOW_BYTES
    }
}

/// How far a pass got.
#[derive(Clone, Copy, PartialEq)]
enum Swept {
    /// Another sweeper holds copies.
    Nothing,
    /// As far as its errand needed.
    Part,
    Whole,
}

struct Pass<'a, 'b> {
    ledger: &'a Ledger,
    shelf: Shelf,
    id: u64,
    errand: &'a mut Errand<'b>,
    /// Copies that this pass has put back. Another of the same is a duplicate.
    kept: HashSet<(JobId, u32)>,
    /// Jobs that the index did not know.
    restored: u64,
}

/// What one batch of copies leads to, in the order in which it must happen.
#[derive(Default)]
struct Actions {
    tell: Vec<(Header, Stored)>,
    index: Vec<Change>,
    send_on: Vec<(Parked, Bytes)>,
    put_back: Vec<Bytes>,
}

impl Ledger {
    /// Sweeps a shelf, and says whether it did: one sweeper runs at a time.
    pub(crate) async fn try_sweep(&self, shelf: Shelf, errand: &mut Errand<'_>) -> Result<bool> {
        let Some(mut lease) = self.lease_sweep(shelf).await? else { return Ok(false) };
        let began = self.now();
        let mut pass =
            Pass { ledger: self, shelf, id: Stamp::fresh().0, errand, kept: HashSet::new(), restored: 0 };
        let swept = pass.run(&mut lease).await;
        if pass.restored > 0 {
            tracing::warn!(queue = %self.queue, %shelf, jobs = pass.restored, "the store had lost parked jobs; they are listed again");
        }
        if swept == Ok(Swept::Whole) {
            self.store.drop_retired(&self.queue, shelf, began).await?;
        }
        self.release_sweep(lease, swept == Ok(Swept::Whole)).await?;
        Ok(swept? != Swept::Nothing)
    }

    /// How many messages a pass may hold at once.
    pub(crate) fn window(&self) -> u64 {
        (WINDOW_BYTES / self.settings.max_payload.as_u64()).clamp(2, 2000)
    }
}

impl Pass<'_, '_> {
    async fn run(&mut self, lease: &mut SweepLease) -> Result<Swept> {
        let (ledger, name) = (self.ledger, self.ledger.shelf_name(self.shelf));
        match ledger.broker.depth(&name).await? {
            None => return Ok(Swept::Whole),
            // A frozen sweeper still holds copies that this pass would miss.
            Some(depth) if depth.consumers > 0 => return Ok(Swept::Nothing),
            Some(_) => {}
        }
        ledger.restore_cancels().await?;
        ledger.publish(&name, vec![copy_message(None, b"", self.id)]).await?;
        let window = ledger.window();
        let mut subscription = ledger.broker.subscribe(&name, window as u16).await?;
        let swept = self.until_marker(&mut *subscription, window as usize / 2, lease).await;
        subscription.close().await;
        swept
    }

    async fn until_marker(
        &mut self,
        copies: &mut dyn Subscription,
        batch: usize,
        lease: &mut SweepLease,
    ) -> Result<Swept> {
        let shelf = self.shelf;
        let broken = || Error::Unavailable(format!("the sweep of the {shelf} shelf was cut short"));
        let mut has_come_round = false;
        while !has_come_round && !self.errand.is_done() {
            let first = timeout(SILENCE, copies.next()).await.ok().flatten().ok_or_else(broken)?;
            let ready = std::iter::from_fn(|| copies.next().now_or_never().flatten());
            let (mut receipts, mut jobs, mut actions) = (Vec::new(), Vec::new(), Actions::default());
            for Delivery { body, receipt } in std::iter::once(first).chain(ready).take(batch) {
                match read_copy(&body) {
                    Ok((label, payload)) => match (label.parked, label.pass == self.id) {
                        (Some(parked), false) => jobs.push((parked, payload)),
                        // Without its marker, the pass would take what it put back for duplicates.
                        (Some(_), true) => return Err(broken()),
                        (None, is_ours) => has_come_round = is_ours,
                    },
                    // A newer Backstop may be able to read it.
                    Err(_) => actions.put_back.push(body),
                }
                receipts.push(receipt);
                if has_come_round {
                    break;
                }
            }
            // Renewed after the batch came, so none of it was put back by a later sweeper.
            self.ledger.renew_sweep(lease).await?;
            self.sort(jobs, &mut actions).await?;
            let (jobs, records): (Vec<_>, Vec<_>) = actions.tell.into_iter().unzip();
            let news = jobs.iter().zip(records).map(|(job, stored)| self.ledger.tell_if_owed(job, stored));
            futures::future::try_join_all(Vec::from_iter(news)).await?;
            self.ledger.store.write(&self.ledger.queue, &actions.index).await?;
            self.ledger.send_on(actions.send_on).await?;
            self.ledger.publish(&self.ledger.shelf_name(shelf), actions.put_back).await?;
            receipts.into_iter().for_each(|receipt| receipt.ack());
        }
        Ok(if has_come_round { Swept::Whole } else { Swept::Part })
    }

    async fn sort(&mut self, jobs: Vec<(Parked, Bytes)>, actions: &mut Actions) -> Result<()> {
        let Ledger { store, queue, .. } = self.ledger;
        let (ids, keys): (Vec<_>, Vec<_>) =
            jobs.iter().map(|(parked, _)| (parked.job.id, row_key(&parked.job))).unzip();
        let (entries, rows) =
            futures::try_join!(store.entries(queue, self.shelf, &ids), store.read(queue, &keys))?;
        for (((parked, payload), entry), row) in jobs.into_iter().zip(entries).zip(rows) {
            self.sort_one(parked, payload, entry, Stored::read(row).ok().flatten(), actions);
        }
        Ok(())
    }

    fn sort_one(
        &mut self,
        parked: Parked,
        payload: Bytes,
        entry: Option<Entry>,
        stored: Option<Stored>,
        actions: &mut Actions,
    ) {
        let (ledger, job) = (self.ledger, &parked.job);
        let only = |entry| Change { row: None, entries: vec![entry] };
        actions.tell.extend(
            stored
                .iter()
                .filter(|stored| stored.owes_news_of(job))
                .map(|stored| (job.clone(), stored.clone())),
        );
        if self.errand.erasure.is_some_and(|erasure| erasure.covers_copy(&ledger.queue, &parked, &payload)) {
            self.errand.erased.insert(job.id);
            return actions.index.push(only(ledger.retirement(self.shelf, job.id, job.step)));
        }
        if entry.as_ref().is_some_and(|entry| entry.step > job.step) || !self.kept.insert((job.id, job.step))
        {
            return;
        }
        let holds_key = parked.cause.holds_key();
        let standing = standing(stored.as_ref(), job);
        if holds_key && standing == Standing::Spent {
            return actions.index.push(only(ledger.retirement(self.shelf, job.id, job.step)));
        }

        // The store has lost its cancel.
        if holds_key && ledger.is_cancelled(job.id) {
            if stored.as_ref().is_none_or(|stored| stored.record.id == job.id) {
                let record = Record::of(job, Phase::Cancelled { reason: CANCELLED.into() });
                actions.index.push(ledger.replace(row_key(job), stored.as_ref(), Stamp::fresh(), &record));
            }
            return actions.index.push(only(ledger.retirement(self.shelf, job.id, job.step)));
        }
        // A dead letter does not take its key back from a later job.
        let is_dead = self.shelf == Shelf::Dead;
        let is_taken = is_dead && stored.as_ref().is_some_and(|stored| stored.record.id != job.id);
        if holds_key && standing == Standing::Ahead && !is_taken {
            actions.index.push(ledger.replace(
                row_key(job),
                stored.as_ref(),
                Stamp::fresh(),
                &Record::of_parked(&parked),
            ));
        }
        let indexed = entry.filter(|entry| entry.step == job.step).and_then(|entry| entry.content);
        self.restored += u64::from(indexed.is_none());
        let lacks_payload = indexed.is_none_or(|content| content.payload.is_none());
        let is_due = self.shelf == Shelf::Waiting && lacks_payload && parked.at <= ledger.now();
        // One that has lost its key goes round to be told so.
        if is_due || self.errand.replay.remove(&job.id) || standing == Standing::Conflict && !is_dead {
            return actions.send_on.push((parked, payload));
        }

        if lacks_payload {
            let room = (parked.cause == Cause::Outage).then_some(u64::from(u32::MAX));
            actions.index.push(only(ledger.listing(&parked, payload.clone(), room)));
        }
        actions.put_back.push(copy_message(Some(&parked), &payload, self.id));
        if self.errand.fetch.remove(&job.id) {
            self.errand.fetched.push((parked, payload));
        }
    }
}
