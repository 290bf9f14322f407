//! A simulated moderation provider, and outages rehearsed against it with a deployment's own settings.
//!
//! Start with [`Drill`], or with [`SimulatedProvider`] for the provider alone.

mod advice;
mod bounds;
pub mod comments;
mod drill;
mod figures;
mod labels;
mod page;
mod play;
mod provider;
mod report;
mod sample;
mod scenario;
mod stage;
mod stand_in;
mod traffic;
mod trail;
mod venue;

pub use advice::Assumptions;
pub use bounds::Bounds;
pub use drill::{Drill, Options};
pub use figures::{Beat, Figures, Latency, StepFigures};
pub use labels::Labels;
pub use play::{Calls, Guard};
pub use provider::{Health, RateLimit, SimulatedProvider, Usage};
pub use report::{COLUMNS, Report};
pub use sample::{Sample, SampleRow};
pub use scenario::Scenario;
pub use stage::{Stage, Warmth};
pub use trail::Fate;
pub use venue::Venue;
