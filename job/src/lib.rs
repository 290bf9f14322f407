//! Backstop's vocabulary: what a job is, how it travels, how it can fail and what comes of it.
//!
//! Nothing here does I/O. Start with [`Job`], then [`Envelope`] and [`Outcome`].

mod envelope;
mod error;
mod event;
mod failure;
mod gist;
mod ids;
mod job;
mod outcome;
mod parked;
mod payload;
mod settings;
mod time;

pub use envelope::{Attempt, Envelope, Header, MAX_DELAY, MAX_PACK, Priority, Turn};
pub use error::{Error, Result};
pub use event::{Event, EventKind, Report};
pub use failure::{Failure, FailureKind};
pub use gist::gist_of_error;
pub use ids::{Digest, JobId};
pub use job::{AnyJob, Job};
pub use outcome::{Answer, Outcome, Progress, ServedBy, State};
pub use parked::{Cause, Parked, Shelf};
pub use payload::{Json, canonical_json};
pub use settings::alerts::*;
pub use settings::*;
pub use time::{Time, Timestamp};
