//! What operators and reviewers do and see, for any job type. None of it needs a running worker.
//!
//! Start with [`Admin`].

mod actions;
mod admin;
mod alerts;
mod controls;
mod dead;
mod erase;
mod filter;
mod import;
mod item;
mod line;
mod model;
mod parked;
mod remedy;
mod review;
mod schedule_status;
mod schedules;
mod settings;
mod shape;
mod silences;
mod status;
mod timeline;
mod tokens;
mod trials;

pub use admin::{Admin, check_queue_is_among};
pub use alerts::*;
pub use backstop_guards::{Bound, BreakerState, Counts};
pub use backstop_ledger::{
    Act, Action, ActionState, Decision, Desk, Erased, Forget, Forgotten, Live, ProviderReport, Role, Spending,
};
pub use backstop_schedule::{Firing, Origin as ScheduleOrigin, Schedule};
pub use controls::PlanStatus;
pub use dead::{DeadGroup, DeadPage};
pub use erase::Erase;
pub use filter::Filter;
pub use import::{Imported, LineProblem, read_json_line};
pub use item::{Item, Payload};
pub use line::{AttemptLine, ClaimLine, ItemLine, steers_terminal};
pub use model::{ModelStanding, ModelStatus, Outlook, VersionStatus};
pub use remedy::{Remedy, Treatment};
pub use review::{DecisionLine, Reviewer};
pub use schedule_status::{MissedTick, ScheduleState, ScheduleStatus};
pub use settings::{Author, Changed};
pub use silences::*;
pub use status::{PoolStatus, QueueStatus, SettingsStatus, Status};
pub use timeline::{Moment, Timeline};
pub use tokens::{Keyring, NewToken, Token, TokenRole};
pub use trials::{RolloutStatus, ShadowStatus};
