//! Moderates a file in one process: a producer, a worker, and a bounded window of rows between them.

mod flow;
mod patience;
mod resume;

use crate::{
    Exit,
    deployment::Deployment,
    input::Source,
    invalid,
    output::{self, OutcomePrinter, note},
};
use anyhow::Result;
use backstop_backend::Backend;
use backstop_job::{ProviderKind, ProviderSettings, QueueSettings};
use backstop_moderation::Moderator;
use backstop_worker::Worker;
use flow::Flow;
use resume::OutputFile;
use std::{path::PathBuf, time::Duration};
use tokio_util::sync::CancellationToken;

/// The cache and the model's sample of a run in memory, which must not grow with the file.
const MEMORY_CACHE_BYTES: u64 = 8 << 20;
const MEMORY_SAMPLE_BYTES: u64 = 16 << 20;
/// The first and longest delay of parked retries. Rows come out in order, so one that waits holds up the rest.
const RETRY_DELAYS: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(4));
/// On servers, the worker may have taken other producers' jobs. What it has not finished goes back.
const DRAIN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    /// Print a line of JSON for each row, in place of the table
    #[arg(long)]
    json: bool,
    /// Write the outcomes here, as JSON Lines. A second run keeps the final ones, and does the rest
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Run the transformer in this folder, in place of any configured provider
    #[arg(long, value_name = "FOLDER")]
    model_dir: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
}

pub async fn run(
    Arguments { json, output, model_dir, source }: Arguments,
    deployment: &Deployment,
) -> Result<Exit> {
    let (settings, queue) = (&deployment.settings, deployment.queue());
    let rows = source.open(None)?.in_background();
    if output.as_ref().is_some_and(|output| source.is_same_file(output)) {
        return Err(invalid("--output names the file to moderate"));
    }
    if output
        .as_ref()
        .and_then(|output| output.extension())
        .is_some_and(|kind| kind == "csv" || kind == "tsv")
    {
        note("--output is written as JSON Lines, whatever its name");
    }
    // On servers its worker takes others' jobs too, so it must be the worker that the settings describe.
    let picks_own_model = model_dir.is_some() || settings.provider_names().next().is_none();
    let in_memory = picks_own_model || !deployment.has_servers();
    let backend = if in_memory { Backend::memory() } else { deployment.servers()? };
    let admin = deployment.admin(&backend);
    admin.status_of(&[queue.to_owned()]).await?;

    let folder = model_dir.map(std::path::absolute).transpose()?;
    let transformer =
        ProviderSettings { kind: Some(ProviderKind::Transformer), folder, ..Default::default() };
    let settings = &if picks_own_model {
        settings.with_only_provider(queue, "transformer", &transformer)?
    } else {
        settings.clone()
    };
    let (mut pool, outages) = Moderator::new(settings, queue)?.load().await?;
    let mut patience = settings.queue(queue, QueueSettings::default())?.patience;
    for outage in outages {
        note(&format!("{outage}. The fallback chain answers; --model-dir takes a copy from a folder"));
        if settings.provider_names().count() == 1 {
            patience = Duration::ZERO;
        }
    }
    if in_memory {
        pool = pool.configure(|queue| {
            (queue.patience, queue.cache_size.0) = (patience, MEMORY_CACHE_BYTES);
            queue.local_model.sample_size.0 = MEMORY_SAMPLE_BYTES;
            // A row is printed with its first answer, so a re-check would be paid for and never seen.
            queue.switches.recheck = false;
            (queue.retry.delay, queue.retry.max_delay) = RETRY_DELAYS;
        });
    }

    let flow = Flow {
        producer: deployment.producer(&backend),
        admin,
        queue: queue.into(),
        in_memory,
        patience: patience::Patience::new(patience),
        printer: (json || output.is_none()).then(|| OutcomePrinter::new(json)),
        file: output.as_deref().map(OutputFile::open).transpose()?,
        bar: output::progress("moderating", &source),
    };
    let finished = CancellationToken::new();
    let worker = Worker::with_settings(backend, settings.clone())
        .without_schedules()
        .pool(pool)
        .drain(if in_memory { Duration::ZERO } else { DRAIN });
    let flow = async {
        let exit = flow.run(rows).await;
        finished.cancel();
        Ok(exit)
    };
    tokio::try_join!(flow, worker.run_until(finished.cancelled()))?.0
}
