//! The `backstop` program: thin over the producer, the worker and the admin operations.
//!
//! Start with `commands/mod.rs`.

mod commands;
mod deployment;
mod input;
mod output;

use backstop_job::Error;
use backstop_observe::{LogFormat, Telemetry, note_as_json};
use clap::{CommandFactory, Parser};
use commands::Command;
use std::{path::PathBuf, process::ExitCode};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A job queue for AI work, on RabbitMQ and Redis.
#[derive(Parser)]
#[command(name = "backstop", version)]
struct Arguments {
    /// The settings file [default: backstop.toml, if present]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The queue [default: moderation; every queue for worker, status, dead, review, waiting and cancel]
    #[arg(long, global = true, value_name = "NAME")]
    queue: Option<String>,
    /// How standard error is written: text or json [default: BACKSTOP_LOG_FORMAT, or text]
    #[arg(long, global = true, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    #[command(subcommand)]
    command: Command,
}

/// How a command ends. A later one outweighs an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Done,
    BadInput,
    Failed,
}

/// An error that is the user's to mend, and ends the program with status 2.
fn invalid(message: impl Into<String>) -> anyhow::Error {
    Error::Invalid(message.into()).into()
}

fn main() -> ExitCode {
    let arguments = Arguments::try_parse().unwrap_or_else(|error| refuse(&error));
    let telemetry = match &arguments.command {
        // Its failures are simulated, and must not pass for real ones.
        Command::Drill(_) => Telemetry::new("off").without_traces(),
        command if command.is_service() => Telemetry::new("backstop=info"),
        _ => Telemetry::new("backstop=warn"),
    };
    let telemetry = telemetry.format(arguments.log_format).writer(|| output::Stderr).start();
    let ran = telemetry.map_err(anyhow::Error::from).and_then(|_flush| run(arguments));
    let exit = ran.unwrap_or_else(|error| {
        // The reader has all it wants, as with `| head`.
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
        {
            return Exit::Done;
        }
        output::note(&format!("error: {error:#}"));
        if matches!(error.downcast_ref(), Some(Error::Invalid(_) | Error::NotFound(_))) {
            Exit::BadInput
        } else {
            Exit::Failed
        }
    });
    ExitCode::from(match exit {
        Exit::Done => 0,
        Exit::Failed => 1,
        Exit::BadInput => 2,
    })
}

/// Ends on `--help`, or on a mistake in the arguments, which a JSON log gets as JSON.
fn refuse(error: &clap::Error) -> ! {
    let legible = Arguments::command().ignore_errors(true).try_get_matches().ok();
    let format = legible.and_then(|matches| matches.get_one::<LogFormat>("log_format").copied());
    _ = Telemetry::new("off").format(format).start();
    if error.use_stderr() && note_as_json(error.to_string().trim_end()) {
        std::process::exit(error.exit_code());
    }
    error.exit()
}

fn run(Arguments { config, queue, command, .. }: Arguments) -> anyhow::Result<Exit> {
    let deployment = match (deployment::Deployment::load(command.settings_file().or(config), queue), &command)
    {
        (Err(error), Command::Doctor(doctor)) => return doctor.report_unreadable(&error),
        (Err(_), Command::Completions(completions)) => return completions.print(),
        (deployment, _) => deployment?,
    };
    let runtime = tokio::runtime::Runtime::new()?;
    let exit = runtime.block_on(command.run(&deployment));
    runtime.shutdown_background();
    exit
}
