//! Enqueue jobs, and wait for their outcomes.
//!
//! Start with [`Producer`].

mod bulk;
mod enqueue;
mod producer;
mod ticket;

pub use bulk::{BulkError, Unconfirmed};
pub use enqueue::Enqueue;
pub use producer::Producer;
pub use ticket::Ticket;
