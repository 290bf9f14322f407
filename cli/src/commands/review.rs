use super::lookup::{Look, find_one};
use crate::{Exit, deployment::Deployment, invalid, output};
use anyhow::Result;
use backstop_job::{Job, Shelf};
use backstop_moderation::{Action, Moderate, Verdict};
use serde_json::Value;

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Look(Look),
    /// Complete a job with your decision
    Decide {
        /// Its job id, its key or its row's id
        job: String,
        /// allow or block; for a job that is not moderation, its output as JSON
        decision: String,
    },
}

pub async fn run(command: Command, deployment: &Deployment) -> Result<Exit> {
    let admin = deployment.admin(&deployment.servers()?);
    let queues = deployment.queues(&admin).await?;
    match command {
        Command::Look(look) => look.run(&admin, &queues, Shelf::Review).await?,
        Command::Decide { job, decision } => {
            let item = find_one(&admin, &queues, Shelf::Review, &job).await?;
            let job = &item.parked.job;
            if job.kind == Moderate::KIND {
                admin.decide(&item.queue, job.id, &verdict(&decision)?).await?;
                output::note(&format!("job {} is decided: {decision}", job.id));
            } else {
                let result: Value = serde_json::from_str(&decision).map_err(|error| {
                    invalid(format!(
                        "the decision on a {:?} job must be its output, as JSON: {error}",
                        job.kind
                    ))
                })?;
                admin.submit_decision(&item.queue, job.id, &result).await?;
                output::note(&format!(
                    "job {} goes to a worker, which records the decision if it fits the job type",
                    job.id
                ));
            }
        }
    }
    Ok(Exit::Done)
}

fn verdict(decision: &str) -> Result<Verdict> {
    let action = serde_json::from_value::<Action>(decision.to_lowercase().into());
    Ok(action.map_err(|_| invalid(format!("the decision must be allow or block, not {decision:?}")))?.into())
}
