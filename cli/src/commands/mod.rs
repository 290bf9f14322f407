//! The commands. Each has a file of its own, with its arguments at the top.

mod actions;
mod alerts;
mod bench;
mod change;
mod completions;
mod config;
mod control;
mod dead;
mod demo;
mod doctor;
mod drill;
mod enqueue;
mod erase;
mod forget;
mod job;
mod lookup;
mod model;
mod moderate;
mod picture;
mod results;
mod review;
mod rules;
mod schedule;
mod serve;
mod status;
mod submit;
mod switches;
mod token;
mod waiting;
mod worker;

use crate::{Exit, deployment::Deployment};
use backstop_job::Timestamp;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Open the console on simulated traffic, and break its provider. Needs no server, key or download
    Demo(demo::Arguments),
    /// Moderate a file, and give one outcome a row. Needs no server and no key
    Moderate(moderate::Arguments),
    /// Enqueue a file's rows for workers to moderate
    Enqueue(enqueue::Arguments),
    /// Give the outcomes of a file's rows as they stand
    Results(results::Arguments),
    /// Enqueue jobs of any kind, for a model server of your own
    Submit(submit::Arguments),
    /// Run the configured queues until SIGTERM
    Worker(worker::Arguments),
    /// Serve the HTTP API and the web console, and send alerts and webhooks
    Serve(serve::Arguments),
    /// Show queues, workers, breakers and alerts
    Status(status::Arguments),
    /// List, add, remove, pause, resume and run the jobs that are enqueued by cron
    #[command(subcommand)]
    Schedule(schedule::Command),
    /// List, silence and test alerts
    #[command(subcommand)]
    Alerts(alerts::Command),
    /// Check the servers and the providers, and give a remedy for each finding
    Doctor(doctor::Arguments),
    /// List, group, replay, edit, discard, export and import dead letters
    #[command(subcommand)]
    Dead(dead::Command),
    /// Work the review queue: take the next item, and decide, skip, escalate or undo
    Review(review::Arguments),
    /// Show where one job stands, and how it got there
    Job(job::Arguments),
    #[command(flatten)]
    Control(control::Command),
    /// Remove a person's content from every place that it is kept
    Erase(erase::Arguments),
    /// List what operators have done, or stop a long action
    Actions(actions::Arguments),
    /// Make, list and revoke the tokens of the HTTP API and the console
    #[command(subcommand)]
    Token(token::Command),
    /// Check the settings file, and change settings while workers run
    #[command(subcommand)]
    Config(config::Command),
    #[command(flatten)]
    Switches(switches::Command),
    /// See what an outage would look like, and train, try, pin and export the tiny local model
    #[command(subcommand)]
    Model(model::Command),
    /// Try the block lists on a file, and hash pictures for them
    #[command(subcommand)]
    Rules(rules::Command),
    /// Forget what a provider or a stretch of time put in the cache and taught the model
    Forget(forget::Arguments),
    /// Rehearse outages with your settings and a sample file, against a simulated provider
    Drill(Box<drill::Arguments>),
    /// Time enqueueing and draining no-op jobs, on a queue of their own
    Bench(bench::Arguments),
    /// Print a shell's completion script
    Completions(completions::Arguments),
}

/// Reads a word such as a priority or a cause, as JSON has it.
fn word<T: serde::de::DeserializeOwned>(word: &str) -> serde_json::Result<T> {
    serde_json::from_value(word.to_lowercase().into())
}

/// Reads a time, or how long ago it was.
fn time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || jiff::Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    let time = text
        .parse()
        .ok()
        .or_else(ago)
        .ok_or("give a time with its zone, such as 2027-01-02T15:00:00Z, or how long ago, such as 2h")?;
    Ok(Timestamp(time.as_millisecond().max(0) as u64))
}

/// Reads a time with its zone. How far off it is has a flag of its own, which needs no host's clock.
fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let time = serde_json::from_value::<backstop_job::Time>(text.into());
    time.map(Timestamp::from).map_err(|_| "give a time with its zone, such as 2027-01-02T15:00:00Z")
}

impl Command {
    /// Whether it runs until it is stopped, and so keeps a log.
    pub fn is_service(&self) -> bool {
        matches!(self, Self::Worker(_) | Self::Serve(_))
    }

    /// The settings file that the command itself names.
    pub fn settings_file(&self) -> Option<std::path::PathBuf> {
        if let Self::Config(config::Command::Check { file }) = self { file.clone() } else { None }
    }

    pub async fn run(self, deployment: &Deployment) -> anyhow::Result<Exit> {
        match self {
            Self::Moderate(arguments) => moderate::run(arguments, deployment).await,
            Self::Enqueue(arguments) => enqueue::run(arguments, deployment).await,
            Self::Results(arguments) => results::run(arguments, deployment).await,
            Self::Submit(arguments) => submit::run(arguments, deployment).await,
            Self::Config(command) => config::run(command, deployment).await,
            Self::Switches(command) => switches::run(command, deployment).await,
            Self::Worker(arguments) => worker::run(arguments, deployment).await,
            Self::Schedule(command) => schedule::run(command, deployment).await,
            Self::Alerts(command) => alerts::run(command, deployment).await,
            Self::Doctor(arguments) => doctor::run(arguments, deployment).await,
            Self::Completions(arguments) => completions::run(arguments, deployment).await,
            Self::Status(arguments) => status::run(arguments, deployment).await,
            Self::Job(arguments) => job::run(arguments, deployment).await,
            Self::Control(command) => control::run(command, deployment).await,
            Self::Erase(arguments) => erase::run(arguments, deployment).await,
            Self::Actions(arguments) => actions::run(arguments, deployment).await,
            Self::Token(command) => token::run(command, deployment).await,
            Self::Serve(arguments) => serve::run(arguments, deployment).await,
            Self::Demo(arguments) => demo::run(arguments).await,
            Self::Dead(command) => dead::run(command, deployment).await,
            Self::Review(arguments) => review::run(arguments, deployment).await,
            Self::Model(command) => model::run(command, deployment).await,
            Self::Forget(arguments) => forget::run(arguments, deployment).await,
            Self::Rules(command) => rules::run(command, deployment).await,
            Self::Drill(arguments) => drill::run(*arguments, deployment).await,
            Self::Bench(arguments) => bench::run(arguments, deployment).await,
        }
    }
}
