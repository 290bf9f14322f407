//! Cancelling jobs, and pausing, resuming and purging a queue.

use super::{
    change::{Change, Signed},
    lookup::List,
};
use crate::{
    Exit,
    deployment::Deployment,
    invalid,
    output::{count, note, print_json},
};
use anyhow::Result;
use backstop_admin::Admin;
use backstop_job::{Error, Shelf, State};
use console::Term;
use std::io::{IsTerminal, stdin};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the jobs that are delayed, snoozed or between attempts, soonest first
    Waiting(List),
    /// Cancel jobs that are queued, waiting, running or in review
    Cancel(Cancel),
    /// Start no more of a queue's jobs. Those that run finish, and enqueueing goes on
    Pause(Pausing),
    /// Let a paused queue's jobs start again
    Resume(Pausing),
    /// Cancel all of a queue's queued and waiting jobs
    Purge(Purge),
}

#[derive(clap::Args)]
pub struct Cancel {
    /// Their job ids or keys
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
    /// The tenant that the keys belong to
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Print each one's outcome as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    signed: Signed,
}

#[derive(clap::Args)]
pub struct Which {
    /// The queue, in place of --queue
    #[arg(value_name = "QUEUE")]
    name: Option<String>,
}

#[derive(clap::Args)]
pub struct Pausing {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    change: Change,
}

#[derive(clap::Args)]
pub struct Purge {
    #[command(flatten)]
    which: Which,
    /// Only this customer's
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    signed: Signed,
}

pub async fn run(command: Command, deployment: &Deployment) -> Result<Exit> {
    let admin = &deployment.admin(&deployment.servers()?);
    match command {
        Command::Waiting(list) => list.run(admin, &deployment.queues(admin).await?, Shelf::Waiting).await?,
        Command::Cancel(cancel) => return cancel.run(admin, deployment.named_queue.as_deref()).await,
        Command::Pause(Pausing { which, change }) => {
            change.report(admin.pause(which.queue(admin, deployment).await?, &change.author()).await?)?
        }
        Command::Resume(Pausing { which, change }) => {
            change.report(admin.resume(which.queue(admin, deployment).await?, &change.author()).await?)?
        }
        Command::Purge(purge) => return purge.run(admin, deployment).await,
    }
    Ok(Exit::Done)
}

impl Which {
    async fn queue<'a>(&'a self, admin: &Admin, deployment: &'a Deployment) -> Result<&'a str> {
        let queue = self.name.as_deref().unwrap_or(deployment.queue());
        if deployment.named_queue.as_ref().is_some_and(|named| named != queue) {
            return Err(invalid("two queues are named: give one"));
        }
        admin.queues_meant(Some(queue)).await?;
        Ok(queue)
    }
}

impl Cancel {
    /// A name that is unknown does not spare the jobs after it.
    async fn run(self, admin: &Admin, queue: Option<&str>) -> Result<Exit> {
        let mut exit = Exit::Done;
        for name in &self.jobs {
            let report = match admin.cancel(name, queue, self.tenant.as_deref(), &self.signed.author()).await
            {
                Err(Error::NotFound(problem)) => {
                    note(&format!("error: {problem}"));
                    exit = exit.max(Exit::BadInput);
                    continue;
                }
                report => report?,
            };
            if self.json {
                print_json(&report)?;
            }
            let is_too_late = report.outcome.state != State::Cancelled;
            let words = if is_too_late { "it is too late: " } else { "" };
            note(&format!("{words}job {} on {} is {}", report.job, report.queue, report.outcome.state));
            exit = exit.max(if is_too_late { Exit::Failed } else { Exit::Done });
        }
        Ok(exit)
    }
}

impl Purge {
    async fn run(self, admin: &Admin, deployment: &Deployment) -> Result<Exit> {
        let queue = self.which.queue(admin, deployment).await?;
        if !self.yes && !self.is_confirmed(admin, queue).await? {
            note("nothing is purged");
            return Ok(Exit::Failed);
        }
        let cancelled = admin.purge(queue, self.tenant.as_deref(), &self.signed.author()).await?;
        if self.json {
            print_json(&serde_json::json!({ "cancelled": cancelled }))?;
        }
        note(&format!("{} cancelled on {queue}", count(cancelled, "job")));
        Ok(Exit::Done)
    }

    async fn is_confirmed(&self, admin: &Admin, queue: &str) -> Result<bool> {
        let status = admin.status_of(&[queue.into()]).await?.queues.remove(0);
        let jobs = count(status.backlog + status.waiting, "job");
        let whose = self
            .tenant
            .as_ref()
            .map_or("all".into(), |tenant| format!("those among them of tenant {tenant:?}"));
        let warning = format!("{queue} has {jobs} queued or waiting, and this cancels {whose} for good");
        if !stdin().is_terminal() {
            return Err(invalid(format!("{warning}: say --yes")));
        }
        note(&warning);
        Term::stderr().write_str("Go on? [y/N] ")?;
        let answer = stdin().lines().next().transpose()?.unwrap_or_default();
        Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }
}
