//! Short ways to make the live changes that an incident calls for.

use super::change::Change;
use crate::{
    Exit,
    deployment::Deployment,
    output::{note, print_table},
};
use anyhow::Result;
use backstop_job::{Assignments, Edit, Forced};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Force a queue's level, or switch a level or a feature off or on
    Switch {
        /// level=primary|simplified|local_model|cache|human|default, default=JSON, or on|off for paused, shed,
        /// simplified, local_model, cache, human, retries, failover, rollout, shadow and degrade
        #[arg(required = true, value_name = "NAME=VALUE")]
        switches: Vec<String>,
        #[command(flatten)]
        change: Change,
    },
    /// Hold a provider's breaker open or closed, or let it decide again
    Breaker {
        state: BreakerState,
        /// The provider's name
        provider: String,
        #[command(flatten)]
        change: Change,
    },
    /// List, apply and undo the plans in the settings file
    #[command(subcommand)]
    Plan(Plan),
    /// Answer a degrade rule
    #[command(subcommand)]
    Degrade(Degrade),
    /// Answer a rollback
    #[command(subcommand)]
    Rollout(Rollout),
}

#[derive(clap::ValueEnum, Clone, Copy)]
pub enum BreakerState {
    /// No call is made
    Open,
    /// Every call is made, and a pause that the provider asked for ends
    #[value(alias = "closed")]
    Close,
    /// The calls decide
    Auto,
}

#[derive(clap::Subcommand)]
pub enum Plan {
    /// List the plans, and what each sets
    List,
    /// Apply all of a plan's settings
    Apply(Named),
    /// Take all of them away again
    Undo(Named),
}

#[derive(clap::Subcommand)]
pub enum Degrade {
    /// Put in force a rule that waits for it. It lifts by itself once its signals have stayed calm
    Confirm(Named),
}

#[derive(clap::Subcommand)]
pub enum Rollout {
    /// Give a version that was rolled back its share again
    Resume(Change),
}

#[derive(clap::Args)]
pub struct Named {
    /// Its name in the settings file
    name: String,
    #[command(flatten)]
    change: Change,
}

pub async fn run(command: Command, deployment: &Deployment) -> Result<Exit> {
    let (admin, queue) = (deployment.admin(&deployment.servers()?), deployment.queue());
    match command {
        Command::Switch { switches, change } => {
            change.report(admin.switch(queue, Assignments::parse(switches)?, &change.author()).await?)?;
            if let rules @ [_, ..] = &admin.status_of(&[queue.into()]).await?.queues[0].degraded_by[..] {
                let rules = rules.join(", ");
                note(&format!(
                    "degrade rule {rules} is still in force; `backstop switch degrade=off` lifts it"
                ));
            }
        }
        Command::Breaker { state, provider, change } => {
            let state = match state {
                BreakerState::Open => Some(Forced::Open),
                BreakerState::Close => Some(Forced::Closed),
                BreakerState::Auto => None,
            };
            change.report(admin.force_breaker(&provider, state, &change.author()).await?)?
        }
        Command::Plan(Plan::List) => match admin.plans().await? {
            plans if plans.is_empty() => note("the settings file has no [plans.NAME]"),
            plans => print_table(
                ["PLAN", "IN FORCE", "SETS"],
                plans.into_iter().map(|plan| {
                    [
                        plan.name,
                        if plan.in_force { "yes" } else { "no" }.into(),
                        Vec::from_iter(plan.sets.iter().map(|(name, value)| format!("{name}={value}")))
                            .join(", "),
                    ]
                }),
            )?,
        },
        Command::Plan(Plan::Apply(Named { name, change })) => {
            change.make(Edit::ApplyPlan(name), deployment).await?
        }
        Command::Plan(Plan::Undo(Named { name, change })) => {
            change.make(Edit::UndoPlan(name), deployment).await?
        }
        Command::Degrade(Degrade::Confirm(Named { name, change })) => {
            change.report(admin.confirm_rule(queue, &name, &change.author()).await?)?
        }
        Command::Rollout(Rollout::Resume(change)) => {
            change.report(admin.resume_rollout(queue, &change.author()).await?)?;
            note("it gets its share again once its breaker is closed");
        }
    }
    Ok(Exit::Done)
}
