use super::{change::Signed, word};
use crate::{
    Exit,
    deployment::Deployment,
    invalid,
    output::{note, print_json, print_table},
};
use anyhow::Result;
use backstop_admin::{Admin, Schedule, ScheduleState, ScheduleStatus};
use backstop_job::{AnyJob, Job, Missed, Priority, ScheduleSettings};
use backstop_moderation::{Moderate, is_moderation_queue};
use serde_json::{Value, json};
use std::time::Duration;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List them, with their next and last firings
    List {
        /// Print a line of JSON for each
        #[arg(long)]
        json: bool,
    },
    /// Add one, which any running worker fires, and show its next firings
    Add(Box<Add>),
    /// Remove one that was added, or one whose workers are gone for good
    Remove(Named),
    /// Stop one from firing, wherever it is defined
    Pause(Named),
    /// Let it fire again, from its next tick
    Resume(Named),
    /// Enqueue its job now, beside its ticks
    Run(Named),
}

#[derive(clap::Args)]
pub struct Named {
    /// The schedule's name
    name: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    signed: Signed,
}

#[derive(clap::Args)]
pub struct Add {
    #[command(flatten)]
    named: Named,
    /// In quotes: minute, hour, day, month and weekday, perhaps after a second; or a word such as @daily
    cron: String,
    /// The job's value, as JSON
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    payload: Value,
    /// The job's kind [default: moderate on a moderation queue, and otherwise json]
    #[arg(long)]
    kind: Option<String>,
    /// That kind's version [default: 1]
    #[arg(long, value_name = "NUMBER")]
    kind_version: Option<u32>,
    /// The IANA time zone that the cron is read in, such as Europe/Berlin [default: UTC]
    #[arg(long)]
    zone: Option<String>,
    /// Fire up to this long after each tick; 0s is exact [default: a tenth of the period, and at most 1m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    spread: Option<Duration>,
    /// Of missed ticks, fire the latest once, or skip them all
    #[arg(long, value_name = "latest|skip", value_parser = word::<Missed>, default_value = "latest")]
    missed: Missed,
    /// The customer that its jobs belong to
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// high, normal or low
    #[arg(long, value_parser = word::<Priority>, default_value = "normal")]
    priority: Priority,
    /// Take the place of a schedule of this name
    #[arg(long)]
    replace: bool,
    /// Only check it, and show when it would fire
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(command: Command, deployment: &Deployment) -> Result<Exit> {
    let admin = &deployment.admin(&deployment.servers()?);
    match command {
        Command::List { json } => list(admin, deployment.named_queue.as_deref(), json).await?,
        Command::Add(add) => add.run(admin, deployment).await?,
        Command::Remove(Named { name, json, signed }) => {
            admin.remove_schedule(&name, &signed.author()).await?;
            report(json.then(|| json!({ "name": name })), &format!("schedule {name} is removed"))?
        }
        Command::Pause(Named { name, json, signed }) => {
            let status = admin.pause_schedule(&name, &signed.author()).await?;
            report(json.then_some(status), &format!("schedule {name} is paused"))?
        }
        Command::Resume(Named { name, json, signed }) => {
            let status = admin.resume_schedule(&name, &signed.author()).await?;
            let words = format!("schedule {name} is {}; next firing: {}", status.state, next(&status));
            report(json.then_some(status), &words)?
        }
        Command::Run(Named { name, json, signed }) => {
            let ticket = admin.run_schedule(&name, &signed.author()).await?;
            let (job, key) = (ticket.id(), ticket.key());
            report(json.then(|| json!({ "job": job, "key": key })), &format!("job {job} is enqueued"))?
        }
    }
    Ok(Exit::Done)
}

impl Add {
    async fn run(self, admin: &Admin, deployment: &Deployment) -> Result<()> {
        let Self {
            named,
            cron,
            payload,
            kind,
            kind_version: version,
            zone,
            spread,
            missed,
            tenant,
            priority,
            replace,
            dry_run,
        } = self;
        let (Named { name, json, signed }, queue) = (named, deployment.queue().to_owned());
        let usual =
            if is_moderation_queue(&deployment.settings, &queue) { Moderate::KIND } else { AnyJob::KIND };
        let kind = kind.unwrap_or(usual.into());
        Moderate::check(&kind, &payload).map_err(|error| invalid(format!("--payload: {error}")))?;
        let settings =
            ScheduleSettings { cron, zone, spread, missed, queue, kind, version, payload, tenant, priority };
        let schedule = Schedule::from_settings(&name, settings);
        let status = match dry_run {
            true => admin.preview_schedule(&schedule).await?,
            false => admin.add_schedule(schedule, replace, &signed.author()).await?,
        };
        if !json {
            print_table(["NEXT FIRINGS"], status.next.iter().map(|time| [time.to_string()]))?;
        }
        let fate = match status.state {
            _ if dry_run => "would be added",
            ScheduleState::Paused => "is added, and is still paused",
            _ => "is added",
        };
        let words =
            format!("schedule {name} {fate}; it fires {} s after each tick (see --spread)", status.offset_s);
        report(json.then_some(status), &words)
    }
}

fn report(json: Option<impl serde::Serialize>, words: &str) -> Result<()> {
    json.iter().try_for_each(print_json)?;
    note(words);
    Ok(())
}

async fn list(admin: &Admin, queue: Option<&str>, json: bool) -> Result<()> {
    let mut schedules = admin.schedules().await?;
    schedules.retain(|schedule| queue.is_none_or(|queue| queue == schedule.settings.queue));
    match schedules {
        _ if json => schedules.iter().try_for_each(print_json)?,
        _ if schedules.is_empty() => note("there is no schedule; `backstop schedule add` makes one"),
        _ => print_table(
            ["NAME", "STATE", "CRON", "ZONE", "QUEUE", "KIND", "FROM", "NEXT", "LAST"],
            schedules.into_iter().map(as_row),
        )?,
    }
    Ok(())
}

fn next(schedule: &ScheduleStatus) -> String {
    let will_fire = !matches!(schedule.state, ScheduleState::Paused | ScheduleState::Retired);
    schedule.next.first().filter(|_| will_fire).map_or("-".into(), ToString::to_string)
}

fn as_row(schedule: ScheduleStatus) -> [String; 9] {
    let (next, ScheduleStatus { name, state, origin, settings, last, .. }) = (next(&schedule), schedule);
    let (zone, last) =
        (settings.zone.unwrap_or("UTC".into()), last.map_or("-".into(), |last| last.at.to_string()));
    [
        name,
        state.to_string(),
        settings.cron,
        zone,
        settings.queue,
        settings.kind,
        origin.to_string(),
        next,
        last,
    ]
}
