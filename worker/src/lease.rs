//! Whether a pool's claims can be counted on. One that was frozen, or cut off from the store, may have lost its jobs to
//! others, who may have finished them.

use backstop_ledger::LEASE;
use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Lease(Mutex<Option<Term>>);

/// A run of heartbeats with no gap in which the pool seemed gone.
#[derive(Clone, Copy)]
struct Term {
    pool: u64,
    began: Instant,
    last_beat: Instant,
}

impl Lease {
    /// Notes that the store has taken a heartbeat that was `sent` then.
    pub fn note_beat(&self, pool: u64, sent: Instant) {
        let mut term = self.0.lock();
        let unbroken = term.filter(|term| term.pool == pool && term.last_beat.elapsed() < LEASE);
        *term = Some(Term {
            pool,
            began: unbroken.map_or_else(Instant::now, |term| term.began),
            last_beat: sent,
        });
    }

    /// Whether a claim from that time still holds.
    pub fn has_held_since(&self, claimed: Instant) -> bool {
        self.0.lock().is_some_and(|term| term.began <= claimed && term.last_beat.elapsed() < LEASE)
    }
}
