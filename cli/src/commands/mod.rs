//! The commands. Each has a file of its own, with its arguments at the top.

mod bench;
mod dead;
mod enqueue;
mod lookup;
mod model;
mod moderate;
mod results;
mod review;
mod status;
mod worker;

use crate::{Exit, deployment::Deployment};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Moderate a file, and give one outcome a row. Needs no server and no key
    Moderate(moderate::Arguments),
    /// Enqueue a file's rows for workers to moderate
    Enqueue(enqueue::Arguments),
    /// Give the outcomes of a file's rows as they stand
    Results(results::Arguments),
    /// Run the configured queues until SIGTERM
    Worker,
    /// Show queues, workers, breakers and alerts
    Status(status::Arguments),
    /// List, show and replay dead letters
    #[command(subcommand)]
    Dead(dead::Command),
    /// List, show and decide the jobs in review
    #[command(subcommand)]
    Review(review::Command),
    /// Train and try the tiny local model
    #[command(subcommand)]
    Model(model::Command),
    /// Time enqueueing and draining no-op jobs, on a queue of their own
    Bench(bench::Arguments),
}

impl Command {
    pub async fn run(self, deployment: &Deployment) -> anyhow::Result<Exit> {
        match self {
            Self::Moderate(arguments) => moderate::run(arguments, deployment).await,
            Self::Enqueue(arguments) => enqueue::run(arguments, deployment).await,
            Self::Results(arguments) => results::run(arguments, deployment).await,
            Self::Worker => worker::run(deployment).await,
            Self::Status(arguments) => status::run(arguments, deployment).await,
            Self::Dead(command) => dead::run(command, deployment).await,
            Self::Review(command) => review::run(command, deployment).await,
            Self::Model(command) => model::run(command),
            Self::Bench(arguments) => bench::run(arguments, deployment).await,
        }
    }
}
