//! When a new job may start, and by when it must have.

use crate::problem::{Problem, Result};
use backstop_job::{Error, Job, Time};
use backstop_producer::Enqueue;
use schemars::JsonSchema;
use serde::Deserialize;
use std::time::Duration;

/// Seconds, which may have a fraction, up to 400 days.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub(super) struct Seconds(#[schemars(range(min = 0, max = 34_560_000))] f64);

/// Each end, as a time from the start or on the clock.
pub(super) struct Timing {
    pub start: (Option<Seconds>, Option<Time>),
    pub end: (Option<Seconds>, Option<Time>),
}

impl Timing {
    pub fn of<J: Job>(self, job: Enqueue<J>) -> Result<Enqueue<J>> {
        let both = |names| Err(Problem::of_job(Error::Invalid(format!("give either {names}, not both"))));
        let job = match self.start {
            (Some(_), Some(_)) => return both("delay_s or run_at"),
            (Some(Seconds(delay)), _) => job.delay(Duration::from_secs_f64(delay)),
            (_, at) => at.into_iter().fold(job, Enqueue::run_at),
        };
        match self.end {
            (Some(_), Some(_)) => both("expire_after_s or deadline"),
            (Some(Seconds(life)), _) => Ok(job.expire_after(Duration::from_secs_f64(life))),
            (_, deadline) => Ok(deadline.into_iter().fold(job, Enqueue::deadline)),
        }
    }
}
