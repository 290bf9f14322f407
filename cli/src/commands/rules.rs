use crate::{
    Exit,
    deployment::Deployment,
    input::{BadRows, Source},
    invalid,
    output::{count, note, print, print_json, printable},
};
use anyhow::Result;
use backstop_job::QueueSettings;
use backstop_moderation::{BlockLists, Fetcher, Image, Scope};
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the rows that break a rule. It calls no provider, and uses the live rules if the servers are set
    Try {
        /// Print a line of JSON for each
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        source: Source,
    },
    /// Print each picture's PDQ hash, as a line for a rule's hashes_file
    Hash {
        /// JPEG, PNG, WebP or GIF files
        #[arg(required = true)]
        pictures: Vec<PathBuf>,
    },
}

pub async fn run(command: Command, deployment: &Deployment) -> Result<Exit> {
    let queue = match command {
        Command::Try { .. } if deployment.has_servers() => {
            deployment.admin(&deployment.servers()?).queue_settings(deployment.queue()).await?
        }
        _ => deployment.settings.queue(deployment.queue(), QueueSettings::default())?,
    };
    let max_pixels = queue.images.clone().unwrap_or_default().max_pixels;
    match command {
        Command::Try { json, source } => try_on(&source, &queue, max_pixels, json).await,
        Command::Hash { pictures } => {
            let mut exit = Exit::Done;
            for picture in pictures {
                match hash(&picture, max_pixels) {
                    Ok(line) => print(line.as_bytes())?,
                    Err(error) => {
                        note(&format!("{error:#}"));
                        exit = Exit::BadInput;
                    }
                }
            }
            Ok(exit)
        }
    }
}

fn hash(file: &Path, max_pixels: u64) -> Result<String> {
    let name = printable(&file.display().to_string());
    let picture =
        Image::open(file)?.decode(max_pixels).map_err(|error| invalid(format!("{name}: {error}")))?;
    let hash = picture
        .hash()
        .ok_or_else(|| invalid(format!("{name}: it is too plain to tell from other pictures")))?;
    Ok(format!("{hash} {name}\n"))
}

async fn try_on(source: &Source, queue: &QueueSettings, max_pixels: u64, json: bool) -> Result<Exit> {
    if queue.rules.is_empty() {
        return Err(invalid("the queue has no rules: add a section such as [queues.moderation.rules.spam]"));
    }
    let (lists, fetcher) = (BlockLists::load(queue.rules.clone())?, Fetcher::new(queue)?);
    let (mut bad_rows, mut rows, mut broken) = (BadRows::default(), 0, 0);
    for row in source.open(None)? {
        let Some(row) = bad_rows.screen(row?) else { continue };
        let ruling = async {
            let mut job = row.content();
            if let Some(image) = job.image.take() {
                job.image = Some(fetcher.resolve(image).await.map_err(|failure| failure.to_string())?);
            }
            let mut rulings = [false, true].into_iter().filter_map(|is_outage| {
                lists.ruling(&job, &Scope { tenant: row.tenant.clone(), is_outage }, max_pixels).transpose()
            });
            rulings.next().transpose().map_err(|error| error.to_string())
        };
        let Ok(ruling) = ruling.await.inspect_err(|problem| bad_rows.report(row.line, problem)) else {
            continue;
        };
        rows += 1;
        let Some(rule) = ruling.and_then(|verdict| verdict.rule) else { continue };
        broken += 1;
        let outage_only = queue.rules[&rule].outage_only;
        if json {
            print_json(&json!({ "id": row.id, "rule": rule, "outage_only": outage_only }))?;
        } else {
            let rule = printable(&if outage_only { format!("{rule} (outage only)") } else { rule });
            print(format!("{:6}  {rule:20}  {}\n", printable(&row.id), printable(&row.text)).as_bytes())?;
        }
    }
    note(&format!("{broken} of {} would be blocked", count(rows, "row")));
    Ok(bad_rows.finish())
}
