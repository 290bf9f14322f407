//! The guards around a call: pure decisions, with the time passed in.
//!
//! Nothing here does I/O or knows of queues. Start with [`Breaker`].

mod brake;
mod breaker;
mod budget;
mod confidence;
mod retry;
mod window;

pub use brake::Brake;
pub use breaker::{Breaker, BreakerState, Permit};
pub use budget::RetryBudget;
pub use confidence::share_at_least;
pub use retry::{parked_delay, quick_delay};
