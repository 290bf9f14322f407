//! Identical content in flight makes one call: in a pool through a list of followers, and in the fleet
//! through a row in the store and the cache.

use crate::run::{Found, Missed, Run};
use backstop_job::{Digest, Failure};
use backstop_ledger::Flight;
use futures::future::join_all;
use parking_lot::Mutex;
use std::{
    collections::{HashMap, hash_map::Entry},
    time::Duration,
};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

const LOOKS: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(250));

type Asked = Result<Found, Missed>;

/// The jobs that wait on another's call, by content.
#[derive(Default)]
pub(crate) struct Flights(Mutex<HashMap<Digest, Vec<oneshot::Sender<Asked>>>>);

pub(crate) enum Role<'a> {
    Lead(Lead<'a>),
    /// It fails if the lead is dropped.
    Follow(oneshot::Receiver<Asked>),
}

pub(crate) struct Lead<'a>(&'a Flights, Option<Digest>);

impl Flights {
    pub fn join(&self, key: Digest) -> Role<'_> {
        match self.0.lock().entry(key) {
            Entry::Vacant(entry) => _ = entry.insert(Vec::new()),
            Entry::Occupied(entry) => {
                let (sender, shared) = oneshot::channel();
                entry.into_mut().push(sender);
                return Role::Follow(shared);
            }
        }
        Role::Lead(Lead(self, Some(key)))
    }
}

impl Lead<'_> {
    pub fn share(mut self, asked: Asked) -> Asked {
        self.followers().into_iter().for_each(|follower| _ = follower.send(asked.clone()));
        asked
    }

    fn followers(&mut self) -> Vec<oneshot::Sender<Asked>> {
        self.1.take().and_then(|key| self.0.0.lock().remove(&key)).unwrap_or_default()
    }
}

impl Drop for Lead<'_> {
    fn drop(&mut self) {
        self.followers();
    }
}

impl Run<'_> {
    /// Followers share their lead's refusal too, so they must be under the same limits and settings.
    pub fn flight_key(&self, cache_key: Digest) -> Digest {
        let subject = self.job.job.subject.as_deref().filter(|_| self.tuning.settings.per_subject.is_set());
        Digest::of(&[
            &cache_key.0,
            &self.tuning.version.to_le_bytes(),
            subject.unwrap_or_default().as_bytes(),
        ])
    }

    /// Calls, unless another pool does so first.
    pub async fn call_for_the_fleet(&mut self, key: Digest) -> Result<Found, Failure> {
        let (ledger, began, since) = (&self.pool.ledger, self.pool.ledger.now(), Instant::now());
        let mut taken = ledger.take_flight(key).await;
        let flight = loop {
            if let Some(flight) = taken {
                break flight;
            }
            let _waiting = self.pool.signs.waits.enter();
            sleep((since.elapsed() / 5).clamp(LOOKS.0, LOOKS.1)).await;
            // The other pool caches its answer before it lets go.
            taken = ledger.take_flight(key).await;
            if let Some(cached) =
                self.look_up().await.filter(|cached| self.is_fresh(cached) || cached.at >= began)
            {
                join_all(taken.map(|flight| ledger.end_flight(flight))).await;
                return Ok(Found::Known(cached.answer));
            }
        };
        let stays_fresh = self.tuning.settings.cache_fresh > Flight::LAPSES_IN;
        let answer = tokio::select! {
            biased;
            answer = self.call_and_remember() => answer,
            never = ledger.keep_flight(flight) => match never {},
        };
        // Left to lapse, it also stops a pool that looked in the cache a moment too soon.
        if answer.is_err() || !stays_fresh || !self.follow_ups.is_empty() {
            ledger.end_flight(flight).await;
        }
        answer
    }
}
