use super::labelled;
use crate::{
    Exit,
    deployment::Deployment,
    input::Source,
    invalid,
    output::{note, print_evaluation, print_json},
};
use anyhow::Result;
use backstop_admin::{Bound, Counts, Outlook};
use backstop_fallback_models::{NgramModel, Report};
use serde::Serialize;
use std::{collections::BTreeMap, path::PathBuf};

#[derive(clap::Args)]
#[command(mut_arg("file", |file| file.required(false).requires("label")))]
pub struct Arguments {
    /// The file's column of labels: 1 to block, 0 to allow
    #[arg(long, value_name = "COLUMN", requires = "file")]
    label: Option<String>,
    /// Try this model file on the file, in place of the fleet's current version. It needs no server
    #[arg(long, value_name = "MODEL", requires = "file")]
    model: Option<PathBuf>,
    /// The verdicts in an hour to reckon with [default: the fleet's own rate]
    #[arg(long, value_name = "N")]
    per_hour: Option<u64>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Option<Source>,
}

#[derive(Serialize)]
struct Evaluation {
    outage: Outlook,
    bound: Bound,
    /// Counts by group, under what they were measured on.
    evidence: BTreeMap<String, BTreeMap<String, Counts>>,
}

pub async fn run(
    Arguments { label, model, per_hour, json, source }: Arguments,
    deployment: &Deployment,
) -> Result<Exit> {
    let (admin, queue) =
        (|| deployment.servers().map(|backend| deployment.admin(&backend)), deployment.queue());
    let (evaluation, exit) = match source.zip(label) {
        Some((source, label)) => {
            let (model, own_rate) = match model {
                Some(file) => (NgramModel::open(&file)?, 0),
                None => {
                    let admin = admin()?;
                    let (number, file) = admin.export_model(queue, None).await?;
                    note(&format!(
                        "this is version {number} of the learned model; rows that it was taught flatter it"
                    ));
                    (
                        NgramModel::from_bytes(&file)?,
                        admin.model_status(queue).await?.outage.verdicts_per_hour,
                    )
                }
            };
            let mut report = Report::default();
            let bad_rows = labelled::read(&source, &label, |features, block| {
                report.count(&features, &[], model.guess(&features), block);
            })?;
            if report.groups.is_empty() {
                return Err(invalid(format!("{} has no labelled row", source.file.display())));
            }
            let outage = Outlook::new(report.all(), per_hour.unwrap_or(own_rate));
            (
                Evaluation {
                    outage,
                    bound: model.bound(),
                    evidence: [("the file".into(), report.groups)].into(),
                },
                bad_rows.finish(),
            )
        }
        None => {
            let status = admin()?.model_status(queue).await?;
            if status.in_service.is_none() || status.outage.measured_on == 0 {
                note("no model that would answer has been measured yet; `model status` says why");
            }
            let evidence = status.models.into_iter().flat_map(|model| {
                [
                    (format!("{}, held out", model.role), model.held_out),
                    (format!("{}, live", model.role), model.live),
                ]
            });
            let outage = per_hour.map_or(status.outage, |rate| status.outage.at(rate));
            (
                Evaluation {
                    outage,
                    bound: status.bound,
                    evidence: evidence.filter(|(_, groups)| !groups.is_empty()).collect(),
                },
                Exit::Done,
            )
        }
    };
    if json {
        print_json(&evaluation)?;
    } else {
        print_evaluation(evaluation.outage, evaluation.bound, &evaluation.evidence)?;
    }
    Ok(exit)
}
