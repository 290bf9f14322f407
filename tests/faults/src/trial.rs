//! Faults under load, one or two at a time, and then the check.

use crate::{
    check::catches_plants,
    faults::{Fault, repair},
    site::Site,
};
use anyhow::Result;
use clap::ValueEnum;
use fastrand::Rng;
use futures::future::try_join_all;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const RESUMES_WITHIN: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Arguments {
    /// Sets the faults' order, victims and lengths
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The least number of faults
    #[arg(long, default_value_t = 100)]
    faults: usize,
    /// The least number of jobs
    #[arg(long, default_value_t = 500_000)]
    jobs: u64,
    /// Jobs enqueued each second
    #[arg(long, default_value_t = 1000)]
    rate: u64,
    /// The longest that a fault lasts, in seconds
    #[arg(long, default_value_t = 12)]
    longest: u64,
    /// Three RabbitMQ nodes, and a Redis with a replica and a Sentinel
    #[arg(long)]
    cluster: bool,
    /// Only these faults
    #[arg(long, value_delimiter = ',')]
    only: Vec<Fault>,
}

/// Every fault comes once before any comes again, and about every other round has two.
fn rounds(faults: &[Fault], least: usize, random: &mut Rng) -> Vec<Vec<Fault>> {
    let (mut rounds, mut deck) = (Vec::<Vec<Fault>>::new(), Vec::new());
    for _ in 0..least {
        if deck.is_empty() {
            deck = faults.to_vec();
            random.shuffle(&mut deck);
        }
        let fault = deck.remove(0);
        match rounds.last_mut() {
            Some(round) if round.len() == 1 && round[0].target() != fault.target() && random.u8(..4) > 0 => {
                round.push(fault)
            }
            _ => rounds.push(vec![fault]),
        }
    }
    rounds
}

pub async fn run(Arguments { seed, faults, jobs, rate, longest, cluster, only }: Arguments) -> Result<bool> {
    let is_wanted = |fault: &Fault| fault.suits(cluster) && (only.is_empty() || only.contains(fault));
    let (wanted, mut random) =
        (Vec::from_iter(Fault::value_variants().iter().copied().filter(is_wanted)), Rng::with_seed(seed));
    anyhow::ensure!(!wanted.is_empty(), "none of those faults suits this deployment (see --cluster)");
    let site = Site::start(cluster, rate, "").await?;
    site.time_to_resume().await?;
    let (began, mut resumptions) = (Instant::now(), Vec::new());
    for round in rounds(&wanted, faults, &mut random) {
        try_join_all(
            round.iter().map(|fault| fault.inject(&site, random.fork(), Duration::from_secs(longest))),
        )
        .await?;
        let resumed = site.time_to_resume().await?;
        println!(
            "{:5.0} s  {:8} results  {round:?}: resumed within {resumed:.1?}",
            began.elapsed().as_secs_f64(),
            site.results()
        );
        resumptions.push(resumed);
        repair(&site).await?;
    }
    // The plants need a job that no loss can excuse.
    let enough = jobs.max(site.results() + rate);
    while site.results() < enough {
        site.time_to_resume().await?;
        sleep(Duration::from_secs(1)).await;
    }
    let (lines, findings) = site.finish().await?;
    site.report(&findings).await?;
    resumptions.sort();
    let (median, slowest) = (resumptions.get(resumptions.len() / 2).copied(), resumptions.last().copied());
    println!(
        "{faults} faults; work resumed within {:.1?} at the median, and {:.1?} at most",
        median.unwrap_or_default(),
        slowest.unwrap_or_default()
    );
    let catches = catches_plants(&lines);
    println!("The checker finds a loss and a double result that are planted in this journal: {catches}");
    Ok(site.end(findings.passes() && catches && slowest <= Some(RESUMES_WITHIN)))
}
