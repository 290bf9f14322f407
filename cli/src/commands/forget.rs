use crate::{
    Exit,
    deployment::Deployment,
    invalid,
    output::{count, note, print_json},
};
use anyhow::Result;
use backstop_admin::{Forget, Forgotten};
use backstop_job::Timestamp;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
pub struct Arguments {
    /// Verdicts of this provider, such as a rollout's
    #[arg(long, value_name = "NAME", group = "which")]
    provider: Option<String>,
    /// Verdicts given under this `version` setting or, for a provider with none, this `model`
    #[arg(long, value_name = "VERSION", group = "which")]
    model_version: Option<String>,
    /// Verdicts from this time on: 2027-01-02T15:00:00Z, or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = time, group = "which")]
    since: Option<Timestamp>,
    /// Verdicts up to this time
    #[arg(long, value_name = "TIME", value_parser = time, group = "which")]
    until: Option<Timestamp>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || jiff::Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    let time = text
        .parse()
        .ok()
        .or_else(ago)
        .ok_or("give a time with its zone, such as 2027-01-02T15:00:00Z, or how long ago, such as 2h")?;
    Ok(Timestamp(time.as_millisecond().max(0) as u64))
}

pub async fn run(
    Arguments { provider, model_version, since, until, json }: Arguments,
    deployment: &Deployment,
) -> Result<Exit> {
    if since.zip(until).is_some_and(|(since, until)| since > until) {
        return Err(invalid("--since is later than --until"));
    }
    let (queue, verdicts) = (deployment.queue(), Forget { provider, version: model_version, since, until });
    let forgotten = deployment.admin(&deployment.servers()?).forget(queue, &verdicts).await?;
    if json {
        print_json(&forgotten)?;
    }
    let Forgotten { cached, lessons, models } = &forgotten;
    note(&if forgotten == Forgotten::default() {
        format!("queue {queue} has no such verdicts; nothing is forgotten")
    } else {
        let (cached, models) =
            (count(*cached, "cached verdict"), count(models.len() as u64, "model version"));
        format!("queue {queue} has forgotten {cached}, {} and {models}", count(*lessons, "lesson"))
    });
    Ok(Exit::Done)
}
