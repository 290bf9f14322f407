//! Schedules.

use super::{
    Reason, Why,
    jobs::{Name, kind_of, usual_kind},
};
use crate::{
    access::Access,
    input::{Body, Nothing},
    output::Reply,
    problem::Result,
    route::{Api, Call},
};
use backstop_admin::{Schedule, ScheduleStatus};
use backstop_job::{JobId, Missed, Priority, ScheduleSettings};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::time::Duration;

pub(super) fn routes(api: &mut Api) {
    api.section = (Access::Operator, "schedules");
    api.route("GET /v1/schedules", "The schedules, with their next and last firings", list)
        .route("POST /v1/schedules", "Add a schedule, or see when it would fire", add)
        .route(
            "DELETE /v1/schedules/{schedule}",
            "Remove one that was added, or whose workers are gone for good",
            remove,
        )
        .route("POST /v1/schedules/{schedule}/pause", "Stop one from firing, wherever it is defined", pause)
        .route("POST /v1/schedules/{schedule}/resume", "Let it fire again, from its next tick", resume)
        .route("POST /v1/schedules/{schedule}/run", "Enqueue its job now, beside its ticks", run);
}

#[derive(Deserialize, JsonSchema)]
struct OfSchedule {
    /// The schedule's name.
    schedule: String,
}

#[derive(Serialize, JsonSchema)]
struct Schedules {
    schedules: Vec<ScheduleStatus>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewSchedule {
    /// Up to 100 ASCII letters, digits, `-`, `_` and `.`.
    name: String,
    /// Minute, hour, day, month and weekday, perhaps after a second; or a word such as `@daily`.
    cron: String,
    /// The IANA time zone that `cron` is read in. By default, UTC.
    zone: Option<String>,
    /// It fires up to this many seconds after each tick; 0 is exact. By default a tenth of its period, and at most 60.
    #[schemars(range(max = 86_400))]
    spread_s: Option<u64>,
    #[serde(default)]
    missed: Missed,
    /// The job's queue.
    queue: String,
    /// Its kind. A queue that `backstop worker` runs needs none.
    kind: Option<Name>,
    /// That kind's version. By default, 1.
    #[schemars(range(max = 4294967295u32))]
    version: Option<u32>,
    /// The job's value, up to 8 KiB.
    #[serde(default = "ScheduleSettings::empty_payload")]
    payload: Value,
    /// The customer that its jobs belong to.
    tenant: Option<Name>,
    #[serde(default)]
    priority: Priority,
    /// Take the place of a schedule of this name.
    #[serde(default)]
    replace: bool,
    /// Only check it, and say when it would fire.
    #[serde(default)]
    dry_run: bool,
    #[serde(default)]
    why: Why,
}

/// The job of a run that an operator asked for.
#[derive(Serialize, JsonSchema)]
struct ExtraRun {
    /// Its id.
    job: JobId,
    /// Its key.
    key: String,
}

type Standing = Result<Reply<ScheduleStatus>>;

async fn list(call: Call, _: Nothing, _: ()) -> Result<Reply<Schedules>> {
    Ok(Reply(Schedules { schedules: call.admin.schedules().await? }))
}

async fn add(call: Call, _: Nothing, Body(new): Body<NewSchedule>) -> Standing {
    let NewSchedule { name, cron, zone, missed, queue, version, payload, priority, .. } = new;
    call.check_queue(&queue).await?;
    let kind = kind_of((&queue, usual_kind(&call, &queue)?), new.kind.as_ref(), &payload)?.into();
    let (spread, tenant) = (new.spread_s.map(Duration::from_secs), new.tenant.map(|tenant| tenant.0));
    let settings =
        ScheduleSettings { cron, zone, spread, missed, queue, kind, version, payload, tenant, priority };
    let schedule = Schedule::from_settings(name, settings);
    Ok(Reply(match new.dry_run {
        true => call.admin.preview_schedule(&schedule).await?,
        false => call.admin.add_schedule(schedule, new.replace, &call.author(new.why.0)).await?,
    }))
}

async fn remove(call: Call, OfSchedule { schedule }: OfSchedule, _: ()) -> Result<()> {
    Ok(call.admin.remove_schedule(&schedule, &call.author(String::new())).await?)
}

async fn pause(
    call: Call,
    OfSchedule { schedule }: OfSchedule,
    Body(Reason { why }): Body<Reason>,
) -> Standing {
    Ok(Reply(call.admin.pause_schedule(&schedule, &call.author(why.0)).await?))
}

async fn resume(
    call: Call,
    OfSchedule { schedule }: OfSchedule,
    Body(Reason { why }): Body<Reason>,
) -> Standing {
    Ok(Reply(call.admin.resume_schedule(&schedule, &call.author(why.0)).await?))
}

async fn run(
    call: Call,
    OfSchedule { schedule }: OfSchedule,
    Body(Reason { why }): Body<Reason>,
) -> Result<Reply<ExtraRun, 202>> {
    let ticket = call.admin.run_schedule(&schedule, &call.author(why.0)).await?;
    Ok(Reply(ExtraRun { job: ticket.id(), key: ticket.key().into() }))
}
