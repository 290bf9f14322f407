use super::waiting::{deadline, outcome_by};
use crate::{
    Exit,
    deployment::Deployment,
    input::{BadRows, Source},
    output::{OutcomePrinter, Summary, note},
};
use anyhow::Result;
use backstop_admin::Admin;
use backstop_job::{Cause, Outcome, State};
use backstop_moderation::{Moderate, Verdict};
use backstop_producer::Ticket;
use futures::{StreamExt, stream};
use std::{cell::Cell, time::Duration};
use tokio::time::{Instant, sleep};

const ROWS_IN_FLIGHT: usize = 2048;
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// Workers report what they hold once a second, so one look at an empty queue proves nothing.
const IDLE_AFTER: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    /// Print a line of JSON for each row
    #[arg(long)]
    json: bool,
    /// Wait up to this long, such as 30s, while any row is queued, running or waiting
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// Also wait for the primary to check provisional answers, and to take back what an outage put in review
    #[arg(long = "final", requires = "wait")]
    is_final: bool,
    #[command(flatten)]
    source: Source,
}

pub async fn run(
    Arguments { json, wait, is_final, source }: Arguments,
    deployment: &Deployment,
) -> Result<Exit> {
    let (backend, queues) = (deployment.servers()?, [deployment.queue().to_owned()]);
    let (producer, admin) = (deployment.producer(&backend), deployment.admin(&backend));
    let mut rows = source.open(None)?.in_background();
    let (deadline, in_flight) = (deadline(wait), source.at_once(ROWS_IN_FLIGHT));
    // Also brings back the records of parked jobs after a wipe.
    if admin.status_of(&queues).await?.queues[0].paused {
        note(&format!("{} is paused, so no row starts until `backstop resume`", queues[0]));
    }

    let is_idle = Cell::new(false);
    let outcomes = stream::poll_fn(|context| rows.poll_recv(context)).map(async |row| {
        let outcome = match &row {
            Ok(Ok(row)) => {
                Some(outcome(row.job(&producer, &queues[0]).ticket(), deadline, is_final, &is_idle).await)
            }
            _ => None,
        };
        (row, outcome)
    });
    let print = async {
        let (mut printer, mut summary, mut bad_rows) =
            (OutcomePrinter::new(json), Summary::default(), BadRows::default());
        let mut chunks = outcomes.buffered(in_flight).ready_chunks(in_flight);
        while let Some(chunk) = chunks.next().await {
            let mut finished = Vec::new();
            for (row, outcome) in chunk {
                match bad_rows.screen(row?).zip(outcome) {
                    Some((row, Ok(outcome))) => finished.push((row, Outcome { meta: None, ..outcome })),
                    Some((row, Err(error))) => bad_rows.refused(&row, error)?,
                    None => {}
                }
            }
            finished.iter().for_each(|(_, outcome)| summary.add(outcome));
            printer.print(&finished)?;
        }
        summary.print();
        if summary.has_unknown() {
            note(
                "unknown rows were never enqueued, or are no longer remembered; it is safe to enqueue the file again",
            );
        }
        Ok(bad_rows.finish())
    };
    tokio::select! {
        exit = print => exit,
        () = watch_for_work(&admin, &queues, &is_idle), if wait.is_some() => unreachable!("the watch never ends"),
    }
}

async fn outcome(
    ticket: backstop_job::Result<Ticket<Moderate>>,
    deadline: Option<Instant>,
    is_final: bool,
    is_idle: &Cell<bool>,
) -> backstop_job::Result<Outcome<Verdict>> {
    let ticket = ticket?;
    let is_settled = |state| match state {
        State::Queued | State::Running | State::Waiting => false,
        State::Unknown => is_idle.get(),
        _ => true,
    };
    loop {
        let outcome = outcome_by(&ticket, deadline, is_settled).await?;
        let awaits_primary =
            (outcome.provisional && !outcome.is_final()) || outcome.cause == Some(Cause::Outage);
        if !(is_final && awaits_primary && Some(Instant::now()) < deadline) {
            return Ok(outcome);
        }
        sleep(LOOK_AGAIN).await;
    }
}

async fn watch_for_work(admin: &Admin, queues: &[String], is_idle: &Cell<bool>) {
    let mut last_busy = Instant::now();
    loop {
        sleep(LOOK_AGAIN).await;
        if !admin.status_of(queues).await.is_ok_and(|status| !status.queues[0].has_work()) {
            last_busy = Instant::now();
        }
        is_idle.set(last_busy.elapsed() >= IDLE_AFTER);
    }
}
