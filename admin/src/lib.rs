//! What operators and reviewers do and see, for any job type. None of it needs a running worker.
//!
//! Start with [`Admin`].

mod admin;
mod alerts;
mod item;
mod parked;
mod status;

pub use admin::Admin;
pub use alerts::Alert;
pub use item::{Item, Payload};
pub use status::{PoolStatus, QueueStatus, Status};
