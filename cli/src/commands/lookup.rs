//! What `dead` and `review` share.

use crate::{invalid, output};
use anyhow::Result;
use backstop_admin::{Admin, Item};
use backstop_job::Shelf;

#[derive(clap::Subcommand)]
pub enum Look {
    /// List them, oldest first
    List {
        /// Print a line of JSON for each
        #[arg(long)]
        json: bool,
    },
    /// Show one, with its payload and each attempt's error
    Show {
        /// Its job id, its key or its row's id
        job: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

impl Look {
    pub async fn run(self, admin: &Admin, queues: &[String], shelf: Shelf) -> Result<()> {
        match self {
            Self::List { json } => output::list_items(admin, queues, shelf, json).await,
            Self::Show { job, json } => output::show_item(&find_one(admin, queues, shelf, &job).await?, json),
        }
    }
}

/// The one item that a job id, a key or a row's id names.
pub async fn find_one(admin: &Admin, queues: &[String], shelf: Shelf, name: &str) -> Result<Item> {
    let mut found = Vec::new();
    for queue in queues {
        found.extend(admin.find(queue, shelf, name).await?);
    }
    let place = if shelf == Shelf::Dead { "the dead letters" } else { "review" };
    match found.len() {
        1 => Ok(found.remove(0)),
        0 => Err(invalid(format!("no job in {place} is named {name:?} (see `backstop {shelf} list`)"))),
        count => {
            let ids: Vec<_> = found.iter().take(5).map(|item| item.parked.job.id.to_string()).collect();
            Err(invalid(format!(
                "{count} jobs in {place} are named {name:?}; give a job id, such as {}",
                ids.join(" or ")
            )))
        }
    }
}
