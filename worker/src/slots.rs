//! A pool's slots: one for each job that it runs at once. Jobs wait for them in a [`FairLine`].

use backstop_backend::key_digest;
use backstop_guards::{FairLine, Rank, Share};
use backstop_job::{Header, Priority, QueueSettings};
use backstop_ledger::Track;
use parking_lot::{Mutex, MutexGuard, RwLock};
use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};
use tokio::sync::oneshot;

#[derive(Default)]
pub(crate) struct Slots {
    shared: Section,
    dedicated: RwLock<BTreeMap<String, Section>>,
    is_closed: AtomicBool,
}

/// The slots that tenants share, or those of one tenant's own pool.
#[derive(Clone, Default)]
pub(crate) struct Section(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    size: usize,
    taken: usize,
    is_closed: bool,
    /// Counts the times that long waiters were turned away.
    round: u64,
    line: FairLine<Waiter>,
    /// Jobs that have been through the line already.
    ahead: VecDeque<Waiter>,
}

struct Waiter {
    slots: usize,
    since_round: u64,
    reply: oneshot::Sender<Held>,
}

/// Slots, until it is dropped.
pub(crate) struct Held {
    section: Section,
    slots: usize,
    share: Option<Share>,
}

/// Whose share of the slots a job from this track counts against.
pub(crate) fn share_of(job: &Header, track: Track, settings: &QueueSettings) -> Share {
    let rank = match job.priority {
        _ if track == Track::Replay => Rank::Last,
        Priority::High => Rank::High,
        Priority::Normal => Rank::Normal,
        Priority::Low => Rank::Low,
    };
    let weight = job.tenant.as_ref().and_then(|tenant| settings.tenants.get(tenant)?.weight).unwrap_or(1);
    Share { rank, tenant: job.tenant.as_deref().map_or(0, key_digest), weight }
}

impl Slots {
    pub fn of(&self, job: &Header) -> Section {
        let own = job.tenant.as_ref().and_then(|tenant| self.dedicated.read().get(tenant).cloned());
        own.unwrap_or_else(|| self.shared.clone())
    }

    /// Gives each dedicated tenant its part of `capacity`, and the others the rest.
    pub fn resize(&self, mut capacity: usize, settings: &QueueSettings) {
        let (per_call, mut dedicated) = (capacity / settings.concurrency, self.dedicated.write());
        let mut before = std::mem::take(&mut *dedicated);
        for (tenant, calls) in settings.dedicated() {
            let section = before.remove(tenant).unwrap_or_default();
            section.change(|state| (state.size, state.is_closed) = (calls * per_call, self.is_closed()));
            dedicated.insert(tenant.into(), section);
            capacity -= calls * per_call;
        }
        before.values().for_each(|section| section.change(State::close));
        self.shared.change(|state| state.size = capacity);
    }

    /// How many are taken, and how many there are.
    pub fn load(&self) -> (usize, usize) {
        let (mut taken, mut size) = (0, 0);
        self.change_each(|state| (taken, size) = (taken + state.taken, size + state.size));
        (taken, size)
    }

    /// Turns away every job that waits now.
    pub fn turn_away_all(&self) {
        self.change_each(|state| state.turn_away_before(u64::MAX));
    }

    /// Turns away the jobs that were waiting already when this was last called.
    pub fn turn_away_long_waiters(&self) {
        self.change_each(|state| {
            state.turn_away_before(state.round);
            state.round += 1;
        });
    }

    /// Turns away every job that has not started, from now on.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
        self.change_each(State::close);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    fn change_each(&self, mut change: impl FnMut(&mut State)) {
        self.dedicated.read().values().chain([&self.shared]).for_each(|section| section.change(&mut change));
    }
}

impl Section {
    pub fn size(&self) -> usize {
        self.0.lock().size
    }

    /// Waits in line. `None` if it is turned away.
    pub async fn take(self, share: Share) -> Option<Held> {
        let held = {
            let mut state = self.0.lock();
            if state.is_closed {
                return None;
            } else if state.taken < state.size && state.ahead.is_empty() {
                state.taken += 1;
                state.line.start(share);
                drop(state);
                return Some(Held { section: self, slots: 1, share: Some(share) });
            }
            let (waiter, held) = state.waiter(1);
            state.line.join(share, waiter);
            held
        };
        held.await.ok()
    }

    /// Takes this many before anyone in line. `None` if it is turned away.
    pub async fn take_ahead(&self, slots: usize) -> Option<Held> {
        let held = self.change(|state| {
            let (waiter, held) = state.waiter(slots);
            state.ahead.extend((!state.is_closed).then_some(waiter));
            held
        });
        held.await.ok()
    }

    /// Gives out whatever slots a change leaves free, so that none is free while a job is in line.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.lock();
        let result = change(&mut state);
        while let Some((share, Waiter { slots, reply, .. })) = state.start_next() {
            // If the waiter has just gone, its slots are dropped here, which takes the lock.
            MutexGuard::unlocked(&mut state, || _ = reply.send(Held { section: self.clone(), slots, share }));
        }
        result
    }
}

impl State {
    fn waiter(&self, slots: usize) -> (Waiter, oneshot::Receiver<Held>) {
        let (reply, held) = oneshot::channel();
        (Waiter { slots, since_round: self.round, reply }, held)
    }

    fn start_next(&mut self) -> Option<(Option<Share>, Waiter)> {
        while self.taken + self.ahead.front().map_or(1, |first| first.slots) <= self.size {
            let (share, waiter) = match self.ahead.pop_front() {
                Some(waiter) => (None, waiter),
                None => self.line.start_next().map(|(share, waiter)| (Some(share), waiter))?,
            };
            if !waiter.reply.is_closed() {
                self.taken += waiter.slots;
                return Some((share, waiter));
            }
            share.into_iter().for_each(|share| self.line.end(share));
        }
        None
    }

    fn turn_away_before(&mut self, round: u64) {
        self.line.retain(|waiter| waiter.since_round >= round);
        self.ahead.retain(|waiter| waiter.since_round >= round);
    }

    fn close(&mut self) {
        self.is_closed = true;
        self.turn_away_before(u64::MAX);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.section.change(|state| {
            state.taken -= self.slots;
            self.share.into_iter().for_each(|share| state.line.end(share));
        });
    }
}
