use super::{change::Change, worker::Wiring};
use crate::{
    Exit,
    deployment::Deployment,
    invalid,
    output::{note, print, print_json, print_table},
};
use anyhow::Result;
use backstop_backend::Backend;
use backstop_job::{Assignments, Edit, Settings};
use backstop_worker::Worker;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a settings file, with its rules, models and plans. Needs no server
    Check {
        /// The file [default: the one that --config names]
        file: Option<PathBuf>,
    },
    /// Print the JSON Schema of a settings file
    Schema,
    /// List the live settings, which override the file
    Show {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Change settings on every worker, all or none
    Set {
        /// Such as providers.main.rate=100/s. The value none lifts a setting that the file has
        #[arg(required = true, value_name = "NAME=VALUE")]
        settings: Vec<String>,
        #[command(flatten)]
        change: Change,
    },
    /// Let the file's values hold again
    Unset {
        /// A setting, or a whole section such as queues.moderation.switches
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        change: Change,
    },
    /// List the changes, with who made each and why
    History {
        /// Print a line of JSON for each
        #[arg(long)]
        json: bool,
    },
    /// Bring back the live settings of an earlier version
    Rollback {
        /// From the history; 0 is the file alone [default: the one before the latest]
        version: Option<u64>,
        #[command(flatten)]
        change: Change,
    },
}

pub async fn run(command: Command, deployment: &Deployment) -> Result<Exit> {
    match command {
        Command::Check { .. } => check(deployment)?,
        Command::Schema => print(format!("{:#}\n", Settings::schema()).as_bytes())?,
        Command::Show { json } => show(deployment, json).await?,
        Command::Set { settings, change } => {
            change.make(Edit::Set(Assignments::parse(settings)?), deployment).await?
        }
        Command::Unset { names, change } => {
            change.make(Edit::Unset(Assignments::paths(names)?), deployment).await?
        }
        Command::History { json } => history(deployment, json).await?,
        Command::Rollback { version, change } => change
            .report(deployment.admin(&deployment.servers()?).roll_back(version, &change.author()).await?)?,
    }
    Ok(Exit::Done)
}

fn check(deployment: &Deployment) -> Result<()> {
    let file = deployment
        .file
        .as_ref()
        .ok_or_else(|| invalid("there is no backstop.toml here; name a file"))?
        .display();
    let check = || {
        // The environment may supply either URL only where the workers run.
        if deployment.settings.amqp_url.is_some() && deployment.settings.redis_url.is_some() {
            Backend::from_settings(&deployment.settings)?;
        }
        super::worker::check_schedules(deployment)?;
        let mut worker = None;
        for queue in deployment.queues_with_providers() {
            if let Some(wiring) = Wiring::of_kinds(&deployment.settings, queue)? {
                let new = || Worker::with_settings(Backend::memory(), deployment.settings.clone());
                worker = Some(worker.unwrap_or_else(new).pool(wiring.unloaded()?));
            } else {
                note(&format!(
                    "`backstop worker` leaves queue {queue:?} to another program: its provider has no kind"
                ));
            }
        }
        worker.map_or(Ok(()), Worker::check)
    };
    check().map_err(|error| invalid(format!("{file}: {error}")))?;
    note(&format!("{file} is valid"));
    Ok(())
}

async fn show(deployment: &Deployment, json: bool) -> Result<()> {
    let live = deployment.admin(&deployment.servers()?).live().await?;
    if json {
        return Ok(print_json(&live)?);
    }
    let rows = live.value.in_force().pairs().into_iter().map(|(name, value)| {
        let mut plans = live.value.plans.iter().rev();
        let plan = plans.find(|(_, plan)| plan.pairs().iter().any(|(other, _)| *other == name));
        [name, value, plan.map(|(name, _)| name.clone()).unwrap_or_default()]
    });
    match Vec::from_iter(rows) {
        rows if rows.is_empty() => note("no setting is changed live"),
        rows => print_table(["SETTING", "VALUE", "PLAN"], rows)?,
    }
    Ok(())
}

async fn history(deployment: &Deployment, json: bool) -> Result<()> {
    let history = deployment.admin(&deployment.servers()?).history().await?;
    if json {
        return Ok(history.iter().try_for_each(print_json)?);
    }
    let rows = history
        .into_iter()
        .map(|live| [live.version.to_string(), live.at.to_string(), live.by, live.what, live.why]);
    Ok(print_table(["VERSION", "WHEN", "WHO", "WHAT", "WHY"], rows)?)
}
