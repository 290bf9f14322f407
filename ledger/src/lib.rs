//! Every change of a job's state, written once for both backends.
//!
//! The broker holds the true copy of each unfinished job. The store holds a *record* under each
//! key and an index of the parked. Two rules keep them safe together: a copy is let go only after
//! its successor is confirmed, and of two copies the higher step wins.
//!
//! Start with `record.rs`, then follow a job: `enqueue`, `claim`, `finish`, `wake`, `sweep`.
//! Tenants get their lanes in `placing`. Cancels are in `cancel`, and long runs in `lend`. Review is in `desk` and `decide`. What a fleet agrees on besides jobs is in `shared`, `versions` and `models`.

mod actions;
mod backlog;
mod batcher;
mod cache;
mod cancel;
mod claim;
mod dead;
mod decide;
mod decisions;
mod desk;
mod dispatch;
mod enqueue;
mod erase;
mod finish;
mod flight;
mod follow_up;
mod forget;
mod format;
mod kinds;
mod lane;
mod ledger;
mod lend;
mod lessons;
mod letter;
mod listing;
mod lookup;
mod meters;
mod model_files;
mod models;
mod news;
mod orders;
mod pile;
mod placing;
mod presence;
mod recall;
mod record;
mod resolve;
mod shadow;
mod shared;
mod shelf;
mod sift;
mod submission;
mod sweep;
mod tags;
pub mod trace;
mod upkeep;
mod versions;
mod wait;
mod wake;
mod watch;

pub use actions::{Action, ActionState, Actions};
pub use backlog::Backlog;
pub use cache::{CACHE_MAX_AGE, CacheKeys, Cached, Source};
pub use cancel::Meant;
pub use claim::{Abandoned, Claim, Claimed};
pub use decide::{Decided, Signature};
pub use decisions::{Act, Decision};
pub use desk::Desk;
pub use dispatch::DELAYED;
pub use enqueue::Admitted;
pub use erase::{Erased, Erasure};
pub use finish::{Ending, Recorded};
pub use flight::Flight;
pub use follow_up::FollowUp;
pub use forget::{Forget, Forgotten};
pub use kinds::Kind;
pub use lane::{Lane, Track};
pub use ledger::Ledger;
pub use lend::Runner;
pub use lessons::Lesson;
pub use letter::Letter;
pub use listing::{known_queues, known_results_queues};
pub use lookup::Keyed;
pub use meters::*;
pub use models::{Enrolled, ModelBook, ModelVersion, Role, Sample, Taught};
pub use news::subscribe_to_results;
pub use presence::{BEAT, LEASE, Presence, ProviderReport, Spending, Vitals};
pub use record::{Crashes, Outbox, Trail};
pub use resolve::Wholes;
pub use shadow::ShadowReport;
pub use shared::{Shared, fleet_news};
pub use shelf::{Cursor, ParkedJob};
pub use submission::Submission;
pub use tags::Tags;
pub use versions::{Live, LiveSettings, Version, Versioned, Versions};
pub use watch::*;
