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
            admin.decide(&item.queue, job.id, &result_of(&job.kind, &decision)?).await?;
            output::note(&format!("job {} is decided: {decision}", job.id));
        }
    }
    Ok(Exit::Done)
}

fn result_of(kind: &str, decision: &str) -> Result<Value> {
    if kind != Moderate::KIND {
        return serde_json::from_str(decision).map_err(|error| {
            invalid(format!(
                "the decision on a {kind:?} job must be its output as JSON, such as '\"text\"': {error}"
            ))
        });
    }
    let action: Action = serde_json::from_value(decision.to_lowercase().into())
        .map_err(|_| invalid(format!("the decision must be allow or block, not {decision:?}")))?;
    Ok(serde_json::to_value(Verdict::from(action))?)
}
