//! How a handler's [`Task`](crate::Task) reaches back to its pool.

use crate::lease::Lease;
use backstop_job::{Failure, JobId, Progress, Result};
use backstop_ledger::{FollowUp, Ledger};
use backstop_producer::Producer;
use parking_lot::Mutex;
use std::{collections::HashMap, fmt, sync::Arc};

const MAX_FOLLOW_UPS: usize = 10_000;
/// They lie in the job's record until they are confirmed.
const MAX_FOLLOW_UP_BYTES: usize = 16 << 20;

/// What all of a pool's calls share.
pub(crate) struct Hooks {
    pub ledger: Arc<Ledger>,
    pub producer: Producer,
    pub board: Arc<Board>,
    pub lease: Arc<Lease>,
}

/// Progress that handlers have posted, and their runs are yet to write down: in this round, and in the last.
#[derive(Default)]
pub(crate) struct Board(Mutex<[HashMap<JobId, Progress>; 2]>);

/// Checking a follow-up needs the runtime, which a handler's own threads may lack, so it waits for the reply.
type Unchecked = Box<dyn FnOnce() -> Result<FollowUp> + Send>;

/// One job's link to its pool, for one call.
pub struct Link {
    pub(crate) hooks: Arc<Hooks>,
    follow_ups: Mutex<Vec<Unchecked>>,
}

impl Board {
    pub fn post(&self, job: JobId, progress: Progress) {
        self.0.lock()[0].insert(job, progress);
    }

    pub fn take(&self, job: JobId) -> Option<Progress> {
        let [latest, earlier] = self.0.lock().each_mut().map(|posts| posts.remove(&job));
        latest.or(earlier)
    }

    /// Drops what no run has come for.
    pub fn turn_over(&self) {
        let posts = &mut *self.0.lock();
        posts[1] = std::mem::take(&mut posts[0]);
    }
}

impl Link {
    pub(crate) fn new(hooks: &Arc<Hooks>) -> Arc<Self> {
        Arc::new(Self { hooks: Arc::clone(hooks), follow_ups: Mutex::default() })
    }

    pub(crate) fn add(&self, follow_up: Unchecked) {
        let mut follow_ups = self.follow_ups.lock();
        if follow_ups.len() <= MAX_FOLLOW_UPS {
            follow_ups.push(follow_up);
        }
    }

    pub(crate) fn take_follow_ups(&self) -> Result<Vec<FollowUp>, Failure> {
        let unchecked = std::mem::take(&mut *self.follow_ups.lock());
        let follow_ups = unchecked.into_iter().map(|check| check()).collect::<Result<Vec<_>>>();
        let follow_ups =
            follow_ups.map_err(|error| Failure::invalid(format!("a follow-up is refused: {error}")))?;
        within_limits(follow_ups)
    }
}

pub(crate) fn within_limits(follow_ups: Vec<FollowUp>) -> Result<Vec<FollowUp>, Failure> {
    let bytes: usize = follow_ups.iter().map(|job| job.envelope.payload.get().len()).sum();
    if follow_ups.len() > MAX_FOLLOW_UPS || bytes > MAX_FOLLOW_UP_BYTES {
        return Err(Failure::invalid(
            "a job may have 10,000 follow-ups, of 16 MiB in all (let some of them enqueue the rest)",
        ));
    }
    Ok(follow_ups)
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link").finish_non_exhaustive()
    }
}
