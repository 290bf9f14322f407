use super::{moment, word};
use crate::{
    Exit,
    deployment::Deployment,
    input::{BadRows, Source},
    output::{self, count},
};
use anyhow::{Context, Result};
use backstop_job::{Job, Priority, Timestamp};
use backstop_producer::Enqueue;
use futures::{StreamExt, stream};
use std::time::Duration;

const CHUNK: usize = 1000;
const CHUNKS_IN_FLIGHT: usize = 4;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: JobOptions,
    #[command(flatten)]
    source: Source,
}

#[derive(clap::Args)]
pub struct JobOptions {
    /// Also run again those that are waiting, in review or only provisionally answered
    #[arg(long)]
    again: bool,
    /// high, normal or low: the order in which they run and are reviewed. Low is also set aside while the queue sheds work
    #[arg(long, value_parser = word::<Priority>, default_value = "normal")]
    priority: Priority,
    /// Start them no sooner than this long from now, such as 90s or 2days
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, conflicts_with = "at")]
    delay: Option<Duration>,
    /// Start them no sooner than this time, such as 2027-01-02T15:00:00Z
    #[arg(long, value_name = "TIME", value_parser = moment)]
    at: Option<Timestamp>,
    /// Start none after this time: each then goes to the fallback levels, or dies as expired
    #[arg(long, value_name = "TIME", value_parser = moment, conflicts_with = "expire_after")]
    deadline: Option<Timestamp>,
    /// The same, this long after they are due
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    expire_after: Option<Duration>,
    /// Send them to review for this reason, whatever their verdicts
    #[arg(long, value_name = "REASON", conflicts_with = "again")]
    appeal: Option<String>,
    /// Also run again those that are finished, in place of their results
    #[arg(long, conflicts_with = "appeal")]
    rerun: bool,
    /// Post their outcomes to this [webhooks.NAME]
    #[arg(long, value_name = "NAME")]
    webhook: Option<String>,
    /// Send their outcomes to this results queue
    #[arg(long, value_name = "NAME")]
    results: Option<String>,
}

impl JobOptions {
    /// With no settings file here, only the workers know the webhooks.
    pub fn check(&self, deployment: &Deployment) -> backstop_job::Result<()> {
        let webhook = self.webhook.iter().find(|_| deployment.file.is_some());
        webhook.map_or(Ok(()), |name| deployment.settings.webhook(name).map(drop))
    }

    pub fn of<J: Job>(&self, job: Enqueue<J>) -> Enqueue<J> {
        let job = self.appeal.iter().fold(job.priority(self.priority), Enqueue::appeal);
        let job = self.delay.into_iter().fold(job, Enqueue::delay);
        let job = self.at.into_iter().fold(job, Enqueue::run_at);
        let job = self.deadline.into_iter().fold(job, Enqueue::deadline);
        let job = self.expire_after.into_iter().fold(job, Enqueue::expire_after);
        let job = self.webhook.iter().fold(job, |job, name| job.webhook(name));
        let job = self.results.iter().fold(job, |job, name| job.results(name));
        let job = if self.rerun { job.rerun() } else { job };
        if self.again { job.again() } else { job }
    }
}

pub async fn run(Arguments { options, source }: Arguments, deployment: &Deployment) -> Result<Exit> {
    options.check(deployment)?;
    let producer = &deployment.producer(&deployment.servers()?);
    let mut rows = source.open(None)?.in_background();
    let bar = output::progress("enqueueing", &source);
    let (mut bad_rows, mut confirmed, mut duplicates) = (BadRows::default(), 0, 0);
    let chunks = stream::poll_fn(|context| rows.poll_recv(context)).ready_chunks(source.at_once(CHUNK)).map(
        async |chunk| {
            let jobs = chunk.iter().flatten().flatten().map(|row| row.job(producer, deployment.queue()));
            let jobs = jobs.map(|job| options.of(job));
            (producer.enqueue_each(jobs).await, chunk)
        },
    );
    let mut chunks = chunks.buffered(CHUNKS_IN_FLIGHT);
    while let Some((results, chunk)) = chunks.next().await {
        let mut results = results.into_iter();
        for row in chunk {
            let Some(row) = bad_rows.screen(row?) else { continue };
            match results.next().expect("each good row was enqueued") {
                Ok(ticket) => {
                    (confirmed, duplicates) = (confirmed + 1, duplicates + u64::from(ticket.is_duplicate()))
                }
                Err(error) => bad_rows.refused(&row, error).with_context(|| unconfirmed(row.line))?,
            }
        }
        bar.set_position(confirmed);
    }
    bar.finish_and_clear();
    note_enqueued(count(confirmed, "row"), deployment.queue(), duplicates);
    Ok(bad_rows.finish())
}

pub fn unconfirmed(line: u64) -> String {
    format!("the rows from line {line} on are not confirmed (it is safe to run the same command again)")
}

pub fn note_enqueued(all: String, queue: &str, duplicates: u64) {
    let repeats =
        if duplicates > 0 { format!(", {duplicates} of them already known") } else { String::new() };
    output::note(&format!("{all} enqueued on {queue}{repeats}"));
}
