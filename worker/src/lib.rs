//! Runs jobs: a [`Worker`] has a bounded [`Pool`] for each queue, and a pool may have a [`Fallback`] chain.
//!
//! Start with `executor.rs`, where one job's whole way reads top to bottom, then `run.rs` and
//! `decide.rs`. A call goes on through `primary.rs`, `caller.rs` and `provider/`.

pub mod attendant;
mod caller;
mod chain;
mod coalesce;
mod decide;
mod executor;
mod fallback;
mod handler;
pub mod health;
mod heartbeat;
mod hooks;
#[cfg(feature = "http")]
pub mod http;
mod intake;
mod lease;
mod live;
mod long_run;
mod meters;
mod monitor;
mod place;
mod policy;
mod pool;
mod prefetch;
mod primary;
mod provider;
mod quota;
mod recall;
mod review;
mod run;
mod running;
mod screen;
mod seats;
mod shadow;
mod shape;
mod slots;
mod split;
mod steward;
mod task;
pub mod testing;
mod threads;
mod tuning;
mod turn;
mod worker;

pub use fallback::Fallback;
pub use pool::Pool;
pub use screen::{Content, Screened};
pub use split::Part;
pub use task::{Input, Task};
pub use worker::{Worker, shutdown_signal};
