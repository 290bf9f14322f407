//! When to stop waiting for a row, so that the command always ends.

use backstop_job::{Cause, Outcome, Result, ServedBy, State};
use backstop_moderation::{Moderate, Verdict};
use backstop_producer::Ticket;
use std::{cell::Cell, time::Duration};
use tokio::time::Instant;

/// Lets a job whose patience has just ended reach review first.
const GRACE: Duration = Duration::from_secs(2);

pub struct Patience {
    pub limit: Duration,
    /// Since when rows have waited with no answer from the primary. A long file pays for an outage once, not for each window.
    silent_since: Cell<Option<Instant>>,
    has_given_up: Cell<bool>,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        Self { limit, silent_since: Cell::default(), has_given_up: Cell::default() }
    }

    /// A job outwaits its patience by up to a sixth for a call that is nearly due.
    pub fn longest_wait(&self) -> Duration {
        self.limit.saturating_add(self.limit / 6).saturating_add(GRACE)
    }

    /// From now on, every row is taken as it stands.
    pub fn give_up(&self) {
        self.has_given_up.set(true);
    }

    pub fn has_given_up(&self) -> bool {
        self.has_given_up.get()
    }

    pub async fn wait(&self, ticket: &Ticket<Moderate>) -> Result<Outcome<Verdict>> {
        loop {
            let outcome = self.wait_once(ticket).await?;
            // A row that waits for its turn under a limit is not held up by an outage.
            let is_moving = self.silent_since.get().is_none_or(|since| since.elapsed() < self.longest_wait());
            if outcome.cause != Some(Cause::Deferred) || !is_moving || self.has_given_up() {
                return Ok(outcome);
            }
        }
    }

    async fn wait_once(&self, ticket: &Ticket<Moderate>) -> Result<Outcome<Verdict>> {
        let waiting_since = Cell::new(None);
        let start = |since: &Cell<Option<Instant>>| {
            let start = since.get().unwrap_or_else(Instant::now);
            since.set(Some(start));
            start
        };
        let outcome = ticket.wait_until(|state| match state {
            _ if self.has_given_up() => true,
            State::Queued | State::Running | State::Unknown => false,
            State::Waiting => {
                start(&waiting_since).min(start(&self.silent_since)).elapsed() >= self.longest_wait()
            }
            _ => true,
        });
        outcome.await.inspect(|outcome| {
            if outcome.served_by == Some(ServedBy::Primary) {
                self.silent_since.set(None);
            }
        })
    }
}
