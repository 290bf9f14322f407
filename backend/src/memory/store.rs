use super::{limits::Limits, pile::MemoryPile, shelf::ShelfIndex};
use crate::{
    Allowance, Change, Entry, Expect, Pile, Piled, Position, Row, RowWrite, Set, Spent, Stamp, Store, Tally,
    Written, store::announcements,
};
use async_trait::async_trait;
use backstop_guards::Pace;
use backstop_job::{Digest, JobId, Result, Shelf, Timestamp};
use bytes::Bytes;
use futures::{
    StreamExt,
    channel::mpsc::{UnboundedSender, unbounded},
    stream::BoxStream,
};
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, SystemTime},
};
use tokio::time::Instant;

type Roster = BTreeMap<String, (Timestamp, Bytes)>;

pub(crate) struct MemoryStore {
    /// Time runs on tokio's clock from here, so tests can pause it.
    started: (Timestamp, Instant),
    queues: Mutex<HashMap<String, QueueData>>,
    rosters: Mutex<HashMap<String, Roster>>,
    limits: Mutex<Limits>,
}

#[derive(Default)]
struct QueueData {
    rows: HashMap<String, (Row, Timestamp)>,
    /// Expired rows are cleared out whenever the rows have doubled.
    clear_out_at: usize,
    shelves: HashMap<Shelf, ShelfIndex>,
    counters: HashMap<String, i64>,
    counts: HashMap<u64, u64>,
    piles: HashMap<String, MemoryPile>,
    watchers: Vec<UnboundedSender<Vec<u64>>>,
}

impl MemoryStore {
    pub fn new() -> Self {
        let wall_time = Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            started: (wall_time, Instant::now()),
            queues: Mutex::default(),
            rosters: Mutex::default(),
            limits: Mutex::default(),
        }
    }

    fn with<T>(&self, queue: &str, act: impl FnOnce(&mut QueueData, Timestamp) -> T) -> Result<T> {
        Ok(act(self.queues.lock().entry(queue.into()).or_default(), self.now()))
    }
}

impl QueueData {
    fn row(&self, key: &str, now: Timestamp) -> Option<&Row> {
        self.rows.get(key).filter(|(_, expires)| now < *expires).map(|(row, _)| row)
    }

    fn shelf(&mut self, shelf: Shelf) -> &mut ShelfIndex {
        self.shelves.entry(shelf).or_default()
    }

    fn pile(&mut self, pile: &str) -> &mut MemoryPile {
        self.piles.entry(pile.into()).or_default()
    }

    fn apply(&mut self, change: &Change, now: Timestamp) -> Written {
        if let Some(write) = &change.row {
            let current = self.row(&write.key, now);
            if !is_met(write, current) {
                return Written::Refused(current.cloned());
            }
        }
        if !change.entries.iter().all(|write| self.shelf(write.shelf).has_room_for(write)) {
            return Written::Full;
        }
        change.entries.iter().for_each(|write| self.shelf(write.shelf).put(write, now));
        if let Some(RowWrite { key, row, ttl, .. }) = &change.row {
            let expires = ttl.map_or(Timestamp::MAX, |ttl| now + ttl);
            match row {
                Some(row) => self.rows.insert(key.clone(), (row.clone(), expires)),
                None => self.rows.remove(key),
            };
        }
        Written::Applied
    }
}

fn is_met(write: &RowWrite, current: Option<&Row>) -> bool {
    let stamp = current.map_or(Stamp::VACANT, |row| row.stamp);
    let is_repeat = stamp != Stamp::VACANT && write.row.as_ref().is_some_and(|row| row.stamp == stamp);
    is_repeat
        || match write.expect {
            Expect::Absent => current.is_none(),
            Expect::Stamp(expected) => stamp == expected,
        }
}

#[async_trait]
impl Store for MemoryStore {
    fn now(&self) -> Timestamp {
        self.started.0 + self.started.1.elapsed()
    }

    fn clock_lag(&self) -> Option<Duration> {
        Some(Duration::from_millis(2))
    }

    async fn write(&self, queue: &str, changes: &[Change]) -> Result<Vec<Written>> {
        self.with(queue, |data, now| {
            if data.rows.len() > data.clear_out_at {
                data.rows.retain(|_, (_, expires)| now < *expires);
                data.clear_out_at = 2 * data.rows.len() + 1000;
            }
            let written = changes.iter().map(|change| data.apply(change, now)).collect();
            let digests: Vec<_> = announcements(changes).collect();
            if !digests.is_empty() {
                data.watchers.retain(|watcher| watcher.unbounded_send(digests.clone()).is_ok());
            }
            written
        })
    }

    async fn read(&self, queue: &str, keys: &[String]) -> Result<Vec<Option<Row>>> {
        self.with(queue, |data, now| keys.iter().map(|key| data.row(key, now).cloned()).collect())
    }

    async fn scan(&self, queue: &str, _: u64) -> Result<(Vec<(String, Row)>, u64)> {
        self.with(queue, |data, now| {
            (data.rows.keys().filter_map(|key| Some((key.clone(), data.row(key, now)?.clone()))).collect(), 0)
        })
    }

    async fn watch(&self, queue: &str) -> Result<BoxStream<'static, Vec<u64>>> {
        let (watcher, digests) = unbounded();
        self.with(queue, |data, _| data.watchers.push(watcher)).map(|()| digests.boxed())
    }

    async fn entries(&self, queue: &str, shelf: Shelf, ids: &[JobId]) -> Result<Vec<Option<Entry>>> {
        self.with(queue, |data, _| ids.iter().map(|id| data.shelf(shelf).get(id)).collect())
    }

    async fn page(
        &self,
        queue: &str,
        shelf: Shelf,
        after: Option<Position>,
        until: Timestamp,
        most: usize,
    ) -> Result<Vec<Entry>> {
        self.with(queue, |data, _| data.shelf(shelf).page(after, until, most))
    }

    async fn members(&self, queue: &str, shelf: Shelf, set: Set, most: usize) -> Result<Vec<JobId>> {
        self.with(queue, |data, _| data.shelf(shelf).members(set, most))
    }

    async fn groups(
        &self,
        queue: &str,
        shelf: Shelf,
        after: (Digest, JobId),
    ) -> Result<Vec<(Digest, JobId)>> {
        self.with(queue, |data, _| data.shelf(shelf).groups(after))
    }

    async fn tally(&self, queue: &str, shelf: Shelf) -> Result<Tally> {
        self.with(queue, |data, _| data.shelf(shelf).tally())
    }

    async fn drop_retired(&self, queue: &str, shelf: Shelf, before: Timestamp) -> Result<()> {
        self.with(queue, |data, _| data.shelf(shelf).drop_retired(before))
    }

    async fn roster(
        &self,
        name: &str,
        member: Option<(&str, &[u8], Duration)>,
    ) -> Result<Vec<(String, Bytes)>> {
        let now = self.now();
        let mut rosters = self.rosters.lock();
        let roster = rosters.entry(name.into()).or_default();
        roster.extend(member.map(|(id, value, ttl)| (id.into(), (now + ttl, Bytes::copy_from_slice(value)))));
        roster.retain(|_, (expires, _)| now < *expires);
        Ok(roster.iter().map(|(id, (_, value))| (id.clone(), value.clone())).collect())
    }

    async fn add(&self, queue: &str, counter: &str, amount: i64) -> Result<i64> {
        self.with(queue, |data, _| {
            let value = data.counters.entry(counter.into()).or_default();
            *value += amount;
            *value
        })
    }

    async fn count(&self, queue: &str, changes: &[(u64, i64)]) -> Result<Vec<u64>> {
        self.with(queue, |data, _| {
            let change = |(name, amount): &(u64, i64)| {
                let count = data.counts.remove(name).unwrap_or_default().saturating_add_signed(*amount);
                data.counts.extend((count > 0).then_some((*name, count)));
                count
            };
            changes.iter().map(change).collect()
        })
    }

    async fn reset_counts(&self, queue: &str) -> Result<()> {
        self.with(queue, |data, _| data.counts.clear())
    }

    async fn pace(&self, name: &str, pace: Pace, longest: Duration) -> Result<Result<Duration, Duration>> {
        Ok(self.limits.lock().pace(name, pace, longest, self.started.1.elapsed()))
    }

    async fn line_up(&self, name: &str, holder: u64, ttl: Duration) -> Result<u64> {
        Ok(self.limits.lock().line_up(name, holder, ttl, self.now()))
    }

    async fn spend(&self, name: &str, amount: u64, allowances: &[Allowance]) -> Result<Spent> {
        Ok(self.limits.lock().spend(name, amount, allowances, self.now()))
    }

    async fn pile_get(&self, queue: &str, pile: &str, keys: &[Digest]) -> Result<Vec<Option<Bytes>>> {
        self.with(queue, |data, _| data.pile(pile).get(keys))
    }

    async fn pile_put(&self, queue: &str, pile: Pile, values: &[(Digest, Bytes)]) -> Result<()> {
        self.with(queue, |data, now| data.pile(pile.name).put(values, pile, now))
    }

    async fn pile_page(&self, queue: &str, pile: &str, after: u64) -> Result<Vec<Piled>> {
        self.with(queue, |data, _| data.pile(pile).page(after))
    }

    async fn epoch(&self) -> Result<String> {
        Ok(String::new())
    }

    async fn clear(&self, queue: &str) -> Result<()> {
        self.queues.lock().remove(queue);
        Ok(())
    }
}
