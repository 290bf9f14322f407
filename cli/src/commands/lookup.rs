use crate::invalid;
use anyhow::Result;
use backstop_admin::{Admin, Item};
use backstop_job::Shelf;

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
