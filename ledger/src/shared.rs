//! Small values that a whole fleet agrees on, such as a provider's breaker.

use crate::format::{decode, encode};
use backstop_backend::{Backend, Change, Expect, Row, RowWrite, Stamp, Store, Written};
use backstop_job::Result;
use futures::StreamExt;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::{Serialize, de::DeserializeOwned};
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

/// Where the fleet's rows are. No queue can have this name.
pub(crate) const FLEET: &str = ":fleet";
/// Announcements can be missed, so workers also look this often.
const POLL: Duration = Duration::from_millis(500);
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// A write over the row that has the stamp `from`, and the stamp that it leaves.
pub(crate) fn swap(
    key: String,
    from: Stamp,
    value: Option<Vec<u8>>,
    ttl: Option<Duration>,
    announce: bool,
) -> (Stamp, Change) {
    let stamp = Stamp::fresh();
    let row = value.map(|value| Row { stamp, value: value.into() });
    let write = RowWrite { key, expect: Expect::Stamp(from), row, ttl, announce };
    (stamp, Change { row: Some(write), entries: Vec::new() })
}

/// Ticks whenever a [`Shared`] value or the live settings may have changed, for as long as it is polled.
pub async fn fleet_news(backend: &Backend, news: &watch::Sender<()>) {
    loop {
        if let Ok(mut changes) = backend.store.watch(FLEET).await {
            news.send_replace(());
            while !matches!(timeout(POLL, changes.next()).await, Ok(None)) {
                news.send_replace(());
            }
        }
        news.send_replace(());
        sleep(POLL).await;
    }
}

/// One process's copy of a value in the store. Of two copies the one with more changes wins, so a
/// store that lost the value gets it back, and with the store away each process goes on alone.
pub struct Shared<T> {
    store: Arc<dyn Store>,
    home: String,
    key: String,
    ttl: Option<Duration>,
    is_announced: bool,
    copy: Mutex<(u64, T)>,
    /// The stamp last seen. Holding it keeps this process's writes from racing each other.
    stamp: tokio::sync::Mutex<Stamp>,
}

impl<T: Serialize + DeserializeOwned + Clone + Default + PartialEq> Shared<T> {
    /// A copy that is the default until it is refreshed.
    pub fn new(backend: &Backend, key: String) -> Self {
        Self {
            store: Arc::clone(&backend.store),
            home: FLEET.into(),
            key,
            ttl: Some(KEPT_FOR),
            is_announced: true,
            copy: Mutex::default(),
            stamp: Stamp::VACANT.into(),
        }
    }

    /// A value that lasts as long as a queue, and is only ever polled.
    pub(crate) fn of_queue(backend: &Backend, queue: &str, key: &str) -> Self {
        Self { home: queue.into(), ttl: None, ..Self::new(backend, key.into()).unannounced() }
    }

    /// For a value that no worker needs to hear of.
    pub(crate) fn unannounced(self) -> Self {
        Self { is_announced: false, ..self }
    }

    /// The value as last heard.
    pub fn get(&self) -> MappedMutexGuard<'_, T> {
        MutexGuard::map(self.copy.lock(), |(_, value)| value)
    }

    /// Catches up with the store, or the store with this copy.
    pub async fn refresh(&self) {
        let mut stamp = self.stamp.lock().await;
        if let Ok(mut rows) = self.store.read(&self.home, std::slice::from_ref(&self.key)).await
            && self.adopt(rows.remove(0), &mut stamp)
        {
            let copy = self.copy.lock().clone();
            self.write(&copy, &mut stamp).await;
        }
    }

    /// Changes the value for all. `change` runs again if another process got there first.
    pub async fn update<R>(&self, change: impl Fn(&mut T) -> R) -> R {
        let mut stamp = self.stamp.lock().await;
        loop {
            let (changes, mut value) = self.copy.lock().clone();
            let result = change(&mut value);
            let next = (changes + 1, value);
            if next.1 == *self.get() {
                return result;
            } else if self.write(&next, &mut stamp).await {
                *self.copy.lock() = next;
                return result;
            }
        }
    }

    /// Like [`update`](Self::update), for a process that keeps no copy, and so must fail if the store does.
    pub(crate) async fn update_in_store<R>(&self, change: impl Fn(&mut T) -> Result<R>) -> Result<R> {
        loop {
            let row = self.store.read(&self.home, std::slice::from_ref(&self.key)).await?.remove(0);
            let stamp = row.as_ref().map_or(Stamp::VACANT, |row| row.stamp);
            let (changes, old): (u64, T) = row.map(|row| decode(&row.value)).transpose()?.unwrap_or_default();
            let mut next = (changes + 1, old.clone());
            let result = change(&mut next.1)?;
            if next.1 == old
                || self.store.write(&self.home, &[self.change(&next, stamp).1]).await? == [Written::Applied]
            {
                return Ok(result);
            }
        }
    }

    fn change(&self, copy: &(u64, T), over: Stamp) -> (Stamp, Change) {
        swap(self.key.clone(), over, Some(encode(copy)), self.ttl, self.is_announced)
    }

    /// Says whether to go on with this copy.
    async fn write(&self, copy: &(u64, T), stamp: &mut Stamp) -> bool {
        let (next, change) = self.change(copy, *stamp);
        match self.store.write(&self.home, &[change]).await.map(|mut written| written.remove(0)) {
            Ok(Written::Refused(row)) => {
                self.adopt(row, stamp);
                return false;
            }
            Ok(_) => *stamp = next,
            Err(_) => {}
        }
        true
    }

    /// Takes the store's value unless it is behind this copy, and says whether it is.
    fn adopt(&self, row: Option<Row>, stamp: &mut Stamp) -> bool {
        *stamp = row.as_ref().map_or(Stamp::VACANT, |row| row.stamp);
        let stored: (u64, T) = row.and_then(|row| decode(&row.value).ok()).unwrap_or_default();
        let mut copy = self.copy.lock();
        let is_behind = stored.0 < copy.0;
        if !is_behind {
            *copy = stored;
        }
        is_behind
    }
}
