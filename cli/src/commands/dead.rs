use super::lookup::{List, Show, find_one};
use crate::{Exit, deployment::Deployment, output};
use anyhow::Result;
use backstop_job::Shelf;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List them, oldest first
    List(List),
    /// Show one, with its payload and each attempt's error
    Show(Show),
    /// Send dead letters round again, with fresh attempts
    Replay {
        /// Their job ids, keys or rows' ids
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        jobs: Vec<String>,
        /// All that are dead now
        #[arg(long)]
        all: bool,
    },
}

pub async fn run(command: Command, deployment: &Deployment) -> Result<Exit> {
    let admin = deployment.admin(&deployment.servers()?);
    let queues = deployment.queues(&admin).await?;
    match command {
        Command::List(list) => list.run(&admin, &queues, Shelf::Dead).await?,
        Command::Show(Show { job, view }) => {
            view.show(&find_one(&admin, &queues, Shelf::Dead, &job).await?, &admin, deployment).await?
        }
        Command::Replay { jobs, all } => {
            // Every name is checked before any job is sent.
            let (mut items, mut replayed) = (Vec::new(), 0);
            for job in jobs {
                items.push(find_one(&admin, &queues, Shelf::Dead, &job).await?);
            }
            for queue in &queues {
                let named: Vec<_> =
                    items.iter().filter(|item| item.queue == *queue).map(|item| item.parked.job.id).collect();
                replayed +=
                    if all { admin.replay_all(queue).await? } else { admin.replay(queue, &named).await? };
            }
            output::note(&format!("{} replayed", output::count(replayed as u64, "job")));
        }
    }
    Ok(Exit::Done)
}
