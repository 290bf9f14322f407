//! Runs jobs: a [`Worker`] has a bounded [`Pool`] for each queue, and a pool may have a [`Fallback`] chain.
//!
//! Start with `executor.rs`, where one job's whole way reads top to bottom, then `decide.rs`.

mod caller;
mod chain;
mod decide;
mod executor;
mod fallback;
mod handler;
mod intake;
mod pool;
mod provider;
mod running;
mod task;
pub mod testing;
mod threads;
mod turn;
mod worker;

pub use fallback::Fallback;
pub use pool::Pool;
pub use task::{Input, Task};
pub use worker::Worker;
