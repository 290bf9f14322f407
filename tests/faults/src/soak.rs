//! A steady load with a short retention. Nothing may keep growing.

use crate::{roles::Role, site::Site};
use anyhow::{Context, Result};
use std::{fs, time::Duration};
use tokio::time::sleep;

const NAMES: [&str; 5] =
    ["a worker's kB", "a worker's open files", "a worker's tasks", "Redis's kB", "connections"];
const SAMPLES: u32 = 300;
/// The last third's median may be this much above the middle third's.
const GROWTH: f64 = 1.1;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, default_value_t = 30)]
    minutes: u64,
    /// Jobs enqueued each second
    #[arg(long, default_value_t = 1000)]
    rate: u64,
}

/// In the order of `NAMES`. Of the workers, the largest counts.
async fn sample(site: &Site) -> Result<[u64; 5]> {
    let mut most = [0; 3];
    for worker in site.those(Role::Worker) {
        let process = format!("/proc/{}", worker.process.lock().await.id()?);
        let status = fs::read_to_string(format!("{process}/status"))?;
        let memory = status
            .split("VmRSS:")
            .nth(1)
            .and_then(|rest| rest.split_whitespace().next())
            .context("no VmRSS")?;
        let tasks = fs::read_to_string(site.folder().join(worker.name()).with_extension("tasks"))?
            .parse()
            .unwrap_or(0);
        let own = [memory.parse()?, fs::read_dir(format!("{process}/fd"))?.count() as u64, tasks];
        most = std::array::from_fn(|index| most[index].max(own[index]));
    }
    let redis = site.redises.master().await?.figure("used_memory").await? / 1000;
    Ok([
        most[0],
        most[1],
        most[2],
        redis,
        (site.rabbits[0].relay.connections() + site.redises.relay.connections()) as u64,
    ])
}

pub async fn run(Arguments { minutes, rate }: Arguments) -> Result<bool> {
    let site = Site::start(false, rate, "remember = '2m'").await?;
    site.time_to_resume().await?;
    let mut samples = Vec::new();
    for _ in 0..SAMPLES {
        sleep(Duration::from_secs(60 * minutes) / SAMPLES).await;
        samples.push(sample(&site).await?);
    }
    let mut is_level = true;
    println!("The median of each third of {minutes} minutes:");
    for (index, name) in NAMES.iter().enumerate() {
        let thirds = Vec::from_iter(samples.chunks(SAMPLES as usize / 3).map(|third| {
            let mut values = Vec::from_iter(third.iter().map(|sample| sample[index]));
            *values.select_nth_unstable(third.len() / 2).1
        }));
        println!("  {name}: {thirds:?}");
        is_level &= thirds[2] as f64 <= GROWTH * thirds[1] as f64;
    }
    let (_, findings) = site.finish().await?;
    site.report(&findings).await?;
    Ok(site.end(is_level && findings.passes()))
}
