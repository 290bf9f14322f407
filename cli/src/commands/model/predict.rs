use crate::{
    Exit,
    input::{BadRows, Source},
    output::{print, printable, write_json},
};
use anyhow::Result;
use backstop_fallback_models::{Features, NgramModel};
use backstop_guards::Guess;
use serde::Serialize;
use std::path::PathBuf;

const PRINT_BYTES: usize = 1 << 16;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file from `model train` or `model export`
    model: PathBuf,
    /// Print a line of JSON for each row
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

#[derive(Serialize)]
struct Prediction<'a> {
    id: &'a str,
    action: Guess,
}

pub fn run(Arguments { model, json, source }: Arguments) -> Result<Exit> {
    let (model, mut out, mut bad_rows) = (NgramModel::open(&model)?, Vec::new(), BadRows::default());
    for row in source.open(None)? {
        let Some(row) = bad_rows.screen(row?) else { continue };
        // It cannot vouch for a picture.
        let action = Some(model.guess(&Features::of(&row.text)))
            .filter(|guess| *guess == Guess::Block || row.image.is_none());
        let action = action.unwrap_or(Guess::Abstain);
        if json {
            write_json(&mut out, &Prediction { id: &row.id, action });
        } else {
            out.extend(
                format!("{:6}  {:7}  {}\n", printable(&row.id), action.to_string(), printable(&row.text))
                    .bytes(),
            );
        }
        if out.len() >= PRINT_BYTES {
            print(&std::mem::take(&mut out))?;
        }
    }
    print(&out)?;
    Ok(bad_rows.finish())
}
