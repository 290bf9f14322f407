#![doc = include_str!("../docs/library.md")]

#[cfg(all(doctest, feature = "moderation"))]
#[doc = include_str!("../docs/moderation.md")]
struct ModerationManual;

#[cfg(all(doctest, feature = "observe"))]
#[doc = include_str!("../docs/observability.md")]
struct ObservabilityManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/schedules.md")]
struct SchedulesManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/control.md")]
struct ControlManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/timing.md")]
struct TimingManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/fairness.md")]
struct FairnessManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/follow-ups.md")]
struct FollowUpsManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/guarantees.md")]
struct GuaranteesManual;

pub use backstop_admin::{
    Act, Action as OperatorAction, ActionState, Admin, Alert, AttemptLine, Author, Bound, BreakerState,
    Changed, ClaimLine, Counts, DeadGroup, DeadPage, Decision, Desk, Erase, Erased, Filter, Firing, Forget,
    Forgotten, Imported, Item, ItemLine, Keyring, LineProblem, Live, ModelStanding, ModelStatus, Moment,
    NewToken, Outlook, Payload, PlanStatus, PoolStatus, ProviderReport, QueueStatus, Remedy, Reviewer, Role,
    RolloutStatus, ScheduleOrigin, ScheduleState, ScheduleStatus, SettingsStatus, ShadowStatus, Spending,
    Status, Timeline, Token, TokenRole, Treatment, VersionStatus,
};
pub use backstop_backend::Backend;
pub use backstop_job::{
    AnyJob, Assignments, Attempt, BreakerSettings, Cause, DegradeRule, Edit, Error, Event, EventKind,
    Failure, FailureKind, Forced, Header, ImageSettings, Job, JobId, Json, Level, Limit, LocalModelSettings,
    Mapping, Missed, Outcome, OverLimit, Overrides, Parked, Policy, Priority, Progress, ProviderKind,
    ProviderSettings, QueueSettings, Rate, Report, Result, RetrySettings, ReviewSettings, Rollout,
    RuleSettings, ScheduleSettings, ServedBy, Settings, Shadow, Shelf, SpendSettings, State, Switches,
    TenantSettings, Time, Timestamp, WebhookSettings, Window,
};
#[cfg(feature = "moderation")]
pub use backstop_moderation as moderation;
#[cfg(feature = "observe")]
pub use backstop_observe as observe;
pub use backstop_producer::{BulkError, Enqueue, Lookup, Producer, Received, Results, Ticket, Unconfirmed};
pub use backstop_schedule::{Schedule, Tick};
pub use backstop_worker::health::{Health, PoolReading, Probe};
#[cfg(feature = "http")]
pub use backstop_worker::http;
pub use backstop_worker::{Content, Fallback, Input, Part, Pool, Screened, Task, Worker, testing};
