//! Content moderation: the [`Moderate`] job, its providers, and the wiring of its four levels.
//!
//! Start with [`Moderator`], which turns a queue's settings into a pool.

mod job;
mod moderator;
mod openai;
#[cfg(feature = "transformer")]
mod transformer;

pub use job::{Action, Moderate, Verdict};
pub use moderator::{DEFAULT_MODEL, Moderator};
