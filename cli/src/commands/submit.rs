//! Enqueues jobs of any kind, for a queue whose provider is the operator's own server.

use super::{
    enqueue::{JobOptions, note_enqueued, unconfirmed},
    waiting::{deadline, outcome_by},
};
use crate::{
    Exit,
    deployment::Deployment,
    input::{BadRows, payloads},
    invalid,
    output::{count, print_json},
};
use anyhow::{Context, Result};
use backstop_job::{AnyJob, Digest, Error, Job, Outcome, State, canonical_json};
use serde::Serialize;
use serde_json::Value;
use std::{path::PathBuf, time::Duration};

const CHUNK: usize = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    /// JSON Lines, a job's payload on each; - for standard input
    file: PathBuf,
    /// The jobs' kind
    #[arg(long, default_value = AnyJob::KIND)]
    kind: String,
    /// The customer that they belong to
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Print each job's outcome as JSON, after waiting up to this long, such as 30s, for all
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    options: JobOptions,
}

#[derive(Serialize)]
struct Line {
    line: u64,
    #[serde(flatten)]
    outcome: Outcome<Value>,
}

pub async fn run(
    Arguments { file, kind, tenant, wait, options }: Arguments,
    deployment: &Deployment,
) -> Result<Exit> {
    options.check(deployment)?;
    let queue = deployment.named_queue.as_deref().ok_or_else(|| invalid("name the queue, with --queue"))?;
    let (producer, mut lines) = (deployment.producer(&deployment.servers()?), payloads(&file)?);
    let (mut bad_rows, mut confirmed, mut duplicates, mut tickets) = (BadRows::default(), 0, 0, Vec::new());
    while let chunk @ [_, ..] = &lines.by_ref().take(CHUNK).collect::<Result<Vec<_>>>()?[..] {
        let (mut numbers, mut jobs) = (Vec::new(), Vec::new());
        for (line, payload) in chunk {
            let canonical = payload.clone().and_then(|payload| {
                Ok((canonical_json(&payload).map_err(|error| error.to_string())?, payload))
            });
            let Ok((canonical, payload)) = canonical.inspect_err(|problem| bad_rows.report(*line, problem))
            else {
                continue;
            };
            let key = Digest::of(&[kind.as_bytes(), canonical.get().as_bytes()]);
            let job = producer.enqueue_json(queue, &kind, payload).key(key.to_string());
            jobs.push(options.of(tenant.iter().fold(job, |job, tenant| job.tenant(tenant))));
            numbers.push(*line);
        }
        for (line, result) in numbers.into_iter().zip(producer.enqueue_each(jobs).await) {
            match result {
                Ok(ticket) => {
                    confirmed += 1;
                    duplicates += u64::from(ticket.is_duplicate());
                    tickets.extend(wait.map(|_| (line, ticket)));
                }
                Err(Error::Invalid(problem)) => bad_rows.report(line, &problem),
                Err(error) => return Err(error).context(unconfirmed(line)),
            }
        }
    }
    note_enqueued(count(confirmed, "job"), queue, duplicates);
    let deadline = deadline(wait);
    let is_settled = |state: State| state.has_ended() || state == State::Review;
    for chunk in tickets.chunks(CHUNK) {
        let outcomes = chunk.iter().map(|(_, ticket)| outcome_by(ticket, deadline, is_settled));
        for ((line, _), outcome) in chunk.iter().zip(futures::future::try_join_all(outcomes).await?) {
            print_json(&Line { line: *line, outcome })?;
        }
    }
    Ok(bad_rows.finish())
}
