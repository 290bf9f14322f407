use crate::{Exit, deployment::Deployment};
use anyhow::Result;
use backstop_job::QueueSettings;
use backstop_moderation::Moderator;
use backstop_worker::Worker;

pub async fn run(deployment: &Deployment) -> Result<Exit> {
    let settings = &deployment.settings;
    let mut worker = Worker::with_settings(deployment.servers()?, settings.clone());
    // The file may also name queues that other programs run.
    let has_provider = |queue: &&str| {
        settings.queue(queue, QueueSettings::default()).is_ok_and(|queue| queue.provider.is_some())
    };
    let mut queues: Vec<_> = settings.queue_names().filter(has_provider).collect();
    if queues.is_empty() || deployment.named_queue.is_some() {
        queues = vec![deployment.queue()];
    }
    for queue in queues {
        let Moderator { pool, outage } = Moderator::new(settings, queue).await?;
        if let Some(outage) = outage {
            tracing::warn!(queue, "{outage}; the fallback chain answers until it can be fetched");
        }
        worker = worker.pool(pool);
    }
    worker.run().await?;
    Ok(Exit::Done)
}
