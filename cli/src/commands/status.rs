use crate::{
    Exit,
    deployment::Deployment,
    output::{print, print_json, print_table},
};
use anyhow::Result;
use backstop_admin::Status;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn run(Arguments { json }: Arguments, deployment: &Deployment) -> Result<Exit> {
    let admin = deployment.admin(&deployment.servers()?);
    let status = admin.status_of(&deployment.queues(&admin).await?).await?;
    if json {
        print_json(&status)?
    } else {
        print_tables(status)?
    }
    Ok(Exit::Done)
}

fn print_tables(Status { queues, workers, alerts }: Status) -> std::io::Result<()> {
    let queues = queues.into_iter().map(|queue| {
        let counts =
            [queue.backlog, queue.in_hand, queue.waiting, queue.review, queue.dead, queue.workers as u64];
        let [backlog, in_hand, waiting, review, dead, workers] = counts.map(|count| count.to_string());
        [queue.name, backlog, format!("{:.1}s", queue.oldest_s), in_hand, waiting, review, dead, workers]
    });
    print_table(["QUEUE", "BACKLOG", "OLDEST", "IN HAND", "WAITING", "REVIEW", "DEAD", "WORKERS"], queues)?;
    if !workers.is_empty() {
        print(b"\n")?;
        let workers = workers.into_iter().map(|pool| {
            [pool.name, pool.version, pool.queue, pool.in_hand.to_string(), pool.provider, pool.breaker]
        });
        print_table(["WORKER", "VERSION", "QUEUE", "IN HAND", "PROVIDER", "BREAKER"], workers)?;
    }
    if !alerts.is_empty() {
        print(b"\n")?;
        print_table(
            ["ALERT", "QUEUE", "MESSAGE"],
            alerts.into_iter().map(|alert| [alert.name.into(), alert.queue, alert.message]),
        )?;
    }
    Ok(())
}
