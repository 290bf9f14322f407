//! Enqueue jobs, wait for their outcomes, and cancel them.
//!
//! Start with [`Producer`].

mod bulk;
mod enqueue;
mod lookup;
mod producer;
mod results;
mod ticket;

pub use bulk::{BulkError, Unconfirmed};
pub use enqueue::Enqueue;
pub use lookup::Lookup;
pub use producer::Producer;
pub use results::{Received, Results};
pub use ticket::Ticket;
