use crate::{
    Exit,
    input::{BadRows, Source},
    invalid,
    output::{self, count, note},
};
use anyhow::{Context, Result};
use backstop_fallback_models::{Example, Guess, NgramModel};
use serde::Serialize;
use std::path::{Path, PathBuf};

const PRINT_BYTES: usize = 1 << 16;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Train a model on a labelled file, for a queue's local_model setting
    Train {
        /// The column of labels: 1 to block, 0 to allow
        #[arg(long, value_name = "COLUMN")]
        label: String,
        /// The model file to write
        #[arg(long, value_name = "MODEL")]
        out: PathBuf,
        #[command(flatten)]
        source: Source,
    },
    /// Say what a model makes of each row: allow, block or abstain
    Predict {
        /// A file from `model train`
        model: PathBuf,
        /// Print a line of JSON for each row
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        source: Source,
    },
}

#[derive(Serialize)]
struct Prediction<'a> {
    id: &'a str,
    action: &'a str,
}

pub fn run(command: Command) -> Result<Exit> {
    match command {
        Command::Train { label, out, source } => train(&source, &label, &out),
        Command::Predict { model, json, source } => predict(&NgramModel::open(&model)?, &source, json),
    }
}

fn train(source: &Source, label: &str, out: &Path) -> Result<Exit> {
    if source.is_same_file(out) {
        return Err(invalid("--out names the file to train on"));
    }
    let (mut examples, mut bad_rows) = (Vec::new(), BadRows::default());
    for row in source.open(Some(label))? {
        let Some(row) = bad_rows.screen(row?) else { continue };
        match row.label.as_deref().and_then(says_block) {
            Some(block) => examples.push(Example { text: row.text, block }),
            None => bad_rows
                .report(row.line, &format!("its {label} is {:?}, not 1 or 0", row.label.unwrap_or_default())),
        }
    }
    let (model, report) = NgramModel::train(&examples)?;
    std::fs::write(out, model.to_bytes()).with_context(|| format!("cannot write {}", out.display()))?;
    note(&format!("trained on {}, and wrote {}", count(examples.len() as u64, "row"), out.display()));
    if report.decided == 0.0 {
        note("it will always abstain: these rows are too few, or too mixed, to keep errors under 2%");
    } else {
        let [decided, missed, wrong] =
            [report.decided, report.missed, report.wrongly_blocked].map(|share| 100.0 * share);
        note(&format!(
            "in cross-validation it decides {decided:.1}% of rows, allows {missed:.1}% of those to block, and is wrong in {wrong:.1}% of its blocks"
        ));
    }
    Ok(bad_rows.finish())
}

fn says_block(label: &str) -> Option<bool> {
    match (label.to_lowercase().as_str(), label.replace(',', ".").parse::<f64>()) {
        ("true" | "yes" | "block", _) | (_, Ok(1.0)) => Some(true),
        ("false" | "no" | "allow", _) | (_, Ok(0.0)) => Some(false),
        _ => None,
    }
}

fn predict(model: &NgramModel, source: &Source, json: bool) -> Result<Exit> {
    let (mut out, mut bad_rows) = (Vec::new(), BadRows::default());
    for row in source.open(None)? {
        let Some(row) = bad_rows.screen(row?) else { continue };
        let action = match model.guess(&row.text) {
            Guess::Allow => "allow",
            Guess::Block => "block",
            Guess::Abstain => "abstain",
        };
        if json {
            output::write_json(&mut out, &Prediction { id: &row.id, action });
        } else {
            out.extend(
                format!("{:6}  {action:7}  {}\n", output::printable(&row.id), output::printable(&row.text))
                    .bytes(),
            );
        }
        if out.len() >= PRINT_BYTES {
            output::print(&std::mem::take(&mut out))?;
        }
    }
    output::print(&out)?;
    Ok(bad_rows.finish())
}

#[test]
fn a_label_is_read_however_a_spreadsheet_writes_it() {
    assert_eq!(["1", "1,0", "1.00E+00", "TRUE"].map(says_block), [Some(true); 4]);
    assert_eq!(["0", "0.0", "No"].map(says_block), [Some(false); 3]);
    assert_eq!(["0.7", "2", "NaN"].map(says_block), [None; 3]);
}
