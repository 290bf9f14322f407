//! The fault suite. It starts its own servers, workers and producers, breaks them in a seeded order, and holds a journal
//! that is kept outside Backstop against the promises.
//!
//! Start with `trial.rs`, then `faults.rs` and `check.rs`.

mod check;
mod faults;
mod fleet;
mod journal;
mod process;
mod rabbits;
mod redises;
mod relay;
mod roles;
mod site;
mod soak;
mod trial;

use clap::{Parser, Subcommand};
use std::{path::PathBuf, process::ExitCode};

#[derive(Parser)]
#[command(about)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Inject faults under load, and check the promises
    Trial(trial::Arguments),
    /// Run with no fault and a short retention, and check that memory, connections and tasks level off
    Soak(soak::Arguments),
    #[command(hide = true)]
    Role { role: roles::Role, number: u64, folder: PathBuf },
}

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    let run = async {
        match Arguments::parse().command {
            Command::Trial(arguments) => trial::run(arguments).await,
            Command::Soak(arguments) => soak::run(arguments).await,
            Command::Role { role, number, folder } => role.play(number, &folder).await.map(|()| true),
        }
    };
    // Dropping the run ends every process that it started.
    let has_passed = tokio::select! {
        has_passed = run => has_passed?,
        _ = tokio::signal::ctrl_c() => false,
    };
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
