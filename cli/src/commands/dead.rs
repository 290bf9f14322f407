use super::lookup::find_one;
use crate::{Exit, deployment::Deployment, output};
use anyhow::Result;
use backstop_job::Shelf;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the dead letters, oldest first
    List {
        /// Print a line of JSON for each
        #[arg(long)]
        json: bool,
    },
    /// Show one, with its payload and each attempt's error
    Show {
        /// Its job id, its key or its row's id
        job: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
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
        Command::List { json } => output::list_items(&admin, &queues, Shelf::Dead, json).await?,
        Command::Show { job, json } => {
            output::show_item(&find_one(&admin, &queues, Shelf::Dead, &job).await?, json)?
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
