use super::labelled;
use crate::{
    Exit,
    deployment::Deployment,
    input::Source,
    invalid,
    output::{count, note, percent},
};
use anyhow::Result;
use backstop_admin::{Bound, Outlook};
use backstop_fallback_models::{Example, NgramModel};
use backstop_job::QueueSettings;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The column of labels: 1 to block, 0 to allow
    #[arg(long, value_name = "COLUMN")]
    label: String,
    /// The model file to write
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    #[command(flatten)]
    source: Source,
}

pub fn run(Arguments { label, out, source }: Arguments, deployment: &Deployment) -> Result<Exit> {
    if source.is_same_file(&out) {
        return Err(invalid("--out names the file to train on"));
    }
    let bound =
        Bound::from(&deployment.settings.queue(deployment.queue(), QueueSettings::default())?.local_model);
    let mut rows = Vec::new();
    let bad_rows = labelled::read(&source, &label, |features, block| rows.push((features, block)))?;
    let examples = rows.iter().map(|(features, block)| Example {
        features,
        block: *block,
        categories: &[],
        sets_bound: true,
    });
    let (model, report) = NgramModel::train(&Vec::from_iter(examples), bound)?;
    super::write(&out, &model.to_bytes())?;
    note(&format!("trained on {}, and wrote {}", count(rows.len() as u64, "row"), out.display()));
    let Outlook { decided, missed, wrong_blocks, .. } = Outlook::new(report.all(), 0);
    if decided == 0.0 {
        note(&format!(
            "it will always abstain: these rows are too few, or too mixed, to keep misses under {}",
            percent(bound.missed)
        ));
    } else {
        let [decided, missed, wrong] = [decided, missed, wrong_blocks].map(percent);
        note(&format!(
            "in cross-validation it decides {decided} of rows, allows {missed} of those to block, and is wrong in {wrong} of its blocks"
        ));
    }
    Ok(bad_rows.finish())
}
