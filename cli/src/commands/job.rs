use crate::{
    Exit,
    deployment::Deployment,
    output::{percent, print, print_json, print_table, printable},
};
use backstop_admin::{Moment, Timeline};
use backstop_job::Progress;

#[derive(clap::Args)]
pub struct Arguments {
    /// Its job id or its key; for a dead letter or a review item, also its row's id
    job: String,
    /// The tenant that the key belongs to
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn run(
    Arguments { job, tenant, json }: Arguments,
    deployment: &Deployment,
) -> anyhow::Result<Exit> {
    let admin = deployment.admin(&deployment.servers()?);
    let timeline = admin.timeline(&job, deployment.named_queue.as_deref(), tenant.as_deref()).await?;
    if json {
        print_json(&timeline)?;
        return Ok(Exit::Done);
    }
    let Timeline { outcome: report, events, .. } = timeline;
    let result = report.outcome.result.map(|result| format!(": {result}")).unwrap_or_default();
    let progress = report.outcome.progress.map(|Progress { done, note }| {
        format!(": {} done{}{note}", percent(done), if note.is_empty() { "" } else { ", " })
    });
    let result = progress.unwrap_or(result);
    let headline = format!("job {} on {} is {}{result}", report.job, report.queue, report.outcome.state);
    print(format!("{}\n\n", printable(&headline)).as_bytes())?;
    let row = |Moment { at, what, detail }| [at.map_or("-".into(), |at| at.to_string()), what, detail];
    print_table(["WHEN", "WHAT", "DETAIL"], events.into_iter().map(row))?;
    Ok(Exit::Done)
}
