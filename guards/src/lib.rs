//! The guards around a call: pure decisions, with the time passed in.
//!
//! Nothing here does I/O or knows of queues. A [`Circuit`] and a [`Throttle`] are values that a whole
//! fleet shares; the rest belong to one worker. Start with [`Evidence`], then [`Circuit`].

mod adaptive;
mod brake;
mod bucket;
mod budget;
mod circuit;
mod confidence;
mod evidence;
mod fair;
mod retry;
mod scorecard;
mod throttle;
mod trigger;
mod vitals;
mod watch;
mod window;

pub use adaptive::Adaptive;
pub use brake::Brake;
pub use bucket::{Bucket, Pace};
pub use budget::RetryBudget;
pub use circuit::{BreakerState, Circuit, Gate};
pub use confidence::share_at_least;
pub use evidence::{CallNumber, Ended, Evidence, Trip};
pub use fair::{FairLine, Rank, Share};
pub use retry::{parked_delay, quick_delay, recall_delay};
pub use scorecard::{Bound, Breach, Counts, Guess, Scorecard};
pub use throttle::Throttle;
pub use trigger::{Advice, Signals, Trigger};
pub use vitals::{Latencies, Tally};
pub use watch::Watch;
